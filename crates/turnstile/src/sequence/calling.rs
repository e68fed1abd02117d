//! Writing tool calls: the fork between a call and an answer, and the way from one call to the next.
//!
//! At a fork the mask allows both ways, and both are followed until a token fits only one. A call is then a document like
//! any other, with forced text. But it is an action, so the limit cuts it and never closes it.

use std::time::Instant;

use turnstile_mask::{Grammar, Matcher, TokenId, Vocab};
use turnstile_vocab::internal::allow;

use super::{Sequence, free_mask};
use crate::forced::whole_characters;
use crate::generation::timed;
use crate::thinking::Stage;
use crate::{Error, Finish, OnLimit};

/// Chat models like to put this before JSON, whatever they are told.
const FENCE: &[u8] = b"```json";

/// How calls are written in one reply.
pub(crate) struct CallPlan {
    /// Of the first call, or of a list of them.
    pub first: Grammar,
    /// The fewest tokens that a document of calls can take.
    pub shortest: usize,
    pub opening: Vec<TokenId>,
    /// Where there is no opening, text that starts with this, white space aside, is a call.
    pub trigger: String,
    pub is_required: bool,
    /// There is none if a reply has only one document of calls.
    pub next: Option<NextCall>,
}

/// The tokens after a call, in a format that repeats.
pub(crate) struct NextCall {
    pub grammar: Grammar,
    /// White space, unless the model has written some with the call's last token.
    pub gap: Vec<TokenId>,
    /// What follows whether or not another call does.
    pub shared: Vec<TokenId>,
    /// From there to the next call.
    pub lead: Vec<TokenId>,
    /// The template's way to go on when no call follows.
    pub end: Option<TokenId>,
}

pub(crate) struct Calling {
    plan: CallPlan,
    fork: Option<Fork>,
    /// What free text allows. A fork can stay open beside text for a whole reply.
    free: Vec<u32>,
    /// Once the calls have begun, the number of tokens of text before them.
    text_tokens: Option<usize>,
    /// The last may have been cut by the limit.
    pub documents: Vec<String>,
}

/// A place where a call may start.
struct Fork {
    lead: Vec<TokenId>,
    /// How many tokens have fitted both ways.
    taken: usize,
    /// How much of a [`FENCE`] they began with.
    fence: usize,
    call: Matcher,
}

impl CallPlan {
    pub(crate) fn least_tokens(&self) -> usize {
        self.opening.len() + self.shortest
    }
}

impl Calling {
    pub(crate) fn new(plan: CallPlan, vocab: &Vocab) -> Self {
        let fork = Some(Fork::new(&plan.first, &plan.opening));
        Self { fork, free: free_mask(vocab), plan, text_tokens: None, documents: Vec::new() }
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.text_tokens.is_some()
    }

    /// How many of the tokens that were `written` are the answer's, and cannot turn out to be a call's.
    pub(crate) fn answer_tokens(&self, written: usize) -> usize {
        self.text_tokens.unwrap_or_else(|| written - self.fork.as_ref().map_or(0, |fork| fork.taken))
    }
}

impl Fork {
    fn new(grammar: &Grammar, lead: &[TokenId]) -> Self {
        Self { lead: lead.to_vec(), taken: 0, fence: 0, call: grammar.matcher() }
    }

    /// Takes `token` if it is on the way to a call.
    fn leads_on(&mut self, token: TokenId, bytes: &[u8], may_be_fenced: bool) -> bool {
        if let Some(&next) = self.lead.get(self.taken) {
            return next == token;
        } else if may_be_fenced
            && self.call.token_count() == 0
            && !bytes.is_empty()
            && FENCE[self.fence..].starts_with(bytes)
        {
            self.fence += bytes.len();
            return true;
        }
        self.call.advance(token).is_ok()
    }

    /// Whether what has been taken is surely a call, and not text.
    fn is_triggered(&self, trigger: &str) -> bool {
        let squeezed = self.call.text().iter().filter(|byte| !byte.is_ascii_whitespace());
        if self.lead.is_empty() {
            squeezed.take(trigger.len()).eq(trigger.as_bytes())
        } else {
            self.taken == self.lead.len()
        }
    }
}

impl Sequence {
    /// `matcher` is the answer's until the calls begin, and from then on a call's.
    pub(super) fn choose_among_calls(
        &mut self,
        calling: &mut Calling,
        matcher: &mut Option<Matcher>,
        logits: &[Vec<f32>],
    ) -> Result<(), Error> {
        if let ([logits], Some(_)) = (logits, &calling.fork) {
            let token = timed(&mut self.timing.decode, || self.sampler.choose(logits))?;
            if !self.think(token) {
                self.take_at_fork(calling, matcher, token)?;
            }
        } else {
            self.take_choices(matcher.as_mut(), logits)?;
        }

        if calling.plan.is_required && !calling.has_begun() && self.stage() == Stage::Over {
            self.begin_call(calling, matcher);
        }
        if calling.fork.is_none() || self.stage() == Stage::Open {
            self.go_on(matcher.as_mut())?;
        }
        if let Some(call) = matcher.take_if(|_| calling.has_begun() && self.finish.is_some()) {
            calling.documents.push(whole_characters(call.text()).to_owned());
            self.offer_another_call(calling, &call);
        }
        if self.stage() != Stage::Open {
            self.mask_fork(calling, matcher.as_mut())?;
        }
        Ok(())
    }

