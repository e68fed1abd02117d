//! The probability of each value, and the values that came next.
//!
//! A value's probability is the product of those of the tokens that the model chose in it, each among the tokens that the
//! mask allowed. A runner-up is found by going back to one of those tokens, taking another, and finishing the value.

use std::collections::BTreeMap;

use turnstile_mask::TokenId;

use super::{Origin, Probe, Purpose, Sequence, Settings, TokenRecord};
use crate::outline::Outline;
use crate::runner::{Choice, Scores};
use crate::{Error, Finish};

/// A branch that is less likely than this is followed only if it is one of the best three at the value's own choices.
const LEAST_PROBABILITY: f64 = 0.01;

#[derive(Clone, Default)]
pub(super) struct RunnersUp {
    /// There is none until the answer has ended.
    waiting: Option<Vec<Probe>>,
    /// By pointer, and then by JSON.
    found: BTreeMap<String, BTreeMap<String, f64>>,
}

#[derive(Clone)]
pub(super) struct Branch {
    field: String,
    /// The record at which it left the sequence that it was forked from.
    index: usize,
}

impl Branch {
    pub(super) fn is_done(&self, sequence: &Sequence) -> bool {
        sequence.has_ended() || sequence.constraint.pointer().is_none_or(|pointer| pointer != self.field)
    }
}

impl Sequence {
    /// The other values that were found for each pointer, as JSON, with their probabilities.
    pub(crate) fn runners_up(&self) -> &BTreeMap<String, BTreeMap<String, f64>> {
        &self.runners_up.found
    }

    /// The probability of the tokens that were chosen among `records`.
    pub(crate) fn probability_of<'r>(&self, records: impl IntoIterator<Item = &'r TokenRecord>) -> f64 {
        let share = |(token, scores): (TokenId, &Scores)| {
            // Whether a comma or a bracket follows is not part of the value.
            let alike = scores.likeliest_allowed.iter().filter(|(other, _)| self.says_the_same(token, *other));
            let mass = alike.map(|(_, logprob)| logprob.exp()).sum::<f32>().max(scores.logprob.exp());
            f64::from(mass / scores.allowed_mass).min(1.0)
        };
        records.into_iter().filter_map(chosen).map(share).product()
    }

    /// The probability of all that it wrote, with no mask.
    pub(super) fn free_probability(&self) -> f64 {
        let scores = self.records.iter().filter_map(|record| record.observation.as_ref()?.scores.as_ref());
        scores.map(|scores| f64::from(scores.logprob)).sum::<f64>().exp()
    }

    /// How much of the model's probability the mask left for the token at `position`. It is 1 if that has no scores.
    pub(super) fn allowed_mass_at(&self, position: usize) -> f64 {
        let record = self.records.get(position - self.usage.prompt_tokens);
        let scores = record.and_then(|record| record.observation.as_ref()?.scores.as_ref());
        scores.map_or(1.0, |scores| f64::from(scores.allowed_mass).min(1.0))
    }

    fn says_the_same(&self, token: TokenId, other: TokenId) -> bool {
        let core = |token| {
            let bytes = self.vocab.bytes(token);
            &bytes[..bytes.iter().rposition(|byte| !b",]} \n".contains(byte)).map_or(0, |last| last + 1)]
        };
        core(token) == core(other)
    }

    /// False if there is no branch left to follow.
    pub(super) fn start_runner_up(&mut self) -> Result<bool, Error> {
        if !self.settings.finds_runners_up || self.finish() != Some(Finish::Stop) {
            return Ok(false);
        }
        if self.runners_up.waiting.is_none() {
            let mut probes = Vec::new();
            for field in self.choice_fields() {
                probes.extend(self.branches(&field, 0)?);
            }
            self.runners_up.waiting = Some(probes);
        }
        self.probe = self.runners_up.waiting.as_mut().and_then(Vec::pop).map(Box::new);
        Ok(self.probe.is_some())
    }

    pub(super) fn add_runner_up(&mut self, Branch { field, index }: Branch, probe: &Self) -> Result<(), Error> {
        let text = probe.output().text;
        let outline = Outline::of(&text);
        if let Some(node) = outline.find(&field) {
            let json = String::from_utf8_lossy(outline.text_of(node)).into_owned();
            let own = probe.records.iter().filter(|record| field_of(record) == Some(&field));
            *self.runners_up.found.entry(field.clone()).or_default().entry(json).or_default() +=
                probe.probability_of(own);
        }
        self.runners_up.waiting.get_or_insert_default().extend(probe.branches(&field, index + 1)?);
        Ok(())
    }

    /// The pointers of the answer's values that were picked from a list.
    fn choice_fields(&self) -> Vec<String> {
        let Some(document) = self.constraint.document().filter(|document| document.call.is_none()) else {
            return Vec::new();
        };
        let (text, outline) = (document.json.text(), Outline::of(document.json.text()));
        let is_choice =
            |start| document.json.trial_after(&text[..start]).is_some_and(|mut trial| trial.offers_only_choices());
        outline
            .leaves()
            .filter(|node| is_choice(node.start))
            .map(|node| document.outside(&outline.pointer(node)))
            .collect()
    }

    /// A probe for each other token that is worth following, at the choices in `field` from the record at `first` on.
    fn branches(&self, field: &str, first: usize) -> Result<Vec<Probe>, Error> {
        let (mut probes, mut so_far) = (Vec::new(), 1.0);
        for (index, record) in self.records.iter().enumerate().filter(|(_, record)| field_of(record) == Some(field)) {
            let Some((token, scores)) = chosen(record) else { continue };
            let others = scores.likeliest_allowed.iter().filter(|(other, _)| !self.says_the_same(token, *other));
            for (rank, &(other, logprob)) in others.enumerate().filter(|_| index >= first) {
                let (own, theirs) = (self.vocab.bytes(token), self.vocab.bytes(other));
                let is_close_behind = first == 0 && rank < 3 && !own.starts_with(theirs) && !theirs.starts_with(own);
                if is_close_behind || so_far * f64::from(logprob.exp() / scores.allowed_mass) >= LEAST_PROBABILITY {
                    let choice =
                        Choice { token: other, rival: None, scores: Some(Scores { logprob, ..scores.clone() }) };
                    let branch = Branch { field: field.to_owned(), index };
                    probes
                        .push(Probe { sequence: self.fork_with(index, &choice)?, purpose: Purpose::RunnerUp(branch) });
                }
            }
            so_far *= self.probability_of([record]);
        }
        Ok(probes)
    }

    /// As it would be if the model had made `choice` at the record at `index`.
    fn fork_with(&self, index: usize, choice: &Choice) -> Result<Self, Error> {
        let Settings { max_tokens, context, scores, ref drafter, .. } = self.settings;
        let mut fork = self.clone();
        fork.settings = Settings { scores, drafter: drafter.clone(), ..Settings::plain(max_tokens, context) };
        fork.rewind(self.usage.prompt_tokens + index)?;
        let (mask, _) = fork.next_mask()?;
        fork.write(choice.token, Origin::Chosen(&mask, choice))?;
        fork.write_up_to_a_choice().map(|()| fork)
    }
}

fn chosen(record: &TokenRecord) -> Option<(TokenId, &Scores)> {
    Some((record.token, record.observation.as_ref().filter(|observation| observation.is_chosen)?.scores.as_ref()?))
}

fn field_of(record: &TokenRecord) -> Option<&str> {
    record.observation.as_ref()?.field.as_deref()
}
