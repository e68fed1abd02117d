//! Reads a call in a dialect one byte at a time, and writes the JSON that it stands for.
//!
//! Bytes that may be the start of a mark are *held* until that is known. A whole mark counts as text only where nothing else
//! could come, as in a `const` that has it. Otherwise a model that wants to end a value too early would go on inside it, unnoticed.

use turnstile_model::Dialect;

use super::marks::{self, BEFORE_NAME, FIRST_CONTROL, Mark, Place};
use crate::constraint::escapes::NEEDED;

/// A bare value that is still JSON after this many bytes is taken to be no string.
const MOST_UNDECIDED: usize = 64;
/// What the values that are no strings start with.
const OTHER_STARTS: &[u8] = b"-0123456789[{tfn";

/// Takes the JSON, and may refuse it.
pub(super) trait Sink {
    /// Whether it takes any JSON at all, and so cannot tell what kind a value is.
    const IS_FREE: bool;

    /// If it refuses, it is as it was.
    fn write(&mut self, json: &[u8]) -> bool;

    /// A point to go back to.
    fn point(&self) -> usize;

    fn go_back(&mut self, point: usize);

    /// Undoes whatever `work` writes.
    fn trying<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let point = self.point();
        let result = work(self);
        self.go_back(point);
        result
    }
}

/// After it has refused a byte, it and its sink are unfit for use.
#[derive(Clone, Debug)]
pub(super) struct Reader {
    dialect: Dialect,
    place: Place,
    held: Vec<u8>,
    /// The brackets that are open. Those around all the arguments are among them, except in XML.
    open: Vec<u8>,
}

impl Reader {
    pub(super) fn new(dialect: Dialect) -> Self {
        Self { dialect, place: Place::Start, held: Vec::new(), open: Vec::new() }
    }

    pub(super) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Whether the call can be finished after `byte`.
    pub(super) fn read<S: Sink>(&mut self, byte: u8, json: &mut S) -> bool {
        let ends_a_mark = |mark: &Mark| mark.0.split_last() == Some((&byte, &self.held[..]));
        let may_be_text = self.is_in_text() && self.marks().iter().any(ends_a_mark);
        let goes_on = |reader: &mut Self, byte, json: &mut S| reader.take(byte, false, json) && reader.can_go_on(json);
        if !may_be_text {
            return goes_on(self, byte, json);
        }
        let would_go_on = |byte, json: &mut S| json.trying(|json| goes_on(&mut self.clone(), byte, json));
        let is_text = !would_go_on(byte, json);
        if is_text && (0..=u8::MAX).any(|other| would_go_on(other, json)) {
            return false;
        }
        self.take(byte, is_text, json) && self.can_go_on(json)
    }

    /// Writes what it holds as characters of a string, if it is in one or may be.
    pub(super) fn enter_text(mut self, json: &mut impl Sink) -> bool {
        if self.place == Place::Either && json.write(b"\"") {
            self.place = Place::Text;
        }
        let held = std::mem::take(&mut self.held);
        (self.is_in_text() || self.place == Place::JsonString)
            && held.into_iter().all(|byte| self.take_plain(byte, json))
    }

