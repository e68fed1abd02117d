//! The numbers and the dates that a text mentions.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use crate::meaning::{month_named, numbers_spelled_by};

/// The places of each, in bytes.
#[derive(Default)]
pub(super) struct Mentions {
    /// By their bits as an `f64`.
    numbers: HashMap<u64, Vec<Range<usize>>>,
    /// By their spelling in ISO 8601.
    dates: HashMap<String, Vec<Range<usize>>>,
}

impl Mentions {
    pub(super) fn in_text(text: &str) -> Self {
        let (mut mentions, words) = (Self::default(), words(text));
        let mut rest = &words[..];
        while let [first, ..] = rest {
            let mut taken = mentions.add_date(text, rest);
            if taken == 0 && text[first.clone()].starts_with(|c: char| c.is_ascii_digit()) {
                taken = mentions.add_number(text, rest);
            }
            rest = &rest[taken.max(1)..];
        }
        mentions
    }

    pub(super) fn of(&self, value: &Value) -> &[Range<usize>] {
        let places = match value {
            Value::Number(number) => number.as_f64().and_then(|number| self.numbers.get(&number.to_bits())),
            Value::String(date) => self.dates.get(date),
            _ => None,
        };
        places.map_or(&[], Vec::as_slice)
    }

    /// Gives the number of `words` in the date that they start with, or 0. `03/04/2026` is a mention of two dates.
    fn add_date(&mut self, text: &str, words: &[Range<usize>]) -> usize {
        let is_filler = |word: &Range<usize>| ["st", "nd", "rd", "th", "of"].contains(&&text[word.clone()]);
        let parts =
            Vec::from_iter(words.iter().enumerate().take(5).filter(|(at, word)| *at == 0 || !is_filler(word)).take(3));
        let &[(_, first), (_, second), (last, third)] = &parts[..] else { return 0 };
        let gaps = Vec::from_iter(words[..=last].windows(2).map(|pair| &text[pair[0].end..pair[1].start]));
        let [a, b, c] = [first, second, third].map(|word| &text[word.clone()]);
        let is_numeric = gaps.len() == 2 && gaps[0] == gaps[1] && ["-", "/", "."].contains(&gaps[0]);
        if !gaps.iter().all(|gap| gap.len() <= 2 && gap.chars().all(|c| " ,./-".contains(c))) {
            return 0;
        }
        let date = |[year, month, day]: [&str; 3]| {
            let month = month_named(month).or(month.parse().ok().filter(|_| is_numeric && month.len() <= 2))?;
            let day = day.parse::<usize>().ok().filter(|number| day.len() <= 2 && (1..=31).contains(number))?;
            let is_year = year.len() == 4 && year.parse::<u16>().is_ok();
            (is_year && (1..=12).contains(&month)).then(|| format!("{year}-{month:02}-{day:02}"))
        };
        let mut dates = Vec::from_iter([[a, b, c], [c, b, a], [c, a, b]].into_iter().filter_map(date));
        dates.dedup();
        let taken = if dates.is_empty() { 0 } else { last + 1 };
        for date in dates {
            self.dates.entry(date).or_default().push(first.start..third.end);
        }
        taken
    }

    /// Gives the number of `words` in the numeral that they start with. A time or a fraction has no number of its own.
    fn add_number(&mut self, text: &str, words: &[Range<usize>]) -> usize {
        let is_joined = |pair: &[Range<usize>]| {
            [".", ",", "'", "’", "\u{a0}", "\u{202f}", ":", "/"].contains(&&text[pair[0].end..pair[1].start])
                && text[pair[1].clone()].starts_with(|c: char| c.is_ascii_digit())
        };
        let count = 1 + words.windows(2).take_while(|pair| is_joined(pair)).count();
        let (before, digits) = (&text[..words[0].start], words[0].start..words[count - 1].end);
        let sign = before.strip_suffix(['-', '−']).filter(|earlier| !earlier.ends_with(char::is_alphanumeric));
        if !before.ends_with(|c: char| c.is_ascii_alphabetic()) {
            for number in numbers_spelled_by(&text[digits.clone()]) {
                let (number, start) = sign.map_or((number, digits.start), |earlier| (-number, earlier.len()));
                self.numbers.entry(number.to_bits()).or_default().push(start..digits.end);
            }
        }
        count
    }
}

/// The runs of digits, and those of letters.
fn words(text: &str) -> Vec<Range<usize>> {
    let (mut words, mut last_kind) = (Vec::<Range<usize>>::new(), None);
    for (at, character) in text.char_indices() {
        let kind = (character.is_ascii_digit() || character.is_alphabetic()).then(|| character.is_ascii_digit());
        match words.last_mut() {
            _ if kind.is_none() => {}
            Some(word) if kind == last_kind => word.end = at + character.len_utf8(),
            _ => words.push(at..at + character.len_utf8()),
        }
        last_kind = kind;
    }
    words
}
