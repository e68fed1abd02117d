//! Finds the JSON in an answer that also has prose or a Markdown fence, in one pass.
//!
//! A candidate runs from a bracket that opens like JSON to the one that balances it. It is taken whole even if it is
//! broken or cut off, so that a well-formed piece of a bad document is never mistaken for the answer.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::error::Violation;

type Checked = Result<Value, Vec<Violation>>;

/// The candidate that fits, or else the likeliest one, with the result of its check.
pub(crate) fn best(text: &str, check: impl Fn(&str) -> Checked) -> (Option<Range<usize>>, Checked) {
    let candidates = if is_json(text) { Vec::new() } else { candidates(text) };
    // Beside a broken document, or a longer one of its kind, `{}` or `[1]` is no answer. A longer one that is whole may
    // otherwise be the schema, which models like to repeat.
    let longest = |is_meant: &dyn Fn(&str) -> bool| {
        candidates.iter().map(|range| &text[range.clone()]).filter(|all| is_meant(all)).map(str::len).max().unwrap_or(0)
    };
    let (broken, [objects, arrays]) =
        (longest(&|all| !is_json(all)), ['{', '['].map(|open| longest(&|all| all.starts_with(open))));
    let is_outdone = |candidate: &str| {
        let is_slight = candidate.bytes().all(|byte| b"{}[] ".contains(&byte) || byte.is_ascii_digit());
        candidate.len() < broken
            || (is_slight && candidate.len() < if candidate.starts_with('{') { objects } else { arrays })
    };
    let serious = candidates.iter().filter(|range| !is_outdone(&text[(*range).clone()]));
    let mut fitting = serious.filter_map(|range| Some((range, check(&text[range.clone()]).ok()?)));
    let Some((range, value)) = fitting.next() else {
        let longest = candidates.into_iter().max_by_key(Range::len).filter(|range| text[range.clone()] != *text.trim());
        return (longest.clone(), check(&text[longest.unwrap_or(0..text.len())]));
    };
    if fitting.any(|(_, other)| other != value) {
        let message = "The text holds several different JSON documents that fit the schema; write only one.";
        return (None, Err(vec![Violation::unreadable("", message)]));
    }
    (Some(range.clone()), Ok(value))
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The candidates inside fences, or if there are none, those outside.
fn candidates(text: &str) -> Vec<Range<usize>> {
    let (mut fenced, mut loose) = (Vec::new(), Vec::new());
    for (block, is_fenced) in blocks(text) {
        let (found, inside) = (if is_fenced { &mut fenced } else { &mut loose }, &text[block.clone()]);
        let ranges = if is_fenced && is_json(inside) {
            std::iter::once(inside.len() - inside.trim_start().len()..inside.trim_end().len()).collect()
        } else {
            bracketed(inside)
        };
        found.extend(ranges.into_iter().map(|range| block.start + range.start..block.start + range.end));
    }
    if fenced.is_empty() { loose } else { fenced }
}

/// Splits a text at its fence lines, which no JSON document can hold. Each part comes with whether it is fenced.
fn blocks(text: &str) -> Vec<(Range<usize>, bool)> {
    let (mut blocks, mut start, mut offset) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        let language = line.trim().trim_start_matches(['`', '~']);
        let is_fence = line.trim().len() - language.len() >= 3;
        if is_fence && language.trim().chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            blocks.push((start..offset, blocks.len() % 2 == 1));
            start = offset + line.len();
        }
        offset += line.len();
    }
    blocks.push((start..offset, blocks.len() % 2 == 1));
    blocks
}

fn bracketed(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some(start) = text[from..].find(['{', '[']).map(|offset| from + offset) {
        from = start + 1;
        if opens_json(&text[start..]) {
            from = start + balanced_length(&text[start..]);
            if !is_member(&text[..start], &text[from..]) {
                found.push(start..from);
            }
        }
    }
    found
}

/// Whether the text around a value shows it to be part of an object that has lost its start, or was closed too soon.
fn is_member(before: &str, after: &str) -> bool {
    let has_key = before.trim_end().strip_suffix(':').is_some_and(|key| key.trim_end().ends_with('"'));
    let next_key =
        after.trim_start().strip_prefix(',').and_then(|rest| rest.trim_start().strip_prefix('"')?.split_once('"'));
    (has_key && after.trim_start().starts_with('}'))
        || next_key.is_some_and(|(_, rest)| rest.trim_start().starts_with(':'))
}

/// Whether a bracket starts JSON, or an attempt at it, and not prose such as `{name}`, `[see below]` or `[0, 5)`.
fn opens_json(text: &str) -> bool {
    let next = text[1..].trim_start();
    let after_word = next.trim_start_matches(|c: char| c.is_alphanumeric() || "_-+.".contains(c));
    let (word, after_word) = (&next[..next.len() - after_word.len()], after_word.trim_start());
    if text.starts_with('{') {
        next.starts_with(['"', '\'', '“', '}', '/'])
            || next.starts_with("\\\"")
            || (!word.is_empty() && after_word.starts_with(':'))
    } else {
        let is_scalar = is_json(word) && (after_word.is_empty() || after_word.starts_with([',', ']']));
        let is_scalar = is_scalar && after_word.matches([')', '[', ']', '{', '"']).next() != Some(")");
        next.starts_with(['"', '\'', '{', '[', ']', '/']) || is_scalar
    }
}

/// The length up to the bracket that closes the first, or all of the text. Brackets inside strings do not count.
fn balanced_length(text: &str) -> usize {
    let (mut depth, mut in_string, mut is_escaped) = (0usize, false, false);
    let closing = text.bytes().position(|byte| {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
        depth == 0
    });
    closing.map_or(text.trim_end().len(), |offset| offset + 1)
}
