//! The architectures: what each one's absent fields mean, and the fields that it may not set.

use serde_json::{Value, json};

use super::fields::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
    Phi3,
    Gemma3,
    SmolLm3,
}

/// Fields of related architectures. Each changes the maths unless it is absent, null or false.
const NOT_IMPLEMENTED: [&str; 23] = [
    "alibi",
    "attention_bias",
    "attention_chunk_size",
    "attention_multiplier",
    "attn_logit_softcapping",
    "clip_qkv",
    "compression_config",
    "dim_model_base",
    "dual_chunk_attention_config",
    "embedding_multiplier",
    "lm_head_bias",
    "logit_scale",
    "logits_scaling",
    "mlp_bias",
    "num_experts",
    "num_local_experts",
    "quantization",
    "quantization_config",
    "residual_multiplier",
    "rope_interleaved",
    "use_bidirectional_attention",
    "use_mrope",
    "use_qk_norm",
];

impl Family {
    /// The family of a config, and the fields of its text model with the family's defaults filled in.
    pub(super) fn resolve(config: &Value) -> Result<(Self, Value), Fault> {
        let (family, class, given) = match config["model_type"].as_str() {
            Some("llama") => (Self::Llama, "LlamaForCausalLM", config),
            Some("mistral") => (Self::Mistral, "MistralForCausalLM", config),
            Some("qwen2") => (Self::Qwen2, "Qwen2ForCausalLM", config),
            Some("qwen3") => (Self::Qwen3, "Qwen3ForCausalLM", config),
            Some("phi3") => (Self::Phi3, "Phi3ForCausalLM", config),
            Some("gemma3_text") => (Self::Gemma3, "Gemma3ForCausalLM", config),
            Some("gemma3") => (Self::Gemma3, "Gemma3ForConditionalGeneration", &config["text_config"]),
            Some("smollm3") => (Self::SmolLm3, "SmolLM3ForCausalLM", config),
            Some(other) => {
                return Err(Fault::Unsupported(format!(
                    "its architecture is {other}, and only llama, mistral, qwen2, qwen3, phi3, gemma3 and smollm3 are supported"
                )));
            }
            None => return Err(Fault::Unsupported("its config names no architecture in model_type".to_owned())),
        };
        if !config["architectures"].is_null() && config["architectures"] != json!([class]) {
            return Err(Fault::not_implemented("architectures", &config["architectures"]));
        }
        family.refuse_other_maths(config)?;
        family.refuse_other_maths(given)?;

        let mut fields = family.defaults();
        for (name, value) in given.as_object().into_iter().flatten() {
            // For these two, null is a setting of its own: no window, and a key-value head for each head.
            if !value.is_null() || matches!(name.as_str(), "sliding_window" | "num_key_value_heads") {
                fields[name] = value.clone();
            }
        }
        Ok((family, fields))
    }

    fn refuse_other_maths(self, fields: &Value) -> Result<(), Fault> {
        let by_family = [
            // Phi-3's code of its own became the standard one.
            ("auto_map", self == Self::Phi3),
            ("final_logit_softcapping", self == Self::Gemma3),
            ("layer_types", matches!(self, Self::Qwen2 | Self::Qwen3 | Self::Gemma3 | Self::SmolLm3)),
            ("no_rope_layers", self == Self::SmolLm3),
            ("query_pre_attn_scalar", self == Self::Gemma3),
            ("sliding_window", self != Self::Llama),
        ];
        let not_here = by_family.into_iter().filter(|(_, is_implemented)| !is_implemented).map(|(name, _)| name);
        match NOT_IMPLEMENTED
            .into_iter()
            .chain(not_here)
            .find(|name| !matches!(fields[name], Value::Null | Value::Bool(false)))
        {
            Some(name) => Err(Fault::not_implemented(name, &fields[name])),
            None if fields["is_causal"] == false => Err(Fault::not_implemented("is_causal", &fields["is_causal"])),
            None => Ok(()),
        }
    }

    /// Those of the transformers library. Gemma 3 configs leave out even sizes; the others have to give theirs.
    fn defaults(self) -> Value {
        match self {
            Self::Llama => json!({"max_position_embeddings": 2048}),
            Self::Mistral => {
                json!({"max_position_embeddings": 131_072, "num_key_value_heads": 8, "sliding_window": 4096})
            }
            Self::Qwen2 => json!({"max_position_embeddings": 32_768, "sliding_window": 4096, "max_window_layers": 28}),
            Self::Qwen3 => json!({
                "max_position_embeddings": 32_768, "sliding_window": 4096, "max_window_layers": 28, "head_dim": 128,
            }),
            Self::Phi3 => {
                json!({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})
            }
            Self::SmolLm3 => json!({
                "max_position_embeddings": 32_768, "num_key_value_heads": 4, "no_rope_layer_interval": 4, "rope_theta": 2e6,
                "tie_word_embeddings": true,
            }),
            Self::Gemma3 => json!({
                "vocab_size": 262_208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
                "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131_072,
                "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
                "sliding_window": 4096, "sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4,
            }),
        }
    }
}
