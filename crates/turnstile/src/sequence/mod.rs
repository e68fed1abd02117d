//! One attempt at an answer: its tokens, its constraint, and a record for each token that was written.
//!
//! A sequence [writes](write) whatever needs no choice, and then waits with its [queries](Sequence::queries) for the
//! model. It decodes as if there were no limit, so that a document that fits is the same whatever the limit is.
//!
//! To learn what the model would have written instead, it pauses for a *probe*: a short sequence that starts from some of
//! its tokens. The scheduler then sees the probe's tokens and queries in place of its own.

mod loops;
mod mend;
mod nulls;
mod particle;
mod plan;
mod record;
mod review;
#[cfg(test)]
mod review_tests;
mod runners_up;
#[cfg(test)]
mod tests;
mod text_review;
#[cfg(test)]
mod text_tests;
mod write;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use turnstile_mask::{TokenId, Vocab};

use crate::constraint::{Closing, Constraint, Output};
use crate::draft::{Draft, Drafter, ForcedTextDrafter};
use crate::runner::{Bias, Choice, Query, Sampler};
use crate::{Error, Finish, OnLimit, Timing, Unbiased, Usage};
use loops::Loop;
pub(crate) use particle::Particles;
pub(crate) use plan::Plan;
pub(crate) use record::{Observation, TokenRecord};
use record::{Origin, Unscored};
use review::Suspect;
pub(crate) use review::{Finding, Reviewer, Verdict};
use runners_up::{Branch, RunnersUp};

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
    /// With this to spell them, its choices are guessed, and several steps are [planned](plan) for one pass.
    pub guesses_with: Option<Arc<ForcedTextDrafter>>,
    /// With this, each token of the answer gets an [`Observation`], which lists that many of the likeliest tokens.
    pub scores: Option<usize>,
    /// With one, each value in which the mask overrules the model is looked into.
    pub reviewer: Option<Reviewer>,
    /// With this, it is one of some [particles](particle), until it is the one that was drawn.
    pub particles: Option<Particles>,
    pub stops_loops: bool,
    pub finds_runners_up: bool,
    pub biases: Arc<[Bias]>,
    /// Until the answer has this many tokens, the ids that end it have the biases `against_ending` too.
    pub min_tokens: usize,
    pub against_ending: Arc<[Bias]>,
}

#[derive(Clone)]
enum State {
    Choosing(Draft),
    /// A choice comes next, and then perhaps these tokens. The masks are filled while the model reads them.
    Unmasked(Vec<TokenId>),
    Finished(Finish),
}

#[derive(Clone)]
struct Probe {
    sequence: Sequence,
    purpose: Purpose,
}

#[derive(Clone)]
enum Purpose {
    /// To finish a value without the mask.
    Wanted(Box<Suspect>),
    /// The same for a grammar's text.
    WantedText,
    /// To finish a value from a token that the model did not choose.
    RunnerUp(Branch),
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
    probe: Option<Box<Probe>>,
    /// How many of the records have been reviewed.
    reviewed: usize,
    findings: Vec<Finding>,
    wanted_text: Option<text_review::WantedText>,
    /// See [`rewritten_probability`](Self::rewritten_probability).
    rewritten: BTreeMap<String, f64>,
    repetition: Option<Loop>,
    runners_up: RunnersUp,
    closing: Option<Closing>,
    /// What resampling has added to a particle's log-weight.
    weight_offset: f64,
    unbiased: Option<Unbiased>,
    has_chosen: bool,
    defers_masks: bool,
    pub usage: Usage,
    pub timing: Timing,
}

