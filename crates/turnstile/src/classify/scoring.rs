//! The model's probability for answers that are given to it. They take the same path as those that it writes.

use turnstile_mask::TokenId;

use crate::prepare::Prepared;
use crate::scheduler::common_prefix;
use crate::sequence::Sequence;
use crate::{Engine, Error, Message, ModelError, Options, Request};

/// The most replies that are read together.
const MAX_RUNNING: usize = 32;

/// A prompt, and the replies whose probabilities are wanted.
pub(super) struct Question {
    pub prompt: String,
    /// What every reply starts with. It is read, and not scored.
    pub opening: &'static str,
    pub replies: Vec<String>,
}

/// The natural logarithm of the probability of each reply to each question, in their order.
pub(super) fn score(engine: &Engine, questions: &[Question]) -> Result<Vec<f64>, Error> {
    let sequences = questions.iter().map(|question| question.sequences(engine)).collect::<Result<Vec<_>, _>>()?;
    let mut scores = vec![0.0; sequences.iter().map(Vec::len).sum()];
    let (mut waiting, mut running) = (sequences.into_iter().flatten().enumerate(), 0);
    let mut scheduler = engine.scheduler(false)?;
    loop {
        for (id, sequence) in waiting.by_ref().take(MAX_RUNNING - running) {
            scheduler.add(id, sequence);
            running += 1;
        }
        if running == 0 {
            return if scores.iter().all(|score: &f64| score.is_finite()) { Ok(scores) } else { Err(Error::BadLogits) };
        }
        scheduler.step();
        while let Some(finished) = scheduler.take_finished() {
            scores[finished.id] = finished.failure.map_or_else(|| Ok(log_probability(&finished.sequence)), Err)?;
            running -= 1;
        }
    }
}

impl Question {
    pub(super) fn request(&self) -> Request {
        let options = Options {
            max_tokens: usize::MAX,
            max_thinking_tokens: Some(0),
            top_logprobs: Some(0),
            stop_loops: false,
            ..Options::default()
        };
        Request::chat([Message::user(&self.prompt)]).options(options)
    }

    /// A sequence for each reply. They share the tokens of the prompt and the opening, which the model then reads once.
    fn sequences(&self, engine: &Engine) -> Result<Vec<Sequence>, Error> {
        let tokenizer = &engine.0.tokenizer;
        let encode = |reply: &str| tokenizer.encode(&format!("{}{reply}", self.opening)).map_err(ModelError::Prompt);
        let replies = self.replies.iter().map(|reply| encode(reply)).collect::<Result<Vec<Vec<TokenId>>, _>>()?;
        // A token may reach from the opening into a reply.
        let opening = encode("")?;
        let shared = replies.iter().map(|reply| common_prefix(&opening, reply)).min().unwrap_or(0);
        let longest = replies.iter().map(Vec::len).max().unwrap_or(0);

        let mut start = Prepared::new(engine, &self.request())?.first_attempt()?;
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

fn log_probability(sequence: &Sequence) -> f64 {
    let scores = sequence.records().iter().filter_map(|record| record.observation.as_ref()?.scores.as_ref());
    scores.map(|scores| f64::from(scores.logprob)).sum()
}
