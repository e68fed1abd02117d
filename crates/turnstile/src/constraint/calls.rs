//! Either tool calls, or another constraint's answer.
//!
//! While a reply could be either, the mask allows both, and both are followed until a token fits only one. A call is
//! then a JSON document like any other, except that it is an action: the token limit cuts it, and never closes it.
//!
//! In Qwen 3's syntax, two calls go through these states:
//!
//! ```text
//! <tool_call>   {"name": ...}   \n</tool_call>   \n<tool_call>   {"name": ...}   \n</tool_call>   <|im_end|>
//! Undecided     Call            Separator        Undecided       Call            Separator        Undecided
//! ```

use std::sync::Arc;

use turnstile_mask::{Grammar, Matcher, TokenId, Vocab};
use turnstile_vocab::internal::allow;

use super::{
    Advance, Closing, Constraint, Document, EscapeTokens, ForcedText, FreeMasks, InputGrammars, Json, Next, Output,
    Role, Spelling, nothing_to_roll_back,
};
use crate::utf8::complete_text;
use crate::{Error, Finish};

/// Chat models like to put this before JSON, whatever they are told.
const FENCE: &[u8] = b"```json";

/// How one model writes calls of one set of tools.
pub(crate) struct CallSyntax {
    /// What comes before the first call.
    pub opening: Vec<TokenId>,
    /// Of the first call, or of a list of them.
    pub first: Grammar,
    /// Where there is no opening, free text that starts with this, white space aside, is a call.
    pub trigger: String,
    /// There is none if a reply has only one document of calls.
    pub next: Option<NextCall>,
    /// The fewest tokens that a reply with a call can take.
    pub least_tokens: usize,
    /// There are none unless some tool is custom.
    pub inputs: Option<Arc<InputGrammars>>,
    /// There is none if the model writes its calls as JSON.
    pub spelling: Option<Arc<Spelling>>,
}

/// The tokens after a call, in a syntax that repeats.
pub(crate) struct NextCall {
    /// What follows a call whether or not another does.
    pub separator: Vec<TokenId>,
    /// How many of those are white space, which is left out if the call's last token had some.
    pub gap: usize,
    /// From there to the next call.
    pub opening: Vec<TokenId>,
    pub grammar: Grammar,
    /// The template's way to go on when no call follows.
    pub end: Option<TokenId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// A call may start here. `taken` tokens have fitted both ways, and began with `fence` bytes of a [`FENCE`].
    Undecided {
        taken: usize,
        fence: usize,
    },
    Answer,
    /// A call is sure, and this many tokens of its opening are written.
    Opening(usize),
    Call,
    /// This many tokens of the separator are written.
    Separator(usize),
}

const UNDECIDED: State = State::Undecided { taken: 0, fence: 0 };

/// What it takes to undo one token.
#[derive(Clone, Copy)]
struct Undo {
    state: State,
    finished_calls: usize,
    call_took_it: bool,
    answer_took_it: bool,
}

#[derive(Clone)]
pub(crate) struct ToolCalls {
    vocab: Vocab,
    free_mask: Arc<[u32]>,
    syntax: Arc<CallSyntax>,
    /// There is none if a call is required.
    answer: Option<Box<dyn Constraint>>,
    answer_is_free: bool,
    /// The call that is being written, or that may start.
    call: Json,
    finished_calls: Vec<Json>,
    state: State,
    trail: Vec<Undo>,
}

impl ToolCalls {
    pub(crate) fn new(
        vocab: &Vocab,
        masks: &FreeMasks,
        syntax: Arc<CallSyntax>,
        answer: Option<Box<dyn Constraint>>,
        escapes: Option<EscapeTokens>,
    ) -> Self {
        let mut calls = Self {
            vocab: vocab.clone(),
            free_mask: Arc::clone(&masks.text_or_end),
            call: Json::new(&syntax.first, vocab, escapes).of_call(syntax.inputs.clone(), syntax.spelling.as_ref()),
            syntax,
            answer_is_free: answer.as_ref().is_none_or(|answer| answer.pointer().is_none()),
            answer,
            finished_calls: Vec::new(),
            state: UNDECIDED,
            trail: Vec::new(),
        };
        if calls.answer.is_none() {
            calls.state = calls.after_opening(0);
        }
        calls
    }

    fn has_called(&self) -> bool {
        !self.finished_calls.is_empty() || matches!(self.state, State::Opening(_) | State::Call)
    }

    /// The answer, for as long as the reply may be one.
    fn open_answer(&mut self) -> Option<&mut Box<dyn Constraint>> {
        if self.has_called() { None } else { self.answer.as_mut() }
    }

