//! Recognises the kind of a `tokenizer.json`, and takes out of its pipeline every step that adds, drops or changes text.
//!
//! What is left splits a text and does nothing else. The steps that a prompt still needs become a [`Preparation`].

use serde_json::{Value, json};
use tokenizers::NormalizedString;

/// SentencePiece's stand-in for a space.
pub(super) const METASPACE: &str = "▁";

/// How the strings in a vocabulary stand for bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Each character stands for one byte.
    ByteLevel,
    /// Text, with `▁` for a space, and `<0x0A>` for a byte.
    SentencePiece,
}

/// Which runs of text between control tokens get a space in front.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Prefix {
    #[default]
    Never,
    /// The run that starts the prompt, unless it starts with a space.
    FirstUnspaced,
    /// Every run that does not start with a space.
    Unspaced,
    Always,
}

/// What the model's own pipeline does to a prompt before splitting it.
#[derive(Clone, Default)]
pub(super) struct Preparation {
    pub prefix: Prefix,
    normal_forms: Vec<fn(&mut NormalizedString) -> &mut NormalizedString>,
}

impl Preparation {
    pub(super) fn normalize(&self, text: String) -> String {
        self.normal_forms.iter().fold(text, |text, form| form(&mut NormalizedString::from(text)).get().to_owned())
    }

    pub(super) fn adds_space(&self, run: &str, starts_prompt: bool) -> bool {
        match self.prefix {
            Prefix::Never => false,
            Prefix::FirstUnspaced => starts_prompt && !run.starts_with(' '),
            Prefix::Unspaced => !run.starts_with(' '),
            Prefix::Always => true,
        }
    }
}

/// Reduces `file`, a JSON object, to splitting alone. The error names a kind that is not supported.
pub(super) fn reduce(file: &mut Value) -> Result<(Kind, Preparation), String> {
    let normalizers = steps(&file["normalizer"], "normalizers");
    let mut splitters = steps(&file["pre_tokenizer"], "pretokenizers");
    let space_normalizer = normalizers
        .iter()
        .find(|step| step["type"] == "Replace" && step["pattern"]["String"] == " " && step["content"] == METASPACE);
    let has_metaspace = splitters.iter().any(|step| step["type"] == "Metaspace" && step["replacement"] == METASPACE);
    let is_byte_level = splitters.iter().any(|step| step["type"] == "ByteLevel");
    let kind = kind(&file["model"], is_byte_level, has_metaspace || space_normalizer.is_some())?;

    let mut preparation = Preparation::default();
    for step in &mut splitters {
        if step["type"] == "Metaspace" {
            preparation.prefix = match step["prepend_scheme"].as_str() {
                _ if step["add_prefix_space"] == false => Prefix::Never,
                Some("never") => Prefix::Never,
                Some("first") => Prefix::FirstUnspaced,
                _ => Prefix::Unspaced,
            };
            step["prepend_scheme"] = json!("never");
            step["add_prefix_space"] = json!(false);
        } else if step["type"] == "ByteLevel" && step["add_prefix_space"] == true {
            preparation.prefix = Prefix::Unspaced;
            step["add_prefix_space"] = json!(false);
        }
    }
    for step in &normalizers {
        match step["type"].as_str() {
            Some("Prepend") if step["prepend"] == METASPACE => preparation.prefix = Prefix::Always,
            Some("NFC") => preparation.normal_forms.push(NormalizedString::nfc),
            Some("NFD") => preparation.normal_forms.push(NormalizedString::nfd),
            Some("NFKC") => preparation.normal_forms.push(NormalizedString::nfkc),
            Some("NFKD") => preparation.normal_forms.push(NormalizedString::nfkd),
            _ => {}
        }
    }

    file["normalizer"] = space_normalizer.cloned().unwrap_or_default();
    file["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": splitters});
    for unused in ["truncation", "padding", "post_processor", "decoder"] {
        file[unused] = Value::Null;
    }
    if let Some(dropout) = file["model"].get_mut("dropout") {
        *dropout = Value::Null;
    }
    Ok((kind, preparation))
}

fn kind(model: &Value, is_byte_level: bool, marks_spaces: bool) -> Result<Kind, String> {
    // Older files leave the type out.
    let name = model["type"].as_str().unwrap_or(match () {
        () if model["merges"].is_array() => "BPE",
        () if model["vocab"].is_array() => "Unigram",
        () => "WordPiece",
    });
    let marks_words = ["continuing_subword_prefix", "end_of_word_suffix"]
        .iter()
        .any(|field| model[*field].as_str().is_some_and(|marker| !marker.is_empty()));
    match name {
        "BPE" if marks_words => Err("BPE with word markers".to_owned()),
        "BPE" if is_byte_level => Ok(Kind::ByteLevel),
        "BPE" | "Unigram" if marks_spaces && model["byte_fallback"] == true => Ok(Kind::SentencePiece),
        "BPE" | "Unigram" => Err(format!("a {name} tokenizer that cannot spell bytes")),
        other => Err(format!("a {other} tokenizer")),
    }
}

/// The steps of one stage of the pipeline, with sequences flattened.
pub(super) fn steps(stage: &Value, list: &str) -> Vec<Value> {
    match stage[list].as_array() {
        Some(sequence) => sequence.iter().flat_map(|step| steps(step, list)).collect(),
        None if stage.is_null() => Vec::new(),
        None => vec![stage.clone()],
    }
}
