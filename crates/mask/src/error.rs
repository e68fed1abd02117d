//! The ways in which a call on a matcher can be wrong.

use turnstile_vocab::TokenId;

/// A call that a matcher cannot carry out. Its state is as it was before.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MatchError {
    /// The token is not in the mask.
    #[error("token {token} is not allowed after byte {offset} of the document")]
    NotAllowed {
        /// The token.
        token: TokenId,
        /// The length of the text before it.
        offset: usize,
    },
    /// The mask does not have one bit for each token or logit, rounded up to whole words.
    #[error("expected a mask of {expected} words, found {found}")]
    MaskLength {
        /// The right length.
        expected: usize,
        /// The length given.
        found: usize,
    },
    /// There are not that many tokens to take back.
    #[error("cannot roll back {requested} tokens after only {taken}")]
    RollbackTooFar {
        /// The number asked for.
        requested: usize,
        /// The number of tokens so far.
        taken: usize,
    },
    /// The document has reached the largest size that a matcher follows.
    #[error("the document is larger than the limit of {limit} bytes")]
    TooLong {
        /// That size.
        limit: usize,
    },
    /// The grammar can read the text in so many ways that following them all takes too much memory.
    #[error("following every way to read the text takes more than {limit} bytes; make the grammar less ambiguous")]
    TooAmbiguous {
        /// That memory.
        limit: usize,
    },
}
