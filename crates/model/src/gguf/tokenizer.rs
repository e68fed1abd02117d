//! Translates a GGUF file's tokens into a `tokenizer.json`, and its chat settings into a `tokenizer_config.json`.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use turnstile_vocab::TokenId;
use turnstile_vocab::tokenizer::Tokenizer;

use super::Gguf;
use crate::{ModelError, Source};

// The kinds of token, by their numbers in the file.
const NORMAL: i64 = 1;
const UNKNOWN: i64 = 2;
const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;
const UNUSED: i64 = 5;

/// A file names one or two end ids, where a hub model may list more. These end a turn in every model that has them.
const END_TOKENS: [&str; 11] = [
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end|>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|return|>",
    "<|call|>",
    "<turn|>",
    "<eos>",
];

/// The pieces of the models' split patterns.
const CONTRACTION: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const LEAD: &str = r"[^\r\n\p{L}\p{N}]?";
const UPPER: &str = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
const LOWER: &str = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
const SPACES: &str = r"\s*[\r\n]+|\s+(?!\S)|\s+";

impl Gguf {
    pub(crate) fn tokenizer(&self, source: &Source) -> Result<Tokenizer, ModelError> {
        let width = self.stored.get("token_embd.weight").and_then(|tensor| tensor.shape.first().copied());
        // Some files also list a token for images, which the text model has no row for.
        let listed = self.list("tokens").iter().take(width.unwrap_or(usize::MAX));
        let pieces = Vec::from_iter(listed.map(|piece| piece.as_str().unwrap_or_default()));
        let mut kinds = Vec::from_iter(self.list("token_type").iter().map(|kind| kind.as_i64().unwrap_or(NORMAL)));
        kinds.resize(pieces.len(), NORMAL);
        let mut file = match self.token_setting("model").as_str() {
            Some("gpt2") => self.byte_level().map_err(|reason| source.unsupported(reason))?,
            Some("llama") => sentence_piece(self.merges_by_score(&pieces, &kinds), self.adds_space()),
            Some("gemma4") => sentence_piece(self.token_setting("merges").clone(), false),
            _ => {
                let model = self.token_setting("model");
                return Err(source.unsupported(format!(
                    "its tokenizer is of the kind {model}, and only gpt2, llama and gemma4 are supported"
                )));
            }
        };

        let listed_ends = self.list("eos_token_ids").iter().filter_map(|id| Some(id.as_u64()? as usize));
        let named_ends = ["eos", "eot", "eom"].into_iter().filter_map(|name| self.token_id(name)).chain(listed_ends);
        let usual_ends = (0..pieces.len()).filter(|&id| kinds[id] == CONTROL && END_TOKENS.contains(&pieces[id]));
        let end_ids = Vec::from_iter(named_ends.chain(usual_ends).map(|id| id as TokenId));

        // Phi-3's markers swallow the white space after them, which the file does not record.
        let markers_trim = self.architecture() == "phi3" && self.token_setting("model") == "llama";
        let (start_id, mut vocab, mut added) = (self.token_id("bos"), Map::new(), Vec::new());
        for (id, (&piece, &kind)) in pieces.iter().zip(&kinds).enumerate().filter(|(_, (piece, _))| !piece.is_empty()) {
            let special =
                matches!(kind, UNKNOWN | CONTROL) || end_ids.contains(&(id as TokenId)) || Some(id) == start_id;
            if special || kind == USER_DEFINED {
                let trims = markers_trim && piece.starts_with("<|") && piece != "<|endoftext|>";
                added.push(json!({
                    "id": id, "content": piece, "special": special, "rstrip": trims, "lstrip": false,
                    "normalized": false, "single_word": false,
                }));
            }
            if kind != UNUSED || special {
                vocab.entry(piece).or_insert(id.into());
            }
        }
        (file["model"]["vocab"], file["added_tokens"]) = (vocab.into(), added.into());
        Ok(Tokenizer::from_json(file, self.path(), width.unwrap_or(pieces.len()), &end_ids)?)
    }

    pub(crate) fn tokenizer_config(&self) -> Value {
        let text = |name| self.token_id(name).and_then(|id| self.list("tokens").get(id));
        json!({"chat_template": self.metadata["tokenizer.chat_template"], "bos_token": text("bos"), "eos_token": text("eos")})
    }

