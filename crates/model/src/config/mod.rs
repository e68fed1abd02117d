//! Reads a model's config, and refuses whatever in it would change the maths in a way that is not implemented.

mod attention;
mod family;
mod fields;
mod layers;
mod parts;
mod rope;

use std::path::Path;

use serde_json::{Map, Value};

use crate::gguf::Gguf;
use crate::source::read_json;
use crate::{ModelError, Source};
pub(crate) use attention::AttentionKind;
use family::Family;
pub(crate) use fields::Fault;
use fields::Fields;
pub(crate) use layers::{AttentionPlace, LayerConfig, MixerConfig};
pub(crate) use parts::{ExpertsConfig, RecurrentConfig};

/// What is done to a gate, before it multiplies its value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Activation {
    Silu,
    GeluTanh,
    Sigmoid,
    /// gpt-oss's: SiLU with a steeper `slope`, both sides cut off at `limit`, and 1 added to the value.
    Clamped {
        slope: f32,
        limit: f32,
    },
}

/// All that sets one supported decoder apart from another.
#[derive(Clone, Debug)]
pub struct Config {
    family: Family,
    pub(crate) vocab_size: usize,
    context: usize,
    pub(crate) hidden_size: usize,
    pub(crate) layers: Vec<LayerConfig>,
    pub(crate) attention_kinds: Vec<AttentionKind>,
    pub(crate) recurrent: Option<RecurrentConfig>,
    pub(crate) experts: Option<ExpertsConfig>,
    /// The size of the embedding that each layer gets of a token, beside the one that the first starts from.
    pub(crate) layer_embedding: Option<usize>,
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
    pub(crate) attention_output_bias: bool,
    /// Whether each head's query comes with a gate for its result.
    pub(crate) gates_attention: bool,
    /// Whether each head has a score for attending to nothing.
    pub(crate) has_sinks: bool,
    pub(crate) norms_values: bool,
    /// Whether a layer without a window projects its values as it does its keys.
    pub(crate) values_are_keys: bool,
    /// Whether each layer ends by multiplying the states by a number.
    pub(crate) scales_layers: bool,
    pub(crate) tied_head: bool,
}

impl Config {
    /// Reads the model's `config.json`, or the header of its GGUF file.
    pub fn load(source: &Source) -> Result<Self, ModelError> {
        if let Some(gguf) = source.gguf() {
            return Self::of_gguf(source, gguf);
        }
        let path = source.required("config.json")?;
        Self::read(&Value::Object(read_json::<Map<String, Value>>(&path)?))
            .map_err(|fault| explain(source, &path, fault))
    }

    pub(crate) fn of_gguf(source: &Source, gguf: &Gguf) -> Result<Self, ModelError> {
        gguf.config().map_err(|fault| explain(source, gguf.path(), fault))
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
        self.context
    }

    /// Whether its states are too large for `f16`.
    pub(crate) fn overflows_f16(&self) -> bool {
        self.family.is_gemma() || self.family == Family::GptOss
    }

    pub(crate) fn recurrent_layers(&self) -> usize {
        self.layers.iter().filter(|layer| matches!(layer.mixer, MixerConfig::Recurrent(_))).count()
    }

    /// The one head size of a model whose layers are all plain attention and an MLP.
    #[cfg(feature = "cuda")]
    pub(crate) fn plain_head_size(&self) -> Option<usize> {
        let is_plain = |kind: &AttentionKind| kind.rope.long.is_none() && kind.rope.query_growth.is_none();
        let has_extras = self.recurrent.is_some() || self.experts.is_some() || self.family == Family::Gemma4;
        (!has_extras && self.attention_kinds.iter().all(is_plain)).then(|| self.attention_kinds[0].head_size)
    }

