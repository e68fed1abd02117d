//! Merges the answers for the chunks of one text into one document.
//!
//! | Where chunks have | The document has |
//! |---|---|
//! | Objects | Each key, merged in its turn |
//! | Arrays | Their items in order, less those that the chunk before has too, from the same place |
//! | One value, beside nulls and empty strings | That value |
//! | Different values | One that has a span, or else the commonest, or else the first; and a [`Conflict`] that lists them all |
//!
//! A merged array or object may break its schema. An array then loses its repeats under `uniqueItems`, or its last items under
//! `maxItems`. Anything else is taken whole from one chunk. What is left out so is a conflict too.

mod items;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnstile_input::internal::{child_pointer, pointer_within};

use crate::spans::keep_certain;
use crate::{DoorCheck, Error, Finish, Generation, Overruled, Request, Span, Violation};

/// A value on which the chunks of a long text disagree.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Conflict {
    /// Its JSON pointer.
    pub path: String,
    /// What they gave for it. The first is in the document.
    pub values: Vec<Value>,
}

pub(super) struct Chunk {
    pub span: Span,
    pub bytes: Range<usize>,
    pub answer: Generation,
}

/// A value in one chunk's answer.
#[derive(Clone)]
struct Part<'a> {
    chunk: usize,
    pointer: String,
    value: &'a Value,
}

/// How a value is kept to its schema.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Remedy {
    NoRepeats,
    AtMost(usize),
    TakeOne,
}

struct Merger<'a> {
    text: &'a str,
    chunks: &'a [Chunk],
    remedies: &'a HashMap<String, Vec<Remedy>>,
    /// Where values have gone that did not stay at their pointer: to another, or nowhere.
    moves: HashMap<(usize, String), Option<String>>,
    conflicts: Vec<Conflict>,
}

pub(super) fn merge(
    text: &str,
    chunks: &[Chunk],
    (door, request): &(DoorCheck, &Request),
) -> Result<Generation, Error> {
    let roots = Vec::from_iter(chunks.iter().enumerate().map(|(chunk, it)| Part {
        chunk,
        pointer: String::new(),
        value: &it.answer.value,
    }));
    let mut remedies = HashMap::new();
    loop {
        let mut merger = Merger { text, chunks, remedies: &remedies, moves: HashMap::new(), conflicts: Vec::new() };
        let value = merger.value("", &roots);
        let mut merged = merger.record(value);
        merged.errors = match door.check(&merged.text) {
            Ok(value) => request.rules.iter().flat_map(|rule| rule.check(&merged.text, &value)).collect(),
            Err(violations) if add_a_remedy(&mut remedies, &violations[0], &merged.value, door) => continue,
            Err(violations) => violations,
        };
        if merged.errors.is_empty() {
            if let Some(spans) = &mut merged.spans {
                keep_certain(spans, &merged.value, &door.quotes(&merged.value), (&chunks[0].span.context, text));
            }
            return Ok(merged);
        }
        (merged.valid, merged.value) = (false, Value::Null);
        return Err(Error::Rejected(Box::new(merged)));
    }
}

/// False if there is none left to try.
fn add_a_remedy(
    remedies: &mut HashMap<String, Vec<Remedy>>,
    violation: &Violation,
    merged: &Value,
    door: &DoorCheck,
) -> bool {
    let mut pointer = violation.path.as_str();
    let is_too_long = |length: &usize| {
        let mut shorter = merged.clone();
        shorter
            .pointer_mut(&violation.path)
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|items| items.truncate(*length));
        let violations = door.check(&shorter.to_string()).err().unwrap_or_default();
        violations.iter().any(|it| it.keyword == "maxItems" && it.path == violation.path)
    };
    let mut remedy = match (&*violation.keyword, merged.pointer(pointer)) {
        ("uniqueItems", _) => Remedy::NoRepeats,
        ("maxItems", Some(Value::Array(items))) => {
            Remedy::AtMost(Vec::from_iter(1..items.len()).partition_point(|length| !is_too_long(length)))
        }
        _ => Remedy::TakeOne,
    };
    loop {
        let tried = remedies.entry(pointer.to_owned()).or_default();
        if !tried.contains(&remedy) {
            tried.push(remedy);
            return true;
        }
        if std::mem::replace(&mut remedy, Remedy::TakeOne) == Remedy::TakeOne {
            let Some((parent, _)) = pointer.rsplit_once('/') else { return false };
            pointer = parent;
        }
    }
}

