//! Scores answers. Whether one parses, fits the schema, was cut short and is right are kept apart.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnstile::internal::cut_text;
use turnstile::{DoorCheck, Violation};

use crate::expected::Mark;
use crate::{Estimate, Marking};

pub(crate) static ANY: LazyLock<DoorCheck> = LazyLock::new(|| DoorCheck::new(&true.into()).expect("true is a schema"));

/// What a model wrote.
#[derive(Clone, Copy)]
pub struct Answer<'a> {
    /// The text.
    pub text: &'a str,
    /// Whether the token limit ended it.
    pub is_truncated: bool,
    /// Whether it was then closed, or may have been.
    pub is_closed: bool,
    /// The JSON pointers of the values that closing cut short or filled in.
    pub steered: &'a [String],
}

/// The verdicts on one answer: on its text as it stands, and on what extraction finds in it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Score {
    #[serde(flatten)]
    pub(crate) strict: Verdict,
    pub(crate) tolerant: Verdict,
    pub(crate) truncated: bool,
    pub(crate) closed_early: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Verdict {
    pub parses: bool,
    pub conforms: bool,
    pub exact: bool,
    pub errors: Vec<String>,
    pub fields: Vec<Mark>,
}

impl Score {
    /// Scores the last of some attempts, of which there is at least one. The tolerant verdict is on the first in which
    /// extraction finds a valid document, since a caller who extracts would have stopped there.
    pub fn of(attempts: &[Answer<'_>], door: &DoorCheck, expected: &Value, marking: &Marking) -> Self {
        let verdict = |answer: &Answer<'_>, text: &str, value: Result<Value, Vec<Violation>>| {
            // A text that was cut may fit, as `DELETE FROM t` does.
            let is_cut_text = door.is_of_text() && answer.is_truncated && answer.steered.is_empty();
            let value = if is_cut_text { Err(vec![cut_text()]) } else { value };
            let (fields, exact) = marking.mark(expected, value.as_ref().ok(), answer.steered);
            let errors = Vec::from_iter(value.err().iter().flatten().map(ToString::to_string));
            let parses = if door.is_of_text() { errors.is_empty() } else { ANY.check(text).is_ok() };
            Verdict { parses, conforms: errors.is_empty(), exact, errors, fields }
        };
        let tolerant = |answer: &Answer<'_>| {
            let (range, value) = door.extract(answer.text);
            verdict(answer, range.map_or(answer.text, |range| &answer.text[range]), value)
        };
        let last = &attempts[attempts.len() - 1];
        let strict = verdict(last, last.text, door.check(last.text));
        Self {
            tolerant: attempts.iter().map(tolerant).find(|verdict| verdict.conforms).unwrap_or_else(|| tolerant(last)),
            truncated: last.is_truncated,
            closed_early: last.is_closed && strict.conforms,
            strict,
        }
    }
}

/// The rates over some answers.
#[derive(Clone, Debug, Serialize)]
pub struct Scores {
    /// How many there are.
    pub cases: usize,
    /// On the texts as they stand.
    #[serde(flatten)]
    pub strict: Rates,
    /// On what extraction finds.
    pub tolerant: Rates,
    /// The share that the token limit ended.
    pub truncated: f64,
    /// The share that was closed there as a valid document.
    pub closed_early: f64,
}

/// The rates under one way of reading the answers.
#[derive(Clone, Debug, Serialize)]
pub struct Rates {
    /// The share that is one JSON document, or under a grammar fits it.
    pub parses: f64,
    /// The share that fits the schema.
    pub conformity: f64,
    /// The share that fits, and has the expected value in all that is scored.
    pub exact_match: f64,
    /// The share of all fields that are right. An answer that does not fit is wrong in each.
    pub per_field_accuracy: f64,
    /// The 95% confidence intervals of those four, by their names.
    pub intervals: BTreeMap<&'static str, [f64; 2]>,
    /// The same accuracy for each field, in the order of first appearance.
    pub by_field: Vec<FieldRate>,
}

/// The accuracy of one field.
#[derive(Clone, Debug, Serialize)]
pub struct FieldRate {
    /// Its JSON pointer.
    pub field: String,
    /// How often it is expected.
    pub count: usize,
    /// The share of those times that it is right.
    pub accuracy: f64,
    /// The 95% confidence interval of that.
    pub interval: [f64; 2],
}

impl Scores {
    /// Sums up some answers, each to a case of its own.
    pub fn of(scores: &[&Score]) -> Self {
        Self::of_repeats(&Vec::from_iter(scores.iter().map(|&score| vec![score])))
    }

