//! Where in its source each value of a document stands.
//!
//! A quote is in its source by construction, so all that is left to find is which place, if there are several. Those of whole
//! words come first, and those that the same field has not had yet. Of them it is the nearest to the rest of its item, or else the
//! next after the last span.
//!
//! A number or a date has a span only where that is certain: the source has it once, or once on the lines of its item's quotes.

mod mentions;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnstile_input::internal::{is_of_whole_words, leaves, occurrences, text};

use crate::Request;
use mentions::Mentions;

/// The places of one quote that are weighed.
const MOST_PLACES: usize = 1000;

/// A passage of a context. `text.chars().take(end).skip(start)` is that passage, and so is `text[start:end]` in Python.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Span {
    /// The context's name.
    pub context: String,
    /// The code points before it.
    pub start: usize,
    /// The code points before its end.
    pub end: usize,
}

/// Some bytes of one of the sources.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Place {
    source: usize,
    bytes: Range<usize>,
}

impl Request {
    /// The spans in a valid answer, unless there is no text for them to be in.
    pub(crate) fn spans_in(&self, value: &Value) -> Option<BTreeMap<String, Span>> {
        let schema = self.schema.as_ref().filter(|_| !self.is_of_text())?;
        let quoted =
            schema.0.grounds.iter().filter(|(is_quote, _)| *is_quote).map(|(_, name)| (&**name, schema.context()));
        let all = BTreeMap::from_iter(self.sources.names().map(|name| (name, &self.sources)).chain(quoted));
        let sources =
            Vec::from_iter(all.into_iter().filter_map(|(name, context)| Some((name, &**text(context, name).ok()?))));
        (!sources.is_empty()).then(|| find(value, &schema.door_check().quotes(value), &sources))
    }
}

/// The spans in `value`, by pointer. Each of `quotes` is a pointer and a context, and each of `sources` a name and a text.
fn find(value: &Value, quotes: &[(String, String)], sources: &[(&str, &str)]) -> BTreeMap<String, Span> {
    let mut places = place_quotes(value, quotes, sources);
    let mut of_items = HashMap::<&str, Vec<Place>>::new();
    for (pointer, _) in quotes {
        of_items.entry(item_of(pointer)).or_default().extend(places.get(pointer).cloned());
    }
    let mentions = Vec::from_iter(sources.iter().map(|(_, text)| Mentions::in_text(text)));
    for (pointer, leaf) in leaves(value) {
        let of_source =
            |source: usize| mentions[source].of(leaf).iter().map(move |bytes| Place { source, bytes: bytes.clone() });
        let mut found = Vec::from_iter((0..sources.len()).flat_map(of_source));
        let is_beside = |place: &Place, item: &str| {
            of_items
                .get(item)
                .is_some_and(|quotes| quotes.iter().any(|quote| place.is_beside(quote, sources[place.source].1)))
        };
        let (own, is_alone) = (item_of(&pointer), found.len() == 1);
        // On the line of another item of its array it belongs to that one, and the model has mixed them up.
        let is_anothers = |place: &Place| {
            of_items.keys().any(|item| !item.is_empty() && field_of(item) == field_of(own) && is_beside(place, item))
        };
        found.retain(|place| (!own.is_empty() && is_beside(place, own)) || (is_alone && !is_anothers(place)));
        if let [place] = &found[..] {
            places.entry(pointer).or_insert_with(|| place.clone());
        }
    }
    in_code_points(places, sources)
}

/// Takes away the spans of numbers and dates that were certain within a chunk of a `text`, and are not in all of it.
pub(crate) fn keep_certain(
    spans: &mut BTreeMap<String, Span>,
    value: &Value,
    quotes: &[(String, String)],
    (name, text): (&str, &str),
) {
    let breaks = Vec::from_iter(text.chars().enumerate().filter(|(_, c)| *c == '\n').map(|(at, _)| at));
    let line_of = |at: usize| breaks.partition_point(|&end| end < at);
    let lines = |(pointer, _): &'_ (String, String)| {
        spans.get(pointer).filter(|span| span.context == name).map(|span| line_of(span.start)..=line_of(span.end))
    };
    let of_quotes = Vec::from_iter(quotes.iter().filter_map(|quote| Some((&quote.0, lines(quote)?))));
    let mentions = Mentions::in_text(text);
    spans.retain(|pointer, span| {
        let is_with = |(quote, lines): &(&String, RangeInclusive<usize>)| {
            *quote == pointer
                || (!item_of(pointer).is_empty()
                    && item_of(quote) == item_of(pointer)
                    && lines.contains(&line_of(span.start)))
        };
        span.context != name
            || value.pointer(pointer).is_some_and(|leaf| mentions.of(leaf).len() == 1)
            || of_quotes.iter().any(is_with)
    });
}

