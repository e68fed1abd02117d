//! Takes a chat to its reply. Starting needs no weights and any thread can do it, so that decoding never waits for it.

use std::time::Instant;

use serde_json::json;
use turnstile_mask::TokenId;

use super::prompt::Folding;
use super::tools::Form;
use super::{Chat, Reply, prompt};
use crate::conversation::Conversation;
use crate::engine::Loaded;
use crate::forced::without_cut_character;
use crate::generation::Warnings;
use crate::lane::{self, Lane};
use crate::sampler::Sampler;
use crate::sequence::{CallPlan, Calling, Sequence, Wanted};
use crate::{Engine, Error, Finish, Mode, ModelError, OnLimit, Refusal, RefusalKind, Timing, Usage};

/// A reply in the making. Dropping it cancels it.
pub struct Turn {
    engine: Engine,
    chat: Chat,
    pub(super) lane: Lane,
    warnings: Warnings,
}

impl Turn {
    /// Checks the chat, builds its masks and encodes its prompt.
    pub fn new(engine: &Engine, mut chat: Chat) -> Result<Self, Error> {
        let Loaded { tokenizer, config, .. } = &*engine.0;
        Error::require(chat.max_tokens > 0, "max-tokens", "at least 1", chat.max_tokens)?;
        chat.sampling.validate()?;
        let (start, form) = (Instant::now(), form(engine));

        let mut warnings = Warnings::default();
        let mut plan = (!chat.tools.is_empty()).then(|| form.plan(&chat, tokenizer)).transpose()?;
        if let Some(needed) = plan.take_if(|plan| plan.least_tokens() > chat.max_tokens).map(|plan| plan.least_tokens())
        {
            let message = format!("the shortest tool call needs {needed} tokens, but the limit is {}", chat.max_tokens);
            if chat.must_call {
                return Err(Refusal::whole(RefusalKind::Budget, message).into());
            }
            warnings.add(format!("{message}, so no tool was offered"));
            chat.tools.clear();
        }
        let call_tokens = plan.as_ref().map_or(0, CallPlan::least_tokens);
        let grammar = chat.schema.as_ref().filter(|_| plan.is_none() || !chat.must_call).map(|schema| {
            let mode = if *schema.json() == json!({"type": "object"}) { Mode::Json } else { Mode::Turnstile };
            let grammar = schema.grammar(tokenizer.vocab(), mode.default_style())?;
            grammar.check_budget(chat.max_tokens).map(|()| grammar)
        });
        let (grammar, compile) = (grammar.transpose()?, start.elapsed());

        let schemas = || chat.schema.iter().chain(chat.tools.iter().map(|tool| &tool.schema));
        warnings.extend(chat.sampling.idle_settings());
        let wanted = Wanted {
            max_tokens: chat.max_tokens,
            max_thinking_tokens: chat.max_thinking_tokens,
            on_limit: OnLimit::Close,
        };
        let is_given = |text: &str| chat.messages.iter().any(|message| message.text().contains(text));
        let mut conversation = Conversation::of(schemas().filter(|_| chat.show_schema), is_given);
        let opening = conversation.fitted(config.context(), &mut warnings, |conversation, warnings| {
            let prompt = encode(engine, &chat, &conversation.contexts(), wanted.thinks(), warnings)?;
            let fits =
                |tokens| tokens >= call_tokens && grammar.iter().all(|grammar| grammar.check_budget(tokens).is_ok());
            wanted.after(prompt, engine, fits, warnings)
        })?;

        let mut sequence = Sequence::new(grammar.as_ref(), tokenizer, opening, Sampler::new(chat.sampling));
        sequence.calling = plan.map(|plan| Calling::new(plan, tokenizer.vocab()));
        sequence.timing.compile = compile;
        sequence.choose(&[])?;
        Ok(Self { engine: engine.clone(), chat, lane: Lane::new(sequence), warnings })
    }

