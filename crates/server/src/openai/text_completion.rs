//! `/v1/completions`, whose prompt goes to the model as it is.

use axum::response::Response;
use futures_util::Stream;
use serde_json::{Map, Value, json};
use turnstile::{Generation, Message, TokenLogprob};

use super::completion::{finish_reason, wants_usage_chunk, with_totals};
use super::{Completion, Label, WITHOUT_EFFECT, no_messages, read_format};
use crate::decoding::Part;
use crate::exchange::Dialect;
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::served::Served;

pub(crate) struct TextCompletion {
    label: Label,
    has_usage_chunk: bool,
}

impl Dialect for TextCompletion {
    type Record = Value;

    fn read(mut fields: Fields, served: &Served) -> Result<(Self, RequestParts<'_>)> {
        let mut parts = RequestParts::new(&mut fields, served, false)?;
        let prompt = match fields.required("prompt")? {
            Value::Array(mut prompts) if prompts.len() == 1 => prompts.remove(0),
            prompt => prompt,
        };
        let prompt = prompt.as_str().ok_or_else(|| fields.unsupported("prompt", "only one text is supported"))?;
        parts.messages.push(Message::user(prompt));
        // The text is all that the client reads, so it has no place for reasoning.
        (parts.options.raw_prompt, parts.options.max_thinking_tokens) = (true, Some(0));
        parts.read_max_tokens(&mut fields, "max_tokens")?;
        parts.read_sampling(&mut fields, "repetition_penalty")?;
        parts.options.top_logprobs = fields.optional("logprobs")?;
        let choices = parts.read_choices(&mut fields)?;
        if fields.optional::<usize>("best_of")?.is_some_and(|count| count > choices) {
            return Err(fields.unsupported("best_of", "it cannot be more than n"));
        }
        fields.ignore(&WITHOUT_EFFECT);
        fields.off(&["suffix"])?;
        read_format(&mut fields, "response_format", &mut parts)?;
        parts.read_extensions(&mut fields)?;
        parts.read_stop(&mut fields)?;
        let has_usage_chunk = wants_usage_chunk(&mut fields)?;
        Ok((Self { label: Label::new(served), has_usage_chunk }, parts.read_rest(fields)?))
    }

    fn without_messages(&self) -> Result<Value> {
        no_messages("prompt")
    }

    fn whole(&self, replies: &[Generation]) -> Value {
        let choices = replies.iter().enumerate().map(|(index, reply)| choice(index, &reply.text, Some(reply)));
        with_totals(self.record(choices.collect()), replies)
    }

    fn piece(&mut self, index: usize, _part: Part, text: String) -> Vec<Value> {
        vec![self.record(json!([choice(index, &text, None)]))]
    }

    fn end(&mut self, result: std::result::Result<&[Generation], &Failure>) -> Vec<Value> {
        let replies = match result {
            Ok(replies) => replies,
            Err(failure) => return vec![failure.for_openai()],
        };
        let ends = replies.iter().enumerate().map(|(index, reply)| json!([choice(index, "", Some(reply))]));
        let mut chunks =
            Vec::from_iter(ends.chain(self.has_usage_chunk.then(|| json!([]))).map(|all| self.record(all)));
        if let Some(last) = chunks.last_mut() {
            *last = with_totals(last.take(), replies);
        }
        chunks
    }

    fn frame(records: impl Stream<Item = Value> + Send + 'static) -> Response {
        Completion::frame(records)
    }
}

impl TextCompletion {
    fn record(&self, choices: Value) -> Value {
        let Label { key, created, model } = &self.label;
        json!({"id": format!("cmpl-{key}"), "object": "text_completion", "created": created, "model": model, "choices": choices})
    }
}

fn choice(index: usize, text: &str, ended: Option<&Generation>) -> Value {
    let logprobs = ended.and_then(|reply| reply.logprobs.as_deref()).map(columns);
    json!({"index": index, "text": text, "logprobs": logprobs, "finish_reason": ended.map(finish_reason)})
}

/// This route gives log-probabilities as a list for each field.
fn columns(tokens: &[TokenLogprob]) -> Value {
    let likeliest = |token: &TokenLogprob| {
        Map::from_iter(token.top_logprobs.iter().flatten().map(|other| (other.token.clone(), other.logprob.into())))
    };
    let offsets =
        tokens.iter().scan(0, |offset, token| Some(std::mem::replace(offset, *offset + token.token.chars().count())));
    json!({
        "tokens": Value::from_iter(tokens.iter().map(|token| token.token.as_str())),
        "token_logprobs": Value::from_iter(tokens.iter().map(|token| token.logprob)),
        "top_logprobs": Value::from_iter(tokens.iter().map(likeliest)),
        "text_offset": Value::from_iter(offsets),
    })
}
