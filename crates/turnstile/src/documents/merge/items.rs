//! Joins the items of the chunks' arrays, without the repeats that the overlaps bring.
//!
//! Items with quotes are the same if those stand at the same place, so two equal lines of a table stay two items. Items without
//! are the same if they are equal, unless the text shows that the later one does not come from the overlap.

use serde_json::Value;
use turnstile_input::internal::leaves;

use super::{Merger, Part, Remedy, is_same};
use crate::Span;

/// An item of the document.
struct Item<'a> {
    /// What stands for it comes first, and then what other chunks made of it.
    parts: Vec<Part<'a>>,
    /// The last chunk that had it.
    seen: Part<'a>,
}

impl<'a> Merger<'a> {
    pub(super) fn array(&mut self, pointer: &str, arrays: &[Part<'a>], remedies: &[Remedy]) -> Value {
        let mut items = Vec::<Item<'a>>::new();
        for array in arrays {
            for (index, value) in array.value.as_array().into_iter().flatten().enumerate() {
                let part = Part { chunk: array.chunk, pointer: format!("{pointer}/{index}"), value };
                let earlier =
                    |item: &&mut Item<'a>| item.seen.chunk + 1 == part.chunk && self.is_a_repeat(&item.seen, &part);
                match items.iter_mut().filter(earlier).max_by_key(|item| is_same(item.seen.value, value)) {
                    Some(item) => self.add_to(item, part),
                    None => items.push(Item { parts: vec![part.clone()], seen: part }),
                }
            }
        }

        let mut merged = Vec::<Value>::new();
        let most = remedies
            .iter()
            .filter_map(|remedy| if let Remedy::AtMost(most) = remedy { Some(*most) } else { None })
            .min();
        for Item { parts, .. } in items {
            if remedies.contains(&Remedy::NoRepeats) && merged.iter().any(|known| is_same(known, parts[0].value)) {
                self.leave_out(&parts);
                continue;
            }
            let to =
                Some(format!("{pointer}/{}", merged.len())).filter(|_| most.is_none_or(|most| merged.len() < most));
            if let Some(to) = &to {
                self.report(to, parts.iter().map(|part| part.value.clone()));
            }
            self.moves.insert((parts[0].chunk, parts[0].pointer.clone()), to);
            self.leave_out(&parts[1..]);
            merged.push(parts[0].value.clone());
        }
        let kept = Value::from(&merged[..most.unwrap_or(usize::MAX).min(merged.len())]);
        self.report(pointer, [kept.clone(), merged.into()]);
        kept
    }

    /// An item that the edge of its chunk has cut gives way to the whole one. Any other difference is a conflict.
    fn add_to(&mut self, item: &mut Item<'a>, part: Part<'a>) {
        item.seen = part.clone();
        let (earlier, later) = (self.extent(&item.parts[0]), self.extent(&part));
        let (end, start) = (self.chunks[item.parts[0].chunk].span.end, self.chunks[part.chunk].span.start);
        match earlier.zip(later) {
            Some((earlier, later)) if later.1 > end && earlier.0 >= later.0 => {
                self.leave_out(&item.parts);
                item.parts = vec![part];
            }
            Some((earlier, later)) if earlier.0 < start && earlier.1 >= later.1 => self.leave_out(&[part]),
            _ => item.parts.push(part),
        }
    }

    /// The spans of a part's quotes in the text that was split.
    fn quotes(&self, part: &Part<'_>) -> Vec<(&'a str, Span)> {
        let mut spans = self.spans(part);
        spans.retain(|(within, span)| {
            let is_quote = |text: &str| {
                !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') || text.len() != "2026-01-01".len()
            };
            span.context == self.chunks[part.chunk].span.context
                && part.value.pointer(within).and_then(Value::as_str).is_some_and(is_quote)
        });
        spans
    }

    /// From the start of its first quote to the end of its last.
    fn extent(&self, part: &Part<'_>) -> Option<(usize, usize)> {
        self.quotes(part).iter().map(|(_, span)| (span.start, span.end)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    fn is_a_repeat(&self, earlier: &Part<'_>, later: &Part<'_>) -> bool {
        let (theirs, own) = (self.quotes(earlier), self.quotes(later));
        let pairs =
            own.iter().filter_map(|(field, span)| Some((span, &theirs.iter().find(|(other, _)| other == field)?.1)));
        let overlap = |(a, b): (&Span, &Span)| a.start < b.end && b.start < a.end;
        match pairs.clone().max_by_key(|(span, _)| span.end - span.start) {
            // A short quote, such as a unit, may have been given the wrong one of its places.
            Some(longest) if is_same(earlier.value, later.value) => overlap(longest),
            Some(_) => pairs.into_iter().all(overlap),
            None => is_same(earlier.value, later.value) && self.may_be_from_the_overlap(later),
        }
    }

    /// It is not if the chunk spells out its longest string or number, and only after the overlap.
    fn may_be_from_the_overlap(&self, part: &Part<'_>) -> bool {
        let (before, own) = (&self.chunks[part.chunk - 1].bytes, &self.chunks[part.chunk].bytes);
        let [overlap, all] = [before.end.max(own.start), own.end].map(|end| self.text[own.start..end].to_lowercase());
        let spelled = leaves(part.value).into_iter().map(|(_, leaf)| crate::documents::text_of(leaf).to_lowercase());
        spelled
            .filter(|text| all.contains(text))
            .max_by_key(String::len)
            .is_none_or(|longest| overlap.contains(&longest))
    }
}
