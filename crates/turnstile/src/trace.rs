//! What the mask did to a document, token by token.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use turnstile_mask::{LeadingSpace, Vocab};
use turnstile_vocab::tokenizer::Tokenizer;

use crate::sequence::{Observation, Sequence, TokenRecord};
use crate::utf8::without_cut_character;

/// The steps of one answer, from [`Request::trace`](crate::Request::trace).
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Trace {
    /// The prompt as the model read it, control tokens included.
    pub prompt: String,
    /// The tokens in order, and then the end if the answer had one. Their texts join to the answer, with any
    /// stop string or tool calls.
    pub steps: Vec<Step>,
    /// The sums over all steps.
    pub document: Pressure,
    /// The sums for each [`Step::field`].
    pub fields: BTreeMap<String, Pressure>,
}

/// One token, and the choice behind it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The characters that it completes. The end has none.
    pub text: String,
    /// Its id, unless it was steered.
    pub token: Option<u32>,
    /// The JSON pointer of the value that it belongs to. A key belongs to its object. Free text has none.
    pub field: Option<String>,
    /// How many tokens the mask allowed, unless it was steered.
    pub allowed: Option<usize>,
    /// The probability that the model put on those, at temperature 1.
    pub mass: Option<f32>,
    /// The natural logarithm of the probability that it put on this token.
    pub logprob: Option<f32>,
    /// Whether the model would have chosen another token without the mask, given the same noise.
    pub overruled: bool,
    /// The text of that token, which is empty if the model wanted to end.
    pub wanted: Option<String>,
    /// Whether the schema left no choice about the text.
    pub forced: bool,
    /// Whether it is part of a value that was written again, as mended or as null.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mended: bool,
    /// Whether closing at the token limit added it, without asking the model.
    pub steered: bool,
    /// Whether it ends the answer.
    pub end: bool,
}

/// How hard the mask pushed over some steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Pressure {
    /// The steps.
    pub steps: usize,
    /// Those in which the model was overruled.
    pub overruled: usize,
    /// Those that were forced.
    pub forced: usize,
    /// Those that were steered.
    pub steered: usize,
    /// The sum of `-ln(mass)`. It is 0 if the mask removed no probability at all.
    pub nats: f64,
}

impl Trace {
    pub(crate) fn of(sequence: &Sequence, tokenizer: &Tokenizer) -> Self {
        let steps = steps(sequence, tokenizer);
        let (mut document, mut fields) = (Pressure::default(), BTreeMap::<_, Pressure>::new());
        for step in &steps {
            let [overruled, forced, steered] = [step.overruled, step.forced, step.steered].map(usize::from);
            let nats = step.mass.map_or(0.0, |mass| f64::from(mass).ln().abs());
            let pressure = Pressure { steps: 1, overruled, forced, steered, nats };
            document += pressure;
            if let Some(field) = &step.field {
                *fields.entry(field.clone()).or_default() += pressure;
            }
        }
        Self { prompt: tokenizer.decode_prompt(sequence.prompt()), steps, document, fields }
    }
}

/// The answer's tokens that closing did not take back, and then those that it added, which have no record. Each comes with
/// its part of the text.
pub(crate) fn spelled<'s>(sequence: &'s Sequence, vocab: &Vocab) -> Vec<(Option<&'s TokenRecord>, Vec<u8>)> {
    let closing = sequence.closing();
    let observed = sequence.records().iter().filter(|record| record.observation.is_some());
    let kept = observed.take(closing.map_or(usize::MAX, |closing| closing.kept));
    let bytes = |record: &TokenRecord| record.role.map_or(Vec::new(), |_| vocab.bytes(record.token).to_vec());
    let mut tokens = Vec::from_iter(kept.map(|record| (Some(record), bytes(record))));
    tokens.extend(closing.iter().flat_map(|closing| &closing.ending).map(|(bytes, _)| (None, bytes.clone())));

    if sequence.is_wrapped() {
        let (all, answer) =
            (Vec::from_iter(tokens.iter().flat_map(|(_, bytes)| bytes.clone())), sequence.output().text);
        let start = all.windows(answer.len().max(1)).position(|window| window == answer).unwrap_or(0);
        let mut offsets = 0..;
        for (_, bytes) in &mut tokens {
            bytes.retain(|_| offsets.next().is_some_and(|offset| (start..start + answer.len()).contains(&offset)));
        }
    } else if let Some((_, first)) = tokens.first_mut().filter(|_| vocab.leading_space() == LeadingSpace::Stripped) {
        first.drain(..usize::from(first.starts_with(b" ")));
    }
    tokens
}

fn steps(sequence: &Sequence, tokenizer: &Tokenizer) -> Vec<Step> {
    let vocab = tokenizer.vocab();
    let mut closing_fields = sequence.closing().into_iter().flat_map(|closing| &closing.ending).map(|(_, field)| field);
    let mut steps = Vec::new();
    for (record, bytes) in spelled(sequence, vocab) {
        let Some(TokenRecord { token, role, observation: Some(observation), .. }) = record else {
            steps.push((Step { field: closing_fields.next().cloned(), steered: true, ..Step::default() }, bytes));
            continue;
        };
        let &Observation { ref field, allowed, is_forced, is_chosen, is_overruled, ref scores } = observation;
        let wanted = scores.as_ref().filter(|_| is_overruled).map(|scores| vocab.bytes(scores.first_choice));
        let step = Step {
            token: Some(*token),
            field: field.clone(),
            allowed: Some(allowed),
            mass: scores.as_ref().map(|scores| scores.allowed_mass),
            logprob: scores.as_ref().map(|scores| scores.logprob),
            overruled: is_overruled,
            wanted: wanted.map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
            forced: is_forced,
            mended: !is_forced && !is_chosen,
            end: role.is_none(),
            ..Step::default()
        };
        steps.push((step, bytes));
    }

    // A character that is split over tokens goes to the last of them.
    let mut pending = Vec::new();
    let with_text = |(step, bytes): (Step, Vec<u8>)| {
        pending.extend(bytes);
        let complete = Vec::from_iter(pending.drain(..without_cut_character(&pending).len()));
        Step { text: String::from_utf8_lossy(&complete).into_owned(), ..step }
    };
    steps.into_iter().map(with_text).collect()
}

impl AddAssign for Pressure {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.overruled += other.overruled;
        self.forced += other.forced;
        self.steered += other.steered;
        self.nats += other.nats;
    }
}
