//! Takes a request to a sequence: its prompt's tokens, its constraint and its limits.
//!
//! All that can refuse a request happens here. It needs no weights, and any thread can do it.

mod calls;
mod contexts;
mod history;
mod limits;
pub(crate) mod notation;
mod prompt;
mod sketch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use turnstile_mask::{Grammar, TokenId};

use crate::constraint::{CallSyntax, Constraint, FreeText, GrammarText, Headed, Json, Thinking, ToolCalls, Wrapped};
use crate::draft::Drafter;
use crate::engine::Loaded;
use crate::generation::Warnings;
use crate::runner::Sampler;
use crate::sequence::{self, Particles, Reviewer, Sequence};
use crate::{
    Attempt, Engine, Error, Escapes, Finish, Mode, ModelError, OnOverrule, Refusal, RefusalKind, Request, Schema,
    SchemaPrompt,
};
pub(crate) use calls::CallFormat;
use contexts::Contexts;
use limits::Limits;
use prompt::Folding;

/// Confidence looks at this many of the likeliest tokens in each place.
const TOKENS_FOR_CONFIDENCE: usize = 10;

/// A request with its masks, from which each attempt starts.
pub(crate) struct Prepared {
    pub engine: Engine,
    /// Less any tools that the token limit has no room for.
    pub request: Request,
    pub warnings: Warnings,
    /// Of the answer. There is none for free decoding, or if a call is required.
    grammar: Option<Grammar>,
    /// Of an object around the answer, if the model is to write that.
    wrapper: Option<Grammar>,
    calls: Option<Arc<CallSyntax>>,
    contexts: Contexts,
    compile_time: Duration,
}

impl Prepared {
    pub(crate) fn new(engine: &Engine, request: &Request) -> Result<Self, Error> {
        request.validate()?;
        ensure_it_may_fit(engine, request)?;
        Self::of_any_length(engine, request)
    }

    /// The tokens of a request's prompt with all its contexts, whether or not they fit in the model's.
    pub(crate) fn whole_prompt(engine: &Engine, request: &Request) -> Result<Vec<TokenId>, Error> {
        request.validate()?;
        Self::of_any_length(engine, request)?.encode_prompt(&[])
    }

    fn of_any_length(engine: &Engine, request: &Request) -> Result<Self, Error> {
        let (mut request, mut warnings, start) = (request.clone(), Warnings::default(), Instant::now());
        if request.options.continue_final_message {
            request.options.max_thinking_tokens = Some(0);
        }
        let width = engine.0.tokenizer.vocab().width();
        for (token, _) in request.options.biases()? {
            Error::require(
                (token as usize) < width,
                "logit_bias",
                "for tokens of this model",
                format_args!("for {token}"),
            )?;
        }
        warnings.extend(request.schema.iter().flat_map(Schema::warnings).cloned());
        for tool in &request.tools {
            warnings
                .extend(tool.schema.warnings().iter().map(|warning| format!("the tool {:?}: {warning}", tool.name)));
        }
        for tool in &request.tools {
            let refusal = tool.schema.0.masks.as_ref().err();
            warnings.extend(
                refusal.map(|why| format!("the calls of {:?} are checked afterwards, because of {why}", tool.name)),
            );
        }
        warnings.extend(engine.0.warnings.iter().cloned());
        warnings.extend(request.idle_settings());
        let description = request.notation().filter(|_| request.options.show_schema).and_then(notation::description);
        if description.is_some_and(|text| text.len() > notation::MAX_SHOWN_BYTES) {
            warnings.add(
                "the answer's form is enforced, but is too long to be shown to the model; describe it in the prompt"
                    .to_owned(),
            );
        }

        if request.particles().is_some() {
            let options = &mut request.options;
            (options.sampling, options.logit_bias) = (options.sampling.of_the_model(), Vec::new());
            (options.mend, options.drafts) = (false, false);
        }

        let calls = call_syntax(engine, &mut request, &mut warnings)?;
        let grammar = answer_grammar(engine, &request)?;
        let wrapper = grammar.as_ref().and_then(|bare| wrapper_grammar(engine, &request, bare));
        let (compile_time, contexts) = (start.elapsed(), Contexts::of(&request));
        Ok(Self { engine: engine.clone(), request, warnings, grammar, wrapper, calls, contexts, compile_time })
    }

