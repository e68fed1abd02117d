//! Adds tokens to a sequence and takes them back, within its limit.

use std::time::Instant;

use turnstile_mask::TokenId;
use turnstile_vocab::internal::{allow, is_allowed};

use super::{Origin, Sequence, State};
use crate::constraint::{Advance, Closing, Mask, Next, Role};
use crate::draft::{Draft, Proposal};
use crate::{Error, Finish, OnLimit};

impl Sequence {
    pub(super) fn write_up_to_a_choice(&mut self) -> Result<(), Error> {
        let skips_forced = self.settings.drafter.is_some();
        while !self.has_ended() {
            let likely = self.write_certain_tokens();
            if self.has_ended() {
                break;
            }
            if self.defers_masks && !self.is_at_limit() && self.constraint.offers_a_choice(likely.first().copied()) {
                self.state = State::Unmasked(self.draft_tokens(likely));
                break;
            }
            let (mask, next) = self.next_mask()?;
            let end_id = self.vocab.end_ids()[0];
            match next {
                Next::Finished(finish) => self.state = State::Finished(finish),
                Next::Insert(token) => self.write(token, Origin::Template)?,
                Next::End if skips_forced => self.write(end_id, Origin::Forced)?,
                _ if self.is_at_limit() && !is_allowed(&mask, end_id) => self.state = State::Finished(Finish::Length),
                Next::Only(token) if skips_forced => self.write(token, Origin::Forced)?,
                Next::Choice | Next::Only(_) | Next::End => {
                    self.state = State::Choosing(Draft::new(
                        mask,
                        &self.draft_tokens(likely),
                        &self.vocab,
                        &mut *self.constraint,
                    )?);
                    break;
                }
            }
        }
        Ok(())
    }

    fn draft_tokens(&self, likely: Vec<TokenId>) -> Vec<TokenId> {
        let mut tokens = self.more_of_the_loop().unwrap_or(likely);
        tokens.truncate(self.settings.context.saturating_sub(self.tokens.len()));
        tokens
    }

    /// The draft may come out shorter than the model has read.
    pub(crate) fn fill_deferred_masks(&mut self) -> Result<(), Error> {
        let start = Instant::now();
        if let Some(probe) = &mut self.probe {
            probe.sequence.fill_deferred_masks()?;
        } else if let State::Unmasked(likely) = &self.state {
            let likely = likely.clone();
            self.state = State::Choosing(Draft::new(self.next_mask()?.0, &likely, &self.vocab, &mut *self.constraint)?);
        }
        self.timing.mask += start.elapsed();
        Ok(())
    }

    /// Writes what the drafter is certain of, and gives what it thinks likely after that.
    fn write_certain_tokens(&mut self) -> Vec<TokenId> {
        let Some(drafter) = &self.settings.drafter else { return Vec::new() };
        let Proposal { certain, likely } = drafter.propose(&self.tokens, &mut *self.constraint);
        for token in certain {
            // Where not every byte has a token, one that splits a character may not be allowed. The mask then decides.
            if self.write(token, Origin::Forced).is_err() || self.has_ended() {
                return Vec::new();
            }
        }
        likely
    }

    pub(super) fn next_mask(&mut self) -> Result<(Mask, Next), Error> {
        let mut mask = vec![0; self.vocab.mask_words()];
        let next = self.constraint.fill_mask(&mut mask)?;
        if next == Next::End {
            mask.fill(0);
            for &end in self.vocab.end_ids() {
                allow(&mut mask, end);
            }
        }
        Ok((mask, next))
    }

    /// Adds `token`, unless the sequence ends there.
    pub(super) fn write(&mut self, token: TokenId, origin: Origin<'_>) -> Result<(), Error> {
        let note = self.note_before(token, origin)?;
        match self.constraint.advance(token)? {
            Advance::Finished(Finish::Stop) => {
                self.add_record(token, None, note);
                self.state = State::Finished(Finish::Stop);
            }
            Advance::Finished(finish) => self.state = State::Finished(finish),
            Advance::Wrote(_, Role::Answer) if self.is_at_limit() => {
                self.constraint.rollback(1)?;
                self.state = State::Finished(Finish::Length);
            }
            Advance::Wrote(token, role) => {
                self.add_record(token, Some(role), note);
                self.tokens.push(token);
                match role {
                    Role::Reasoning => self.usage.reasoning_tokens += 1,
                    Role::Markup => self.penalty_start = self.tokens.len(),
                    Role::Answer => self.usage.completion_tokens += 1,
                }
                if !matches!(origin, Origin::Template) {
                    self.sampler.advance();
                }
            }
        }
        Ok(())
    }

    /// Takes back the end, and the answer's tokens after the sequence's first `kept`.
    pub(super) fn rewind(&mut self, kept: usize) -> Result<(), Error> {
        self.constraint.rollback(self.tokens.len() - kept)?;
        self.tokens.truncate(kept);
        for record in self.records.drain(kept - self.usage.prompt_tokens..).filter(|record| record.role.is_some()) {
            self.usage.completion_tokens -= usize::from(record.role == Some(Role::Answer));
            self.usage.forced_tokens -= usize::from(record.counts_as_forced);
            self.sampler.rewind();
        }
        self.unscored.retain(|unscored| unscored.position < kept);
        self.penalty_start = self.penalty_start.min(kept);
        self.reviewed = self.reviewed.min(self.records.len());
        self.findings.retain(|finding| finding.position <= kept);
        self.state = State::Choosing(Draft::default());
        Ok(())
    }

    pub(super) fn close_if_cut(&mut self) -> Result<(), Error> {
        if self.finish() == Some(Finish::Length) && self.settings.on_limit == OnLimit::Close {
            self.closing = self.constraint.close(self.settings.max_tokens)?;
        }
        if let Some(Closing { kept, ending, .. }) = &self.closing {
            let written = self.usage.completion_tokens + self.usage.discarded_tokens;
            self.usage.discarded_tokens = written.saturating_sub(kept + ending.len());
            self.usage.completion_tokens = kept + ending.len();
        }
        Ok(())
    }

    pub(super) fn is_at_limit(&self) -> bool {
        self.usage.completion_tokens == self.settings.max_tokens
    }
}
