//! Models whose weights follow from their names, so that `scripts/reference-logits.py` can make the same ones.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor, safetensors};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A small model, and what the transformers library computes with it in `f32`.
pub struct Architecture {
    /// What it is an example of.
    pub name: String,
    /// Its `config.json`.
    pub config: Value,
    /// The shape of each tensor. `{}` in a name stands for each layer.
    pub tensors: Value,
    /// An input.
    pub tokens: Vec<u32>,
    /// The first few logits after some of those tokens, by position.
    pub logits: Vec<(usize, Vec<f32>)>,
}

impl Architecture {
    /// Whether a router picks among experts. In less than `f32` it may pick another at a near tie, which moves a row's logits far.
    pub fn has_experts(&self) -> bool {
        ["num_experts", "num_local_experts"].iter().any(|field| self.config[field].is_number())
    }

    /// How many times further than a Llama's its logits move when numbers are rounded.
    pub fn slack(&self) -> f32 {
        let is_touchy =
            ["gemma4_text", "ministral3", "qwen3_5_text"].iter().any(|name| self.config["model_type"] == *name);
        if is_touchy || self.has_experts() { 2.0 } else { 1.0 }
    }

    /// Writes the model to a new folder.
    pub fn write(&self) -> Result<TempDir> {
        let folder = tempfile::tempdir()?;
        write_model(folder.path(), &self.config, &self.tensors)?;
        Ok(folder)
    }
}

/// An example of every architecture, and of every option that changes its maths.
pub fn architectures() -> Result<Vec<Architecture>> {
    let read = |line| {
        let mut case: Value = serde_json::from_str(line)?;
        Ok(Architecture {
            name: serde_json::from_value(case["name"].take())?,
            config: case["config"].take(),
            tensors: case["tensors"].take(),
            tokens: serde_json::from_value(case["tokens"].take())?,
            logits: serde_json::from_value(case["logits"].take())?,
        })
    };
    include_str!("../reference-logits.jsonl").lines().map(read).collect()
}

/// The config and the shapes of a Llama. `heads` are the number for queries, the number for keys, and their size.
pub fn llama(tokens: usize, layers: usize, hidden: usize, inner: usize, heads: [usize; 3]) -> (Value, Value) {
    let (queries, keys) = (heads[0] * heads[2], heads[1] * heads[2]);
    let config = json!({
        "model_type": "llama", "vocab_size": tokens, "num_hidden_layers": layers, "hidden_size": hidden,
        "intermediate_size": inner, "num_attention_heads": heads[0], "num_key_value_heads": heads[1], "head_dim": heads[2],
        "max_position_embeddings": 16384, "rms_norm_eps": 1e-5, "rope_theta": 500_000, "tie_word_embeddings": false,
    });
    let shapes = json!({
        "model.embed_tokens.weight": [tokens, hidden],
        "lm_head.weight": [tokens, hidden],
        "model.norm.weight": [hidden],
        "model.layers.{}.input_layernorm.weight": [hidden],
        "model.layers.{}.post_attention_layernorm.weight": [hidden],
        "model.layers.{}.self_attn.q_proj.weight": [queries, hidden],
        "model.layers.{}.self_attn.k_proj.weight": [keys, hidden],
        "model.layers.{}.self_attn.v_proj.weight": [keys, hidden],
        "model.layers.{}.self_attn.o_proj.weight": [hidden, queries],
        "model.layers.{}.mlp.gate_proj.weight": [inner, hidden],
        "model.layers.{}.mlp.up_proj.weight": [inner, hidden],
        "model.layers.{}.mlp.down_proj.weight": [hidden, inner],
    });
    (config, shapes)
}

/// Writes a model's files. Its tokens are the printable ASCII characters and the line break, and its end id is 99.
pub fn write_model(folder: &Path, config: &Value, shapes: &Value) -> Result<()> {
    let layers = config.get("text_config").unwrap_or(config)["num_hidden_layers"].as_u64().context("no layer count")?;
    // These add the 1 to their norms themselves.
    let adds_one = |name: &str| name.starts_with("gemma3") || name.starts_with("qwen3_5");
    let centre = f32::from(!config["model_type"].as_str().is_some_and(adds_one));
    let mut tensors = HashMap::new();
    for (pattern, shape) in shapes.as_object().into_iter().flatten() {
        let shape: Vec<usize> = serde_json::from_value(shape.clone())?;
        for layer in 0..if pattern.contains("{}") { layers } else { 1 } {
            let name = pattern.replace("{}", &layer.to_string());
            // Gemma 4 does not scale its scores, and has small keys instead.
            let is_small = config["model_type"] == "gemma4_text" && name.contains("k_norm");
            let tensor = random(&name, &shape, centre)?;
            tensors.insert(name, if is_small { (tensor / 4.0)? } else { tensor });
        }
    }
    safetensors::save(&tensors, folder.join("model.safetensors"))?;

    fs::write(folder.join("config.json"), config.to_string())?;
    write_tokenizer(folder, ('!'..='~').chain(['Ġ', 'Ċ']).map(String::from).collect(), &[])
}

/// Writes a byte-level tokenizer, with four control tokens after the `ordinary` ones. The last is the end.
pub fn write_tokenizer(folder: &Path, ordinary: Vec<String>, merges: &[[&str; 2]]) -> Result<()> {
    let controls = ["<think>", "</think>", "<pad>", "<end>"].map(String::from);
    let added = |(text, id)| {
        json!({"id": id, "content": text, "special": true, "single_word": false, "lstrip": false, "rstrip": false,
               "normalized": false})
    };
    let tokenizer = json!({
        "added_tokens": Value::from_iter(controls.iter().zip(ordinary.len()..).map(added)),
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
        "model": {"type": "BPE", "vocab": Value::from_iter(ordinary.iter().chain(&controls).zip(0..)), "merges": merges},
    });
    let template = "{% for message in messages %}{{ message.content }}{% endfor %}\
                    {% if enable_thinking %}<think>{% else %}<think></think>{% endif %}";
    fs::write(folder.join("tokenizer.json"), tokenizer.to_string())?;
    let settings = json!({"chat_template": template, "eos_token": "<end>"});
    Ok(fs::write(folder.join("tokenizer_config.json"), settings.to_string())?)
}

/// Uniform numbers from a hash of the name and the index: around `centre` in a vector, and around 0 in a matrix.
/// The two parts of MXFP4 are bytes.
fn random(name: &str, shape: &[usize], centre: f32) -> Result<Tensor> {
    let seed = name.bytes().fold(0u32, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    let hash =
        |index| (0..3).fold(seed.wrapping_add(index as u32), |bits, _| (bits ^ bits >> 15).wrapping_mul(0x2C1B_3C6D));
    let bits = (0..shape.iter().product::<usize>()).map(hash);
    if name.ends_with("_blocks") || name.ends_with("_scales") {
        let byte = |bits: u32| if name.ends_with("_blocks") { bits >> 24 } else { 121 + (bits >> 24) % 3 } as u8;
        return Ok(Tensor::from_vec(bits.map(byte).collect(), shape, &Device::Cpu)?);
    }
    let (centre, spread) =
        if let [_, .., inputs] = shape { (0.0, 2.0 / (*inputs as f32).sqrt()) } else { (centre, 0.5) };
    let values = Vec::from_iter(bits.map(|bits| centre + spread * ((bits >> 8) as f32 / (1 << 23) as f32 - 1.0)));
    Ok(Tensor::from_vec(values, shape, &Device::Cpu)?.to_dtype(DType::BF16)?)
}