impl Settings {
    /// For a sequence that only decodes, and is cut at its limit.
    pub(crate) fn plain(max_tokens: usize, context: usize) -> Self {
        Self {
            max_tokens,
            on_limit: OnLimit::Cut,
            context,
            drafter: None,
            guesses_with: None,
            scores: None,
            reviewer: None,
            particles: None,
            stops_loops: false,
            finds_runners_up: false,
            biases: Arc::default(),
            min_tokens: 0,
            against_ending: Arc::default(),
        }
    }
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
            state: State::Choosing(Draft::default()),
            records: Vec::new(),
            unscored: VecDeque::new(),
            penalty_start: prompt.len(),
            probe: None,
            reviewed: 0,
            findings: Vec::new(),
            wanted_text: None,
            rewritten: BTreeMap::new(),
            repetition: None,
            runners_up: RunnersUp::default(),
            closing: None,
            weight_offset: 0.0,
            unbiased: None,
            has_chosen: false,
            defers_masks: false,
            usage: Usage { prompt_tokens: prompt.len(), ..Usage::default() },
            timing: Timing::default(),
            tokens: prompt,
        };
        sequence.write_up_to_a_choice()?;
        sequence.look_back()?;
        sequence.timing.mask = start.elapsed();
        Ok(sequence)
    }

    /// Puts words in the model's mouth, which are not scored.
    pub(crate) fn start_with(&mut self, tokens: &[TokenId]) -> Result<(), Error> {
        tokens.iter().try_for_each(|&token| self.write(token, Origin::Template))
    }

    /// Ends it with `tokens`, so that all that it needs from the model is their scores.
    pub(crate) fn end_with(&mut self, tokens: &[TokenId]) -> Result<(), Error> {
        for &token in tokens {
            self.write(token, Origin::Forced)?;
        }
        self.state = State::Finished(Finish::Stop);
        Ok(())
    }

    /// Lets it leave masks for [`fill_deferred_masks`](Self::fill_deferred_masks), which must then come before its queries.
    pub(crate) fn defer_masks(&mut self, defer: bool) {
        self.defers_masks = defer && self.particles().is_none();
    }

    /// It still watches for overruled values, but starts no probe for one.
    pub(crate) fn skip_probes(&mut self) {
        if let Some(reviewer) = &mut self.settings.reviewer {
            reviewer.probes = false;
        }
    }

    pub(crate) fn has_chosen(&self) -> bool {
        self.has_chosen
    }

    /// Whether the model is asked for no choice at all.
    pub(crate) fn is_only_scored(&self) -> bool {
        !self.has_chosen && self.has_ended()
    }

    /// The place of the first token that has scores.
    pub(crate) fn first_scored(&self) -> Option<usize> {
        Some(self.usage.prompt_tokens + self.records.iter().position(|record| record.observation.is_some())?)
    }

    /// Itself, or its probe while it has one.
    fn active(&self) -> &Self {
        self.probe.as_ref().map_or(self, |probe| &probe.sequence)
    }

    /// What the model is to read.
    pub(crate) fn tokens(&self) -> &[TokenId] {
        &self.active().tokens
    }

    pub(crate) fn prompt(&self) -> &[TokenId] {
        &self.tokens[..self.usage.prompt_tokens]
    }

    /// The tokens that the model is to verify after [`tokens`](Self::tokens).
    pub(crate) fn draft(&self) -> &[TokenId] {
        match &self.active().state {
            State::Choosing(draft) => &draft.tokens,
            State::Unmasked(likely) => likely,
            State::Finished(_) => &[],
        }
    }

    pub(crate) fn records(&self) -> &[TokenRecord] {
        &self.records
    }

    pub(crate) fn findings(&self) -> &[Finding] {
        &self.findings
    }

    pub(crate) fn closing(&self) -> Option<&Closing> {
        self.closing.as_ref()
    }

    pub(crate) fn is_wrapped(&self) -> bool {
        self.constraint.document().is_some_and(|document| document.is_wrapped)
    }

    pub(crate) fn sampler(&self) -> Sampler {
        self.sampler
    }

    /// Why it ended, once it needs nothing more from the model.
    pub(crate) fn finish(&self) -> Option<Finish> {
        match self.state {
            State::Finished(finish) if self.unscored.is_empty() && self.probe.is_none() => Some(finish),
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
        let mut output =
            self.constraint.stable_output((self.settings.on_limit == OnLimit::Close).then_some(tokens_left));
        let is_in_call = self.constraint.document().is_some_and(|document| document.call.is_some());
        let held = if is_in_call { 0 } else { self.bytes_that_may_be_mended() }.max(self.bytes_of_a_loop());
        output.text.truncate(output.text.len().saturating_sub(held));
        self.timing.mask += start.elapsed();
        output
    }

    /// The same of its first call's JSON, while that is being written.
    pub(crate) fn stable_call(&self) -> Option<&[u8]> {
        let text = self.constraint.document().filter(|document| document.call == Some(0))?.json.text();
        Some(&text[..text.len() - self.bytes_that_may_be_mended()])
    }

    /// How many of its first tokens a cache may hold. The model has to read the next one afresh, for what follows it.
    pub(crate) fn cacheable(&self) -> usize {
        let Self { unscored, tokens, .. } = self.active();
        unscored.front().map_or(tokens.len(), |first| first.position) - 1
    }

    /// What it asks of a pass that reads the tokens in `span`, and the draft too if those are its last.
    pub(crate) fn queries(&self, span: Range<usize>) -> Vec<Query<'_>> {
        if let Some(probe) = &self.probe {
            return probe.sequence.queries(span);
        }
        let (mut queries, scores) = (Vec::new(), self.settings.scores);
        for unscored in self.unscored.iter().take_while(|unscored| unscored.position <= span.end) {
            let &Unscored { position, token, ref mask, sampler, penalty_start, is_watched } = unscored;
            let draw = sampler.draw(&self.tokens[penalty_start..position], &[]).biased([&self.settings.biases, &[]]);
            queries.push(Query { row: position - 1 - span.start, mask, draw, given: Some(token), is_watched, scores });
        }
        if let State::Choosing(Draft { tokens, masks }) = &self.state
            && span.end == self.tokens.len()
        {
            let is_watched = self.settings.reviewer.is_some() && self.constraint.matcher().is_some();
            for (verified, mask) in masks.iter().enumerate() {
                let Settings { biases, min_tokens, against_ending, .. } = &self.settings;
                let is_short = self.usage.completion_tokens + verified < *min_tokens;
                let draw = self.sampler.draw(&self.tokens[self.penalty_start..], &tokens[..verified]);
                let draw = draw.biased([biases, if is_short { against_ending } else { &[] }]);
                queries.push(Query { row: span.len() - 1 + verified, mask, draw, given: None, is_watched, scores });
            }
        }
        queries
    }

    /// Takes the answers to its queries for `span`, and writes up to the next choice. `elapsed` is its share of the pass.
    pub(crate) fn advance(&mut self, span: Range<usize>, choices: Vec<Choice>, elapsed: Duration) -> Result<(), Error> {
        if self.has_chosen {
            self.timing.decode += elapsed;
        } else {
            self.timing.prefill += elapsed;
        }
        let start = Instant::now();
        if let Some(probe) = &mut self.probe {
            self.usage.probe_passes += 1;
            probe.sequence.advance(span, choices, elapsed)?;
        } else {
            self.take_choices(span, choices)?;
        }
        self.look_back()?;
        self.timing.mask += start.elapsed();
        Ok(())
    }

    fn take_choices(&mut self, span: Range<usize>, choices: Vec<Choice>) -> Result<(), Error> {
        let mut choices = choices.into_iter();
        while let Some(unscored) = self.unscored.pop_front_if(|unscored| unscored.position <= span.end) {
            self.note_scores(&unscored, choices.next());
        }
        // A pass that only looks at the last tokens is no part of decoding.
        let State::Choosing(draft) = &mut self.state else { return Ok(()) };
        self.usage.forward_passes += 1;
        if span.end < self.tokens.len() {
            return Ok(());
        }

        let Draft { tokens, masks } = std::mem::take(draft);
        self.has_chosen = true;
        for (verified, (choice, mask)) in choices.zip(&masks).enumerate() {
            // A loop's draft runs through forced text too, which is not the model's to spell.
            if verified > 0 && self.breaks_the_loop(choice.token) {
                break;
            }
            self.write(choice.token, Origin::Chosen(mask, &choice))?;
            if self.has_ended() || tokens.get(verified) != Some(&choice.token) {
                break;
            }
        }
        self.write_up_to_a_choice()
    }

    /// Deals with what has been written, until the model is needed again. Closing comes last, since it cannot be undone.
    fn look_back(&mut self) -> Result<(), Error> {
        if self.particles().is_some() {
            return self.watch_for_a_loop();
        }
        loop {
            match self.probe.take_if(|probe| probe.is_done()).map(|probe| *probe) {
                Some(Probe { sequence, purpose: Purpose::Wanted(suspect) }) => self.judge_value(*suspect, &sequence)?,
                Some(Probe { sequence, purpose: Purpose::WantedText }) => self.judge_text(&sequence)?,
                Some(Probe { sequence, purpose: Purpose::RunnerUp(branch) }) => {
                    self.add_runner_up(branch, &sequence)?
                }
                None if self.probe.is_some() => return Ok(()),
                None if self.start_text_review()?
                    || self.start_review()?
                    || self.null_a_bent_value()?
                    || self.start_runner_up()? => {}
                None => break,
            }
        }
        self.watch_for_a_loop()?;
        self.close_if_cut()
    }

    fn has_ended(&self) -> bool {
        matches!(self.state, State::Finished(_))
    }
}

impl Probe {
    fn is_done(&self) -> bool {
        match &self.purpose {
            Purpose::Wanted(_) | Purpose::WantedText => self.sequence.finish().is_some(),
            Purpose::RunnerUp(branch) => branch.is_done(&self.sequence),
        }
    }
}
