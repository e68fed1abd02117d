//! Writing with a trace. Each token takes a pass, with every logit computed, since only that shows what the mask removed.

use turnstile_mask::{LeadingSpace, Matcher, TokenId, Vocab, apply_mask};
use turnstile_vocab::internal::{allow, tokens_in};

use super::masked::Allowed;
use super::{Sequence, free_mask};
use crate::forced::without_cut_character;
use crate::generation::timed;
use crate::thinking::Stage;
use crate::{Error, Finish, Step, Trace};

pub(crate) struct Tracer {
    prompt: String,
    /// What the model could write with no schema.
    free: Vec<u32>,
    /// Each step with its bytes, which may split a character.
    steps: Vec<(Step, Vec<u8>)>,
}

impl Tracer {
    pub(crate) fn new(vocab: &Vocab, prompt: &[TokenId]) -> Self {
        let prompt = vocab.joined(prompt);
        Self { prompt: String::from_utf8_lossy(&prompt).into_owned(), free: free_mask(vocab), steps: Vec::new() }
    }

    pub(crate) fn trace(&self) -> Trace {
        let mut unfinished = Vec::new();
        let steps = self.steps.iter().map(|(step, bytes)| {
            unfinished.extend(bytes);
            let whole = Vec::from_iter(unfinished.drain(..without_cut_character(&unfinished).len()));
            Step { text: String::from_utf8_lossy(&whole).into_owned(), ..step.clone() }
        });
        Trace::of(self.prompt.clone(), steps.collect())
    }

    /// Drops the steps that closing took back, and adds its ending.
    pub(super) fn follow_closing(&mut self, closed: &Matcher) -> Result<(), Error> {
        let (mut matcher, mut ending) = (closed.clone(), Vec::new());
        let is_kept = |matcher: &Matcher| {
            let steps = self.steps.get(..matcher.token_count());
            steps.is_some_and(|steps| steps.iter().flat_map(|(_, bytes)| bytes).eq(matcher.text()))
        };
        while !is_kept(&matcher) {
            let (end, after) = (matcher.text().len(), matcher.pointer());
            matcher.rollback(1)?;
            let step = Step { field: Some(deeper(matcher.pointer(), after)), steered: true, ..Step::default() };
            ending.push((step, closed.text()[matcher.text().len()..end].to_vec()));
        }
        self.steps.truncate(matcher.token_count());
        self.steps.extend(ending.into_iter().rev());
        Ok(())
    }
}

impl Sequence {
    /// Fills the next mask, even if it leaves no choice.
    pub(super) fn offer_next_token(&mut self, matcher: &mut Matcher) -> Result<(), Error> {
        if self.finish.is_some() {
            return Ok(());
        }
        match self.mask(matcher)? {
            _ if matcher.is_too_deep() || (self.is_spent() && !matcher.is_complete()) => {
                self.finish = Some(Finish::Length)
            }
            (mut mask, Allowed::EndOnly) => {
                mask.fill(0);
                self.tokenizer.vocab().end_ids().iter().for_each(|&end| allow(&mut mask, end));
                self.masks = vec![mask];
            }
            (mask, _) => self.masks = vec![mask],
        }
        Ok(())
    }

    /// `logits` have had no mask applied.
    pub(super) fn take_traced_choice(
        &mut self,
        tracer: &mut Tracer,
        matcher: Option<&mut Matcher>,
        logits: &[f32],
    ) -> Result<(), Error> {
        let under = |mask: &[u32]| {
            let mut logits = logits.to_vec();
            apply_mask(mask, &mut logits).map(|()| logits)
        };
        let (masked, vocab) = (under(&self.masks[0])?, &self.tokenizer.vocab().clone());
        let token = timed(&mut self.timing.decode, || self.sampler.choose(&masked))?;
        let mut free = tracer.free.clone();
        self.thinking
            .iter()
            .filter(|thinking| thinking.stage == Stage::Undecided)
            .for_each(|thinking| thinking.allow(&mut free));
        let wanted = self.sampler.choose(&under(&free)?)?;
        if self.think(token) {
            return Ok(());
        }

        let mut step = Step {
            token: Some(token),
            allowed: Some(tokens_in(&self.masks[0]).count()),
            mass: Some(((log_sum(&masked) - log_sum(logits)).exp() as f32).clamp(f32::MIN_POSITIVE, 1.0)),
            overruled: wanted != token,
            wanted: (wanted != token).then(|| String::from_utf8_lossy(vocab.bytes(wanted)).into_owned()),
            ..Step::default()
        };
        let mut bytes = vocab.bytes(token);
        if vocab.leading_space() == LeadingSpace::Stripped && tracer.steps.is_empty() {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        if let Some(matcher) = matcher {
            let before = matcher.pointer();
            step.forced = match vocab.bytes(token) {
                [] => step.allowed == Some(vocab.end_ids().len()),
                _ => step.allowed == Some(1) || (!bytes.is_empty() && matcher.forced_bytes().starts_with(bytes)),
            };
            let is_written = self.write_masked(matcher, token)?;
            self.usage.forced_tokens += usize::from(is_written && step.forced);
            step.field = Some(deeper(before, matcher.pointer()));
        } else {
            self.write_freely(token);
        }
        match self.finish {
            None => tracer.steps.push((step, bytes.to_vec())),
            Some(Finish::Stop) => tracer.steps.push((Step { end: true, ..step }, Vec::new())),
            Some(Finish::Length) => {}
        }
        Ok(())
    }
}

/// A token that opens or closes a value belongs to that value. One that goes on to the next belongs to the first.
fn deeper(before: String, after: String) -> String {
    if after.matches('/').count() > before.matches('/').count() { after } else { before }
}

fn log_sum(logits: &[f32]) -> f64 {
    let most = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total =
        logits.iter().filter(|logit| logit.is_finite()).map(|logit| f64::from((logit - most).exp())).sum::<f64>();
    f64::from(most) + total.ln()
}
