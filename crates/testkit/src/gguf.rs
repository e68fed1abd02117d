//! Copies a model with a byte-level tokenizer into a GGUF file, laid out as llama.cpp's converter does.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use candle_core::quantized::gguf_file::{self, Value as Entry};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor, safetensors};
use serde_json::Value;

/// The first that matches is taken.
const NAMES: [(&str, &str); 18] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.qkv_proj", "attn_qkv"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("post_attention_layernorm", "post_attention_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.gate_up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// Writes the model in `folder`, which has no rope scaling, to `file`. `format_of` gives a matrix's format by its name
/// in the file. `extra` are settings to add, to replace, or with null to leave out.
pub fn write_gguf(
    folder: &Path,
    file: &Path,
    format_of: impl Fn(&str) -> GgmlDType,
    extra: &[(&str, Value)],
) -> Result<()> {
    let read = |name: &str| Ok::<Value, anyhow::Error>(serde_json::from_slice(&fs::read(folder.join(name))?)?);
    let config = read("config.json")?;
    let architecture = match config["model_type"].as_str().context("no model_type")? {
        "mistral" => "llama",
        "gemma3_text" => "gemma3",
        other => other,
    };
    let mut settings = settings(architecture, &config);
    settings.extend(tokens(&config, &read("tokenizer.json")?, &read("tokenizer_config.json")?)?);
    settings.retain(|(key, _)| extra.iter().all(|(replaced, _)| replaced != key));
    settings.extend(extra.iter().map(|(key, value)| (key.to_string(), value.clone())));
    settings.retain(|(_, value)| !value.is_null());
    let entries =
        Vec::from_iter(settings.iter().map(|(key, value)| (key.as_str(), entry(value, key.ends_with("token_type")))));

    let mut tensors = Vec::new();
    for (name, tensor) in safetensors::load(folder.join("model.safetensors"), &Device::Cpu)? {
        let (ours, theirs) = NAMES.iter().find(|(ours, _)| name.contains(ours)).with_context(|| name.clone())?;
        let theirs = if *theirs == "post_attention_norm" && architecture != "gemma3" { "ffn_norm" } else { theirs };
        let (name, tensor) = (name.replace(ours, theirs).replace("model.layers", "blk"), tensor.to_dtype(DType::F32)?);
        let tensor = match (architecture, theirs) {
            ("llama" | "smollm3", "attn_q") => interleave(&tensor, &config["num_attention_heads"])?,
            ("llama" | "smollm3", "attn_k") => interleave(&tensor, &config["num_key_value_heads"])?,
            ("gemma3", _) if theirs.ends_with("norm") => (tensor + 1.0)?,
            _ => tensor,
        };
        let format = if tensor.rank() == 2 { format_of(&name) } else { GgmlDType::F32 };
        tensors.push((name, QTensor::quantize(&tensor, format)?));
    }
    tensors.sort_by(|a, b| a.0.cmp(&b.0));

    let mut writer = BufWriter::new(File::create(file)?);
    let entries = Vec::from_iter(entries.iter().map(|(key, entry)| (*key, entry)));
    gguf_file::write(
        &mut writer,
        &entries,
        &Vec::from_iter(tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))),
    )?;
    Ok(writer.flush()?)
}

fn interleave(weights: &Tensor, heads: &Value) -> Result<Tensor> {
    let heads = heads.as_u64().context("no head count")? as usize;
    Ok(weights.reshape((heads, 2, (), weights.dim(1)?))?.transpose(1, 2)?.reshape(weights.shape())?)
}

fn settings(architecture: &str, config: &Value) -> Vec<(String, Value)> {
    let float = |name: &str| Value::from(config[name].as_f64());
    let window = if architecture.starts_with("qwen") { &Value::Null } else { &config["sliding_window"] };
    let settings = [
        ("block_count", config["num_hidden_layers"].clone()),
        ("context_length", config["max_position_embeddings"].clone()),
        ("embedding_length", config["hidden_size"].clone()),
        ("feed_forward_length", config["intermediate_size"].clone()),
        ("attention.head_count", config["num_attention_heads"].clone()),
        ("attention.head_count_kv", config["num_key_value_heads"].clone()),
        ("attention.key_length", config["head_dim"].clone()),
        ("attention.value_length", config["head_dim"].clone()),
        ("attention.sliding_window", window.clone()),
        ("attention.layer_norm_rms_epsilon", float("rms_norm_eps")),
        ("rope.freq_base", float("rope_theta")),
    ];
    let settings = settings.map(|(key, value)| (format!("{architecture}.{key}"), value));
    settings.into_iter().chain([("general.architecture".to_owned(), architecture.into())]).collect()
}

fn tokens(config: &Value, tokenizer: &Value, settings: &Value) -> Result<Vec<(String, Value)>> {
    let vocab = tokenizer["model"]["vocab"].as_object().context("no vocabulary")?;
    let (mut pieces, mut kinds) = (vec![""; vocab.len()], vec![1; vocab.len()]);
    for (piece, id) in vocab {
        pieces[id.as_u64().context("no id")? as usize] = piece;
    }
    for added in tokenizer["added_tokens"].as_array().into_iter().flatten() {
        kinds[added["id"].as_u64().context("no id")? as usize] = if added["special"] == true { 3 } else { 4 };
    }
    let entries = [
        ("ggml.model", "gpt2".into()),
        ("ggml.pre", "smollm".into()),
        ("ggml.tokens", pieces.into()),
        ("ggml.token_type", kinds.into()),
        ("ggml.merges", tokenizer["model"]["merges"].clone()),
        ("ggml.bos_token_id", config["bos_token_id"].clone()),
        ("ggml.eos_token_id", config["eos_token_id"].clone()),
        ("chat_template", settings["chat_template"].clone()),
    ];
    Ok(entries.map(|(key, value)| (format!("tokenizer.{key}"), value)).into())
}

fn entry(value: &Value, is_signed: bool) -> Entry {
    match value {
        Value::Array(items) => Entry::Array(items.iter().map(|item| entry(item, is_signed)).collect()),
        Value::Bool(flag) => Entry::Bool(*flag),
        Value::Number(number) => match number.as_u64() {
            Some(whole) if is_signed => Entry::I32(whole as i32),
            Some(whole) => Entry::U32(whole as u32),
            None => Entry::F32(number.as_f64().unwrap_or_default() as f32),
        },
        text => Entry::String(text.as_str().unwrap_or_default().to_owned()),
    }
}