    /// The file names its way of splitting text, and does not hold the pattern.
    fn byte_level(&self) -> Result<Value, String> {
        let bytes = |splits: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": splits});
        let name = self.token_setting("pre");
        let letters = if name == "qwen35" { r"\p{L}\p{M}" } else { r"\p{L}" };
        let split = |words: &str, digits: &str, after_symbols: &str| {
            let pattern = format!(r"{words}|\p{{N}}{digits}| ?[^\s{letters}\p{{N}}]+[\r\n{after_symbols}]*|{SPACES}");
            json!([{"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false}, bytes(false)])
        };
        let words = format!(r"{CONTRACTION}|{LEAD}[{letters}]+");
        let cased = |ending: &str| format!("{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}");
        let (steps, takes_whole_words) = match name.as_str().unwrap_or_default() {
            "gpt-2" => (json!([bytes(true)]), false),
            "smollm" => (json!([{"type": "Digits", "individual_digits": true}, bytes(true)]), false),
            "llama-bpe" | "llama3" | "llama-v3" | "falcon3" => (split(&words, "{1,3}", ""), true),
            "dbrx" | "smaug-bpe" => (split(&words, "{1,3}", ""), false),
            "qwen2" | "qwen35" | "deepseek-r1-qwen" => (split(&words, "", ""), false),
            "tekken" => (split(&cased(""), "", "/"), true),
            "gpt-4o" => (split(&cased(&format!("{CONTRACTION}?")), "{1,3}", "/"), false),
            _ => {
                return Err(format!(
                    "its tokenizer.ggml.pre is {name}, a way of splitting text that is not implemented"
                ));
            }
        };
        Ok(json!({
            "normalizer": name.as_str().filter(|name| name.contains("qwen")).map(|_| json!({"type": "NFC"})),
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "model": {"type": "BPE", "merges": self.token_setting("merges"), "ignore_merges": takes_whole_words},
        }))
    }

    /// SentencePiece joins the two neighbours whose join has the best score, which is BPE with every split of every
    /// piece as a merge, in the order of the scores.
    fn merges_by_score(&self, pieces: &[&str], kinds: &[i64]) -> Value {
        let scores = self.list("scores");
        let ordinary = (0..pieces.len()).filter(|&id| !matches!(kinds[id], UNKNOWN | CONTROL | UNUSED));
        let ids: HashMap<&str, usize> = ordinary.clone().map(|id| (pieces[id], id)).collect();
        let mut merges = Vec::new();
        for id in ordinary {
            let halves = pieces[id].char_indices().skip(1).map(|(at, _)| pieces[id].split_at(at));
            let score = scores.get(id).and_then(Value::as_f64).unwrap_or_default();
            merges.extend(halves.filter_map(|(left, right)| Some((score, *ids.get(left)?, *ids.get(right)?))));
        }
        merges.sort_by(|a, b| b.0.total_cmp(&a.0));
        merges.iter().map(|&(_, left, right)| [pieces[left], pieces[right]]).collect()
    }

    /// Ollama's files do not say, and Gemma adds none.
    fn adds_space(&self) -> bool {
        self.token_setting("add_space_prefix").as_bool().unwrap_or(!self.architecture().starts_with("gemma"))
    }

    fn token_setting(&self, name: &str) -> &Value {
        &self.metadata[format!("tokenizer.ggml.{name}")]
    }

    fn token_id(&self, name: &str) -> Option<usize> {
        self.token_setting(&format!("{name}_token_id")).as_u64().map(|id| id as usize)
    }

    pub(super) fn list(&self, name: &str) -> &[Value] {
        self.token_setting(name).as_array().map_or(&[], Vec::as_slice)
    }
}

/// With `adds_space`, each text between control tokens gets a space before it, unless the template has put one there.
fn sentence_piece(merges: Value, adds_space: bool) -> Value {
    let scheme = if adds_space { "always" } else { "never" };
    let mut file = json!({
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false},
        "model": {"type": "BPE", "byte_fallback": true},
    });
    file["model"]["merges"] = merges;
    file
}
