//! Takes several steps in one pass through the model.
//!
//! A fork of the sequence is given [guesses](crate::draft::Guesser) in place of the model's choices. It writes them, and the forced
//! text after each, and so shows what the next steps would ask. The pass reads those tokens too, and answers those queries.
//!
//! The sequence itself then takes its steps one at a time, as it would with no plan. It uses an answer only if it has come to ask
//! exactly that query after exactly those tokens. So a plan can save passes, and can change nothing else.

use std::time::Duration;

use turnstile_mask::TokenId;

use super::{Sequence, State};
use crate::Error;
use crate::draft::{Draft, Guess, Guesser, RowBudget};
use crate::runner::{Choice, Query, SavedQuery};

/// The most tokens that a plan adds to a pass.
const MOST_TOKENS: usize = 32;
/// That the model spells the end of forced text as expected.
const CHANCE_OF_FORCED: f32 = 0.97;

/// The steps after a sequence's next one.
#[derive(Default)]
pub(crate) struct Plan {
    /// What the model reads after the sequence's tokens and its draft.
    pub tokens: Vec<TokenId>,
    /// Each step's queries. Their rows are places in the sequence.
    steps: Vec<Vec<SavedQuery>>,
    /// One for each step, and perhaps one more that was not worth its rows.
    pub guesses: Vec<Guess>,
}

impl Plan {
    pub(crate) fn queries(&self) -> impl Iterator<Item = Query<'_>> {
        self.steps.iter().flatten().map(SavedQuery::query)
    }
}

impl Sequence {
    /// `None` if it takes no drafts from its input.
    pub(crate) fn new_guesser(&self) -> Option<Guesser> {
        self.settings.guesses_with.as_ref().map(|speller| Guesser::new(&self.vocab, speller, self.usage.prompt_tokens))
    }

    /// Plans as many steps as pay, and as keep the sequence within `most_tokens`. Its masks have to be filled.
    pub(crate) fn plan(&self, guesser: &mut Guesser, budget: &mut RowBudget, most_tokens: usize) -> Plan {
        let (mut plan, mut fork, mut chance) = (Plan::default(), None::<Self>, 1.0);
        let start = self.tokens.len() + self.draft().len();
        loop {
            let so_far = fork.as_ref().unwrap_or(self);
            let State::Choosing(Draft { tokens: draft, masks }) = &so_far.state else { break };
            let is_plain = so_far.probe.is_none() && so_far.repetition.is_none();
            let guess = masks.last().filter(|_| is_plain).and_then(|mask| guesser.guess(&so_far.tokens, draft, mask));
            let Some(guess) = guess else { break };
            plan.guesses.push(guess);
            chance *= guesser.chance(&guess) * CHANCE_OF_FORCED.powi(draft.len() as i32);
            if !budget.allows(1, chance) {
                break;
            }

            let given = so_far.unscored.iter().map(|unscored| unscored.token);
            let choices = Vec::from_iter(given.chain(draft.iter().copied()).chain([guess.token]).map(Choice::of));
            let fork = fork.get_or_insert_with(|| Self { defers_masks: false, ..self.clone() });
            // An error here may never be met by the sequence itself.
            if fork.take_choices(0..fork.tokens.len(), choices).is_err() || fork.finish().is_some() {
                break;
            }
            let tokens = Vec::from_iter(fork.tokens.iter().chain(fork.draft()).skip(start).copied());
            let rows = tokens.len().saturating_sub(plan.tokens.len());
            if rows == 0
                || tokens.len() > MOST_TOKENS
                || start + tokens.len() > most_tokens
                || !budget.allows(rows, chance)
            {
                break;
            }
            budget.take(rows, chance);
            plan.steps.push(fork.queries(0..fork.tokens.len()).iter().map(SavedQuery::of).collect());
            plan.tokens = tokens;
        }
        plan
    }

    /// Takes the plan's steps for as long as they are its own. The model has `read` the plan's tokens and all before them, and
    /// gives an `answer` to each of its queries in turn.
    pub(crate) fn follow(
        &mut self,
        plan: &Plan,
        read: &[TokenId],
        answers: &mut impl Iterator<Item = Result<Choice, Error>>,
    ) -> Result<(), Error> {
        let passes = self.usage.forward_passes;
        for planned in &plan.steps {
            if self.probe.is_some() || !read.starts_with(&self.tokens) {
                break;
            }
            self.fill_deferred_masks()?;
            let span = 0..self.tokens.len();
            let is_as_planned = self.queries(span.clone()).iter().map(SavedQuery::of).eq(planned.iter().cloned());
            if !is_as_planned || !read[span.end..].starts_with(self.draft()) {
                break;
            }
            // A fault in an answer that is not reached is none.
            let Ok(choices) = answers.take(planned.len()).collect() else { break };
            self.advance(span, choices, Duration::ZERO)?;
        }
        self.usage.forward_passes = passes;
        Ok(())
    }
}