fn place_quotes(value: &Value, quotes: &[(String, String)], sources: &[(&str, &str)]) -> HashMap<String, Place> {
    let candidates = |(pointer, context): &(String, String)| {
        let source = sources.iter().position(|(name, _)| name == context)?;
        let all = places_of(sources[source].1, value.pointer(pointer)?.as_str()?);
        Some(Vec::from_iter(all.into_iter().map(|bytes| Place { source, bytes })))
    };
    let candidates = Vec::from_iter(quotes.iter().map(|quote| candidates(quote).unwrap_or_default()));
    // The rarest quote of an item tells where the item is.
    let mut rarest = HashMap::new();
    for (index, (pointer, _)) in quotes.iter().enumerate() {
        let known = rarest.entry(item_of(pointer)).or_insert(index);
        if candidates[index].len() < candidates[*known].len() {
            *known = index;
        }
    }
    let is_leading = |index: usize| item_of(&quotes[index].0).is_empty() || rarest[item_of(&quotes[index].0)] == index;
    let (leading, others): (Vec<usize>, Vec<usize>) = (0..quotes.len()).partition(|&index| is_leading(index));

    let (mut places, mut taken, mut cursors) =
        (HashMap::<String, Place>::new(), HashSet::new(), vec![0; sources.len()]);
    for index in leading.into_iter().chain(others) {
        let (pointer, field) = (&quotes[index].0, field_of(&quotes[index].0));
        let anchor = places.get(&quotes[rarest[item_of(pointer)]].0).filter(|_| !is_leading(index));
        let rank = |place: &&Place| {
            let (is_taken, text) = (taken.contains(&(field.clone(), (*place).clone())), sources[place.source].1);
            match anchor.filter(|anchor| anchor.source == place.source) {
                Some(anchor) => (!place.is_beside(anchor, text), is_taken, place.gap_to(anchor).len()),
                None => (is_taken, place.bytes.start < cursors[place.source], place.bytes.start),
            }
        };
        let Some(place) = candidates[index].iter().min_by_key(rank).cloned() else { continue };
        cursors[place.source] = place.bytes.start;
        taken.insert((field, place.clone()));
        places.insert(pointer.clone(), place);
    }
    places
}

/// Without masks a quote may differ from its passage in case and white space.
fn places_of(text: &str, quote: &str) -> Vec<Range<usize>> {
    let whole =
        Vec::from_iter(occurrences(text, quote).filter(|bytes| is_of_whole_words(text, bytes)).take(MOST_PLACES));
    match whole.is_empty() {
        false => whole,
        true if text.contains(quote) => occurrences(text, quote).take(MOST_PLACES).collect(),
        true => {
            let ((folded_text, origins), (folded_quote, _)) = (folded(text), folded(quote.trim()));
            let origin = |bytes: Range<usize>| {
                Some(origins.get(bytes.start)?.start..origins.get(bytes.end.checked_sub(1)?)?.end)
            };
            occurrences(&folded_text, &folded_quote).take(MOST_PLACES).filter_map(origin).collect()
        }
    }
}

/// In one case, with one space for each run of white space. For each of its bytes it gives the character that it came from.
fn folded(text: &str) -> (String, Vec<Range<usize>>) {
    let (mut folded, mut origins) = (String::new(), Vec::new());
    for (at, character) in text.char_indices() {
        if !character.is_whitespace() {
            folded.extend(character.to_uppercase().flat_map(char::to_lowercase));
        } else if !folded.ends_with(' ') {
            folded.push(' ');
        }
        origins.resize(folded.len(), at..at + character.len_utf8());
    }
    (folded, origins)
}

impl Place {
    fn gap_to(&self, other: &Self) -> Range<usize> {
        let start = self.bytes.end.min(other.bytes.end);
        start..start.max(self.bytes.start.max(other.bytes.start))
    }

    /// Whether no line break parts them.
    fn is_beside(&self, other: &Self, text: &str) -> bool {
        self.source == other.source && !text[self.gap_to(other)].contains('\n')
    }
}

fn is_index(segment: &str) -> bool {
    segment.parse::<usize>().is_ok()
}

/// The pointer of the innermost item of an array that holds this one, or that it is. Outside arrays it is empty.
fn item_of(mut pointer: &str) -> &str {
    while let Some((parent, _)) = pointer.rsplit_once('/').filter(|(_, last)| !is_index(last)) {
        pointer = parent;
    }
    pointer
}

/// The same for all items of an array.
fn field_of(pointer: &str) -> Vec<&str> {
    pointer.split('/').filter(|segment| !is_index(segment)).collect()
}

fn in_code_points(places: HashMap<String, Place>, sources: &[(&str, &str)]) -> BTreeMap<String, Span> {
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|(_, place)| (place.source, place.bytes.start));
    let mut counted = vec![(0, 0); sources.len()];
    let span = |(pointer, Place { source, bytes }): (String, Place)| {
        let ((name, text), (offset, start)) = (sources[source], &mut counted[source]);
        (*start, *offset) = (*start + text[*offset..bytes.start].chars().count(), bytes.start);
        (pointer, Span { context: name.to_owned(), start: *start, end: *start + text[bytes].chars().count() })
    };
    places.into_iter().map(span).collect()
}
