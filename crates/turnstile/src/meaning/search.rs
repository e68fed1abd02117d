//! Tries spellings of a value on the schema's matcher.

use std::collections::BTreeSet;

use serde_json::Value;
use turnstile_mask::{Matcher, Vocab};

use super::parts::{Kind, Part, Reading};
use super::value_end;

/// The most texts that one search tries.
const MAX_TRIES: usize = 4000;
/// With this many digits a text is an identifier, such as a telephone number, whose groups mean nothing.
const IDENTIFIER_DIGITS: usize = 7;
/// A shorter word is found inside almost any text.
const LEAST_WORD: usize = 3;
const BETWEEN_WORDS: [&str; 3] = [" ", "_", "-"];
const BETWEEN_NUMBERS: [&str; 7] = ["-", "/", ".", ":", " ", "T", ") "];

/// A matcher at the start of a value.
#[derive(Clone)]
pub(crate) struct Trial {
    matcher: Matcher,
    vocab: Vocab,
    tries: usize,
}

impl Trial {
    pub(crate) fn new(matcher: Matcher, vocab: &Vocab) -> Self {
        Self { matcher, vocab: vocab.clone(), tries: 0 }
    }

    pub(crate) fn offers_only_choices(&mut self) -> bool {
        self.matcher.offers_only_choices()
    }

    /// Whether a string here is a quote of a text that has none of the words of `wanted`.
    pub(super) fn lacks_every_word(&mut self, wanted: &str) -> bool {
        let words = wanted.split(|c: char| !c.is_alphanumeric()).filter(|word| word.chars().count() >= LEAST_WORD);
        let mut spellings = words.flat_map(in_each_case).map(|word| format!("\"{word}"));
        self.matcher.offers_quotes() && !spellings.any(|start| self.takes(&start))
    }

    /// Whether the schema leaves nothing here for a model to say, as under `const`.
    pub(crate) fn has_one_value(&mut self) -> bool {
        let starts = Vec::from_iter("\"-0123456789[{tfn".chars().map(String::from).filter(|start| self.takes(start)));
        let [start] = &starts[..] else { return false };
        let forced = self.with(start, |trial| String::from_utf8(trial.matcher.forced_bytes()).ok());
        let Some(forced) = forced else { return false };
        let may_go_on = |trial: &mut Self| "0123456789.".chars().any(|next| trial.takes(&format!("{forced}{next}")));
        // Only a number or a word has no end of its own.
        let is_bare = !forced.starts_with(['"', '[', '{']);
        value_end(forced.as_bytes()).is_some() || (is_bare && self.takes_value(&forced) && !may_go_on(self))
    }

    /// Whether a document can go on with `text`.
    pub(crate) fn takes(&mut self, text: &str) -> bool {
        self.with(text, |_| Some(String::new())).is_some()
    }

    /// Whether `text` makes the document whole.
    pub(crate) fn ends_with(&mut self, text: &str) -> bool {
        self.with(text, |trial| trial.matcher.is_complete().then(String::new)).is_some()
    }

    /// Whether `json` is valid here.
    pub(crate) fn takes_value(&mut self, json: &str) -> bool {
        self.with(json, Self::end).is_some()
    }

    /// The string in which the first group that can be written at all is written, unless it has several.
    pub(super) fn only_arrangement(&mut self, groups: &[Vec<Reading>]) -> Option<String> {
        for group in groups {
            let spell = |reading| self.with("\"", |trial| trial.spell(reading, 0));
            let mut found = BTreeSet::from_iter(group.iter().filter_map(spell));
            if !found.is_empty() {
                // Eight digits do not show their order. Only with the year first, as in ISO 8601, is it taken as known.
                let is_known = |json: &String| {
                    let is_bare_date = json.len() == 10 && json.as_bytes()[1..9].iter().all(u8::is_ascii_digit);
                    !is_bare_date || !group[0].is_moment || group[0].parts[0].text.len() == 4
                };
                return found.pop_first().filter(|json| found.is_empty() && self.tries < MAX_TRIES && is_known(json));
            }
        }
        None
    }

    /// `text` and what `rest` finds after it. The matcher is left as it was.
    fn with(&mut self, text: &str, rest: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        let (tokens, before) = (self.vocab.spell(text.as_bytes())?, self.matcher.token_count());
        self.tries += 1;
        let is_taken = self.tries < MAX_TRIES && tokens.iter().all(|&token| self.matcher.advance(token).is_ok());
        let found = if is_taken { rest(self) } else { None };
        self.matcher.rollback(self.matcher.token_count() - before).ok()?;
        Some(format!("{text}{}", found?))
    }

    fn end(&mut self) -> Option<String> {
        (self.matcher.is_complete() || [",", "}", "]"].iter().any(|end| self.takes(end))).then(String::new)
    }