    /// The first attempt. It shows the model as many of the contexts as there is room for, leaving out the longest first.
    pub(crate) fn first_attempt(&mut self) -> Result<Sequence, Error> {
        let (context, sampler) = (self.engine.0.config.context(), Sampler::new(self.request.options.sampling));
        loop {
            if self.contexts.may_fit(context) {
                match self.attempt(&[], sampler) {
                    Err(Error::PromptTooLong { .. }) if !self.contexts.is_empty() => {}
                    Err(error) => return Err(error),
                    Ok(mut sequence) => {
                        sequence.timing.compile = self.compile_time;
                        return Ok(sequence);
                    }
                }
            }
            self.warnings.extend(self.contexts.hide_longest().map(|name| {
                format!(
                    "the context {name:?} does not fit in the model's context of {context} tokens, so it is enforced but \
                     not shown; put the part that matters in the prompt"
                )
            }));
        }
    }

    /// The attempt that follows those that `failed`.
    pub(crate) fn attempt(&mut self, failed: &[Attempt], sampler: Sampler) -> Result<Sequence, Error> {
        let mut prompt = self.encode_prompt(failed)?;
        let (continued, on_limit) = (self.continued_tokens()?, self.request.chosen_on_limit());
        let (may_think, particles) = (self.may_think(), self.request.particles());
        let Self { engine, request: Request { options, .. }, grammar, wrapper, calls, warnings, .. } = self;
        let is_enough = |tokens| {
            calls.as_ref().is_none_or(|calls| tokens >= calls.least_tokens)
                && grammar.as_ref().is_none_or(|grammar| grammar.check_budget(tokens).is_ok())
        };
        let markup = if wrapper.is_some() { Wrapped::MARKUP_TOKENS } else { continued.len() };
        let mut limits = Limits::after(&mut prompt, &engine.0, options, may_think, markup, is_enough, warnings)?;
        if let Some(channels) = limits.channels.take_if(|_| !continued.is_empty()) {
            prompt.extend([channels.of_reply, channels.of_answer].concat());
        }
        prompt.extend(continued);

        let Loaded { tokenizer, config, free_masks, .. } = &*engine.0;
        let drafter: Arc<dyn Drafter> = engine.0.drafter.clone();
        let for_confidence = options.confidence.then_some(TOKENS_FOR_CONFIDENCE);
        let scores = options.trace.then_some(0).max(options.top_logprobs).max(for_confidence);
        let settings = sequence::Settings {
            max_tokens: limits.answer,
            on_limit,
            context: config.context(),
            drafter: options.skip_forced.then_some(drafter),
            guesses_with: (options.skip_forced && options.drafts).then(|| Arc::clone(&engine.0.drafter)),
            scores: scores.or(particles.map(|_| 0)),
            reviewer: Some(Reviewer {
                tokenizer: Arc::clone(tokenizer),
                free_mask: Arc::clone(&free_masks.text_or_end),
                mends: options.mend,
                nulls: options.on_overrule == OnOverrule::Null,
                probes: true,
            }),
            particles: particles.map(|count| Particles { count, need_own_scores: scores.is_some() }),
            stops_loops: options.stop_loops,
            finds_runners_up: options.confidence,
            biases: options.biases()?.into(),
            min_tokens: if grammar.is_some() { 0 } else { options.min_tokens },
            against_ending: tokenizer.vocab().end_ids().iter().map(|&id| (id, -1e6)).collect(),
        };
        Sequence::new(self.engine.0.tokenizer.vocab(), prompt, self.constraint(limits), sampler, settings)
    }

