//! Reads a model's config, and refuses whatever in it would change the maths in a way that is not implemented.

mod family;
mod fields;
mod layers;
mod rope;

use std::path::Path;

use serde_json::{Map, Value};

use crate::source::read_json;
use crate::{ModelError, Source};
use family::Family;
pub(crate) use fields::Fault;
use fields::Fields;
pub(crate) use layers::{AttentionKind, LayerConfig};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Activation {
    Silu,
    GeluTanh,
}

/// All that sets one supported decoder apart from another.
#[derive(Clone, Debug)]
pub struct Config {
    family: Family,
    pub(crate) vocab_size: usize,
    context: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_size: usize,
    pub(crate) layers: Vec<LayerConfig>,
    pub(crate) attention_kinds: Vec<AttentionKind>,
    pub(crate) attention_scale: f32,
    pub(crate) embedding_scale: Option<f32>,
    pub(crate) logit_cap: Option<f32>,
    pub(crate) activation: Activation,
    pub(crate) norm_epsilon: f32,
    /// What is added to a stored norm weight.
    pub(crate) norm_offset: f32,
    /// Whether the outputs of attention and of the MLP are normed, as well as their inputs.
    pub(crate) norms_outputs: bool,
    pub(crate) norms_heads: bool,
    pub(crate) query_key_value_bias: bool,
    pub(crate) tied_head: bool,
}

impl Config {
    /// Reads the model's `config.json`, or the header of its GGUF file.
    pub fn load(source: &Source) -> Result<Self, ModelError> {
        let explain = |path: &Path, fault| match fault {
            Fault::Damaged(cause) => ModelError::damaged(path, cause),
            Fault::Unsupported(reason) => source.unsupported(reason),
        };
        if let Some(gguf) = source.gguf() {
            return gguf.config().map_err(|fault| explain(gguf.path(), fault));
        }
        let path = source.required("config.json")?;
        Self::read(&Value::Object(read_json::<Map<String, Value>>(&path)?)).map_err(|fault| explain(&path, fault))
    }

    /// The name of its architecture, such as `llama` or `qwen3`.
    pub fn architecture(&self) -> String {
        format!("{:?}", self.family).to_lowercase()
    }

    /// The number of logits.
    pub fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    /// The most tokens that one sequence can hold, prompt included.
    pub fn context(&self) -> usize {
        self.attention_kinds.iter().map(|kind| kind.rope.context).fold(self.context, usize::min)
    }

    /// Whether its states are too large for `f16`.
    pub(crate) fn overflows_f16(&self) -> bool {
        self.family == Family::Gemma3
    }

    pub(crate) fn read(config: &Value) -> Result<Self, Fault> {
        let (family, values) = Family::resolve(config)?;
        let (fields, is_gemma) = (Fields(&values), family == Family::Gemma3);
        let size = |name| fields.required(name, Fields::size);
        let (hidden_size, heads) = (size("hidden_size")?, size("num_attention_heads")?);
        let kv_heads = fields.size("num_key_value_heads")?.unwrap_or(heads);
        if !heads.is_multiple_of(kv_heads) {
            return Err(Fault::Damaged(format!("{heads} attention heads cannot share {kv_heads} key-value heads")));
        }
        let head_size = fields.size("head_dim")?.unwrap_or(hidden_size / heads);
        let (layers, attention_kinds) = layers::read(family, fields, head_size)?;
        Ok(Self {
            family,
            vocab_size: size("vocab_size")?,
            context: size("max_position_embeddings")?,
            hidden_size,
            intermediate_size: size("intermediate_size")?,
            heads,
            kv_heads,
            head_size,
            layers,
            attention_kinds,
            attention_scale: fields.positive("query_pre_attn_scalar")?.unwrap_or(head_size as f32).sqrt().recip(),
            embedding_scale: is_gemma.then(|| (hidden_size as f32).sqrt()),
            logit_cap: fields.positive("final_logit_softcapping")?,
            activation: activation(&values, if is_gemma { "hidden_activation" } else { "hidden_act" })?,
            norm_epsilon: fields.positive("rms_norm_eps")?.unwrap_or(1e-6),
            norm_offset: f32::from(is_gemma),
            norms_outputs: is_gemma,
            norms_heads: is_gemma || family == Family::Qwen3,
            query_key_value_bias: family == Family::Qwen2,
            tied_head: fields.flag("tie_word_embeddings")?.unwrap_or(false),
        })
    }
}

fn activation(fields: &Value, name: &str) -> Result<Activation, Fault> {
    match &fields[name] {
        kind if kind.is_null() || kind == "silu" || kind == "swish" => Ok(Activation::Silu),
        kind if kind == "gelu_pytorch_tanh" => Ok(Activation::GeluTanh),
        other => Err(Fault::not_implemented(name, other)),
    }
}