    /// Takes all the answers to each case.
    pub(crate) fn of_repeats(cases: &[Vec<&Score>]) -> Self {
        let verdicts = |of: fn(&Score) -> &Verdict| {
            Vec::from_iter(cases.iter().map(|case| Vec::from_iter(case.iter().copied().map(of))))
        };
        Self {
            cases: cases.len(),
            strict: Rates::of(&verdicts(|score| &score.strict)),
            tolerant: Rates::of(&verdicts(|score| &score.tolerant)),
            truncated: share(cases, |score| score.truncated).value,
            closed_early: share(cases, |score| score.closed_early).value,
        }
    }
}

/// The share of all the cases' runs that have some property.
pub(crate) fn share<T>(cases: &[Vec<&T>], has: impl Fn(&T) -> bool) -> Estimate {
    Estimate::of_runs(cases.iter().map(|runs| (runs.iter().filter(|run| has(run)).count(), runs.len())))
}

impl Rates {
    fn of(cases: &[Vec<&Verdict>]) -> Self {
        let counts = |case: &Vec<&Verdict>| (marks(case).filter(|mark| mark.right).count(), marks(case).count());
        let rates = [
            ("parses", share(cases, |verdict| verdict.parses)),
            ("conformity", share(cases, |verdict| verdict.conforms)),
            ("exact_match", share(cases, |verdict| verdict.exact)),
            ("per_field_accuracy", Estimate::of_fields(cases.iter().map(counts))),
        ];
        let [parses, conformity, exact_match, per_field_accuracy] = rates.map(|(_, rate)| rate.value);
        let intervals = rates.into_iter().map(|(name, rate)| (name, rate.interval)).collect();
        Self { parses, conformity, exact_match, per_field_accuracy, intervals, by_field: by_field(cases) }
    }
}

fn marks<'a>(case: &[&'a Verdict]) -> impl Iterator<Item = &'a Mark> {
    case.iter().flat_map(|verdict| &verdict.fields)
}

fn by_field(cases: &[Vec<&Verdict>]) -> Vec<FieldRate> {
    // For each field and case, the right ones and the total.
    let mut fields = IndexMap::<&str, BTreeMap<usize, (usize, usize)>>::new();
    for (case, verdicts) in cases.iter().enumerate() {
        for mark in marks(verdicts) {
            let (right, all) = fields.entry(&mark.field).or_default().entry(case).or_default();
            (*right, *all) = (*right + usize::from(mark.right), *all + 1);
        }
    }
    let rate = |(field, cases): (&str, BTreeMap<_, (usize, usize)>)| {
        let count = cases.values().map(|case| case.1).sum();
        let Estimate { value, interval } = Estimate::of_runs(cases.into_values());
        FieldRate { field: field.to_owned(), count, accuracy: value, interval }
    };
    fields.into_iter().map(rate).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parsing_validity_truncation_and_correctness_are_told_apart() {
        let door = DoorCheck::new(&json!({"properties": {"a": {"type": "integer"}}})).unwrap();
        let (right, wrong, fenced) = (r#"{"a": 1}"#, r#"{"a": 2}"#, "```json\n{\"a\": 1}\n```");
        // How many of "parses, conforms, exact" hold, strictly and with extraction.
        for (texts, is_truncated, levels, closed_early) in [
            (&[right][..], false, [3, 3], false),
            (&[wrong], true, [2, 2], true),
            (&[r#"{"a": "1"}"#], false, [1, 1], false),
            (&[fenced], false, [0, 3], false),
            (&[r#"So {"a": "1"}"#], false, [0, 1], false),
            (&[r#"{"a": 1"#], true, [0, 0], false),
            (&[r#"{"a": 2, "a": 1}"#], false, [0, 0], false),
            (&[fenced, wrong], false, [2, 3], false),
        ] {
            let attempts = Vec::from_iter(texts.iter().map(|text| Answer {
                text,
                is_truncated,
                is_closed: is_truncated,
                steered: &[],
            }));
            let score = Score::of(&attempts, &door, &json!({"a": 1}), &Marking::default());
            let found =
                [&score.strict, &score.tolerant].map(|verdict| [verdict.parses, verdict.conforms, verdict.exact]);
            assert_eq!(
                (found, score.closed_early),
                (levels.map(|level| [level > 0, level > 1, level > 2]), closed_early),
                "{texts:?}"
            );
        }
    }
}
