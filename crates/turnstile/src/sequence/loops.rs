//! Ends an answer that repeats itself up to the token limit.
//!
//! Nothing in the text tells a loop from honest repetition, such as fifty zeros. Only whether it ends does. So once the
//! tokens repeat, more repeats become the draft, which the model verifies many at a step. If it breaks off, the answer
//! is what it would have been anyway. If it gets to the limit, the answer is ended where the repetition was noticed.

use turnstile_mask::TokenId;

use super::{Sequence, State};
use crate::constraint::Role;
use crate::utf8::complete_text;
use crate::{Error, Finish};

const MAX_PERIOD: usize = 128;
/// Repetition is noticed when it has lasted this many tokens, and three periods.
const NOTICED_TOKENS: usize = 48;
const DRAFT_TOKENS: usize = 32;
/// With fewer tokens than this between that and the limit, the limit may just be too low.
const LEAST_VERIFIED: usize = 64;
/// Under a higher limit, this many more tokens count as reaching it, or twice as many as the prompt has.
const MOST_VERIFIED: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Loop {
    period: usize,
    /// The length of the sequence when it was noticed.
    noticed_at: usize,
    /// The tokens of the shortest ending from there.
    ending: usize,
    /// Whether it has ended the answer.
    is_stopped: bool,
}

impl Sequence {
    /// The text that was repeated, if a loop ended the answer.
    pub(crate) fn loop_text(&self) -> Option<String> {
        let Loop { period, noticed_at, .. } = self.repetition.filter(|found| found.is_stopped)?;
        Some(complete_text(&self.vocab.joined(&self.tokens[noticed_at - period..noticed_at])).into_owned())
    }

    /// The repetition, for as long as the tokens keep to it.
    fn running_loop(&self) -> Option<Loop> {
        self.repetition.filter(|&Loop { period, noticed_at, .. }| {
            noticed_at <= self.tokens.len()
                && (noticed_at..self.tokens.len()).all(|at| self.tokens[at] == self.tokens[at - period])
        })
    }

    pub(super) fn more_of_the_loop(&self) -> Option<Vec<TokenId>> {
        let last_period = &self.tokens[self.tokens.len() - self.running_loop()?.period..];
        Some(last_period.iter().copied().cycle().take(DRAFT_TOKENS).collect())
    }

    pub(super) fn breaks_the_loop(&self, token: TokenId) -> bool {
        self.running_loop().is_some_and(|found| token != self.tokens[self.tokens.len() - found.period])
    }

    /// How many of the answer's last bytes are taken back if this is a loop.
    pub(super) fn bytes_of_a_loop(&self) -> usize {
        self.running_loop().map_or(0, |found| self.vocab.joined(&self.tokens[found.noticed_at..]).len())
    }

    pub(super) fn watch_for_a_loop(&mut self) -> Result<(), Error> {
        let is_in_answer = self.records.last().is_some_and(|record| record.role == Some(Role::Answer));
        if !self.settings.stops_loops || !is_in_answer || self.loop_text().is_some() {
            return Ok(());
        }
        let Some(found) = self.running_loop() else {
            let period = period_of(&self.tokens[self.tokens.len() - self.usage.completion_tokens..]);
            self.repetition = period.map(|period| self.loop_from_here(period));
            return Ok(());
        };
        let verified = self.tokens.len() - found.noticed_at;
        let is_at_limit = matches!(self.state, State::Finished(Finish::Length)) && verified >= LEAST_VERIFIED;
        if !is_at_limit && (self.has_ended() || verified < MOST_VERIFIED.max(2 * self.usage.prompt_tokens)) {
            return Ok(());
        }
        let now = self.loop_from_here(found.period);
        // The repeats have brought the end nearer, so the schema asks for them.
        if found.ending > now.ending + 2 * found.period + 8 {
            self.repetition = Some(now);
            return Ok(());
        }
        self.rewind(found.noticed_at)?;
        self.usage.discarded_tokens = verified;
        self.repetition = Some(Loop { is_stopped: true, ..found });
        self.state = State::Finished(Finish::Length);
        Ok(())
    }

    fn loop_from_here(&self, period: usize) -> Loop {
        let ending = self.constraint.tokens_to_end();
        Loop { period, noticed_at: self.tokens.len(), ending: ending.unwrap_or(0), is_stopped: false }
    }
}

/// The shortest period with which the last tokens have repeated for long enough to be noticed.
fn period_of(tokens: &[TokenId]) -> Option<usize> {
    (1..=MAX_PERIOD).find(|&period| {
        let length = NOTICED_TOKENS.max(3 * period);
        let last = tokens.len().checked_sub(length).map(|start| &tokens[start..]);
        last.is_some_and(|last| last[period..] == last[..length - period])
    })
}