    fn opening(&self) -> &[TokenId] {
        match &self.syntax.next {
            Some(next) if !self.finished_calls.is_empty() => &next.opening,
            _ => &self.syntax.opening,
        }
    }

    fn separator(&self) -> &[TokenId] {
        self.syntax.next.as_ref().map_or(&[], |next| &next.separator)
    }

    fn after_opening(&self, written: usize) -> State {
        if written < self.opening().len() { State::Opening(written) } else { State::Call }
    }

    fn after_separator(&self, written: usize) -> State {
        if written < self.separator().len() { State::Separator(written) } else { UNDECIDED }
    }

    fn fill_undecided(&mut self, mask: &mut [u32], taken: usize) -> Result<Next, Error> {
        if let Some(answer) = self.open_answer() {
            // A stop string counts only in text that cannot be the start of a call.
            if let (finished @ Next::Finished(_), 0) = (answer.fill_mask(mask)?, taken) {
                return Ok(finished);
            }
        } else {
            // After a call, whatever does not lead to another ends the turn.
            mask.copy_from_slice(&self.free_mask);
            if let Some(end) = self.syntax.next.as_ref().and_then(|next| next.end) {
                allow(mask, end);
            }
        }
        if let Some(&token) = self.opening().get(taken) {
            allow(mask, token);
        } else {
            let mut call_mask = vec![0; mask.len()];
            self.call.fill_mask(&mut call_mask)?;
            for (word, call_word) in mask.iter_mut().zip(call_mask) {
                *word |= call_word;
            }
        }
        Ok(Next::Choice)
    }

    fn advance_undecided(
        &mut self,
        token: TokenId,
        taken: usize,
        mut fence: usize,
        undo: &mut Undo,
    ) -> Result<Advance, Error> {
        let is_free = self.answer_is_free || self.has_called();
        let bytes = self.vocab.bytes(token);
        let is_control = bytes.is_empty();
        if let Some(&expected) = self.opening().get(taken) {
            if token != expected {
                return self.leave_call(token, undo);
            }
        } else if is_free && self.call.is_empty() && !is_control && FENCE[fence..].starts_with(bytes) {
            fence += bytes.len();
        } else if self.call.advance(token).is_ok() {
            undo.call_took_it = true;
        } else {
            return self.leave_call(token, undo);
        }

        let mut is_no_answer = is_control;
        if let Some(answer) = self.open_answer().filter(|_| !is_control) {
            let advance = answer.advance(token);
            (undo.answer_took_it, is_no_answer) = (matches!(advance, Ok(Advance::Wrote(..))), advance.is_err());
        }
        // Free text fits anything, so there it takes the whole opening, or the trigger, to decide.
        let is_call = if is_free {
            is_no_answer || self.is_triggered(taken + 1)
        } else {
            !undo.answer_took_it || self.call.is_complete()
        };
        self.state = if is_call { self.after_opening(taken + 1) } else { State::Undecided { taken: taken + 1, fence } };
        Ok(Advance::Wrote(token, Role::Answer))
    }

    fn is_triggered(&self, taken: usize) -> bool {
        if !self.opening().is_empty() {
            return taken == self.opening().len();
        }
        let squeezed = self.call.text().iter().filter(|byte| !byte.is_ascii_whitespace());
        squeezed.take(self.syntax.trigger.len()).eq(self.syntax.trigger.as_bytes())
    }

    /// Takes a token that does not lead to a call.
    fn leave_call(&mut self, token: TokenId, undo: &mut Undo) -> Result<Advance, Error> {
        let Some(answer) = self.open_answer() else { return Ok(Advance::Finished(Finish::Stop)) };
        let advance = answer.advance(token)?;
        if let Advance::Wrote(..) = advance {
            undo.answer_took_it = true;
            // A control token cannot be mistaken for text, so it may open a call after some.
            let opens_with_control = self.opening().first().is_some_and(|&first| self.vocab.bytes(first).is_empty());
            self.state = if self.answer_is_free && opens_with_control { UNDECIDED } else { State::Answer };
        }
        Ok(advance)
    }

    /// In a syntax that repeats, makes ready for another call once this one is whole.
    fn offer_next_call(&mut self) {
        let Some(next) = &self.syntax.next else { return };
        if self.state == State::Call && self.call.is_complete() {
            let has_gap = self.call.text().last().is_some_and(u8::is_ascii_whitespace);
            self.state = self.after_separator(if has_gap { next.gap } else { 0 });
            let fresh = self.call.sibling(&next.grammar);
            self.finished_calls.push(std::mem::replace(&mut self.call, fresh));
        }
    }

