//! The architectures: what each one's absent fields mean, and the fields that it may not set.

use serde_json::{Value, json};

use super::fields::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Llama,
    Mistral,
    Ministral3,
    Qwen2,
    Qwen3,
    Qwen3Moe,
    Qwen35,
    Qwen35Moe,
    Phi3,
    Gemma3,
    Gemma4,
    GptOss,
    SmolLm3,
}

/// Fields of related architectures. Each changes the maths unless it is absent, null or false.
const NOT_IMPLEMENTED: [&str; 18] = [
    "alibi",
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
    "quantization",
    "residual_multiplier",
    "rope_interleaved",
    "use_mrope",
    "use_qk_norm",
];

/// Each `model_type`, with its family and its class in the transformers library. A class that is not for causal language
/// modelling has its text model in `text_config`.
const TYPES: [(&str, Family, &str); 20] = [
    ("llama", Family::Llama, "LlamaForCausalLM"),
    ("mistral", Family::Mistral, "MistralForCausalLM"),
    ("ministral3", Family::Ministral3, "Ministral3ForCausalLM"),
    ("mistral3", Family::Ministral3, "Mistral3ForConditionalGeneration"),
    ("qwen2", Family::Qwen2, "Qwen2ForCausalLM"),
    ("qwen3", Family::Qwen3, "Qwen3ForCausalLM"),
    ("qwen3_moe", Family::Qwen3Moe, "Qwen3MoeForCausalLM"),
    ("qwen3_5", Family::Qwen35, "Qwen3_5ForConditionalGeneration"),
    ("qwen3_5_text", Family::Qwen35, "Qwen3_5ForCausalLM"),
    ("qwen3_5_moe", Family::Qwen35Moe, "Qwen3_5MoeForConditionalGeneration"),
    ("qwen3_5_moe_text", Family::Qwen35Moe, "Qwen3_5MoeForCausalLM"),
    ("phi3", Family::Phi3, "Phi3ForCausalLM"),
    ("gemma3", Family::Gemma3, "Gemma3ForConditionalGeneration"),
    ("gemma3_text", Family::Gemma3, "Gemma3ForCausalLM"),
    ("gemma4", Family::Gemma4, "Gemma4ForConditionalGeneration"),
    ("gemma4_text", Family::Gemma4, "Gemma4ForCausalLM"),
    ("gemma4_unified", Family::Gemma4, "Gemma4UnifiedForConditionalGeneration"),
    ("gemma4_unified_text", Family::Gemma4, "Gemma4UnifiedForCausalLM"),
    ("gpt_oss", Family::GptOss, "GptOssForCausalLM"),
    ("smollm3", Family::SmolLm3, "SmolLM3ForCausalLM"),
];

impl Family {
    /// The family of a config, and the fields of its text model with the family's defaults filled in.
    pub(super) fn resolve(config: &Value) -> Result<(Self, Value), Fault> {
        let Some(model_type) = config["model_type"].as_str() else {
            return Err(Fault::Unsupported("its config names no architecture in model_type".to_owned()));
        };
        let Some(&(_, mut family, class)) = TYPES.iter().find(|known| known.0 == model_type) else {
            let known = Vec::from_iter(TYPES.iter().map(|known| known.0).filter(|name| !name.ends_with("_text")));
            return Err(Fault::Unsupported(format!(
                "its architecture is {model_type}, and only these are supported: {}",
                known.join(", ")
            )));
        };
        if !config["architectures"].is_null() && config["architectures"] != json!([class]) {
            return Err(Fault::not_implemented("architectures", &config["architectures"]));
        }
        let given = if class.ends_with("ForCausalLM") { config } else { &config["text_config"] };
        match (model_type, given["model_type"].as_str()) {
            ("mistral3", Some("mistral") | None) => family = Self::Mistral,
            ("mistral3", Some(inner)) if inner != "ministral3" => {
                return Err(Fault::not_implemented("the model_type of text_config", &given["model_type"]));
            }
            _ => {}
        }
        family.refuse_other_maths(config)?;
        family.refuse_other_maths(given)?;

        let mut fields = family.defaults();
        if model_type.starts_with("gemma4_unified") {
            (fields["hidden_size_per_layer_input"], fields["sliding_window"]) = (0.into(), 1024.into());
        }
        for (name, value) in given.as_object().into_iter().flatten() {
            // For these two, null is a setting of its own: no window, and a key-value head for each head.
            if !value.is_null() || matches!(name.as_str(), "sliding_window" | "num_key_value_heads") {
                fields[name] = value.clone();
            }
        }
        match &config["tie_word_embeddings"] {
            Value::Null if model_type == "mistral3" && given["tie_word_embeddings"].is_null() => {
                fields["tie_word_embeddings"] = true.into();
            }
            Value::Null => {}
            of_the_whole => fields["tie_word_embeddings"] = of_the_whole.clone(),
        }
        if !config["quantization_config"].is_null() {
            fields["quantization_config"] = config["quantization_config"].clone();
        }
        Ok((family, fields))
    }

