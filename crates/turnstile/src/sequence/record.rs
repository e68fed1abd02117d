//! What a sequence knows of each token. Observing reads the constraint and the model's scores, and changes neither.

use turnstile_mask::{LeadingSpace, TokenId};
use turnstile_vocab::internal::tokens_in;

use super::Sequence;
use crate::Error;
use crate::constraint::{Mask, Role, field_between};
use crate::runner::{Sampler, Scores};

#[derive(Clone, Debug)]
pub(crate) struct TokenRecord {
    pub token: TokenId,
    /// A token that ended the answer was not written, and has none.
    pub role: Option<Role>,
    /// In a sequence that is observed, the answer's tokens and its end have one.
    pub observation: Option<Observation>,
}

#[derive(Clone, Debug)]
pub(crate) struct Observation {
    /// The JSON pointer of its value.
    pub field: Option<String>,
    /// How many tokens the mask allowed.
    pub allowed: usize,
    /// Whether the constraint left no choice about its text.
    pub is_forced: bool,
    /// Whether the model would have written something else without the mask.
    pub is_overruled: bool,
    pub scores: Option<Scores>,
}

/// Who decided on a token.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// The model, under this mask.
    Chosen(&'a [u32], Option<Scores>),
    /// The constraint.
    Forced,
    /// The chat template. Such a token uses up no noise.
    Template,
}

/// A forced token whose scores will come from the pass that reads the token before it.
#[derive(Clone)]
pub(super) struct Unscored {
    /// Its place in the sequence.
    pub position: usize,
    pub token: TokenId,
    pub mask: Mask,
    pub sampler: Sampler,
    pub penalty_start: usize,
}

/// What can be known of a token only before the constraint takes it.
pub(super) struct Note {
    pub counts_as_forced: bool,
    observation: Option<Observation>,
    /// The mask of a token that has yet to be scored.
    mask: Option<Mask>,
}

impl Sequence {
    pub(super) fn note_before(&mut self, token: TokenId, origin: Origin<'_>) -> Result<Note, Error> {
        let (is_observed, asks_always) = (self.settings.is_observed, self.settings.drafter.is_none());
        let mut note = Note { counts_as_forced: matches!(origin, Origin::Forced), observation: None, mask: None };
        let (allowed, is_forced, scores) = match origin {
            Origin::Chosen(mask, scores) if is_observed || asks_always => {
                let allowed = mask.iter().map(|word| word.count_ones() as usize).sum();
                let is_forced = self.leaves_no_choice(token, mask);
                note.counts_as_forced = is_forced && asks_always;
                (allowed, is_forced, scores)
            }
            Origin::Forced if is_observed => {
                let (mask, _) = self.next_mask()?;
                (tokens_in(note.mask.insert(mask)).count(), true, None)
            }
            _ => return Ok(note),
        };
        if is_observed {
            let is_overruled = scores.is_some_and(|scores| scores.first_choice != token);
            note.observation =
                Some(Observation { field: self.constraint.pointer(), allowed, is_forced, is_overruled, scores });
        }
        Ok(note)
    }

    /// Records a token that the constraint has taken, and that is not yet among the sequence's own.
    pub(super) fn add_record(&mut self, token: TokenId, role: Option<Role>, note: Note) {
        let mut observation = note.observation.filter(|_| matches!(role, None | Some(Role::Answer)));
        if let Some(Observation { field, .. }) = &mut observation {
            *field = field.take().zip(self.constraint.pointer()).map(|(before, after)| field_between(before, after));
        }
        if let (Some(mask), Some(_)) = (note.mask, &observation) {
            let (position, sampler, penalty_start) = (self.tokens.len(), self.sampler, self.penalty_start);
            self.unscored.push_back(Unscored { position, token, mask, sampler, penalty_start });
        }
        self.records.push(TokenRecord { token, role, observation });
    }

    fn leaves_no_choice(&mut self, token: TokenId, mask: &[u32]) -> bool {
        if tokens_in(mask).all(|allowed| allowed == token || self.vocab.end_ids().contains(&allowed)) {
            return tokens_in(mask).count() == 1 || self.vocab.end_ids().contains(&token);
        }
        let mut bytes = self.vocab.bytes(token);
        if self.usage.completion_tokens == 0 && self.vocab.leading_space() == LeadingSpace::Stripped {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        !bytes.is_empty() && self.constraint.forced().bytes.starts_with(bytes)
    }
}
