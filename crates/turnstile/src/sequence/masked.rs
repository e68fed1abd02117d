//! Writing under masks: forced text, guesses at what follows it, and closing at the limit.

use turnstile_mask::{Matcher, TokenId};
use turnstile_vocab::internal::{is_allowed, tokens_in};

use super::Sequence;
use crate::forced::Forced;
use crate::{Error, Finish, OnLimit};

/// Each guess that proves wrong has cost a row of a pass for nothing.
const MAX_GUESSES: usize = 3;

/// What the mask leaves open.
pub(super) enum Allowed {
    EndOnly,
    One(TokenId),
    Several,
}

impl Sequence {
    pub(super) fn write_up_to_a_choice(&mut self, matcher: &mut Matcher) -> Result<(), Error> {
        while self.finish.is_none() {
            let likely = self.write_forced_text(matcher);
            if self.finish.is_some() {
                break;
            }
            match self.mask(matcher)? {
                _ if matcher.is_too_deep() => self.finish = Some(Finish::Length),
                (_, Allowed::EndOnly) => self.finish = Some(Finish::Stop),
                _ if self.is_spent() && !matcher.is_complete() => self.finish = Some(Finish::Length),
                (_, Allowed::One(token)) => self.usage.forced_tokens += usize::from(self.write_masked(matcher, token)?),
                (mask, Allowed::Several) => {
                    self.masks = vec![mask];
                    return self.guess(matcher, &likely);
                }
            }
        }
        Ok(())
    }

    /// Writes the settled tokens, and gives those that are likely to follow.
    fn write_forced_text(&mut self, matcher: &mut Matcher) -> Vec<TokenId> {
        let Forced { settled, likely } = Forced::find(matcher, &self.tokenizer);
        for token in settled {
            // Where not every byte has a token, one that splits a character may not be allowed.
            if !matches!(self.write_masked(matcher, token), Ok(true)) {
                return Vec::new();
            }
            self.usage.forced_tokens += 1;
        }
        likely
    }

    fn guess(&mut self, matcher: &mut Matcher, likely: &[TokenId]) -> Result<(), Error> {
        let taken = matcher.token_count();
        for &token in likely.iter().take(MAX_GUESSES.min(self.room.context - self.tokens.len())) {
            if matcher.advance(token).is_err() {
                break;
            }
            match self.mask(matcher)? {
                (_, Allowed::EndOnly) => break,
                (mask, _) => self.masks.push(mask),
            }
            self.guesses.push(token);
        }
        Ok(matcher.rollback(matcher.token_count() - taken)?)
    }

    pub(super) fn mask(&self, matcher: &mut Matcher) -> Result<(Vec<u32>, Allowed), Error> {
        let vocab = self.tokenizer.vocab();
        let mut mask = vec![0; vocab.mask_words()];
        matcher.fill_mask(&mut mask)?;
        let ends = vocab.end_ids().iter().filter(|&&end| is_allowed(&mask, end)).count();
        let allowed = match Vec::from_iter(tokens_in(&mask).take(ends + 2))[..] {
            [] => return Err(Error::DeadEnd { pointer: matcher.pointer() }),
            // Only white space can follow a whole document, unless it is a number.
            ref some if some.len() == ends || (ends > 0 && !matcher.text().last().is_some_and(u8::is_ascii_digit)) => {
                Allowed::EndOnly
            }
            [token] => Allowed::One(token),
            _ => Allowed::Several,
        };
        Ok((mask, allowed))
    }

    /// Adds `token` to the document, or returns false if the document ends there.
    pub(super) fn write_masked(&mut self, matcher: &mut Matcher, token: TokenId) -> Result<bool, Error> {
        // A number at the top level ends when the model writes anything but more of it.
        if self.tokenizer.vocab().bytes(token).trim_ascii().is_empty() && matcher.is_complete() {
            self.finish = Some(Finish::Stop);
        } else if self.is_spent() || matcher.is_too_deep() {
            self.finish = Some(Finish::Length);
        } else {
            matcher.advance(token)?;
            self.push(token);
        }
        Ok(self.finish.is_none())
    }

    pub(super) fn close_if_cut_short(&mut self, matcher: &mut Matcher) -> Result<(), Error> {
        if self.finish == Some(Finish::Length) && self.room.on_limit == OnLimit::Close {
            self.steered = matcher.close_within(self.room.answer)?;
            let kept = matcher.token_count();
            self.usage.discarded_tokens = self.usage.completion_tokens.saturating_sub(kept);
            self.usage.completion_tokens = kept;
            self.tracer.iter_mut().try_for_each(|tracer| tracer.follow_closing(matcher))?;
        }
        Ok(())
    }
}
