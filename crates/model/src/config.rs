//! Reads `config.json`, and refuses whatever in it would change the maths in a way that is not implemented.

use serde_json::{Map, Value, json};

use crate::source::read_json;
use crate::{ModelError, Source};

/// Keeps every product of two sizes far from overflow.
const MAX_SIZE: u64 = 1 << 30;

/// The sizes and constants of a Llama-family decoder.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) vocab_size: usize,
    pub(crate) context: usize,
    pub(crate) layers: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_size: usize,
    pub(crate) norm_epsilon: f32,
    pub(crate) rope_theta: f32,
    pub(crate) tied_head: bool,
}

impl Config {
    /// Reads the model's `config.json`, and nothing else.
    pub fn load(source: &Source) -> Result<Self, ModelError> {
        let path = source.required("config.json")?;
        let fields = Value::Object(read_json::<Map<String, Value>>(&path)?);
        if let Some(reason) = unsupported(&fields) {
            return Err(source.unsupported(reason));
        }
        Self::read(&fields).map_err(|cause| ModelError::damaged(&path, cause))
    }

    /// The number of logits.
    pub fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    /// The most tokens that one sequence can hold, prompt included.
    pub fn context(&self) -> usize {
        self.context
    }

    /// An absent field has the value that the format gives it, except for the sizes, which are required.
    fn read(fields: &Value) -> Result<Self, String> {
        let size_or = |name: &str, default: Option<usize>| match &fields[name] {
            Value::Null => default.ok_or_else(|| format!("it has no {name}")),
            value => match value.as_u64() {
                Some(size @ 1..=MAX_SIZE) => Ok(size as usize),
                _ => Err(format!("{name} is {value}, which is not a usable size")),
            },
        };
        let size = |name| size_or(name, None);
        let positive = |fields: &Value, name: &str, default: f32| match &fields[name] {
            Value::Null => Ok(default),
            value => (value.as_f64().map(|number| number as f32))
                .filter(|number| number.is_finite() && *number > 0.0)
                .ok_or_else(|| format!("{name} is {value}, which is not a positive number")),
        };

        let (hidden_size, heads) = (size("hidden_size")?, size("num_attention_heads")?);
        let config = Self {
            vocab_size: size("vocab_size")?,
            context: size_or("max_position_embeddings", Some(2048))?,
            layers: size("num_hidden_layers")?,
            hidden_size,
            intermediate_size: size("intermediate_size")?,
            heads,
            kv_heads: size_or("num_key_value_heads", Some(heads))?,
            head_size: size_or("head_dim", Some(hidden_size / heads))?,
            norm_epsilon: positive(fields, "rms_norm_eps", 1e-6)?,
            rope_theta: positive(&fields["rope_parameters"], "rope_theta", positive(fields, "rope_theta", 10_000.0)?)?,
            tied_head: match &fields["tie_word_embeddings"] {
                Value::Null => false,
                value => value.as_bool().ok_or_else(|| format!("tie_word_embeddings is {value}, not a boolean"))?,
            },
        };
        if !heads.is_multiple_of(config.kv_heads) {
            return Err(format!("{heads} attention heads cannot share {} key-value heads", config.kv_heads));
        }
        if config.head_size == 0 || !config.head_size.is_multiple_of(2) {
            return Err(format!("its heads have size {}, and rotary positions need an even one", config.head_size));
        }
        Ok(config)
    }
}

/// The first thing in the config that the decoder does not implement.
fn unsupported(fields: &Value) -> Option<String> {
    match fields["model_type"].as_str() {
        Some("llama") => {}
        Some(other) => return Some(format!("its architecture is {other}, and only llama is supported")),
        None => return Some("its config.json names no architecture in model_type".to_owned()),
    }

    // Each of these may be absent, null, or have the one value that is implemented.
    let implemented = [
        ("/architectures", json!(["LlamaForCausalLM"])),
        ("/attention_bias", json!(false)),
        ("/auto_map", Value::Null),
        ("/hidden_act", json!("silu")),
        ("/mlp_bias", json!(false)),
        ("/partial_rotary_factor", json!(1.0)),
        ("/quantization_config", Value::Null),
        ("/rope_interleaved", json!(false)),
        ("/rope_parameters/partial_rotary_factor", json!(1.0)),
        ("/rope_parameters/rope_type", json!("default")),
        ("/rope_parameters/type", json!("default")),
        ("/rope_scaling", json!({"rope_type": "default"})),
        ("/sliding_window", Value::Null),
    ];
    implemented.iter().find_map(|(pointer, wanted)| {
        let found = fields.pointer(pointer).filter(|found| !found.is_null() && *found != wanted)?;
        let is_same_number = found.is_number() && found.as_f64() == wanted.as_f64();
        (!is_same_number)
            .then(|| format!("its config.json sets {} to {found}, which is not implemented", &pointer[1..]))
    })
}