    /// A grammar that has the token that ends reasoning sees to the reasoning itself.
    fn may_think(&self) -> bool {
        let ids = self.engine.0.tokenizer.thinking_ids().zip(self.grammar.as_ref());
        ids.is_none_or(|([_, close], grammar)| grammar.controls().iter().all(|control| control.1 != close))
    }

    fn continued_tokens(&self) -> Result<Vec<TokenId>, ModelError> {
        match self.request.messages.last().filter(|_| self.request.options.continue_final_message) {
            Some(last) => self.engine.0.tokenizer.encode_after("\n", last.text()).map_err(ModelError::Prompt),
            None => Ok(Vec::new()),
        }
    }

    fn constraint(&self, limits: Limits) -> Box<dyn Constraint> {
        let (vocab, masks) = (self.engine.0.tokenizer.vocab(), &self.engine.0.free_masks);
        let escapes = (self.request.options.escapes == Escapes::Needed).then(|| self.engine.0.escape_tokens.clone());
        let mut constraint: Box<dyn Constraint> = match (&self.wrapper, &self.grammar) {
            (Some(wrapper), _) => Box::new(Wrapped::new(vocab, Json::new(wrapper, vocab, escapes.clone()))),
            (None, Some(grammar)) if self.request.is_of_text() => Box::new(GrammarText::new(grammar, vocab)),
            (None, Some(grammar)) => Box::new(Json::new(grammar, vocab, escapes.clone())),
            (None, None) => Box::new(FreeText::new(vocab, &masks.text_or_end, &self.request.options.stop)),
        };
        if let Some(channels) = &limits.channels {
            constraint = Box::new(Headed::new(&channels.of_answer, constraint));
        }
        if let Some(syntax) = &self.calls {
            let answer = (!self.request.requires_call).then_some(constraint);
            constraint = Box::new(ToolCalls::new(vocab, masks, Arc::clone(syntax), answer, escapes));
        }
        if let Some(channels) = &limits.channels {
            constraint = Box::new(Headed::new(&channels.of_reply, constraint));
        }
        if let Some((tokens, limit)) = limits.thinking {
            constraint = Box::new(Thinking::new(vocab, masks, tokens, limit, constraint));
        }
        constraint
    }

    /// Templates refuse or drop some histories, such as those with instructions in the middle or two calls in one turn.
    fn encode_prompt(&mut self, failed: &[Attempt]) -> Result<Vec<TokenId>, Error> {
        let Self { engine, request, contexts, .. } = &*self;
        if request.options.raw_prompt {
            return Ok(engine.0.template.encode_raw(&engine.0.tokenizer, request.messages[0].text())?);
        }
        let (has_tool_format, mut variables) = (engine.call_format().is_the_templates, request.options.variables()?);
        if let Some(limit) = request.options.max_thinking_tokens.filter(|_| engine.call_format().takes_an_effort()) {
            variables.entry("reasoning_effort").or_insert(effort_within(limit).into());
        }
        let encode = |folding| {
            let form = prompt::Form { has_tool_format, folding, is_wrapped: self.wrapper.is_some() };
            let (messages, tools) = prompt::for_template(request, &contexts.text(), failed, form);
            let thinks = request.options.max_thinking_tokens != Some(0);
            engine.0.template.encode_with(&engine.0.tokenizer, &messages, &tools, thinks, &variables)
        };
        match encode(Folding::None) {
            Err(ModelError::Template(cause)) => {
                let prompt = encode(Folding::Instructions).or_else(|_| encode(Folding::Everything))?;
                self.warnings.add(format!(
                    "the chat template cannot take these messages ({cause}), so some became the user's words"
                ));
                Ok(prompt)
            }
            prompt => Ok(prompt?),
        }
    }
}

impl Request {
    /// What another server's model is to be told, after the answers that `failed`. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn chat_messages(&self, failed: &[(&str, Finish)]) -> Vec<Value> {
        let attempt = |&(text, finish): &(&str, Finish)| {
            let errors = self.schema.as_ref().and_then(|schema| schema.door_check().check(text).err());
            Attempt { text: text.to_owned(), errors: errors.unwrap_or_else(|| vec![crate::finish::cut_text()]), finish }
        };
        let form = prompt::Form { has_tool_format: false, folding: Folding::None, is_wrapped: false };
        prompt::for_template(self, &Contexts::of(self).text(), &Vec::from_iter(failed.iter().map(attempt)), form).0
    }
}