impl<'a> Merger<'a> {
    fn value(&mut self, pointer: &str, parts: &[Part<'a>]) -> Value {
        let says_nothing =
            |part: &Part<'_>| part.value.is_null() || part.value.as_str().is_some_and(|text| text.trim().is_empty());
        let (nothings, parts): (Vec<_>, Vec<_>) = parts.iter().cloned().partition(says_nothing);
        self.leave_out(&nothings[usize::from(parts.is_empty())..]);
        let remedies = self.remedies.get(pointer).map_or(&[][..], Vec::as_slice);
        if parts.is_empty() {
            nothings[0].value.clone()
        } else if remedies.contains(&Remedy::TakeOne) {
            self.one_of(pointer, parts)
        } else if parts.iter().all(|part| part.value.is_array()) {
            self.array(pointer, &parts, remedies)
        } else if parts.iter().all(|part| part.value.is_object()) {
            self.object(pointer, &parts)
        } else {
            self.one_of(pointer, parts)
        }
    }

    fn object(&mut self, pointer: &str, parts: &[Part<'a>]) -> Value {
        let mut merged = serde_json::Map::new();
        for key in parts.iter().filter_map(|part| part.value.as_object()).flat_map(|members| members.keys()) {
            if !merged.contains_key(key) {
                let pointer = child_pointer(pointer, key);
                let member = |part: &Part<'a>| {
                    Some(Part { chunk: part.chunk, pointer: pointer.clone(), value: part.value.get(key)? })
                };
                merged.insert(key.clone(), self.value(&pointer, &Vec::from_iter(parts.iter().filter_map(member))));
            }
        }
        merged.into()
    }

    fn one_of(&mut self, pointer: &str, mut parts: Vec<Part<'a>>) -> Value {
        let all = Vec::from_iter(parts.iter().map(|part| part.value));
        parts.sort_by_cached_key(|part| {
            let agreeing = all.iter().filter(|&&other| is_same(other, part.value)).count();
            (self.spans(part).is_empty(), std::cmp::Reverse(agreeing))
        });
        self.leave_out(&parts[1..]);
        self.report(pointer, parts.iter().map(|part| part.value.clone()));
        parts[0].value.clone()
    }

    /// Adds a conflict, unless the `values` are all the same.
    fn report(&mut self, pointer: &str, values: impl IntoIterator<Item = Value>) {
        let mut different = Vec::new();
        for value in values {
            if !different.iter().any(|known| is_same(known, &value)) {
                different.push(value);
            }
        }
        if different.len() > 1 {
            self.conflicts.push(Conflict { path: pointer.to_owned(), values: different });
        }
    }

    fn leave_out(&mut self, parts: &[Part<'_>]) {
        self.moves.extend(parts.iter().map(|part| ((part.chunk, part.pointer.clone()), None)));
    }

    /// The spans within a part, in the whole text, each by its pointer within that part.
    fn spans(&self, part: &Part<'_>) -> Vec<(&'a str, Span)> {
        let chunk = &self.chunks[part.chunk];
        let own = |(pointer, span): (&'a String, &Span)| {
            let within = pointer_within(pointer, &part.pointer)?;
            Some((within, chunk.in_the_whole(span)))
        };
        chunk.answer.spans.iter().flatten().filter_map(own).collect()
    }

    /// The pointer that a chunk's value has in the document, if it is there.
    fn moved(&self, chunk: usize, pointer: &str) -> Option<String> {
        let ends = pointer.match_indices('/').map(|(at, _)| at).chain([pointer.len()]);
        match ends
            .into_iter()
            .find_map(|end| Some((self.moves.get(&(chunk, pointer[..end].to_owned()))?, &pointer[end..])))
        {
            Some((to, rest)) => to.as_ref().map(|to| format!("{to}{rest}")),
            None => Some(pointer.to_owned()),
        }
    }

    /// The record of the document, with all that the chunks' records say of its values.
    fn record(self, value: Value) -> Generation {
        let (mut merged, mut about_text) = (Generation::of(value), Vec::new());
        for (index, chunk @ Chunk { answer, .. }) in self.chunks.iter().enumerate() {
            let moved = |pointer: &String| self.moved(index, pointer);
            let bent = |value: &Overruled| Some(Overruled { path: moved(&value.path)?, ..value.clone() });
            merged.steered.extend(answer.steered.iter().filter_map(moved));
            merged.overruled.extend(answer.overruled.iter().filter_map(bent));
            merged.restated.extend(answer.restated.iter().filter_map(bent));
            add_moved(&mut merged.spans, &answer.spans, moved, |span| chunk.in_the_whole(span));
            add_moved(&mut merged.confidence, &answer.confidence, moved, |confidence| *confidence);
            add_moved(&mut merged.runners_up, &answer.runners_up, moved, Vec::clone);
            if let Some(reasoning) = &answer.reasoning {
                let all = merged.reasoning.get_or_insert_default();
                *all += &format!("{}{reasoning}", if all.is_empty() { "" } else { "\n\n" });
            }
            let (of_request, of_text) = answer.split_warnings();
            merged
                .warnings
                .extend(of_request.iter().filter(|new| !merged.warnings.contains(new)).cloned().collect::<Vec<_>>());
            about_text
                .extend(of_text.iter().map(|warning| format!("in the answer for chunk {}: {warning}", index + 1)));
            if answer.finish == Finish::Length {
                merged.finish = Finish::Length;
                about_text
                    .push(format!("the answer for chunk {} was closed early, so some of it may be missing", index + 1));
            }
            if answer.trace.is_some() || answer.logprobs.is_some() {
                merged.warnings.retain(|warning| warning != NO_TOKENS);
                merged.warnings.push(NO_TOKENS.to_owned());
            }
            merged.failed_attempts.extend_from_slice(&answer.failed_attempts);
            (merged.attempts, merged.seed) = (merged.attempts + answer.attempts, answer.seed);
            (merged.usage, merged.timing) = (merged.usage.plus(answer.usage), merged.timing.plus(answer.timing));
            merged.chunks.push(chunk.span.clone());
        }
        about_text.extend(self.conflicts.iter().map(|Conflict { path, values }| {
            let (kept, others) = (values[0].to_string(), Value::from(&values[1..]).to_string());
            format!("{path}: the chunks disagree, so the document has {kept:.80} and not {others:.200}")
        }));
        (merged.warnings_about_text, merged.conflicts) = (about_text.len(), self.conflicts);
        merged.warnings.extend(about_text);
        merged
    }
}

const NO_TOKENS: &str = "a document that is merged from chunks has no trace and no log-probabilities";

fn add_moved<T>(
    all: &mut Option<BTreeMap<String, T>>,
    own: &Option<BTreeMap<String, T>>,
    moved: impl Fn(&String) -> Option<String>,
    convert: impl Fn(&T) -> T,
) {
    if let Some(own) = own {
        all.get_or_insert_default().extend(own.iter().filter_map(|(pointer, it)| Some((moved(pointer)?, convert(it)))));
    }
}

impl Chunk {
    fn in_the_whole(&self, span: &Span) -> Span {
        let before = if span.context == self.span.context { self.span.start } else { 0 };
        Span { context: span.context.clone(), start: before + span.start, end: before + span.end }
    }
}

/// As JSON Schema compares: 1 is 1.0.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}
