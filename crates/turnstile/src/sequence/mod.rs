//! One attempt at an answer: its tokens, its constraint, and a record for each token that was written.
//!
//! A sequence writes whatever needs no choice, and then waits with its [queries](Sequence::queries) for the model. It
//! decodes as if there were no limit, so that a document that fits is the same whatever the limit is.

mod record;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use turnstile_mask::{TokenId, Vocab};
use turnstile_vocab::internal::{allow, is_allowed};

use crate::constraint::{Advance, Closing, Constraint, Mask, Next, Output, Role};
use crate::draft::{Draft, Drafter, Proposal};
use crate::runner::{Choice, Query, Sampler, Scores, Wanted};
use crate::{Error, Finish, OnLimit, Timing, Usage};
pub(crate) use record::{Observation, TokenRecord};
use record::{Origin, Unscored};

/// How a sequence is decoded.
#[derive(Clone)]
pub(crate) struct Settings {
    /// The most tokens in the answer.
    pub max_tokens: usize,
    pub on_limit: OnLimit,
    /// The most tokens that the model can hold.
    pub context: usize,
    /// With one, tokens that leave no choice are written without asking. Without, each token takes a step.
    pub drafter: Option<Arc<dyn Drafter>>,
    /// Whether each token of the answer gets an [`Observation`].
    pub is_observed: bool,
}

#[derive(Clone)]
enum State {
    Choosing(Draft),
    Finished(Finish),
}

/// A clone is a fork: it goes its own way from the same place.
#[derive(Clone)]
pub(crate) struct Sequence {
    vocab: Vocab,
    settings: Settings,
    constraint: Box<dyn Constraint>,
    sampler: Sampler,
    state: State,
    /// The prompt, and all that was written after it. Closing does not change them.
    tokens: Vec<TokenId>,
    /// One for each token after the prompt, and one for the end if the answer had one.
    records: Vec<TokenRecord>,
    /// Oldest first.
    unscored: VecDeque<Unscored>,
    /// The repetition penalty covers the tokens from here on, and so spares the prompt and any reasoning.
    penalty_start: usize,
    closing: Option<Closing>,
    has_chosen: bool,
    pub usage: Usage,
    pub timing: Timing,
}

impl Sequence {
    /// Writes up to the first choice.
    pub(crate) fn new(
        vocab: &Vocab,
        prompt: Vec<TokenId>,
        constraint: Box<dyn Constraint>,
        sampler: Sampler,
        settings: Settings,
    ) -> Result<Self, Error> {
        let start = Instant::now();
        let mut sequence = Self {
            vocab: vocab.clone(),
            settings,
            constraint,
            sampler,
            state: State::Choosing(Draft { tokens: Vec::new(), masks: Vec::new() }),
            records: Vec::new(),
            unscored: VecDeque::new(),
            penalty_start: prompt.len(),
            closing: None,
            has_chosen: false,
            usage: Usage { prompt_tokens: prompt.len(), ..Usage::default() },
            timing: Timing::default(),
            tokens: prompt,
        };
        sequence.write_up_to_a_choice()?;
        sequence.timing.mask = start.elapsed();
        Ok(sequence)
    }

    pub(crate) fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    pub(crate) fn prompt(&self) -> &[TokenId] {
        &self.tokens[..self.usage.prompt_tokens]
    }

    /// The tokens that the model is to verify after [`tokens`](Self::tokens).
    pub(crate) fn draft(&self) -> &[TokenId] {
        match &self.state {
            State::Choosing(draft) => &draft.tokens,
            State::Finished(_) => &[],
        }
    }

    pub(crate) fn records(&self) -> &[TokenRecord] {
        &self.records
    }

    pub(crate) fn closing(&self) -> Option<&Closing> {
        self.closing.as_ref()
    }

    pub(crate) fn sampler(&self) -> Sampler {
        self.sampler
    }

    /// Why it ended, once it needs nothing more from the model.
    pub(crate) fn finish(&self) -> Option<Finish> {
        match self.state {
            State::Finished(finish) if self.unscored.is_empty() => Some(finish),
            _ => None,
        }
    }

    pub(crate) fn output(&self) -> Output {
        self.constraint.output()
    }

    /// What has been written, and will be in the answer whatever follows.
    pub(crate) fn stable_output(&mut self) -> Output {
        let start = Instant::now();
        let tokens_left = self.settings.max_tokens - self.usage.completion_tokens;
        let output = self.constraint.stable_output((self.settings.on_limit == OnLimit::Close).then_some(tokens_left));
        self.timing.mask += start.elapsed();
        output
    }

