//! The model's probability for answers that are given to it. They take the same path as those that it writes.

use turnstile_mask::TokenId;

use crate::prepare::Prepared;
use crate::scheduler::common_prefix;
use crate::sequence::Sequence;
use crate::{Engine, Error, Message, ModelError, Options, Request};

/// A conversation, and the replies whose probabilities are wanted.
pub(super) struct Question {
    pub messages: Vec<Message>,
    /// What every reply starts with. It is read, and not scored.
    pub opening: String,
    pub replies: Vec<String>,
}

impl Question {
    /// A sequence for each reply. They share the tokens of the prompt and the opening, which the model then reads once.
    pub(super) fn sequences(&self, engine: &Engine) -> Result<Vec<Sequence>, Error> {
        let tokenizer = &engine.0.tokenizer;
        let encode = |reply: &str| tokenizer.encode(&format!("{}{reply}", self.opening)).map_err(ModelError::Prompt);
        let replies = self.replies.iter().map(|reply| encode(reply)).collect::<Result<Vec<Vec<TokenId>>, _>>()?;
        // A token may reach from the opening into a reply.
        let opening = encode("")?;
        let shared = replies.iter().map(|reply| common_prefix(&opening, reply)).min().unwrap_or(0);
        let longest = replies.iter().map(Vec::len).max().unwrap_or(0);

        let options = Options {
            max_tokens: usize::MAX,
            max_thinking_tokens: Some(0),
            top_logprobs: Some(0),
            stop_loops: false,
            ..Options::default()
        };
        let mut start =
            Prepared::new(engine, &Request::chat(self.messages.clone()).options(options))?.first_attempt()?;
        let (tokens, context) = (start.tokens().len() + longest, engine.0.config.context());
        if tokens >= context {
            return Err(Error::PromptTooLong { tokens, context });
        }
        start.start_with(&opening[..shared])?;
        let finish = |reply: &Vec<TokenId>| {
            let mut sequence = start.clone();
            sequence.end_with(&reply[shared..]).map(|()| sequence)
        };
        replies.iter().map(finish).collect()
    }
}

/// The natural logarithm of the probability of a reply that has been read.
pub(super) fn log_probability(sequence: &Sequence) -> f64 {
    let scores = sequence.records().iter().filter_map(|record| record.observation.as_ref()?.scores.as_ref());
    scores.map(|scores| f64::from(scores.logprob)).sum()
}
