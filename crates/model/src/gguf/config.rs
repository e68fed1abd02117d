//! Translates a GGUF file's settings into a `config.json`.

use serde_json::{Value, json};

use super::Gguf;
use crate::Config;
use crate::config::Fault;

/// Tensors that belong to the config: Llama 3's scaling, and LongRoPE's two sets of factors.
pub(super) const ROPE_FACTORS: [&str; 3] =
    ["rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight"];

/// Architectures whose `model_type` is another name.
const MODEL_TYPES: [(&str, &str); 7] = [
    ("gemma3", "gemma3_text"),
    ("gemma4", "gemma4_text"),
    ("gpt-oss", "gpt_oss"),
    ("mistral3", "ministral3"),
    ("qwen35", "qwen3_5_text"),
    ("qwen35moe", "qwen3_5_moe_text"),
    ("qwen3moe", "qwen3_moe"),
];

/// Settings that are a field of the config under another name.
const FIELDS: [(&str, &str); 23] = [
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("final_logit_softcapping", "final_logit_softcapping"),
    ("full_attention_interval", "full_attention_interval"),
    ("expert_count", "num_experts"),
    ("expert_used_count", "num_experts_per_tok"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
    ("expert_shared_feed_forward_length", "shared_expert_intermediate_size"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.causal", "is_causal"),
    ("attention.rope_pattern", "no_rope_layers"),
    ("attention.shared_kv_layers", "num_kv_shared_layers"),
    ("attention.sliding_window_pattern", "sliding_window_pattern"),
    ("rope.freq_base", "rope_theta"),
    ("rope.freq_base_swa", "rope_local_base_freq"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
    ("ssm.conv_kernel", "linear_conv_kernel_dim"),
    ("ssm.group_count", "linear_num_key_heads"),
    ("ssm.state_size", "linear_key_head_dim"),
    ("ssm.time_step_rank", "linear_num_value_heads"),
];

/// The settings that are read apart, or that change nothing.
const OTHERS: [&str; 23] = [
    "attention.key_length",
    "attention.key_length_swa",
    "attention.recurrent_layers",
    "block_count",
    "embedding_length_per_layer_input",
    "nextn_predict_layers",
    "norm_top_k_prob",
    "rope.dimension_count",
    "rope.dimension_sections",
    "rope.mrope_interleaved",
    "rope.scale_linear",
    "rope.scaling.attn_factor",
    "rope.scaling.factor",
    "rope.scaling.finetuned",
    "rope.scaling.mscale",
    "rope.scaling.type",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
    "rope.scaling.yarn_log_multiplier",
    "rope.scaling.yarn_truncate",
    "ssm.inner_size",
    "ssm.v_head_reordered",
    "vocab_size",
];

impl Gguf {
    pub(crate) fn config(&self) -> Result<Config, Fault> {
        let renamed = MODEL_TYPES.iter().find(|(architecture, _)| *architecture == self.architecture());
        let rows = |name: &str| self.stored.get(name).and_then(|tensor| tensor.shape.first().copied());
        let mut fields = json!({
            "model_type": renamed.map_or(self.architecture(), |(_, model_type)| model_type),
            // The first part of a split model may hold no tensor.
            "vocab_size": rows("token_embd.weight").or(self.is_preview.then(|| self.list("tokens").len())),
            "tie_word_embeddings": rows("output.weight").is_none(),
            "sliding_window": self.setting("attention.sliding_window").as_u64().filter(|&window| window > 0),
            "rope_scaling": self.rope_scaling()?,
        });
        // A size of 0 is how a file says that there is no such part.
        for (setting, field) in FIELDS.into_iter().filter(|(setting, _)| self.setting(setting).as_f64() != Some(0.0)) {
            fields[field] = self.setting(setting).clone();
        }
        fields["num_experts_per_tok"] = self.setting("expert_used_count").clone();
        self.describe_layers(&mut fields)?;
        self.fill_in(&mut fields);

        // The architecture's own refusal says more than one of a setting that belongs to it.
        let mut config = Config::read(&fields)?;
        self.refuse_other_settings(&config)?;
        // The converter has added the 1 to the norms that take one.
        config.norm_offset = 0.0;
        if let Some(recurrent) = &mut config.recurrent {
            recurrent.is_tiled = self.setting("ssm.v_head_reordered") != false;
        }
        if let Some(factors) = self.factors(ROPE_FACTORS[0])? {
            let is_slowed = |window: Option<usize>| window.is_none() || self.architecture() != "gemma4";
            let mut kinds = config.attention_kinds.iter_mut().filter(|kind| is_slowed(kind.window));
            kinds.try_for_each(|kind| kind.rope.slow_down(&factors)).map_err(Fault::Damaged)?;
        }
        Ok(config)
    }

    /// The fields that follow from others.
    fn fill_in(&self, fields: &mut Value) {
        let number = |setting| self.setting(setting).as_u64();
        let share_of = |all, parts| number(all)?.checked_div(number(parts)?);
        let share = share_of("embedding_length", "attention.head_count");
        let head_size = number("attention.key_length").or(share);
        fields["head_dim"] = head_size.into();
        fields["linear_value_head_dim"] = share_of("ssm.inner_size", "ssm.time_step_rank").into();
        if let Some((turning, size)) = number("rope.dimension_count").zip(head_size) {
            // The half keeps rounding down from losing a dimension.
            fields["partial_rotary_factor"] =
                if turning == size { 1.0 } else { (turning as f64 + 0.5) / size as f64 }.into();
        }
        match self.architecture() {
            // The file does not hold this. As in llama.cpp, the 27B model, the one exception, is known by its depth.
            "gemma3" => {
                fields["query_pre_attn_scalar"] =
                    if number("block_count") == Some(62) { share } else { head_size }.into()
            }
            // Mistral's files say llama.
            "llama" if !fields["sliding_window"].is_null() => fields["model_type"] = "mistral".into(),
            "mistral3" => {
                fields["rope_scaling"]["llama_4_scaling_beta"] = self.setting("attention.temperature_scale").clone()
            }
            "qwen3moe" => fields["norm_topk_prob"] = (self.setting("norm_top_k_prob") != false).into(),
            "gpt-oss" if fields["moe_intermediate_size"].is_number() => {
                fields["intermediate_size"] = fields["moe_intermediate_size"].clone();
            }
            _ => {}
        }
    }

    fn rope_scaling(&self) -> Result<Value, Fault> {
        let scaling = |name: &str| self.setting(&format!("rope.scaling.{name}"));
        let amplitude = scaling("attn_factor").as_f64();
        if let Some(short) = self.factors(ROPE_FACTORS[1])? {
            let (long, amplitude) = (self.factors(ROPE_FACTORS[2])?, amplitude.unwrap_or(1.0));
            return Ok(
                json!({"rope_type": "longrope", "short_factor": short, "long_factor": long, "attention_factor": amplitude}),
            );
        }
        let factor = scaling("factor").as_f64().or(self.setting("rope.scale_linear").as_f64());
        let amplitude = amplitude.filter(|&amplitude| amplitude != 1.0);
        Ok(match (scaling("type").as_str(), factor.filter(|&factor| factor != 0.0)) {
            (Some("yarn"), Some(factor)) => {
                let gain = |name, usual| 1.0 + 0.1 * scaling(name).as_f64().unwrap_or(usual) * factor.max(1.0).ln();
                // llama.cpp multiplies YaRN's own amplitude by the file's. Older files of gpt-oss do not say that it is smooth.
                json!({
                    "rope_type": "yarn", "factor": factor,
                    "attention_factor": amplitude.unwrap_or(1.0) * gain("mscale", 1.0) / gain("yarn_log_multiplier", 0.0),
                    "beta_fast": scaling("yarn_beta_fast"), "beta_slow": scaling("yarn_beta_slow"),
                    "truncate": scaling("yarn_truncate").as_bool().unwrap_or(self.architecture() != "gpt-oss"),
                })
            }
            (Some("none" | "default" | ""), _) | (None, None) => json!({"attention_factor": amplitude}),
            (kind, factor) => {
                json!({"rope_type": kind.unwrap_or("linear"), "factor": factor, "attention_factor": amplitude})
            }
        })
    }

    fn refuse_other_settings(&self, config: &Config) -> Result<(), Fault> {
        let (prefix, kinds) = (format!("{}.", self.architecture()), &config.attention_kinds);
        let is_no_head_size = |value: &Value| kinds.iter().all(|kind| *value != kind.head_size);
        let is_refused = |(key, value): &(&String, &Value)| match key.strip_prefix(&prefix) {
            Some("attention.value_length" | "attention.value_length_swa" | "rope.dimension_count_swa") => {
                is_no_head_size(value)
            }
            Some("attention.sliding_window") => **value != 0 && kinds.iter().all(|kind| kind.window.is_none()),
            Some("attention.temperature_scale") => self.architecture() != "mistral3",
            Some("rope.scaling.extrapolation_factor" | "rope.scaling.yarn_ext_factor") => value.as_f64() != Some(1.0),
            Some("attn_logit_softcapping" | "pooling_type") => value.as_f64() != Some(0.0),
            Some(setting) => !OTHERS.contains(&setting) && !FIELDS.iter().any(|(known, _)| *known == setting),
            None => false,
        };
        let refused = self.metadata.as_object().into_iter().flatten().filter(is_refused).min_by_key(|(key, _)| *key);
        refused.map_or(Ok(()), |(key, value)| Err(Fault::not_implemented(key, value)))
    }

    /// A preview has none of their numbers, and any will do for it.
    fn factors(&self, name: &str) -> Result<Option<Vec<f32>>, Fault> {
        let Some(tensor) = self.stored.get(name) else { return Ok(None) };
        if self.is_preview {
            return Ok(Some(vec![1.0; tensor.shape.iter().product::<usize>().min(1 << 16)]));
        }
        tensor.values().map(Some).map_err(|error| Fault::Damaged(error.to_string()))
    }
}