    fn take_at_fork(
        &mut self,
        calling: &mut Calling,
        answer: &mut Option<Matcher>,
        token: TokenId,
    ) -> Result<(), Error> {
        let (is_only_way, Some(fork)) = (calling.plan.is_required && !calling.has_begun(), &mut calling.fork) else {
            return Ok(());
        };
        let bytes = self.tokenizer.vocab().bytes(token);
        let is_control = bytes.is_empty();
        if !fork.leads_on(token, bytes, answer.is_none()) {
            self.leave_fork(calling, answer, token)?;
        } else if self.is_spent() {
            (self.finish, calling.fork) = (Some(Finish::Length), None);
        } else {
            fork.taken += 1;
            self.push(token);
            let answer_goes_on = match answer {
                _ if is_only_way || is_control => false,
                Some(answer) => answer.advance(token).is_ok() && !fork.call.is_complete(),
                None => !fork.is_triggered(&calling.plan.trigger),
            };
            if !answer_goes_on {
                self.begin_call(calling, answer);
            }
        }
        Ok(())
    }

    fn leave_fork(&mut self, calling: &mut Calling, answer: &mut Option<Matcher>, token: TokenId) -> Result<(), Error> {
        calling.fork = None;
        self.masks.clear();
        match answer {
            _ if calling.has_begun() => self.finish = Some(Finish::Stop),
            Some(answer) => _ = self.write_masked(answer, token)?,
            None => {
                self.write_freely(token);
                // A control token cannot be mistaken for text, so it may open a call after some.
                let opening = &calling.plan.opening;
                if self.finish.is_none()
                    && opening.first().is_some_and(|&first| self.tokenizer.vocab().bytes(first).is_empty())
                {
                    calling.fork = Some(Fork::new(&calling.plan.first, opening));
                }
            }
        }
        Ok(())
    }

    fn begin_call(&mut self, calling: &mut Calling, matcher: &mut Option<Matcher>) {
        let Some(Fork { lead, taken, call, .. }) = calling.fork.take() else { return };
        let rest = lead.get(taken..).unwrap_or_default();
        calling.text_tokens.get_or_insert(self.usage.completion_tokens - taken);
        self.room.on_limit = OnLimit::Cut;
        if self.usage.completion_tokens + rest.len() > self.room.answer {
            (self.finish, *matcher) = (Some(Finish::Length), None);
        } else {
            self.force(rest);
            *matcher = Some(call);
        }
    }

    fn offer_another_call(&mut self, calling: &mut Calling, last: &Matcher) {
        let Some(next) = calling.plan.next.as_ref().filter(|_| self.finish == Some(Finish::Stop)) else { return };
        let gap = if last.text().last().is_some_and(u8::is_ascii_whitespace) { &[] } else { &next.gap[..] };
        if self.usage.completion_tokens + gap.len() + next.shared.len() > self.room.answer {
            self.finish = Some(Finish::Length);
        } else {
            self.force(&[gap, &next.shared].concat());
            (self.finish, calling.fork) = (None, Some(Fork::new(&next.grammar, &next.lead)));
        }
    }

    fn mask_fork(&mut self, calling: &mut Calling, answer: Option<&mut Matcher>) -> Result<(), Error> {
        let (has_begun, Some(fork)) = (calling.has_begun(), &mut calling.fork) else { return Ok(()) };
        let (start, vocab) = (Instant::now(), self.tokenizer.vocab());
        let mut mask = vec![0; vocab.mask_words()];
        match answer {
            // After a call, whatever does not lead to another ends the turn.
            _ if has_begun => {
                mask.copy_from_slice(&calling.free);
                calling.plan.next.iter().flat_map(|next| next.end).for_each(|end| allow(&mut mask, end));
            }
            _ if calling.plan.is_required => {}
            Some(answer) => answer.fill_mask(&mut mask)?,
            None => mask.copy_from_slice(&calling.free),
        }
        match fork.lead.get(fork.taken) {
            Some(&next) => allow(&mut mask, next),
            None => mask.iter_mut().zip(self.mask(&mut fork.call)?.0).for_each(|(word, other)| *word |= other),
        }
        (self.masks, self.guesses) = (vec![mask], Vec::new());
        self.allow_thinking();
        self.timing.mask += start.elapsed();
        Ok(())
    }

    fn force(&mut self, tokens: &[TokenId]) {
        tokens.iter().for_each(|&token| self.push(token));
        self.usage.forced_tokens += tokens.len();
    }
}
