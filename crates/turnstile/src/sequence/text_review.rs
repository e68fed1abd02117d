//! Finds out whether a regular expression, a choice or a grammar kept the model from saying what it meant.
//!
//! Once the text has ended, a probe goes back to the first token that the mask overruled, and lets the model go on freely. Under
//! `[0-9]{5}`, `75011` is harmless if that gives "The postcode is 75011.", and bent if it gives `750112`. If it gives
//! "It is 69002.", the text is mended.

use super::mend::HELD_BYTES;
use super::{Origin, Probe, Purpose, Sequence, Settings};
use crate::constraint::FreeText;
use crate::meaning::FreeAnswer;
use crate::runner::Sampler;
use crate::utf8::complete_text;
use crate::{Error, Finish, Sampling};

/// A probe may take this many more tokens than the text did: after its end, and from a place inside it.
const SPARE_TOKENS: [usize; 2] = [8, 32];

/// What the model would have written in place of a grammar's text.
#[derive(Clone)]
pub(crate) struct WantedText {
    pub text: String,
    /// Its probability, if the text has been written again to say the same.
    pub restated: Option<f64>,
}

impl Sequence {
    /// There is none if that says the same as the text under the masks.
    pub(crate) fn wanted_text(&self) -> Option<&WantedText> {
        self.wanted_text.as_ref()
    }

    /// False if there is nothing to look into.
    pub(super) fn start_text_review(&mut self) -> Result<bool, Error> {
        let is_due = self.reviewed < self.records.len()
            && self.finish() == Some(Finish::Stop)
            && self.constraint.grammar_text().is_some();
        let Some(reviewer) = self.settings.reviewer.as_ref().filter(|reviewer| is_due && reviewer.probes) else {
            return Ok(false);
        };
        self.reviewed = self.records.len();
        let mut rivals = (self.usage.prompt_tokens..)
            .zip(&self.records)
            .filter_map(|(position, record)| Some((position, record.rival?)));
        let Some((position, rival)) = rivals.next() else { return Ok(false) };

        let rest = self.tokens.len() - position;
        let room = (rest + SPARE_TOKENS[usize::from(rest > 0)]).min(self.settings.context.saturating_sub(position));
        let free = Box::new(FreeText::new(&self.vocab, &reviewer.free_mask, &[]));
        let (prompt, settings) = (self.tokens[..position].to_vec(), Settings::plain(room, self.settings.context));
        let mut sequence = Self::new(&self.vocab, prompt, free, Sampler::new(Sampling::new()), settings)?;
        sequence.write(rival, Origin::Forced)?;
        sequence.write_up_to_a_choice()?;
        self.probe = Some(Box::new(Probe { sequence, purpose: Purpose::WantedText }));
        Ok(true)
    }

    pub(super) fn judge_text(&mut self, probe: &Self) -> Result<(), Error> {
        let (mut earlier, position) = (self.constraint.fork(), probe.usage.prompt_tokens);
        earlier.rollback(self.tokens.len() - position)?;
        let wanted = [earlier.output().text, self.vocab.joined(&probe.tokens[position..])].concat();
        let (wanted, written) = (complete_text(&wanted), self.output().text);
        let (answer, has_ended) = (FreeAnswer::new(&wanted), probe.finish() == Some(Finish::Stop));
        if answer.says(&complete_text(&written)) {
            return Ok(());
        }
        let mends = self.settings.reviewer.as_ref().is_some_and(|reviewer| reviewer.mends);
        let restated = match has_ended && mends && written.len() < HELD_BYTES {
            true => self.restate(&answer, position)?.then(|| probe.free_probability()),
            false => None,
        };
        let text = format!("{}{}", wanted.trim(), if has_ended { "" } else { "…" });
        self.wanted_text = Some(WantedText { text, restated });
        Ok(())
    }

    /// Writes the one passage of `answer` that fits in the text's place. `position` is where the two part.
    fn restate(&mut self, answer: &FreeAnswer<'_>, position: usize) -> Result<bool, Error> {
        let Some(mut matcher) = self.constraint.grammar_text().cloned() else { return Ok(false) };
        matcher.rollback(matcher.token_count())?;
        let (Some(text), mut mended) = (answer.only_fit(&mut matcher), self.clone()) else { return Ok(false) };
        if !mended.rewrite(position, text.as_bytes())? {
            return Ok(false);
        } else if !mended.has_ended() {
            mended.write(self.vocab.end_ids()[0], Origin::Mended)?;
        }
        mended.reviewed = mended.records.len();
        *self = mended;
        Ok(true)
    }
}