    fn marks(&self) -> &'static [Mark] {
        marks::at(self.dialect, self.place, !self.open.is_empty())
    }

    fn is_in_text(&self) -> bool {
        matches!(self.place, Place::Name | Place::Key | Place::QuotedKey | Place::Text)
    }

    /// With `spills`, a mark that the sink refuses is text.
    fn take<S: Sink>(&mut self, byte: u8, spills: bool, json: &mut S) -> bool {
        if self.place == Place::Either {
            return self.take_either(byte, spills, json);
        }
        let marks = self.marks();
        if !self.is_holding() && marks.iter().all(|mark| mark.0[0] != byte) {
            return self.take_plain(byte, json);
        }
        self.held.push(byte);
        match marks.iter().find(|mark| mark.0.starts_with(&self.held)) {
            Some(mark) if mark.0.len() > self.held.len() => true,
            Some(mark) if !spills || self.can_pass(mark, json) => self.pass(mark, json),
            _ => self.spill(spills, json),
        }
    }

    /// Takes the first byte that is held as no part of a mark, and reads the others again.
    fn spill(&mut self, spills: bool, json: &mut impl Sink) -> bool {
        let held = std::mem::take(&mut self.held);
        self.take_plain(held[0], json) && held[1..].iter().all(|&byte| self.take(byte, spills, json))
    }

    fn pass<S: Sink>(&mut self, &(_, written, next): &Mark, json: &mut S) -> bool {
        if (self.dialect, self.place) == (Dialect::Gemma, Place::Name) {
            self.open.push(b'{');
        }
        self.held.clear();
        self.place = next;
        if !written.is_empty() && !json.write(written.as_bytes()) {
            return false;
        }
        if next == Place::Either && !S::IS_FREE {
            let mut starts_with = |byte: &u8| json.trying(|json| json.write(&[*byte]));
            if !starts_with(&b'"') {
                self.place = Place::BeforeJson;
            } else if !OTHER_STARTS.iter().any(starts_with) {
                self.place = Place::Text;
                return json.write(b"\"");
            }
        }
        true
    }

    fn can_pass(&self, mark: &Mark, json: &mut impl Sink) -> bool {
        let mut after = self.clone();
        json.trying(|json| after.pass(mark, json) && after.can_go_on(json))
    }

    /// The sink has seen to all that is written. This looks at what is held, and at places that only a mark leads on from.
    fn can_go_on<S: Sink>(&self, json: &mut S) -> bool {
        let needs_a_mark = self.dialect == Dialect::Xml && matches!(self.place, Place::BeforeKey | Place::AfterValue);
        if S::IS_FREE || self.place == Place::Either || !(self.is_holding() || needs_a_mark) {
            return true;
        }
        let mut spilled = self.clone();
        (self.is_holding() && json.trying(|json| spilled.spill(true, json) && spilled.can_go_on(json)))
            || self.marks().iter().any(|mark| mark.0.starts_with(&self.held) && self.can_pass(mark, json))
    }

    /// The value is held for as long as it may be JSON that the sink takes. Once it cannot be, it is a string.
    fn take_either<S: Sink>(&mut self, byte: u8, spills: bool, json: &mut S) -> bool {
        self.held.push(byte);
        let (point, mut other) = (json.point(), Self { place: Place::BeforeJson, ..Self::new(self.dialect) });
        let is_json =
            !S::IS_FREE && self.held.iter().all(|&byte| other.take(byte, false, json)) && other.can_go_on(json);
        if is_json && (other.place == Place::AfterValue || self.held.len() > MOST_UNDECIDED) {
            *self = other;
            return true;
        }
        json.go_back(point);
        if !is_json {
            self.place = Place::Text;
            return json.write(b"\"")
                && std::mem::take(&mut self.held).into_iter().all(|byte| self.take(byte, spills, json));
        }
        true
    }

    /// A byte that is no part of a mark.
    fn take_plain<S: Sink>(&mut self, byte: u8, json: &mut S) -> bool {
        let (written, next) = match (self.dialect, self.place, byte) {
            (_, _, FIRST_CONTROL..) => return false,
            (_, _, ..b' ' | b'"' | b'\\') if self.is_in_text() => {
                return NEEDED
                    .iter()
                    .find(|needed| needed.0 == byte)
                    .is_some_and(|needed| json.write(needed.1.as_bytes()));
            }
            _ if self.is_in_text() => return json.write(&[byte]),
            (Dialect::Mistral, Place::Start, _) => (BEFORE_NAME, Place::Name),
            (Dialect::Gemma, Place::BeforeKey, b' ' | b'\n' | b'\t' | b'\r') => return json.write(&[byte]),
            (Dialect::Gemma, Place::BeforeKey, b'"') => return false,
            (Dialect::Gemma, Place::BeforeKey, b'}') | (_, Place::BeforeJson | Place::Json, _) => {
                return self.take_json(byte, json);
            }
            (Dialect::Gemma, Place::BeforeKey, _) => ("\"", Place::Key),
            (_, Place::JsonString | Place::JsonEscape, _) => {
                self.place = match (self.place, byte) {
                    (Place::JsonString, b'\\') => Place::JsonEscape,
                    (Place::JsonString, b'"') => Place::Json,
                    _ => Place::JsonString,
                };
                return json.write(&[byte]);
            }
            _ => return false,
        };
        self.place = next;
        json.write(written.as_bytes()) && self.take(byte, false, json)
    }

    /// A byte outside any string. It must not lead out of the value that the dialect has a place for.
    fn take_json<S: Sink>(&mut self, byte: u8, json: &mut S) -> bool {
        let (is_gemma, is_xml) = (self.dialect == Dialect::Gemma, self.dialect == Dialect::Xml);
        let is_stray = match byte {
            b'"' => is_gemma || self.open.is_empty(),
            b',' | b']' | b'}' => self.open.is_empty(),
            _ => self.open.is_empty() && if is_xml { byte.is_ascii_whitespace() } else { !b"{ \n".contains(&byte) },
        };
        if is_stray && !S::IS_FREE {
            return false;
        }
        self.place = if byte == b'"' { Place::JsonString } else { Place::Json };
        match byte {
            b'{' | b'[' => self.open.push(byte),
            b'}' | b']' if self.open.pop().is_some() && self.open.is_empty() && !is_xml => {
                self.place = Place::End;
                return json.write(&[byte, b'}']);
            }
            _ => {}
        }
        if is_gemma && b"{,".contains(&byte) && self.open.last() == Some(&b'{') {
            self.place = Place::BeforeKey;
        }
        // The space is for those who read the arguments. In what the model wanted, it would split `12,480`.
        if is_gemma && byte == b',' && !S::IS_FREE { json.write(b", ") } else { json.write(&[byte]) }
    }
}

impl Sink for Vec<u8> {
    const IS_FREE: bool = true;

    fn write(&mut self, json: &[u8]) -> bool {
        self.extend_from_slice(json);
        true
    }

    fn point(&self) -> usize {
        self.len()
    }

    fn go_back(&mut self, point: usize) {
        self.truncate(point);
    }
}
