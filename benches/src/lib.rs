//! What the benchmarks and the race share: the o200k vocabulary.

use anyhow::Result;
use tiktoken_rs::CoreBPE;
use turnstile_mask::{LeadingSpace, TokenId, Vocab};

/// OpenAI's o200k tokenizer, with one end id after its ordinary tokens.
pub struct O200k {
    /// The tokenizer.
    pub bpe: CoreBPE,
    /// The bytes of each id. Those of the end id are empty.
    pub tokens: Vec<Vec<u8>>,
}

impl O200k {
    /// Reads the tokenizer that `tiktoken-rs` embeds.
    pub fn load() -> Result<Self> {
        let bpe = tiktoken_rs::o200k_base()?;
        let tokens = (0..).map_while(|id| bpe.decode_bytes(&[id]).ok()).chain([Vec::new()]).collect();
        Ok(Self { bpe, tokens })
    }

    /// The end id.
    pub fn end(&self) -> TokenId {
        self.tokens.len() as TokenId - 1
    }

    /// Turnstile's vocabulary, with its tables built.
    pub fn vocab(&self) -> Result<Vocab> {
        let vocab = Vocab::new(self.tokens.clone(), &[self.end()], LeadingSpace::Kept)?;
        turnstile_mask::prepare(&vocab);
        Ok(vocab)
    }

    /// The tokens of a document, followed by the end id.
    pub fn encode(&self, text: &str) -> Vec<TokenId> {
        self.bpe.encode_ordinary(text).into_iter().chain([self.end()]).collect()
    }
}