    pub(super) fn is_gemma(self) -> bool {
        matches!(self, Self::Gemma3 | Self::Gemma4)
    }

    /// Whether most of its layers are recurrent.
    pub(super) fn is_hybrid(self) -> bool {
        matches!(self, Self::Qwen35 | Self::Qwen35Moe)
    }

    fn refuse_other_maths(self, fields: &Value) -> Result<(), Fault> {
        let has_experts = matches!(self, Self::Qwen3Moe | Self::Qwen35Moe | Self::Gemma4 | Self::GptOss);
        let has_one_kind = matches!(self, Self::Llama | Self::Mistral | Self::Ministral3 | Self::Phi3 | Self::Qwen3Moe);
        let by_family = [
            ("attention_bias", self == Self::GptOss),
            // Phi-3's code of its own became the standard one.
            ("auto_map", self == Self::Phi3),
            ("final_logit_softcapping", self.is_gemma()),
            ("layer_types", !has_one_kind),
            ("no_rope_layers", self == Self::SmolLm3),
            ("num_experts", has_experts),
            ("num_local_experts", has_experts),
            ("per_layer_config", self == Self::Gemma4),
            ("quantization_config", self == Self::GptOss && fields["quantization_config"]["quant_method"] == "mxfp4"),
            ("query_pre_attn_scalar", self == Self::Gemma3),
            ("sliding_window", self != Self::Llama && !self.is_hybrid()),
            // With "vision", only an image's tokens see each other.
            ("use_bidirectional_attention", fields["use_bidirectional_attention"] == "vision"),
        ];
        let not_here = by_family.into_iter().filter(|(_, is_implemented)| !is_implemented).map(|(name, _)| name);
        let mut names = NOT_IMPLEMENTED.into_iter().chain(not_here);
        let is_set = names.find(|name| !matches!(fields[name], Value::Null | Value::Bool(false)));
        let is_unset = || ["is_causal", "attn_output_gate"].into_iter().find(|name| fields[name] == false);
        is_set.or_else(is_unset).map_or(Ok(()), |name| Err(Fault::not_implemented(name, &fields[name])))
    }

    /// The rotation of a config that has neither `rope_parameters` nor `rope_scaling`.
    pub(super) fn default_rope(self) -> Value {
        match self {
            Self::Gemma4 => json!({
                "sliding_attention": {"rope_theta": 1e4},
                "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
            }),
            Self::GptOss => {
                json!({"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096})
            }
            Self::Ministral3 => json!({
                "rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16_384, "mscale": 1,
                "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1,
            }),
            _ => Value::Null,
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
            Self::Ministral3 => json!({
                "max_position_embeddings": 262_144, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
            }),
            Self::Qwen3Moe => json!({
                "max_position_embeddings": 32_768, "num_key_value_heads": 4, "sliding_window": 4096, "decoder_sparse_step": 1,
                "num_experts_per_tok": 8, "norm_topk_prob": false,
            }),
            Self::Qwen35 | Self::Qwen35Moe => json!({
                "max_position_embeddings": 32_768, "head_dim": 256, "partial_rotary_factor": 0.25, "full_attention_interval": 4,
                "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
                "linear_num_value_heads": 32, "num_experts_per_tok": 8, "shared_expert_intermediate_size": 512,
                "num_key_value_heads": if self == Self::Qwen35 { 4 } else { 2 },
            }),
            Self::GptOss => json!({
                "max_position_embeddings": 131_072, "num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128,
                "sliding_window_pattern": 2, "rms_norm_eps": 1e-5, "rope_theta": 150_000, "attention_bias": true,
                "num_experts_per_tok": 4, "swiglu_alpha": 1.702, "swiglu_limit": 7,
            }),
            Self::Gemma4 => json!({
                "max_position_embeddings": 131_072, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
                "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true, "query_pre_attn_scalar": 1,
                "sliding_window": 512, "sliding_window_pattern": 6, "hidden_size_per_layer_input": 256,
                "vocab_size_per_layer_input": 262_144,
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