    /// Takes `turns` through their engine's model once, together. They come oldest first.
    pub fn advance<'a>(engine: &Engine, turns: impl IntoIterator<Item = &'a mut Self>) {
        let mut turns = Vec::from_iter(turns);
        lane::pass(engine, turns.iter_mut().map(|turn| &mut turn.lane).collect());
        turns.into_iter().for_each(Self::look_for_stop);
    }

    pub(super) fn look_for_stop(&mut self) {
        if self.chat.schema.is_none() && !self.chat.stop.is_empty() && self.free_text().1 {
            self.lane.sequence.finish = Some(Finish::Stop);
        }
    }

    /// Whether it is time to [`finish`](Self::finish).
    pub fn is_done(&self) -> bool {
        self.lane.is_done()
    }

    /// The work done so far.
    pub fn work(&self) -> (Usage, Timing) {
        (self.lane.sequence.usage, self.lane.sequence.timing)
    }

    /// A prefix of [`Reply::reasoning`].
    pub fn lasting_reasoning(&self) -> String {
        self.lane.sequence.reasoning().unwrap_or_default()
    }

    /// A prefix of [`Reply::text`]. It can be shorter than the one before, while something is held back.
    pub fn lasting_text(&mut self) -> String {
        if self.chat.schema.is_some() {
            let is_answer = self.answer_tokens() == self.lane.sequence.usage.completion_tokens;
            return if is_answer { self.lane.sequence.lasting_text().to_owned() } else { String::new() };
        }
        let (mut text, _) = self.free_text();
        let may_stop = |at: &usize| self.chat.stop.iter().any(|stop| stop.starts_with(&text[*at..]));
        text.truncate(text.char_indices().map(|(at, _)| at).find(may_stop).unwrap_or(text.len()));
        text
    }

    /// The reply, once each document in it has passed its door check.
    pub fn finish(mut self) -> Result<Reply, Error> {
        self.lane.failure.take().map_or(Ok(()), Err)?;
        let (sequence, form) = (&self.lane.sequence, form(&self.engine));
        let calling = sequence.calling.as_ref().filter(|calling| calling.has_begun());
        let mut calls = Vec::new();
        for document in calling.iter().flat_map(|calling| &calling.documents) {
            calls.extend(form.read(document, &self.chat.tools).map_err(Error::Turned)?);
        }
        if calling.is_some() && sequence.finish == Some(Finish::Length) {
            self.warnings.add(format!(
                "the token limit was reached before the model had finished its tool calls, so the reply has only the {} \
                 that it completed; raise the limit",
                calls.len()
            ));
        }
        let text = match &self.chat.schema {
            None => self.free_text().0,
            Some(_) if calling.is_some() => String::new(),
            Some(schema) => {
                let (text, _) = sequence.answer();
                schema.door_check().check(&text).map_err(Error::Turned).map(|_| text)?
            }
        };
        self.warnings.extend(sequence.warning());
        let reply = Reply {
            text,
            calls,
            reasoning: self.lasting_reasoning(),
            finish: sequence.finish.ok_or(Error::Cancelled)?,
            steered: sequence.steered.clone(),
            seed: sequence.sampler.seed(),
            warnings: self.warnings.to_vec(),
            usage: sequence.usage,
            timing: sequence.timing,
        };
        self.lane.retire(&self.engine);
        Ok(reply)
    }

    fn answer_tokens(&self) -> usize {
        let Sequence { calling, usage, .. } = &self.lane.sequence;
        calling.as_ref().map_or(usage.completion_tokens, |calling| calling.answer_tokens(usage.completion_tokens))
    }

    /// The text up to the first stop sequence, and whether there is one.
    fn free_text(&self) -> (String, bool) {
        let bytes = self.lane.sequence.free_bytes(self.answer_tokens());
        let text = String::from_utf8_lossy(without_cut_character(&bytes));
        let stop = self.chat.stop.iter().filter_map(|stop| text.find(stop)).min();
        (text[..stop.unwrap_or(text.len())].to_owned(), stop.is_some())
    }
}

/// Templates refuse or drop some histories, such as those with instructions in the middle or with two calls in one turn.
fn encode(
    engine: &Engine,
    chat: &Chat,
    contexts: &str,
    thinks: bool,
    warnings: &mut Warnings,
) -> Result<Vec<TokenId>, Error> {
    let attempt = |folding| {
        let (messages, tools) = prompt::for_template(chat, form(engine).is_own, contexts, folding);
        engine.0.template.encode(&engine.0.tokenizer, &messages, &tools, thinks)
    };
    match attempt(Folding::None) {
        Err(ModelError::Template(cause)) => {
            let prompt = attempt(Folding::Instructions).or_else(|_| attempt(Folding::Everything))?;
            warnings.add(format!(
                "the chat template cannot take these messages ({cause}), so some became the user's words"
            ));
            Ok(prompt)
        }
        prompt => Ok(prompt?),
    }
}

fn form(engine: &Engine) -> &Form {
    engine.0.call_form.get_or_init(|| Form::new(engine.0.template.call_format()))
}
