//! Puts the header of a file that Ollama converted in the words of llama.cpp's converter.
//!
//! Ollama names some settings and tensors otherwise, and keeps a model's other parts, such as vision, in the same file.

use serde_json::{Map, Value, json};

use super::header::Listed;

/// A prompt holds no images or sound, and a pass predicts one token.
const OTHER_TENSORS: [&str; 6] = ["v.", "mm.", "a.", "mtp.", "model.vision_tower.", "model.multi_modal_projector."];
/// A setting with one of these words in its name is about those parts.
const OTHER_SETTINGS: [&str; 6] = ["vision", "audio", "image", "mm", "multimodal", "spatial"];

/// Ollama's name for a setting, and llama.cpp's.
const SETTINGS: [(&str, &str); 8] = [
    ("rope.global.freq_base", "rope.freq_base"),
    ("rope.local.freq_base", "rope.freq_base_swa"),
    ("rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"),
    ("rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"),
    ("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier"),
    ("rope.scaling_beta", "attention.temperature_scale"),
    ("rope.mrope_section", "rope.dimension_sections"),
    ("mrope_sections", "rope.dimension_sections"),
];
/// The same for the ends of tensors' names.
const TENSORS: [(&str, &str); 5] = [
    (".attn_out.weight", ".attn_output.weight"),
    (".attn_out.bias", ".attn_output.bias"),
    (".attn_sinks", ".attn_sinks.weight"),
    (".ssm_dt", ".ssm_dt.bias"),
    (".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale"),
];

pub(super) fn translate(metadata: &mut Map<String, Value>, tensors: &mut Vec<Listed>) {
    tensors.retain(|tensor| !OTHER_TENSORS.iter().any(|start| tensor.name.starts_with(start)));
    for Listed { name, .. } in tensors.iter_mut() {
        if let Some(usual) =
            TENSORS.iter().find_map(|(theirs, usual)| Some([name.strip_suffix(theirs)?, usual].concat()))
        {
            *name = usual;
        }
    }

    let Some(given) = metadata.get("general.architecture").and_then(Value::as_str).map(str::to_owned) else { return };
    let architecture = if given == "gptoss" { "gpt-oss" } else { &given };
    let has_own_rope =
        metadata.contains_key("gemma3.rope.global.freq_base") || metadata.contains_key("gemma3.mm.tokens_per_image");
    for (key, value) in std::mem::take(metadata) {
        match key.strip_prefix(&format!("{given}.")) {
            Some(setting) if setting.split(['.', '_']).any(|word| OTHER_SETTINGS.contains(&word)) => {}
            Some(setting) => {
                let usual = SETTINGS.iter().find(|(theirs, _)| *theirs == setting).map_or(setting, |(_, usual)| usual);
                metadata.insert(format!("{architecture}.{usual}"), value);
            }
            None => _ = metadata.insert(key, value),
        }
    }
    metadata.insert("general.architecture".to_owned(), architecture.into());

    // Its converter gave the 1B model a cap that it does not have, and its engine ignores that.
    if has_own_rope && metadata.get("gemma3.block_count").is_some_and(|count| count == 26) {
        metadata.remove("gemma3.final_logit_softcapping");
    }
    // What Ollama's own engine assumes, and so its files leave out.
    let is_long = metadata.get("gemma3.context_length").and_then(Value::as_u64) >= Some(131_072);
    let assumed = match &*given {
        "gemma3" if has_own_rope && is_long => json!({"rope.scaling.type": "linear", "rope.scaling.factor": 8.0}),
        "gptoss" => json!({"rope.scaling.type": "yarn"}),
        _ => json!({}),
    };
    for (setting, value) in assumed.as_object().into_iter().flatten() {
        metadata.entry(format!("{architecture}.{setting}")).or_insert(value.clone());
    }
    let tokenizer =
        ["model", "pre"].map(|name| metadata.get(&format!("tokenizer.ggml.{name}")).and_then(Value::as_str));
    let (name, usual) = match (&*given, tokenizer) {
        ("gemma4", [Some("llama"), Some("gemma4")]) if metadata.contains_key("tokenizer.ggml.merges") => {
            ("model", "gemma4")
        }
        ("gptoss", [_, Some("default")]) => ("pre", "gpt-4o"),
        ("mistral3", [_, Some("default")]) => ("pre", "tekken"),
        _ => return,
    };
    metadata.insert(format!("tokenizer.ggml.{name}"), usual.into());
}