    /// About how many bytes its weights take, if each takes `each` but for those that stay in MXFP4.
    pub(crate) fn weight_bytes(&self, each: f64, each_mxfp4: f64) -> f64 {
        let of_layer = |layer: &LayerConfig| {
            let mixer = match (layer.mixer, self.recurrent) {
                (MixerConfig::Attention(place), _) => {
                    let kind = &self.attention_kinds[place.kind];
                    2 * kind.heads * kind.head_size + kind.slot_size()
                }
                (MixerConfig::Recurrent(_), sizes) => sizes.map_or(0, |sizes| sizes.channels() + 2 * sizes.values()),
            };
            let experts = self.experts.filter(|_| layer.has_experts).map_or(0.0, |experts| {
                let rows = 3 * (experts.count * experts.inner_size + experts.shared_size.unwrap_or(0));
                rows as f64 * if experts.is_mxfp4 { each_mxfp4 } else { each }
            });
            let embedding = self.layer_embedding.unwrap_or(0) as f64 * self.vocab_size as f64;
            ((mixer + 3 * layer.mlp.unwrap_or(0)) as f64 * each + experts) * self.hidden_size as f64 + embedding * each
        };
        let tables = if self.tied_head { 1 } else { 2 } * self.vocab_size * self.hidden_size;
        tables as f64 * each + self.layers.iter().map(of_layer).sum::<f64>()
    }

    pub(crate) fn read(config: &Value) -> Result<Self, Fault> {
        let (family, values) = Family::resolve(config)?;
        let (fields, is_gemma, is_gemma_4) = (Fields(&values), family.is_gemma(), family == Family::Gemma4);
        let size = |name| fields.required(name, Fields::size);
        let (hidden_size, (layers, attention_kinds)) = (size("hidden_size")?, layers::read(family, fields)?);
        let (vocab_size, has_experts) = (size("vocab_size")?, layers.iter().any(|layer| layer.has_experts));
        let layer_embedding = fields.count("hidden_size_per_layer_input")?.filter(|&size| is_gemma_4 && size > 0);
        if layer_embedding.is_some() && size("vocab_size_per_layer_input")? != vocab_size {
            return Err(Fault::not_implemented("vocab_size_per_layer_input", &values["vocab_size_per_layer_input"]));
        }
        let has_biases = fields.flag("attention_bias")? == Some(true);
        Ok(Self {
            family,
            vocab_size,
            context: size("max_position_embeddings")?,
            hidden_size,
            layers,
            attention_kinds,
            recurrent: family.is_hybrid().then(|| RecurrentConfig::read(fields)).transpose()?,
            experts: has_experts.then(|| ExpertsConfig::read(family, fields)).transpose()?,
            layer_embedding,
            embedding_scale: is_gemma.then(|| (hidden_size as f32).sqrt()),
            logit_cap: fields.positive("final_logit_softcapping")?,
            activation: activation(family, fields)?,
            norm_epsilon: fields.positive("rms_norm_eps")?.unwrap_or(1e-6),
            norm_offset: f32::from(family == Family::Gemma3 || family.is_hybrid()),
            norms_outputs: is_gemma,
            norms_heads: is_gemma || family.is_hybrid() || matches!(family, Family::Qwen3 | Family::Qwen3Moe),
            query_key_value_bias: family == Family::Qwen2 || has_biases,
            attention_output_bias: has_biases,
            gates_attention: family.is_hybrid(),
            has_sinks: family == Family::GptOss,
            norms_values: is_gemma_4,
            values_are_keys: is_gemma_4 && fields.flag("attention_k_eq_v")? == Some(true),
            scales_layers: is_gemma_4,
            tied_head: fields.flag("tie_word_embeddings")?.unwrap_or(false),
        })
    }
}

fn explain(source: &Source, path: &Path, fault: Fault) -> ModelError {
    match fault {
        Fault::Damaged(cause) => ModelError::damaged(path, cause),
        Fault::Unsupported(reason) => source.unsupported(reason),
    }
}

fn activation(family: Family, fields: Fields<'_>) -> Result<Activation, Fault> {
    let name = if family.is_gemma() { "hidden_activation" } else { "hidden_act" };
    let number = |name| fields.required(name, Fields::positive);
    match &fields.0[name] {
        _ if family == Family::GptOss => {
            Ok(Activation::Clamped { slope: number("swiglu_alpha")?, limit: number("swiglu_limit")? })
        }
        kind if kind.is_null() || kind == "silu" || kind == "swish" => Ok(Activation::Silu),
        kind if kind == "gelu_pytorch_tanh" && !family.is_hybrid() => Ok(Activation::GeluTanh),
        other => Err(Fault::not_implemented(name, other)),
    }
}
