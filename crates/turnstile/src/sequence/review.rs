//! Finds the values in which the mask kept the model from saying what it meant.
//!
//! Under `"maximum": 9999`, take "order 58213". After `5821` the model's first choice is `3`, which the mask removes, so
//! `}` is written and its record has `3` as its rival. The two differ inside a number, which makes that a *suspect*. A
//! probe writes the `3` and lets the model finish with no mask, which gives `58213`. No valid value means that, so the
//! value stays *bent*, and is reported.
//!
//! Most rivals are harmless, and cost no probe: other white space, another key, or a quote that comes one token later.

use std::sync::Arc;

use turnstile_mask::TokenId;
use turnstile_vocab::tokenizer::Tokenizer;

use super::{Origin, Probe, Purpose, Sequence, Settings};
use crate::constraint::{Document, FreeReader, FreeValue};
use crate::meaning::{Fit, Trial, Wanted};
use crate::outline::{Node, Outline, Place};
use crate::runner::Sampler;
use crate::{Error, Sampling};

/// The most tokens in a probe. What the model wanted is shown only so far.
const MAX_PROBE_TOKENS: usize = 40;

#[derive(Clone)]
pub(crate) struct Reviewer {
    pub tokenizer: Arc<Tokenizer>,
    /// What free text allows.
    pub free_mask: Arc<[u32]>,
    pub mends: bool,
    /// Whether a bent value in an answer becomes null where it can.
    pub nulls: bool,
    /// Off only in a benchmark: random weights are overruled at every value.
    pub probes: bool,
}

/// A value in which the mask overruled the model.
#[derive(Clone)]
pub(super) struct Suspect {
    /// The place of the overruled token in the sequence.
    pub position: usize,
    /// The document up to that token.
    pub text: Vec<u8>,
    /// Where the probe's value starts, in that text and what the probe adds to it.
    start: usize,
    /// The document up to where a valid value would start.
    pub before: Vec<u8>,
    pub trial: Trial,
    pub call: Option<usize>,
    /// Whether it is the input of a custom tool, of whose grammar the trial knows nothing.
    pub is_input: bool,
    /// In a dialect, what reads on from the overruled token. Such a value is reported, and never written again.
    pub reader: Option<FreeReader>,
    pub pointer: String,
    pub path: String,
}

/// What came of a suspect.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    /// It holds for as long as the sequence has this many tokens.
    pub(super) position: usize,
    /// The document's place among those of the calls, unless it is the answer.
    pub call: Option<usize>,
    /// Within the JSON that was written.
    pub(super) pointer: String,
    /// The same as the caller sees it.
    pub path: String,
    pub wanted: Wanted,
    pub fit: Option<Fit>,
    /// Whether the schema offers only a list of values there, or a grammar.
    pub is_choice: bool,
    /// Whether `uniqueItems` refused it.
    pub(super) is_repeat: bool,
    pub verdict: Verdict,
    /// The probability of the tokens that mending replaced, if they were scored.
    pub probability: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The mask's value stands, and is bent unless it turns out to mean the same.
    Open,
    /// The same, and it will not be made null.
    Kept,
    /// What was wanted is written, with at most another spelling.
    Respelled,
    /// It is written in another form.
    Restated,
    Nulled,
}

impl Sequence {
    /// Starts a probe for the first suspect among the tokens that have not been reviewed. False if there is none.
    pub(super) fn start_review(&mut self) -> Result<bool, Error> {
        let Some(Reviewer { free_mask, probes: true, .. }) = &self.settings.reviewer else { return Ok(false) };
        if self.constraint.grammar_text().is_some() {
            return Ok(false);
        }
        let scored =
            self.unscored.front().map_or(self.records.len(), |first| first.position - self.usage.prompt_tokens);
        while self.reviewed < scored {
            let rival = self.records[self.reviewed].rival;
            let Some((rival, suspect)) = rival.and_then(|rival| Some((rival, self.suspect(self.reviewed, rival)?)))
            else {
                self.reviewed += 1;
                continue;
            };
            let room = MAX_PROBE_TOKENS.min(self.settings.context.saturating_sub(suspect.position));
            let settings =
                Settings { scores: self.settings.scores.map(|_| 0), ..Settings::plain(room, self.settings.context) };
            let value =
                Box::new(FreeValue::new(&self.vocab, free_mask, &suspect.text, suspect.start, suspect.reader.clone()));
            let prompt = self.tokens[..suspect.position].to_vec();
            let mut sequence = Self::new(&self.vocab, prompt, value, Sampler::new(Sampling::new()), settings)?;
            sequence.write(rival, Origin::Forced)?;
            sequence.write_up_to_a_choice()?;
            self.probe = Some(Box::new(Probe { sequence, purpose: Purpose::Wanted(Box::new(suspect)) }));
            return Ok(true);
        }
        Ok(false)
    }

