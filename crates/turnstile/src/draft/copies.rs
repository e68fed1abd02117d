//! Finds the passage that a JSON value is being copied from, and where the copy will end.
//!
//! Extraction reads its source from top to bottom, and a table's rows are alike. Take
//!
//! ```text
//! - 12 x Copier paper at 4.50
//! - 3 x Toner at 61.00
//! ```
//!
//! Once `"item": "Copier paper"` has been written, the next `item` is expected further down, after another ` x `, and up to
//! another ` at`. A field that comes for the first time is found by its first token, and ends where the passage seems to.

use std::ops::Range;

use memchr::memmem;
use turnstile_mask::TokenId;

/// The bytes on each side of a passage that are compared with those of the field's last one.
const CONTEXT: usize = 3;
/// The passages that are weighed, from the last copy onwards and then from the top.
const MOST_PASSAGES: usize = 48;
/// A field's next value is looked for within so many bytes of the last copy.
const REACH: usize = 400;
/// A longer value is prose, in which a comma ends nothing.
const MOST_WORDS_OF_A_NAME: usize = 6;

/// A value that has been written.
#[derive(Clone, Debug)]
pub(super) struct Written {
    pub key: Range<usize>,
    /// The passage that has the same bytes, if there is one.
    pub source: Option<Range<usize>>,
    pub is_text: bool,
    /// The token in which it ended.
    pub ending: TokenId,
    /// As far as is known after it.
    pub zeros: Zeros,
}

/// What the model does with the zeros at the end of `54.00` and `4.50`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Zeros {
    Kept,
    /// It writes `54.0` and `4.5`.
    AfterOneDigitDropped,
    /// It writes `54` and `4.5`.
    AllDropped,
}

/// The search for one value.
pub(super) struct Search<'a> {
    /// The prompt.
    pub source: &'a [u8],
    /// As much as has been written.
    pub value: &'a [u8],
    pub is_text: bool,
    /// The end of the last passage that was copied.
    pub cursor: usize,
    /// The passage of the last value with the same key.
    pub previous: Option<Range<usize>>,
    pub zeros: Zeros,
}

/// What is expected of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    /// It goes on with the source's bytes from here.
    From(usize),
    End,
}

