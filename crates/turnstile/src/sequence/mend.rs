//! Writes a value again, as the valid value that means what the model wanted.

use turnstile_mask::Matcher;

use super::review::{Finding, Reviewer, Suspect, Verdict};
use super::{Origin, Sequence, State};
use crate::meaning::{Trial, Wanted, value_end};
use crate::outline::{Outline, Place};
use crate::{Error, Finish};

/// A stream holds back a string up to this length, since mending may change any of it. In a longer one, mending changes
/// only what follows the overruled token.
pub(super) const HELD_BYTES: usize = 64;

impl Sequence {
    /// Takes in the probe of a suspect.
    pub(super) fn judge_value(&mut self, mut suspect: Suspect, probe: &Self) -> Result<(), Error> {
        let free_text = probe.output().text;
        let wanted = Wanted::read(&free_text, probe.finish() == Some(Finish::Stop));
        self.reviewed += 1;
        if wanted.says_nothing() {
            return Ok(());
        }
        let is_repeat = is_refused_as_a_repeat(&mut suspect, &wanted);
        let mut finding = Finding {
            position: suspect.position,
            call: suspect.call,
            pointer: suspect.pointer.clone(),
            path: suspect.path.clone(),
            is_choice: suspect.is_input || suspect.trial.offers_only_choices(),
            fit: if is_repeat { None } else { wanted.fit(&mut suspect.trial) },
            is_repeat,
            wanted,
            verdict: Verdict::Open,
            probability: 1.0,
        };
        if self
            .settings
            .reviewer
            .as_ref()
            .is_some_and(|reviewer| reviewer.mends && !suspect.is_input && suspect.reader.is_none())
        {
            let after = value_end(&free_text).and_then(|end| free_text[end..].trim_ascii_start().first().copied());
            self.mend(&mut suspect, &mut finding, after, probe)?;
        }
        self.findings.push(finding);
        Ok(())
    }

    /// `after` is the byte that the model put after the value.
    fn mend(
        &mut self,
        suspect: &mut Suspect,
        finding: &mut Finding,
        after: Option<u8>,
        probe: &Self,
    ) -> Result<(), Error> {
        let so_far = [&suspect.text[..], &self.vocab.joined(&self.tokens[suspect.position..])].concat();
        let written = so_far.get(suspect.before.len()..).unwrap_or_default().trim_ascii_start();
        let mut is_made_up = false;
        let (json, ending) = match &finding.fit {
            Some(fit) if fit.drops_a_unit && !written.starts_with(b"n") => return Ok(()),
            Some(fit) => (fit.json.clone(), terminator(&mut suspect.trial, &fit.json, after)),
            // Of a string that goes on, the mask may have removed only a spelling, such as an escape.
            None => match finding.wanted.start_of_string().filter(|start| suspect.trial.takes(start)) {
                Some(start) => (start, ""),
                // The mask would put any passage in its place, where null says that the text has none.
                None if suspect.call.is_none()
                    && suspect.trial.takes_value("null")
                    && finding.wanted.is_made_up(&mut suspect.trial) =>
                {
                    is_made_up = true;
                    ("null".to_owned(), terminator(&mut suspect.trial, "null", after))
                }
                None => return Ok(()),
            },
        };
        let text = [&suspect.before, json.as_bytes(), ending.as_bytes()].concat();
        let was_on_its_way = json.as_bytes().starts_with(written) || written.starts_with(json.as_bytes());
        let is_as_wanted = finding.fit.is_none() || finding.wanted.json().is_some_and(|own| own == json);
        let is_spelling = serde_json::from_str(&json).is_ok_and(|value| finding.wanted.is_spelled_by(&value));

        if !so_far.starts_with(&text) {
            let start = self.usage.prompt_tokens;
            let mut mended = self.clone();
            if !text.starts_with(&suspect.text[..held_from(&suspect.text)])
                || !mended.rewrite(suspect.position, &text)?
            {
                return Ok(());
            }
            let kept = crate::scheduler::common_prefix(&self.tokens[..suspect.position], &mended.tokens);
            let replaced = &self.records[kept - start..suspect.position - start];
            // Null stands for all that is no passage, and not only for the one text that the model wanted.
            let after_those =
                if is_made_up { self.allowed_mass_at(suspect.position) } else { probe.free_probability() };
            let probability = self.probability_of(replaced) * after_those;
            finding.probability = if is_made_up { 1.0 - probability } else { probability };
            finding.position = kept;
            *self = mended;
        }
        let is_restated = !(is_as_wanted || (is_spelling && was_on_its_way));
        finding.verdict = match (is_made_up, is_restated) {
            (true, _) => Verdict::Nulled,
            (false, true) => Verdict::Restated,
            (false, false) => Verdict::Respelled,
        };
        Ok(())
    }