    /// `None` if the rival of the record at `index` is harmless, or its value has been looked into.
    fn suspect(&self, index: usize, rival: TokenId) -> Option<Suspect> {
        let position = self.usage.prompt_tokens + index;
        let mut earlier = self.constraint.fork();
        earlier.rollback(self.tokens.len() - position).ok()?;
        let document = earlier.document()?;
        let text = document.json.text();

        let [later, of_rival] = [&self.tokens[position..], &[rival]].map(|tokens| document.json.reading(tokens));
        let (mut written, mut wanted) = (&later[..], &of_rival[..]);
        if text.is_empty() {
            (written, wanted) = (written.trim_ascii_start(), wanted.trim_ascii_start());
        }
        let own = document.json.reading(&[self.records[index].token]).len();
        let common = written.iter().zip(wanted).take(own).take_while(|(a, b)| a == b).count();
        let agreed = [text, &written[..common]].concat();
        let has_ended = self.records[index].role.is_none();
        let parting = Parting { document, agreed, written: &written[common..], wanted: &wanted[common..], has_ended };

        let (pointer, start, before) = parting.value()?;
        let is_new = self.findings.iter().all(|finding| (finding.call, &finding.pointer) != (document.call, &pointer));
        let (mut trial, path) = (document.json.trial_after(&before)?, document.outside(&pointer));
        (is_new && !trial.has_one_value()).then(|| Suspect {
            position,
            text: text.to_vec(),
            start,
            before,
            trial,
            call: document.call,
            is_input: document.json.is_custom_call(),
            reader: document.json.free_reader(),
            pointer,
            path,
        })
    }
}

/// The byte at which a token and its rival go different ways.
struct Parting<'a> {
    document: Document<'a>,
    /// The document up to there.
    agreed: Vec<u8>,
    /// As much as has been written from there.
    written: &'a [u8],
    /// The rest of the rival. It is empty if the model wanted to end.
    wanted: &'a [u8],
    /// Whether the answer was ended there.
    has_ended: bool,
}

/// A value's pointer, where its probe starts, and the document before it.
type Value = (String, usize, Vec<u8>);

impl Parting<'_> {
    /// The value that is at stake, if any is.
    fn value(&self) -> Option<Value> {
        let outline = Outline::of(&self.agreed);
        let whole = |node: &Node| (outline.pointer(node), node.start, self.agreed[..node.start].to_vec());
        let (wanted, written) = (self.wanted.trim_ascii_start().first(), self.written.trim_ascii_start().first());
        let is_about_count = matches!((wanted, written), (Some(b','), Some(b']')) | (Some(b']'), Some(b',')));
        let array = outline.open_array();
        match outline.place() {
            Place::Before(_) if wanted == Some(&b']') => {
                array.filter(|_| self.agreed.trim_ascii_end().ends_with(b"[")).map(whole)
            }
            Place::Before(pointer) => self.unstarted_value(pointer),
            Place::Inside(node) if self.agreed[node.start] == b'"' => {
                let is_line_break = matches!(self.wanted, [b'\n' | b'\r' | b'\t', ..]);
                (!is_line_break || !matches!(self.written, [b' ' | b'\\', ..])).then(|| whole(node))
            }
            Place::Inside(node) => {
                let ends = |bytes: &[u8]| bytes.trim_ascii_start().first().is_none_or(|byte| b",]}".contains(byte));
                let both_end =
                    ends(self.wanted) && (self.has_ended || (!self.written.is_empty() && ends(self.written)));
                match array {
                    _ if !both_end => Some(whole(node)),
                    Some(array) => is_about_count.then(|| whole(array)),
                    // It may be the comma of `12,480`.
                    None => (self.wanted == b",").then(|| whole(node)),
                }
            }
            Place::AfterComma(node) => self.wanted.first().is_some_and(u8::is_ascii_digit).then(|| whole(node)),
            Place::Between => array.filter(|_| is_about_count).map(whole),
        }
    }

    fn unstarted_value(&self, pointer: String) -> Option<Value> {
        let wanted = String::from_utf8_lossy(self.wanted.trim_ascii_start());
        let spaced = [&self.agreed[..], b" "].concat();
        let may_space = matches!(self.agreed[..], [.., b':' | b',']);
        let (before, mut trial) = match self.document.json.trial_after(&spaced).filter(|_| may_space) {
            Some(trial) => (spaced, trial),
            None => (self.agreed.clone(), self.document.json.trial_after(&self.agreed)?),
        };
        let first = *wanted.as_bytes().first().filter(|byte| !b",}".contains(byte))?;
        let written = self.written.trim_ascii_start().first().copied();

        // Prose or a fence before the document is no value.
        let is_preface = pointer.is_empty() && (trial.takes("{") || trial.takes("["));
        let opens_alike = b"\"[{".contains(&first) && written.map_or(trial.takes(&wanted[..1]), |byte| byte == first);
        // What a string is to hold shows at the next token, inside the quote.
        let is_text = !b"[{".contains(&first) && !wanted.starts_with("null") && !wanted.starts_with("None");
        let lacks_a_quote = is_text && written.map_or(trial.takes("\""), |byte| byte == b'"');
        let is_harmless = is_preface || opens_alike || lacks_a_quote || trial.takes(&wanted);
        (!is_harmless).then_some((pointer, self.agreed.len(), before))
    }
}
