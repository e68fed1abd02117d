//! Loads a `tokenizer.json`, and works out the bytes that each of its tokens stands for.

use std::path::Path;

use serde_json::Value;

use super::files::{self, ModelFiles, Settings};
use super::pipeline::{self, Kind, METASPACE, Prefix};
use super::{ControlToken, MAX_IDS, Splitter, THINKING, TOOL_MARKERS, Tokenizer, TokenizerError, version_2};
use crate::{LeadingSpace, TokenId, Vocab};

/// An entry of `added_tokens`.
struct Added {
    token: ControlToken,
    special: bool,
}

pub(super) fn load(files: &ModelFiles) -> Result<Tokenizer, TokenizerError> {
    build(files::read_json(&files.tokenizer)?, &files.tokenizer, |id_of| Settings::read(files, id_of))
}

/// `settings` is given a way to find a token's id from its text.
pub(super) fn build(
    mut file: Value,
    path: &Path,
    settings: impl FnOnce(&dyn Fn(&str) -> Option<TokenId>) -> Result<Settings, TokenizerError>,
) -> Result<Tokenizer, TokenizerError> {
    if !file["model"].is_object() {
        return Err(TokenizerError::damaged(path, "it has no \"model\" section"));
    }
    let reduced = version_2::respell(&mut file).and_then(|()| pipeline::reduce(&mut file));
    let (kind, preparation) = reduced.map_err(|kind| TokenizerError::Unsupported { path: path.to_owned(), kind })?;
    // Some models call these ordinary tokens. A user's text could then end the thinking, or pose as a tool's result.
    let entries = file.get_mut("added_tokens").and_then(Value::as_array_mut).into_iter().flatten();
    entries
        .filter(|entry| THINKING.iter().flatten().chain(&TOOL_MARKERS).any(|text| entry["content"] == *text))
        .for_each(|entry| entry["special"] = true.into());
    let added = added_tokens(&file, path)?;
    let mut splitter: tokenizers::Tokenizer =
        file.to_string().parse().map_err(|error| TokenizerError::damaged(path, error))?;
    splitter.set_encode_special_tokens(true);

    let pieces = splitter.get_vocab(false);
    let id_of = |text: &str| {
        let added = added.iter().find(|added| added.token.text == text);
        added.map(|added| added.token.id).or_else(|| pieces.get(text).copied())
    };
    let Settings { width, mut end_ids, special_ids } = settings(&id_of)?;
    if let Some(width) = width.filter(|&width| width > MAX_IDS) {
        return Err(TokenizerError::damaged(path, format!("its model has {width} logits, and the limit is {MAX_IDS}")));
    }

    let piece_count = pieces.values().map(|&id| id as usize + 1).max().unwrap_or(0);
    if piece_count > width.unwrap_or(MAX_IDS) {
        let reason = format!("it has {piece_count} tokens, but the model has room for {}", width.unwrap_or(MAX_IDS));
        return Err(TokenizerError::damaged(path, reason));
    }
    let id_count = added.iter().map(|added| added.token.id as usize + 1).fold(piece_count, usize::max);
    let mut tokens = vec![Vec::new(); width.unwrap_or(id_count)];
    for (piece, &id) in &pieces {
        tokens[id as usize] = piece_bytes(piece, kind);
    }

    let unknown = file["model"]["unk_token"].as_str().and_then(id_of).or(files::as_id(&file["model"]["unk_id"]));
    let mut controls = Vec::new();
    for Added { token, special } in added {
        // The model has no logit for an added token beyond its width, and so can neither read nor write it.
        let Some(bytes) = tokens.get_mut(token.id as usize) else { continue };
        if special || special_ids.contains(&token.id) || end_ids.contains(&token.id) {
            bytes.clear();
            controls.push(token);
        } else if kind == Kind::SentencePiece {
            *bytes = token.text.replace(METASPACE, " ").into_bytes();
        } else {
            *bytes = token.text.into_bytes();
        }
    }
    controls.retain(|control| !control.text.is_empty());
    controls.sort_by(|a, b| a.text.cmp(&b.text));
    for &id in unknown.iter().chain(&special_ids).chain(&end_ids) {
        if let Some(bytes) = tokens.get_mut(id as usize) {
            bytes.clear();
        }
    }
    if end_ids.is_empty() {
        end_ids.push(tokens.len() as TokenId);
        tokens.push(Vec::new());
    }

    let owns_space = kind == Kind::SentencePiece && preparation.prefix != Prefix::Never;
    let leading_space = if owns_space { LeadingSpace::Stripped } else { LeadingSpace::Kept };
    let named = controls.iter().map(|control| (control.text.clone(), control.id)).collect();
    let vocab = Vocab::with_controls(tokens, &end_ids, leading_space, named)
        .map_err(|error| TokenizerError::damaged(path, error))?;
    Ok(Tokenizer { vocab, splitter: Splitter::Json(Box::new(splitter)), preparation, controls })
}

fn added_tokens(file: &Value, path: &Path) -> Result<Vec<Added>, TokenizerError> {
    let read = |entry: &Value| {
        let token = ControlToken {
            id: files::as_id(&entry["id"])?,
            text: entry["content"].as_str()?.to_owned(),
            trims_before: entry["lstrip"] == true,
            trims_after: entry["rstrip"] == true,
        };
        Some(Added { token, special: entry["special"] == true })
    };
    let fault = |entry| TokenizerError::damaged(path, format!("the added token {entry} lacks a usable id or content"));
    let entries = file["added_tokens"].as_array().into_iter().flatten();
    entries.map(|entry| read(entry).ok_or_else(|| fault(entry))).collect()
}

fn piece_bytes(piece: &str, kind: Kind) -> Vec<u8> {
    match kind {
        // A piece with a character outside the byte alphabet decodes as itself.
        Kind::ByteLevel => piece.chars().map(alphabet_byte).collect::<Option<_>>().unwrap_or_else(|| piece.into()),
        Kind::SentencePiece => match fallback_byte(piece) {
            Some(byte) => vec![byte],
            None => piece.replace(METASPACE, " ").into_bytes(),
        },
    }
}

/// In the byte-level alphabet a visible Latin-1 character is its own byte. The other 68 bytes count up from U+0100.
fn alphabet_byte(character: char) -> Option<u8> {
    let byte = match u32::from(character) {
        visible @ (0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF) => visible,
        shifted @ 0x100..=0x120 => shifted - 0x100,
        shifted @ 0x121..=0x142 => shifted - 0x121 + 0x7F,
        0x143 => 0xAD,
        _ => return None,
    };
    u8::try_from(byte).ok()
}

fn fallback_byte(piece: &str) -> Option<u8> {
    let digits = piece.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}
