//! Loads a `.tiktoken` file: one token a line, as its bytes in Base64 and its id.

use std::collections::HashMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tiktoken_rs::{CoreBPE, ENDOFTEXT};

use super::{MAX_IDS, Preparation, Splitter, Tokenizer, TokenizerError, files};
use crate::{LeadingSpace, TokenId, Vocab};

pub(super) fn load(path: &Path, split_pattern: &str) -> Result<Tokenizer, TokenizerError> {
    let mut tokens: Vec<Vec<u8>> = Vec::new();
    let mut ranks = HashMap::default();
    for (line, number) in files::read_text(path)?.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let fault = |reason| TokenizerError::damaged(path, format!("line {number} {reason}"));
        let (bytes, id) = entry(line).ok_or_else(|| fault("is not a Base64 token followed by its id"))?;
        tokens.resize(tokens.len().max(id + 1), Vec::new());
        if !tokens[id].is_empty() || ranks.insert(bytes.clone(), id as TokenId).is_some() {
            return Err(fault("repeats a token or an id"));
        }
        tokens[id] = bytes;
    }
    if tokens.is_empty() {
        return Err(TokenizerError::damaged(path, "it holds no tokens"));
    }
    let end_id = tokens.len() as TokenId;
    tokens.push(Vec::new());

    // `CoreBPE` panics on a byte or an empty piece that has no rank. Ranks outside the vocabulary prevent that, and
    // an encoding that uses one fails the check that it spells its text.
    let smallest_pieces = (0..=u8::MAX).map(|byte| vec![byte]).chain([Vec::new()]);
    for (piece, rank) in smallest_pieces.zip(end_id + 1..) {
        ranks.entry(piece).or_insert(rank);
    }
    let special = HashMap::from_iter([(ENDOFTEXT.to_owned(), end_id)]);
    let bpe =
        CoreBPE::new(ranks, special, split_pattern).map_err(|error| TokenizerError::SplitPattern(error.to_string()))?;

    Ok(Tokenizer {
        vocab: Vocab::new(tokens, &[end_id], LeadingSpace::Kept)
            .map_err(|error| TokenizerError::damaged(path, error))?,
        splitter: Splitter::Tiktoken(Box::new(bpe)),
        preparation: Preparation::default(),
        controls: Vec::new(),
    })
}

fn entry(line: &str) -> Option<(Vec<u8>, usize)> {
    let (token, id) = line.trim().split_once(char::is_whitespace)?;
    Some((STANDARD.decode(token).ok()?, id.trim().parse().ok().filter(|&id| id < MAX_IDS)?))
}
