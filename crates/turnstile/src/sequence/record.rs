//! What a sequence knows of each token. Observing reads the constraint and the model's scores, and changes neither.

use turnstile_mask::{LeadingSpace, Matcher, TokenId};
use turnstile_vocab::internal::{is_allowed, tokens_in};

use super::Sequence;
use crate::Error;
use crate::constraint::{Mask, Role, field_between};
use crate::runner::{Choice, Sampler, Scores};

#[derive(Clone, Debug)]
pub(crate) struct TokenRecord {
    pub token: TokenId,
    /// A token that ended the answer was not written, and has none.
    pub role: Option<Role>,
    pub counts_as_forced: bool,
    /// What the model wanted in its place, if the mask removed that.
    pub rival: Option<TokenId>,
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
    /// Whether the model picked it, and neither the constraint nor mending.
    pub is_chosen: bool,
    /// Whether the model would have written something else without the mask.
    pub is_overruled: bool,
    pub scores: Option<Scores>,
}

/// Who decided on a token.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// The model, under this mask.
    Chosen(&'a [u32], &'a Choice),
    /// The constraint.
    Forced,
    /// Mending.
    Mended,
    /// The chat template. Such a token uses up no noise.
    Template,
}

/// A token that was written without asking, whose scores or rival will come from the pass that reads the token before it.
#[derive(Clone)]
pub(super) struct Unscored {
    /// Its place in the sequence.
    pub position: usize,
    pub token: TokenId,
    pub mask: Mask,
    pub sampler: Sampler,
    pub penalty_start: usize,
    pub is_watched: bool,
}

/// What can be known of a token only before the constraint takes it.
#[derive(Default)]
pub(super) struct Note {
    counts_as_forced: bool,
    rival: Option<TokenId>,
    observation: Option<Observation>,
    /// The mask of a token that has yet to be scored.
    mask: Option<Mask>,
    is_watched: bool,
}

impl Sequence {
    pub(super) fn note_before(&mut self, token: TokenId, origin: Origin<'_>) -> Result<Note, Error> {
        let (is_observed, asks_always) = (self.settings.scores.is_some(), self.settings.drafter.is_none());
        let mut note = Note::default();
        let (mask, is_forced, scores) = match origin {
            Origin::Chosen(mask, choice) => {
                let is_forced = (is_observed || asks_always) && self.leaves_no_choice(token, mask);
                (note.counts_as_forced, note.rival) = (is_forced && asks_always, choice.rival);
                (Some(mask), is_forced, choice.scores.clone())
            }
            Origin::Forced | Origin::Mended => {
                let is_forced = matches!(origin, Origin::Forced);
                let is_at_a_value = || {
                    self.constraint.grammar_text().is_some()
                        || self.constraint.matcher().is_some_and(Matcher::is_at_a_value)
                };
                note.is_watched = is_forced && self.settings.reviewer.is_some() && is_at_a_value();
                note.counts_as_forced = is_forced;
                if is_observed || note.is_watched {
                    note.mask = Some(self.next_mask()?.0);
                }
                (note.mask.as_deref(), is_forced, None)
            }
            Origin::Template => return Ok(note),
        };
        if is_observed {
            let allowed = mask.map_or(0, count);
            let is_overruled = scores.as_ref().is_some_and(|scores| scores.first_choice != token);
            let (field, is_chosen) = (self.constraint.pointer(), matches!(origin, Origin::Chosen(..)));
            note.observation = Some(Observation { field, allowed, is_forced, is_chosen, is_overruled, scores });
        }
        Ok(note)
    }

    /// Records a token that the constraint has taken, and that is not yet among the sequence's own.
    pub(super) fn add_record(&mut self, token: TokenId, role: Option<Role>, note: Note) {
        let Note { counts_as_forced, rival, observation, mask, is_watched } = note;
        let mut observation = observation.filter(|_| matches!(role, None | Some(Role::Answer)));
        if let Some(Observation { field, .. }) = &mut observation {
            *field = field.take().zip(self.constraint.pointer()).map(|(before, after)| field_between(before, after));
        }
        if let Some(mask) = mask.filter(|_| is_watched || observation.is_some()) {
            let (position, sampler, penalty_start) = (self.tokens.len(), self.sampler, self.penalty_start);
            self.unscored.push_back(Unscored { position, token, mask, sampler, penalty_start, is_watched });
        }
        let counts_as_forced = counts_as_forced && role == Some(Role::Answer);
        self.usage.forced_tokens += usize::from(counts_as_forced);
        self.records.push(TokenRecord { token, role, counts_as_forced, rival, observation });
    }

    pub(super) fn note_scores(&mut self, unscored: &Unscored, choice: Option<Choice>) {
        let Some(Choice { rival, scores, .. }) = choice else { return };
        let record = &mut self.records[unscored.position - self.usage.prompt_tokens];
        record.rival = rival;
        if let Some(observation) = &mut record.observation {
            observation.is_overruled =
                scores.as_ref().is_some_and(|scores| !is_allowed(&unscored.mask, scores.first_choice));
            observation.scores = scores;
        }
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

fn count(mask: &[u32]) -> usize {
    mask.iter().map(|word| word.count_ones() as usize).sum()
}