    /// How many of its first tokens a cache may hold. The model has to read the next one afresh, for what follows it.
    pub(crate) fn cacheable(&self) -> usize {
        self.unscored.front().map_or(self.tokens.len(), |first| first.position) - 1
    }

    /// What it asks of a pass that reads the tokens in `span`, and the draft too if those are its last.
    pub(crate) fn queries(&self, span: Range<usize>) -> Vec<Query<'_>> {
        let mut queries = Vec::new();
        for unscored in self.unscored.iter().take_while(|unscored| unscored.position <= span.end) {
            let &Unscored { position, token, ref mask, sampler, penalty_start } = unscored;
            let draw = sampler.draw(&self.tokens[penalty_start..position], &[]);
            queries.push(Query { row: position - 1 - span.start, mask, draw, wanted: Wanted::ScoresOf(token) });
        }
        if let State::Choosing(Draft { tokens, masks }) = &self.state
            && span.end == self.tokens.len()
        {
            let wanted = if self.settings.is_observed { Wanted::TokenAndScores } else { Wanted::Token };
            for (verified, mask) in masks.iter().enumerate() {
                let draw = self.sampler.draw(&self.tokens[self.penalty_start..], &tokens[..verified]);
                queries.push(Query { row: span.len() - 1 + verified, mask, draw, wanted });
            }
        }
        queries
    }

    /// Takes the answers to its queries for `span`, and writes up to the next choice. `elapsed` is its share of the pass.
    pub(crate) fn advance(&mut self, span: Range<usize>, choices: &[Choice], elapsed: Duration) -> Result<(), Error> {
        if self.has_chosen {
            self.timing.decode += elapsed;
        } else {
            self.timing.prefill += elapsed;
        }
        let mut choices = choices.iter();
        while let Some(unscored) = self.unscored.pop_front_if(|unscored| unscored.position <= span.end) {
            self.note_scores(&unscored, choices.next().and_then(|choice| choice.scores));
        }
        // A pass that only scores the last tokens for a trace is no part of decoding.
        let State::Choosing(draft) = &mut self.state else { return Ok(()) };
        self.usage.forward_passes += 1;
        if span.end < self.tokens.len() {
            return Ok(());
        }

        let (start, tokens, masks) =
            (Instant::now(), std::mem::take(&mut draft.tokens), std::mem::take(&mut draft.masks));
        self.has_chosen = true;
        for (verified, (choice, mask)) in choices.zip(&masks).enumerate() {
            self.write(choice.token, Origin::Chosen(mask, choice.scores))?;
            if self.has_ended() || tokens.get(verified) != Some(&choice.token) {
                break;
            }
        }
        self.write_up_to_a_choice()?;
        self.timing.mask += start.elapsed();
        Ok(())
    }

    fn write_up_to_a_choice(&mut self) -> Result<(), Error> {
        let skips_forced = self.settings.drafter.is_some();
        while !self.has_ended() {
            let likely = self.write_certain_tokens();
            if self.has_ended() {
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
                    let likely = &likely[..likely.len().min(self.settings.context - self.tokens.len())];
                    self.state = State::Choosing(Draft::new(mask, likely, &mut *self.constraint)?);
                    return Ok(());
                }
            }
        }
        self.close_if_cut()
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

    fn next_mask(&mut self) -> Result<(Mask, Next), Error> {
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
    fn write(&mut self, token: TokenId, origin: Origin<'_>) -> Result<(), Error> {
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
                self.usage.forced_tokens += usize::from(note.counts_as_forced && role == Role::Answer);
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

    fn note_scores(&mut self, unscored: &Unscored, scores: Option<Scores>) {
        if let Some(observation) = &mut self.records[unscored.position - self.usage.prompt_tokens].observation {
            observation.scores = scores;
            observation.is_overruled = scores.is_some_and(|scores| !is_allowed(&unscored.mask, scores.first_choice));
        }
    }

    fn close_if_cut(&mut self) -> Result<(), Error> {
        if matches!(self.state, State::Finished(Finish::Length)) && self.settings.on_limit == OnLimit::Close {
            self.closing = self.constraint.close(self.settings.max_tokens)?;
        }
        if let Some(Closing { kept, ending, .. }) = &self.closing {
            self.usage.discarded_tokens = self.usage.completion_tokens.saturating_sub(kept + ending.len());
            self.usage.completion_tokens = kept + ending.len();
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        matches!(self.state, State::Finished(_))
    }

    fn is_at_limit(&self) -> bool {
        self.usage.completion_tokens == self.settings.max_tokens
    }
}