/// gpt-oss is told how hard to think, and is cut off less often if that suits the limit.
fn effort_within(limit: usize) -> &'static str {
    match limit {
        ..=512 => "low",
        8192.. => "high",
        _ => "medium",
    }
}

/// Tokenizing a text of many megabytes takes far longer than to see that it cannot fit.
fn ensure_it_may_fit(engine: &Engine, request: &Request) -> Result<(), Error> {
    let (context, longest) = (engine.0.config.context(), engine.0.longest_token);
    match request.prompt_bytes().div_ceil(longest).max(request.messages.len()) {
        tokens if tokens > context => Err(Error::PromptTooLong { tokens, context }),
        _ => Ok(()),
    }
}

/// If no call fits in the token limit, it takes the tools out of a request that can do without them.
fn call_syntax(
    engine: &Engine,
    request: &mut Request,
    warnings: &mut Warnings,
) -> Result<Option<Arc<CallSyntax>>, Error> {
    if request.tools.is_empty() {
        return Ok(None);
    }
    let (syntax, limit) = (engine.call_format().syntax(request, &engine.0.tokenizer)?, request.options.max_tokens);
    if syntax.least_tokens <= limit {
        return Ok(Some(syntax));
    }
    let message = format!("the shortest tool call needs {} tokens, but the limit is {limit}", syntax.least_tokens);
    if request.requires_call {
        return Err(Refusal::whole(RefusalKind::Budget, message).into());
    }
    warnings.add(format!("{message}, so no tool was offered"));
    request.tools.clear();
    Ok(None)
}

fn answer_grammar(engine: &Engine, request: &Request) -> Result<Option<Grammar>, Refusal> {
    let (vocab, style) = (engine.0.tokenizer.vocab(), request.chosen_style());
    let grammar = match (&request.schema, request.options.mode) {
        _ if request.requires_call => return Ok(None),
        (None, _) | (_, Mode::Sign | Mode::Door) => return Ok(None),
        (Some(_), Mode::Json) => Grammar::new(&turnstile_mask::Schema::new(json!({"type": "object"}))?, vocab, style)?,
        (Some(schema), Mode::Turnstile) => schema.grammar(vocab, style)?,
    };
    grammar.check_budget(request.options.max_tokens)?;
    Ok(Some(grammar))
}

/// There is none if the answer can be an object, or the model is shown no sketch.
fn wrapper_grammar(engine: &Engine, request: &Request, bare: &Grammar) -> Option<Grammar> {
    let (vocab, options) = (engine.0.tokenizer.vocab(), &request.options);
    let mut trial = Json::new(bare, vocab, None).trial_after(&[]).filter(|_| !request.is_of_text())?;
    let is_sketched = options.show_schema && options.schema_prompt == SchemaPrompt::Sketch;
    if !is_sketched || !request.tools.is_empty() || trial.takes("{") {
        return None;
    }
    let grammar = request.schema.as_ref()?.wrapped_grammar(vocab, request.chosen_style())?;
    // The opening costs the limit nothing, and is at least two tokens.
    grammar.check_budget(options.max_tokens.saturating_add(2)).is_ok().then_some(grammar)
}

#[cfg(test)]
impl Prepared {
    /// The first attempt's constraint, before any token.
    pub(crate) fn fresh_constraint(mut self) -> Box<dyn Constraint> {
        let (mut prompt, options) = (self.encode_prompt(&[]).unwrap(), self.request.options.clone());
        let limits =
            Limits::after(&mut prompt, &self.engine.0, &options, true, 0, |_| true, &mut self.warnings).unwrap();
        self.constraint(limits)
    }

    pub(crate) fn call_syntax(self) -> Option<Arc<CallSyntax>> {
        self.calls
    }
}
