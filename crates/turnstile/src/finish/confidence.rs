//! The probability of each value in an answer, and of each token.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use turnstile_input::internal::text;
use turnstile_mask::Vocab;

use super::Overruled;
use crate::Schema;
use crate::outline::Outline;
use crate::sequence::{Sequence, TokenRecord};

const MAX_RUNNERS_UP: usize = 4;

/// A value that the model might have picked instead.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunnerUp {
    /// Another of the enum's values, or the other boolean.
    pub value: Value,
    /// As in [`Generation::confidence`](crate::Generation::confidence).
    pub probability: f64,
}

/// A token, with the model's own probability for it: before the mask, and at temperature 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TokenLogprob {
    /// Its text, with U+FFFD for part of a character.
    pub token: String,
    /// The natural logarithm of its probability. A token that closing added has -9999.
    pub logprob: f32,
    /// Its exact bytes.
    pub bytes: Vec<u8>,
    /// The likeliest tokens in its place, whether or not the mask allowed them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_logprobs: Option<Vec<TokenLogprob>>,
}

/// For each leaf of the document `text`.
pub(super) fn of_values(sequence: &Sequence, text: &[u8], overruled: &[Overruled]) -> BTreeMap<String, f64> {
    let mut by_field = BTreeMap::<&str, Vec<&TokenRecord>>::new();
    for record in sequence.records() {
        if let Some(field) = record.observation.as_ref().and_then(|observation| observation.field.as_deref()) {
            by_field.entry(field).or_default().push(record);
        }
    }
    let steered = sequence.closing().map_or(&[][..], |closing| &closing.steered);
    let probability = |pointer: &String| {
        if steered.contains(pointer) {
            return 0.0;
        }
        let records = by_field.get(pointer.as_str()).map_or(&[][..], Vec::as_slice);
        let mended =
            sequence.findings().iter().filter(|finding| finding.path == *pointer).map(|finding| finding.probability);
        // Of a bent value it counts how little the model wanted any valid one.
        let is_bent = overruled.iter().any(|value| value.path == *pointer);
        let scores =
            records.iter().filter(|_| is_bent).filter_map(|record| record.observation.as_ref()?.scores.as_ref());
        let masses = scores.map(|scores| f64::from(scores.allowed_mass));
        let chosen = sequence.probability_of(records.iter().copied()) * sequence.rewritten_probability(pointer);
        chosen * mended.chain(masses).product::<f64>()
    };
    let outline = Outline::of(text);
    outline.leaves().map(|node| outline.pointer(node)).map(|pointer| (pointer.clone(), probability(&pointer))).collect()
}

/// A grammar's text is one value. Where it is bent, that counts how little the model wanted any valid one.
pub(super) fn of_text(sequence: &Sequence) -> BTreeMap<String, f64> {
    let observations = sequence.records().iter().filter_map(|record| record.observation.as_ref());
    let shares = observations.filter_map(|observation| {
        let scores = observation.scores.as_ref()?;
        let own = if observation.is_chosen { scores.logprob.exp() / scores.allowed_mass } else { 1.0 };
        Some(f64::from(own * if sequence.wanted_text().is_some() { scores.allowed_mass } else { 1.0 }).min(1.0))
    });
    let restated = sequence.wanted_text().and_then(|wanted| wanted.restated);
    BTreeMap::from([(
        String::new(),
        if sequence.closing().is_some() { 0.0 } else { restated.unwrap_or_else(|| shares.product()) },
    )])
}

/// Fields of one object that quote the same passage share their confidence. A small model repeats a passage in the fields
/// that the text has nothing for, and grows surer with each repeat.
pub(super) fn share_among_repeats(confidence: &mut BTreeMap<String, f64>, document: &Value, schema: &Schema) {
    let quoted = schema.0.grounds.iter().filter(|(is_quote, _)| *is_quote);
    let sources = Vec::from_iter(quoted.filter_map(|(_, name)| text(&schema.0.context, name).ok()));
    for (pointer, probability) in confidence.iter_mut().filter(|_| !sources.is_empty()) {
        let parent = pointer.rsplit_once('/').and_then(|(parent, _)| document.pointer(parent));
        if let (Some(Value::Object(fields)), Some(Value::String(passage))) = (parent, document.pointer(pointer))
            && let repeats @ 2.. = fields.values().filter(|other| *other == passage).count()
            && sources.iter().any(|source| source.contains(passage.as_str()))
        {
            *probability /= repeats as f64;
        }
    }
}

pub(super) fn runners_up(sequence: &Sequence, document: &Value) -> BTreeMap<String, Vec<RunnerUp>> {
    let best = |(pointer, found): (&String, &BTreeMap<String, f64>)| {
        let read = |(json, &probability): (&String, &f64)| {
            Some(RunnerUp { value: serde_json::from_str(json).ok()?, probability })
        };
        let mut others = Vec::from_iter(found.iter().filter_map(read));
        others.retain(|other| document.pointer(pointer) != Some(&other.value));
        others.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        others.truncate(MAX_RUNNERS_UP);
        (!others.is_empty()).then(|| (pointer.clone(), others))
    };
    sequence.runners_up().iter().filter_map(best).collect()
}

/// For each token that starts within the first `length` bytes, with `count` of the likeliest.
pub(super) fn of_tokens(sequence: &Sequence, vocab: &Vocab, count: usize, length: usize) -> Vec<TokenLogprob> {
    let entry = |bytes: &[u8], logprob, top_logprobs| TokenLogprob {
        token: String::from_utf8_lossy(bytes).into_owned(),
        logprob,
        bytes: bytes.to_vec(),
        top_logprobs,
    };
    let (mut entries, mut start) = (Vec::new(), 0);
    for (record, bytes) in crate::trace::spelled(sequence, vocab).into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        if start >= length {
            break;
        }
        start += bytes.len();
        let scores = record.and_then(|record| record.observation.as_ref()?.scores.as_ref());
        let likeliest = scores.iter().flat_map(|scores| &scores.likeliest).take(count);
        let top = likeliest.map(|&(token, logprob)| entry(vocab.bytes(token), logprob, None)).collect();
        entries.push(entry(&bytes, scores.map_or(-9999.0, |scores| scores.logprob), Some(top)));
    }
    entries
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Context, SchemaOptions};

    #[test]
    fn only_fields_that_repeat_a_passage_share_their_confidence() {
        let options = SchemaOptions::new().context(Context::new().text("text", "Play Help by the Beatles"));
        let schema = options.parse(r#"{"properties": {"a": {"type": "string", "x-quote-of": "text"}}}"#).unwrap();
        let document =
            json!({"a": "Help", "b": "Help", "c": "Beatles", "d": "rock", "e": "rock", "f": ["Help", "Help"]});
        let mut confidence = BTreeMap::from(["/a", "/b", "/c", "/d", "/f/0"].map(|pointer| (pointer.to_owned(), 0.8)));
        share_among_repeats(&mut confidence, &document, &schema);
        assert_eq!(Vec::from_iter(confidence.into_values()), [0.4, 0.4, 0.8, 0.8, 0.8]);
    }
}
