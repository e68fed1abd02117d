//! The model as the scheduler sees it: tokens go in, and choices come out.
//!
//! Logits stay behind this contract, so a runner may choose on its own device. Whatever wants to know more than the
//! token, such as a trace, asks for [`Scores`], and asking never changes the choice.

mod choice;
mod device;
mod host;
mod model;
mod sampler;
#[cfg(test)]
pub(crate) mod scripted;

use turnstile_mask::TokenId;

use crate::Error;
pub(crate) use model::ModelRunner;
use sampler::SavedDraw;
pub(crate) use sampler::{Bias, Draw, Sampler};

pub(crate) trait Runner: Send + Sync {
    type Cache: Cache;
    /// The states at the end of a pass.
    type Hidden;

    fn new_cache(&self) -> Self::Cache;

    /// The memory that a cache of this many tokens takes, if it shares none.
    fn cache_bytes(&self, tokens: usize) -> usize;

    /// Whether [`forward`](Self::forward) may return before the pass is done, so that other work can go on beside it.
    fn runs_ahead(&self) -> bool;

    /// The rows at which a pass takes as long for its arithmetic as for reading the weights.
    fn cheap_rows(&self) -> f32;

    /// How far a sequence of so many `tokens` can be read ahead without changing what the model makes of those.
    fn reach(&self, tokens: usize) -> usize;

    /// Whether a pass is known to be still under way.
    fn is_busy(&self) -> bool {
        false
    }

    /// Takes all inputs through the model in one pass. After an error, a cache may or may not hold its new tokens.
    fn forward(&self, inputs: &mut [Input<'_, Self::Cache>]) -> Result<Self::Hidden, Error>;

    /// Answers each query, in their order. A fault in one answer is that sequence's alone.
    fn choose(&self, hidden: &Self::Hidden, queries: &[Query<'_>]) -> Result<Vec<Result<Choice, Error>>, Error>;
}

/// What the model remembers of the first tokens of one sequence.
///
/// It cannot be cut to any length, because a recurrent layer keeps only a few states. It goes back to a checkpoint,
/// and the scheduler has the model read again whatever lies between that and the sequence's end.
pub(crate) trait Cache: Send + Sync + Sized {
    type Checkpoint: Ord;

    /// The number of tokens held.
    fn len(&self) -> usize;

    /// The latest point that it can go back to, at or before `tokens` tokens. Its own end is always one.
    fn checkpoint(&self, tokens: usize) -> Self::Checkpoint;

    fn restore(&mut self, checkpoint: Self::Checkpoint);

    /// A cache that starts from `checkpoint`, and goes its own way.
    fn fork(&self, checkpoint: Self::Checkpoint) -> Self;

    /// Hears before a pass that its sequence has so many `tokens`, and then a `draft`. It may go back to its start.
    fn expect(&mut self, _tokens: usize, _draft: usize) {}

    /// Asks for checkpoints at these points, where later prompts are likely to part from its own.
    fn pin(&mut self, _points: [usize; 3]) {}
}

/// One sequence's part in a pass.
pub(crate) struct Input<'a, C> {
    /// The tokens that follow those in the cache.
    pub tokens: Vec<TokenId>,
    pub cache: &'a mut C,
}

/// Asks what follows one of a pass's tokens.
pub(crate) struct Query<'a> {
    /// The place of that token in the pass.
    pub row: usize,
    pub mask: &'a [u32],
    pub draw: Draw<'a>,
    /// The token, if it was written without asking.
    pub given: Option<TokenId>,
    /// Whether to look for a [rival](Choice::rival).
    pub is_watched: bool,
    /// Asks for [`Scores`], with this many of the likeliest tokens.
    pub scores: Option<usize>,
}

/// A query that borrows nothing.
#[derive(Clone, PartialEq)]
pub(crate) struct SavedQuery {
    row: usize,
    mask: Vec<u32>,
    draw: SavedDraw,
    given: Option<TokenId>,
    is_watched: bool,
    scores: Option<usize>,
}

impl SavedQuery {
    pub(crate) fn of(&Query { row, mask, ref draw, given, is_watched, scores }: &Query<'_>) -> Self {
        Self { row, mask: mask.to_vec(), draw: SavedDraw::of(draw), given, is_watched, scores }
    }

    pub(crate) fn query(&self) -> Query<'_> {
        let &Self { row, ref mask, ref draw, given, is_watched, scores } = self;
        Query { row, mask, draw: draw.draw(), given, is_watched, scores }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub token: TokenId,
    /// The model's likeliest token, if the mask removed it and so changed the choice.
    pub rival: Option<TokenId>,
    pub scores: Option<Scores>,
}

impl Choice {
    /// With nothing else known.
    pub(crate) fn of(token: TokenId) -> Self {
        Self { token, rival: None, scores: None }
    }
}

/// What the model thought at one place. Probabilities are its own: before the mask, and at temperature 1.
#[derive(Clone, Debug)]
pub(crate) struct Scores {
    /// The natural logarithm of the token's probability.
    pub logprob: f32,
    /// The probability of all that the mask allowed.
    pub allowed_mass: f32,
    /// What the same draw gives in free text.
    pub first_choice: TokenId,
    /// The likeliest tokens of all, each with its `logprob`.
    pub likeliest: Vec<(TokenId, f32)>,
    /// The same among those that the mask allowed.
    pub likeliest_allowed: Vec<(TokenId, f32)>,
}