impl Search<'_> {
    /// The likeliest passage for a whole value.
    pub(super) fn passage(&self) -> Option<Range<usize>> {
        let lenient = Search { zeros: Zeros::AllDropped, previous: self.previous.clone(), ..*self };
        let ends_well = |start: usize| if lenient.ends_at(start + self.value.len()) { 1.0 } else { 0.2 };
        let passages = self.passages().into_iter().map(|(start, weight)| (start, weight * ends_well(start)));
        let (start, _) = passages.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| !self.value.is_empty())?;
        Some(start..start + self.value.len())
    }

    /// What is known of the model's way with zeros, once the value has been copied whole from `passage`.
    pub(super) fn zeros_after(&self, passage: Option<Range<usize>>) -> Zeros {
        let Some(passage) = passage.filter(|_| !self.is_text) else { return self.zeros };
        match (self.value, &self.source[passage.end..]) {
            (_, [b'.', b'0', ..]) => Zeros::AllDropped,
            ([.., b'.', b'0'], [b'0', ..]) => Zeros::AfterOneDigitDropped,
            ([.., b'.', _], [b'0', ..]) if self.zeros == Zeros::Kept => Zeros::AfterOneDigitDropped,
            ([.., b'.', _, b'0'], _) => Zeros::Kept,
            _ => self.zeros,
        }
    }

    /// The likeliest sequel, and the share of the passages' weight that agrees with it.
    pub(super) fn sequel(&self) -> Option<(Sequel, f32)> {
        let (mut votes, mut total) = (Vec::<(Option<u8>, Sequel, f32)>::new(), 0.0);
        for (start, weight) in self.passages() {
            let end = start + self.value.len();
            let (byte, sequel) = match self.source.get(end) {
                Some(&byte) if self.value.is_empty() || !self.ends_at(end) => (Some(byte), Sequel::From(end)),
                _ => (None, Sequel::End),
            };
            total += weight;
            match votes.iter_mut().find(|(known, ..)| *known == byte) {
                Some((.., votes)) => *votes += weight,
                None => votes.push((byte, sequel, weight)),
            }
        }
        votes.into_iter().max_by(|a, b| a.2.total_cmp(&b.2)).map(|(_, sequel, votes)| (sequel, votes / total))
    }

    /// The starts of the passages that begin as the value does, each with a weight. The heaviest comes first.
    fn passages(&self) -> Vec<(usize, f32)> {
        let Self { source, value, cursor, .. } = *self;
        let starts = if value.is_empty() {
            let is_like_the_last = |&start: &usize| self.likeness(start) >= 2 && self.may_start_at(start);
            Vec::from_iter((cursor..source.len().min(cursor + REACH)).filter(is_like_the_last))
        } else {
            let later = memmem::find_iter(&source[cursor..], value).map(|start| cursor + start);
            let earlier = memmem::find_iter(source, value).take_while(|&start| start < cursor);
            Vec::from_iter(later.chain(earlier).filter(|&start| self.may_start_at(start)).take(MOST_PASSAGES))
        };
        let weigh = |(rank, start): (usize, usize)| {
            let nearness = if start >= cursor { 1.0 / (1.0 + rank as f32).powi(2) } else { self.weight_behind(start) };
            (start, nearness * 3f32.powi(self.likeness(start) as i32))
        };
        let mut passages = Vec::from_iter(starts.into_iter().enumerate().map(weigh));
        passages.sort_by(|a, b| b.1.total_cmp(&a.1));
        passages
    }

    /// Fields come in the schema's order, which within one line need not be the source's.
    fn weight_behind(&self, start: usize) -> f32 {
        let is_near = self.cursor - start < REACH;
        if is_near && !self.source[start..self.cursor].contains(&b'\n') { 0.5 } else { 0.02 }
    }

    /// Not in the middle of a word or a number.
    fn may_start_at(&self, start: usize) -> bool {
        match (&self.source[..start], self.source[start]) {
            (_, first) if self.value.is_empty() && !self.is_text && !first.is_ascii_digit() => false,
            (_, first) if self.value.is_empty() && first.is_ascii_whitespace() => false,
            ([.., digit, b'.' | b','], b'0'..=b'9') if digit.is_ascii_digit() => false,
            ([.., last], first) if first.is_ascii_digit() => !last.is_ascii_digit(),
            ([.., last], first) if first.is_ascii_alphabetic() => !last.is_ascii_alphabetic(),
            _ => true,
        }
    }

    /// How many of the bytes before `start` are like those before the field's last passage.
    fn likeness(&self, start: usize) -> usize {
        let Some(previous) = &self.previous else { return 0 };
        let pairs = self.source[..start].iter().rev().zip(self.source[..previous.start].iter().rev());
        pairs.take(CONTEXT).take_while(|(a, b)| are_alike(a, b)).count()
    }

    fn ends_at(&self, end: usize) -> bool {
        let rest = &self.source[end..];
        if !self.is_text {
            let rest = match (self.zeros, self.value, rest) {
                (Zeros::AfterOneDigitDropped | Zeros::AllDropped, [.., b'.', _], [b'0', rest @ ..])
                | (Zeros::AllDropped, _, [b'.', b'0', b'0', rest @ ..]) => rest,
                _ => rest,
            };
            return match rest {
                [b'.', next, ..] | [next, ..] if self.value.last().is_some_and(u8::is_ascii_digit) => {
                    !next.is_ascii_digit()
                }
                _ => !rest.first().is_some_and(u8::is_ascii_alphanumeric),
            };
        }
        if let [] | [b'\n' | b'\r' | b'\t' | 0xFF, ..] = rest {
            return true;
        }
        if let Some(previous) = &self.previous {
            let then = self.source[previous.end..].iter().take(CONTEXT).zip(rest);
            // What follows a separator and its space is the next field.
            let then = then.take(if self.source.get(previous.end) == Some(&b' ') { CONTEXT } else { 2 });
            return then.clone().count() > 1 && then.into_iter().all(|(a, b)| are_alike(a, b));
        }
        let words = self.value.split(|&byte| byte == b' ');
        if words.clone().count() > MOST_WORDS_OF_A_NAME {
            return matches!((self.value, rest), ([.., b'.' | b'!' | b'?'], [b' ', ..]));
        }
        let is_a_name = || words.clone().all(|word| !word.first().is_some_and(u8::is_ascii_lowercase));
        let is_a_code = || !self.value.contains(&b' ') && self.value.iter().any(|byte| b"-/@#".contains(byte));
        match rest {
            [b'.' | b',' | b';' | b':', b' ' | b'\n' | b'\r', ..] | [b')' | b'>' | b'"' | b'|', ..] => true,
            [b' ', b' ' | b'-' | b'(' | b'<' | b'|' | b'@', ..] => true,
            [b' ', next, ..] => is_a_code() || (next.is_ascii_lowercase() && self.value.contains(&b' ') && is_a_name()),
            _ => false,
        }
    }
}

fn are_alike(a: &u8, b: &u8) -> bool {
    a == b || (a.is_ascii_digit() && b.is_ascii_digit())
}