    /// Goes back to at most `position` tokens, and makes the document start with `text`. False if it then cannot be finished
    /// within the limit, which leaves the sequence unfit for use.
    pub(super) fn rewrite(&mut self, position: usize, text: &[u8]) -> Result<bool, Error> {
        let Some(Reviewer { tokenizer, .. }) = self.settings.reviewer.clone() else { return Ok(false) };
        self.rewind(position)?;
        let tokens = loop {
            let Some(kept) = self.constraint.matcher().map(Matcher::text) else { return Ok(false) };
            // A model expects the space before a value as part of its first token.
            if let Some(Ok(rest)) = text.strip_prefix(kept).filter(|_| !kept.ends_with(b" ")).map(str::from_utf8) {
                let recent = kept[kept.len().saturating_sub(HELD_BYTES)..].utf8_chunks().last();
                break tokenizer.encode_after(recent.map_or("", |chunk| chunk.valid()), rest);
            }
            self.rewind(self.tokens.len() - 1)?;
        };
        let Ok(tokens) = tokens else { return Ok(false) };
        for token in tokens {
            if self.has_ended() || self.write(token, Origin::Mended).is_err() {
                return Ok(false);
            }
        }
        let needed = self.constraint.tokens_to_end();
        let fits = needed.is_some_and(|needed| self.usage.completion_tokens + needed <= self.settings.max_tokens);
        if matches!(self.state, State::Finished(Finish::Length)) || !(fits || self.has_ended()) {
            return Ok(false);
        }
        self.reviewed = self.records.len();
        self.write_up_to_a_choice().map(|()| true)
    }

    /// How many of the document's last bytes a stream has to hold back.
    pub(super) fn bytes_that_may_be_mended(&self) -> usize {
        let reviewer = self.settings.reviewer.as_ref().filter(|reviewer| reviewer.mends || reviewer.nulls);
        if let Some(text) = reviewer.and(self.constraint.grammar_text()).map(Matcher::text) {
            return if text.len() < HELD_BYTES { text.len() } else { 0 };
        }
        let document = self.constraint.document().filter(|document| !document.json.is_in_a_dialect());
        let Some((reviewer, document)) = reviewer.zip(document) else { return 0 };
        let unreviewed = self.tokens.get(self.usage.prompt_tokens + self.reviewed..).unwrap_or_default();
        let text = document.json.text();
        let reviewed = &text[..text.len().saturating_sub(self.vocab.joined(unreviewed).len())];
        let mut start = held_from(reviewed);
        if reviewer.nulls {
            let outline = Outline::of(reviewed);
            let scalar = if let Place::Inside(node) = outline.place() { Some(node.start) } else { None };
            let open = self.findings.iter().filter(|finding| finding.verdict == Verdict::Open);
            let bent = open.filter_map(|finding| Some(outline.find(&finding.pointer)?.start));
            start = bent.chain(scalar).chain(outline.first_open_array()).fold(start, usize::min);
        }
        text.len() - start
    }
}

impl Finding {
    /// Whether the JSON that was `written` fails to say what was wanted.
    pub(crate) fn is_bent_by(&self, written: &[u8]) -> bool {
        let Ok(value) = serde_json::from_slice::<serde_json::Value>(written) else { return true };
        let is_the_fit = |fit: &crate::meaning::Fit| Wanted::read(fit.json.as_bytes(), true).is_spelled_by(&value);
        // A model that leaves out the bracket gets as far as the first item.
        let first_item = value.get(0).filter(|_| !self.wanted.is_list());
        let is_spelled = [Some(&value), first_item].into_iter().flatten().any(|own| self.wanted.is_spelled_by(own));
        self.is_repeat || !(is_spelled || self.fit.as_ref().is_some_and(is_the_fit))
    }
}

/// Whether an earlier item of an array has the very value in the same place, so that only `uniqueItems` can be against it.
/// Another spelling would get round that rule, and not keep it.
fn is_refused_as_a_repeat(suspect: &mut Suspect, wanted: &Wanted) -> bool {
    let Some(json) = wanted.json() else { return false };
    let place = |pointer: &str| pointer.replace(|c: char| c.is_ascii_digit(), "");
    let outline = Outline::of(&suspect.before);
    let is_twin =
        |node| outline.text_of(node) == json.as_bytes() && place(&outline.pointer(node)) == place(&suspect.pointer);
    outline.first_open_array().is_some() && outline.leaves().any(is_twin) && !suspect.trial.takes_value(&json)
}

/// The first byte of `text` that mending may change.
fn held_from(text: &[u8]) -> usize {
    match Outline::of(text).place() {
        Place::Inside(node) | Place::AfterComma(node) if text.len() - node.start < HELD_BYTES => node.start,
        _ => text.len(),
    }
}

/// What is written after `json`: the model's own choice if that is allowed. A number needs something, or it could go on.
pub(super) fn terminator(trial: &mut Trial, json: &str, after: Option<u8>) -> &'static str {
    let is_number = json.ends_with(|c: char| c.is_ascii_digit());
    let allowed = Vec::from_iter(["}", "]", ","].into_iter().filter(|end| trial.takes(&format!("{json}{end}"))));
    let own = allowed.iter().find(|end| end.as_bytes().first() == after.as_ref());
    own.or(allowed.first().filter(|_| is_number)).copied().unwrap_or_default()
}