    /// The rest of the string, from the part at `index`.
    fn spell(&mut self, reading: &Reading, index: usize) -> Option<String> {
        let Some(part) = reading.parts.get(index) else { return self.close(reading, 2) };
        let mut gaps = gaps(reading, index);
        if index == 0 && digit_count(reading) > 0 {
            gaps.extend(self.fixed_prefix());
        }
        gaps.iter().find_map(|gap| {
            self.with(&escaped(gap), |trial| {
                let rest = |trial: &mut Self| trial.spell(reading, index + 1);
                let whole = spellings(part, reading).iter().find_map(|text| trial.with(&escaped(text), rest));
                whole.or_else(|| trial.split(reading, index, &part.text, true))
            })
        })
    }

    /// Writes the `digits` of an identifier one by one, with a separator wherever the next cannot come without.
    fn split(&mut self, reading: &Reading, index: usize, digits: &str, is_first: bool) -> Option<String> {
        if reading.parts[index].kind != Kind::Digits || reading.is_moment || digit_count(reading) < IDENTIFIER_DIGITS {
            return None;
        }
        let Some((digit, more)) = digits.split_at_checked(1) else { return self.spell(reading, index + 1) };
        let gaps = if is_first || self.takes(digit) { &[""][..] } else { &["-", " ", ") "] };
        gaps.iter()
            .find_map(|gap| self.with(&format!("{gap}{digit}"), |trial| trial.split(reading, index, more, false)))
    }

    /// A time may lack its seconds.
    fn close(&mut self, reading: &Reading, most_zeros: usize) -> Option<String> {
        let may_add = most_zeros > 0 && reading.is_moment && reading.parts.last().is_some_and(|last| last.gap == ":");
        let closed = self.with("\"", Self::end);
        closed.or_else(|| may_add.then(|| self.with(":00", |trial| trial.close(reading, most_zeros - 1)))?)
    }

    /// Text without digits that every valid string starts with, such as `ORD-`. An escape is no other way to start.
    fn fixed_prefix(&mut self) -> Option<String> {
        let mut prefix = String::new();
        loop {
            let printable = (' '..='~').filter(|&c| c != '\\');
            let next = Vec::from_iter(printable.filter(|c| self.takes(&format!("{prefix}{c}"))).take(2));
            self.tries = self.tries.saturating_sub(95);
            match next[..] {
                [c] if !c.is_ascii_digit() && c != '"' && prefix.len() < 16 => prefix.push(c),
                _ => return (!prefix.is_empty()).then_some(prefix),
            }
        }
    }
}

fn escaped(text: &str) -> String {
    let json = Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

fn digit_count(reading: &Reading) -> usize {
    reading.parts.iter().flat_map(|part| part.text.chars()).filter(char::is_ascii_digit).count()
}

/// What may come before the part at `index`, its own gap first.
fn gaps(reading: &Reading, index: usize) -> Vec<String> {
    let part = &reading.parts[index];
    let mut others = Vec::new();
    match (index.checked_sub(1).map(|before| reading.parts[before].kind), part.kind) {
        // Without its point, `.5` is another number.
        (None, _) if part.gap.ends_with(['.', ',']) => {}
        (None, _) => others.push(""),
        (Some(Kind::Digits), Kind::Digits) => {
            others.extend(BETWEEN_NUMBERS);
            let is_code = reading.parts.iter().any(|part| part.kind == Kind::Word) && !part.gap.contains(['.', ',']);
            others.extend((is_code || digit_count(reading) >= IDENTIFIER_DIGITS).then_some(""));
            // Two numbers with a point between them would be read as one.
            others.retain(|&gap| gap != "." || reading.parts.len() > 2);
        }
        // Any other mark, such as the dot in an address, is part of the meaning.
        _ if !part.gap.chars().all(|c| " _-,".contains(c)) => {}
        (Some(Kind::Word), Kind::Word) => others.extend(BETWEEN_WORDS),
        _ => others.extend(std::iter::once("").chain(BETWEEN_WORDS)),
    }
    others.retain(|gap| *gap != part.gap);
    std::iter::once(&*part.gap).chain(others).map(str::to_owned).collect()
}

fn in_each_case(word: &str) -> [String; 4] {
    let lower = word.to_lowercase();
    let (first, rest) = lower.split_at(lower.ceil_char_boundary(1));
    [word.to_owned(), first.to_uppercase() + rest, word.to_uppercase(), lower]
}

fn spellings(part: &Part, reading: &Reading) -> Vec<String> {
    let mut texts = vec![part.text.clone()];
    let others = match part.kind {
        Kind::Word => in_each_case(&part.text).to_vec(),
        Kind::Digits if reading.is_moment && part.text.len() <= 2 => {
            // With its leading zero first, so that 1 and 12 cannot be joined as 112.
            texts = vec![format!("{:0>2}", part.text)];
            vec![part.text.clone(), part.text.strip_prefix('0').unwrap_or(&part.text).to_owned()]
        }
        Kind::Digits | Kind::Fixed => Vec::new(),
    };
    for text in others {
        if !text.is_empty() && !texts.contains(&text) {
            texts.push(text);
        }
    }
    texts
}
