//! Splits a text into the parts that carry its meaning, and lists the orders in which they mean the same.

use super::amount::{Amount, is_currency};

const MONTHS: &str = "january february march april may june july august september october november december";
/// These add nothing to a date.
const FILLERS: &str = "monday tuesday wednesday thursday friday saturday sunday the of at on";
const ORDINALS: [&str; 4] = ["st", "nd", "rd", "th"];
/// A longer text is prose, which has no other spelling.
const MAX_PARTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Digits,
    Word,
    /// A symbol or an amount, which has the one spelling.
    Fixed,
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub kind: Kind,
    pub text: String,
    /// The separators before it.
    pub gap: String,
}

/// One sequence of parts.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading {
    pub parts: Vec<Part>,
    /// Whether its numbers are those of a date or a time. They may gain or lose a leading zero, and are never split.
    pub is_moment: bool,
}

/// Groups of readings, the most literal first. If several of one group can be written, the text is ambiguous.
pub(super) fn readings(text: &str, amount: Option<&Amount>) -> Vec<Vec<Reading>> {
    let (parts, mut groups) = (split(text.trim()), Vec::new());
    if parts.is_empty() || parts.len() > MAX_PARTS {
        return groups;
    }
    // Leading zeros and letters matter in a code.
    if let Some(amount) = amount.filter(|amount| !amount.has_unit && !is_code(&parts)) {
        let part = |text| Part { kind: Kind::Fixed, text, gap: String::new() };
        groups.extend(amount.spellings().map(|text| vec![Reading { parts: vec![part(text)], is_moment: false }]));
    }
    let moments = moments(&parts);
    let has_words = parts.iter().any(|part| part.kind == Kind::Word);
    // The point in a number is no separator, which could be moved or dropped.
    let is_decimal = matches!(&parts[..], [_, last] if last.kind == Kind::Digits && [".", ","].contains(&&*last.gap))
        || (amount.is_some() && text.contains(['.', ',']));
    if !is_decimal && (moments.is_empty() || has_words) {
        groups.push(vec![Reading { parts, is_moment: !moments.is_empty() }]);
    }
    groups.extend(moments);
    groups
}

fn is_code(parts: &[Part]) -> bool {
    let has_leading_zero = |part: &Part| part.kind == Kind::Digits && part.text.len() > 1 && part.text.starts_with('0');
    has_leading_zero(&parts[0]) || parts.windows(2).any(|pair| pair[0].kind != pair[1].kind && pair[1].gap.is_empty())
}

fn split(text: &str) -> Vec<Part> {
    let (mut parts, mut gap) = (Vec::<Part>::new(), String::new());
    for (at, c) in text.char_indices() {
        let rest = &text[at + c.len_utf8()..];
        // A dash at either end is a sign, as in `-5` or `AB-`.
        let is_separator = match c {
            '-' => !parts.is_empty() && !rest.is_empty(),
            '+' | '#' => parts.is_empty() && rest.starts_with(|c: char| c.is_ascii_digit()),
            _ => c.is_whitespace() || is_currency(c) || ",./:;_()!?".contains(c),
        };
        let kind = match c {
            _ if is_separator => {
                gap.push(c);
                continue;
            }
            '0'..='9' => Kind::Digits,
            _ if c.is_alphabetic() => Kind::Word,
            _ => Kind::Fixed,
        };
        match parts.last_mut().filter(|last| last.kind == kind && gap.is_empty()) {
            Some(last) => last.text.push(c),
            None => parts.push(Part { kind, text: c.to_string(), gap: std::mem::take(&mut gap) }),
        }
    }
    parts
}

/// The readings of a date or a time, all in numbers. Order is meaning everywhere else, but a year may go to either end.
fn moments(parts: &[Part]) -> Vec<Vec<Reading>> {
    let Some((numbers, named_month)) = in_numbers(parts) else { return Vec::new() };
    let lengths = Vec::from_iter(numbers.iter().map(|part| part.text.len()));
    let is_month = |&index: &usize| {
        named_month.map_or(numbers[index].text.parse::<u32>().is_ok_and(|number| number <= 12), |named| named == index)
    };
    let (mut literal, mut others) = (Vec::new(), Vec::new());
    match lengths[..] {
        [4, 1..=2, 1..=2, ..] => (literal, others) = (vec![0, 1, 2], vec![vec![1, 2, 0], vec![2, 1, 0]]),
        [1..=2, 1..=2, 4, ..] => {
            others.extend([0, 1].into_iter().filter(is_month).map(|month| vec![2, month, 1 - month]));
            others.push(vec![1, 0, 2]);
            // With its month in words a date does not say which number comes first.
            if named_month.is_some() { others.push(vec![0, 1, 2]) } else { literal = vec![0, 1, 2] }
        }
        [4, 1..=2] | [1..=2, 4] => (literal, others) = (vec![0, 1], vec![vec![1, 0]]),
        [1..=2, 2, ..] if numbers[1].gap == ":" => literal = vec![0],
        _ => return Vec::new(),
    }
    let in_order = |order: &Vec<usize>, end: usize| {
        let indices = order.iter().copied().chain(order.len()..end);
        let moved =
            indices.zip(&numbers).map(|(index, place)| Part { gap: place.gap.clone(), ..numbers[index].clone() });
        Reading { parts: moved.collect(), is_moment: true }
    };
    // Zeros at the end of a time say nothing.
    let least = numbers.iter().rposition(|part| part.text != "00").map_or(0, |last| last + 1);
    let mut groups = Vec::new();
    for end in (least..=numbers.len()).rev() {
        groups.extend((!literal.is_empty()).then(|| vec![in_order(&literal, end)]));
        groups.push(others.iter().map(|order| in_order(order, end)).collect());
    }
    groups
}

/// The parts with a month's name and the half of the day as numbers, and the place of that month. `None` if any other
/// word is left.
fn in_numbers(parts: &[Part]) -> Option<(Vec<Part>, Option<usize>)> {
    let (mut numbers, mut month) = (Vec::<Part>::new(), None);
    for part in parts {
        let word = part.text.to_lowercase();
        let abbreviates = |name: &str| name == word || (word.len() >= 3 && name.starts_with(&word));
        let number = |text: String, gap: &str| Part { kind: Kind::Digits, text, gap: gap.to_owned() };
        if part.kind == Kind::Digits {
            numbers.push(part.clone());
        } else if let Some(named) = month_named(&word).filter(|_| month.is_none()) {
            month = Some(numbers.len());
            numbers.push(number(named.to_string(), &part.gap));
        } else if word == "am" || word == "pm" {
            let at = numbers.iter().rposition(|part| part.gap != ":" && part.gap != ".")?;
            let hour = numbers[at].text.parse::<u32>().ok().filter(|hour| (1..=12).contains(hour))?;
            numbers[at].text = (hour % 12 + if word == "pm" { 12 } else { 0 }).to_string();
            match numbers.get_mut(at + 1) {
                Some(minutes) => ":".clone_into(&mut minutes.gap),
                None => numbers.push(number("00".to_owned(), ":")),
            }
        } else if !(FILLERS.split(' ').any(abbreviates) || ORDINALS.contains(&&*word) || part.text == "T") {
            return None;
        }
    }
    numbers.first_mut()?.gap.clear();
    Some((numbers, month))
}

/// The number of the month that a word names in English, or abbreviates.
pub(crate) fn month_named(word: &str) -> Option<usize> {
    let is_named =
        |name: &str| word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    Some(MONTHS.split(' ').position(is_named)? + 1)
}