    /// The answer without its last tokens that were, or may be, the start of a call.
    fn answer_before_calls(&self) -> Option<Box<dyn Constraint>> {
        let mut answer = self.answer.clone()?;
        let start = self.trail.iter().rposition(|undo| undo.state == UNDECIDED && undo.finished_calls == 0)?;
        let shared = self.trail[start..].iter().filter(|undo| undo.answer_took_it).count();
        answer.rollback(shared).ok()?;
        Some(answer)
    }
}

impl Constraint for ToolCalls {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        let only = match (self.state, &mut self.answer) {
            (State::Undecided { taken, .. }, _) => return self.fill_undecided(mask, taken),
            (State::Answer, Some(answer)) => return answer.fill_mask(mask),
            (State::Answer | State::Call, _) => return self.call.fill_mask(mask),
            (State::Opening(written), _) => self.opening()[written],
            (State::Separator(written), _) => self.separator()[written],
        };
        mask.fill(0);
        allow(mask, only);
        Ok(Next::Only(only))
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        let (state, finished_calls) = (self.state, self.finished_calls.len());
        let mut undo = Undo { state, finished_calls, call_took_it: false, answer_took_it: false };
        let advance = match state {
            State::Undecided { taken, fence } => self.advance_undecided(token, taken, fence, &mut undo)?,
            State::Answer => self.leave_call(token, &mut undo)?,
            State::Opening(written) => {
                self.state = self.after_opening(written + 1);
                Advance::Wrote(token, Role::Answer)
            }
            State::Call => {
                undo.call_took_it = true;
                self.call.advance(token)?
            }
            State::Separator(written) => {
                self.state = self.after_separator(written + 1);
                Advance::Wrote(token, Role::Answer)
            }
        };
        if let Advance::Wrote(..) = advance {
            self.offer_next_call();
            self.trail.push(undo);
        }
        Ok(advance)
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        for _ in 0..tokens {
            let undo = self.trail.pop().ok_or_else(nothing_to_roll_back)?;
            if let Some(call) = self.finished_calls.drain(undo.finished_calls..).next() {
                self.call = call;
            }
            if undo.call_took_it {
                self.call.rollback(1)?;
            }
            if let Some(answer) = self.answer.as_mut().filter(|_| undo.answer_took_it) {
                answer.rollback(1)?;
            }
            self.state = undo.state;
        }
        Ok(())
    }

    fn offers_a_choice(&mut self, forced: Option<TokenId>) -> bool {
        match (self.state, &mut self.answer) {
            (State::Answer, Some(answer)) => answer.offers_a_choice(forced),
            (State::Call, _) => self.call.offers_a_choice(forced),
            _ => false,
        }
    }

    fn forced(&mut self) -> ForcedText {
        match (self.state, &mut self.answer) {
            (State::Answer, Some(answer)) => answer.forced(),
            (State::Call, _) => self.call.forced(),
            _ => ForcedText::default(),
        }
    }

    fn close(&mut self, max_tokens: usize) -> Result<Option<Closing>, Error> {
        self.open_answer().map_or(Ok(None), |answer| answer.close(max_tokens))
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }

    fn document(&self) -> Option<Document<'_>> {
        if !self.has_called() {
            return self.answer.as_ref()?.document();
        }
        Some(Document { json: &self.call, call: Some(self.finished_calls.len()), is_wrapped: false })
    }

    fn grammar_text(&self) -> Option<&Matcher> {
        self.answer.as_ref().filter(|_| !self.has_called())?.grammar_text()
    }

    fn output(&self) -> Output {
        if !self.has_called() {
            return self.answer.as_ref().map(|answer| answer.output()).unwrap_or_default();
        }
        let open = matches!(self.state, State::Opening(_) | State::Call).then_some(&self.call);
        let documents = self.finished_calls.iter().chain(open).map(|call| complete_text(call.text()).into_owned());
        let before = self.answer_before_calls().map(|answer| answer.output()).unwrap_or_default();
        Output { call_documents: documents.collect(), ..before }
    }

    /// Calls are not in it: they are handed over whole, once they have passed their door checks.
    fn stable_output(&mut self, closes_within: Option<usize>) -> Output {
        let is_all_answer = self.state == State::Answer || self.state == UNDECIDED;
        match self.open_answer() {
            Some(answer) if is_all_answer => answer.stable_output(closes_within),
            _ => self.answer_before_calls().map(|mut answer| answer.stable_output(closes_within)).unwrap_or_default(),
        }
    }
}
