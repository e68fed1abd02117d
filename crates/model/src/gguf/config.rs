//! Translates a GGUF file's settings into a `config.json`.

use serde_json::{Value, json};

use super::Gguf;
use crate::Config;
use crate::config::Fault;

/// Tensors that belong to the config: Llama 3's scaling, and LongRoPE's two sets of factors.
pub(super) const ROPE_FACTORS: [&str; 3] =
    ["rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight"];

/// Settings that are a field of the config under another name.
const FIELDS: [(&str, &str); 14] = [
    ("block_count", "num_hidden_layers"),
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("final_logit_softcapping", "final_logit_softcapping"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.causal", "is_causal"),
    ("attention.sliding_window_pattern", "sliding_window_pattern"),
    ("rope.freq_base", "rope_theta"),
    ("rope.freq_base_swa", "rope_local_base_freq"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
];

/// The settings that [`Gguf::config`] reads itself, or that change nothing.
const OTHERS: [&str; 11] = [
    "attention.sliding_window",
    "attention.value_length",
    "rope.dimension_count",
    "rope.scale_linear",
    "rope.scaling.attn_factor",
    "rope.scaling.factor",
    "rope.scaling.finetuned",
    "rope.scaling.type",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
    "vocab_size",
];

impl Gguf {
    pub(crate) fn config(&self) -> Result<Config, Fault> {
        let model_type = if self.architecture() == "gemma3" { "gemma3_text" } else { self.architecture() };
        let rows = |name: &str| self.stored.get(name).and_then(|tensor| tensor.shape.first());
        let mut fields = json!({
            "model_type": model_type,
            "vocab_size": rows("token_embd.weight"),
            "tie_word_embeddings": rows("output.weight").is_none(),
            "sliding_window": self.setting("attention.sliding_window").as_u64().filter(|&window| window > 0),
            "rope_scaling": self.rope_scaling()?,
        });
        for (setting, field) in FIELDS {
            fields[field] = self.setting(setting).clone();
        }
        self.fill_in(&mut fields);

        // The architecture's own refusal says more than one of a setting that belongs to it.
        let mut config = Config::read(&fields)?;
        self.refuse_other_settings(&config)?;
        // The converter has added Gemma's 1 to the norms.
        config.norm_offset = 0.0;
        if let Some(factors) = self.factors(ROPE_FACTORS[0])? {
            config
                .attention_kinds
                .iter_mut()
                .try_for_each(|kind| kind.rope.slow_down(&factors))
                .map_err(Fault::Damaged)?;
        }
        Ok(config)
    }

    /// The fields that follow from others.
    fn fill_in(&self, fields: &mut Value) {
        let number = |setting| self.setting(setting).as_u64();
        let share = number("embedding_length")
            .zip(number("attention.head_count"))
            .and_then(|(all, heads)| all.checked_div(heads));
        let head_size = number("attention.key_length").or(share);
        fields["head_dim"] = head_size.into();
        if let Some((turning, size)) = number("rope.dimension_count").zip(head_size).filter(|(a, b)| a != b) {
            // The half keeps rounding down from losing a dimension.
            fields["partial_rotary_factor"] = ((turning as f64 + 0.5) / size as f64).into();
        }
        if let Some(slides) = fields["sliding_window_pattern"].as_array() {
            let kind = |slides: &Value| if slides == true { "sliding_attention" } else { "full_attention" };
            fields["layer_types"] = slides.iter().map(kind).collect();
        }
        match self.architecture() {
            // The file does not hold this. As in llama.cpp, the 27B model, the one exception, is known by its depth.
            "gemma3" => {
                fields["query_pre_attn_scalar"] =
                    if number("block_count") == Some(62) { share } else { head_size }.into()
            }
            // Mistral's files say llama.
            "llama" if !fields["sliding_window"].is_null() => fields["model_type"] = "mistral".into(),
            _ => {}
        }
    }

    fn rope_scaling(&self) -> Result<Value, Fault> {
        let amplitude = self.setting("rope.scaling.attn_factor");
        if let Some(factors) = self.factors(ROPE_FACTORS[1])? {
            let amplitude = amplitude.as_f64().unwrap_or(1.0);
            return Ok(json!({"rope_type": "longrope", "short_factor": factors, "attention_factor": amplitude}));
        }
        let factor = self.setting("rope.scaling.factor").as_f64().or(self.setting("rope.scale_linear").as_f64());
        let amplitude = amplitude.as_f64().filter(|&amplitude| amplitude != 1.0);
        Ok(match (self.setting("rope.scaling.type").as_str(), factor.filter(|&factor| factor != 0.0)) {
            // llama.cpp multiplies YaRN's own amplitude by the file's.
            (Some("yarn"), Some(factor)) => json!({
                "rope_type": "yarn", "factor": factor,
                "attention_factor": amplitude.map(|amplitude| amplitude * (1.0 + 0.1 * factor.max(1.0).ln())),
                "beta_fast": self.setting("rope.scaling.yarn_beta_fast"), "beta_slow": self.setting("rope.scaling.yarn_beta_slow"),
            }),
            (Some("none"), _) | (None, None) => json!({"attention_factor": amplitude}),
            (kind, factor) => {
                json!({"rope_type": kind.unwrap_or("linear"), "factor": factor, "attention_factor": amplitude})
            }
        })
    }

    fn refuse_other_settings(&self, config: &Config) -> Result<(), Fault> {
        let prefix = format!("{}.", self.architecture());
        let is_refused = |(key, value): &(&String, &Value)| match key.strip_prefix(&prefix) {
            Some("attention.value_length") => **value != config.head_size,
            Some("attention.sliding_window") => {
                **value != 0 && config.attention_kinds.iter().all(|kind| kind.window.is_none())
            }
            Some("expert_count" | "expert_used_count") => **value != 0,
            Some(setting) => !OTHERS.contains(&setting) && !FIELDS.iter().any(|(known, _)| *known == setting),
            None => false,
        };
        let refused = self.metadata.as_object().into_iter().flatten().filter(is_refused).min_by_key(|(key, _)| *key);
        refused.map_or(Ok(()), |(key, value)| Err(Fault::not_implemented(key, value)))
    }

    fn setting(&self, name: &str) -> &Value {
        &self.metadata[format!("{}.{name}", self.architecture())]
    }

    fn factors(&self, name: &str) -> Result<Option<Vec<f32>>, Fault> {
        self.stored
            .get(name)
            .map(|tensor| tensor.values())
            .transpose()
            .map_err(|error| Fault::Damaged(error.to_string()))
    }
}
