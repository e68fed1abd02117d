//! Translates the settings that a GGUF file lists for each layer, or gives for one kind of layer.

use serde_json::{Value, json};

use super::Gguf;
use crate::config::Fault;

impl Gguf {
    /// The number of layers, without those that only guess further tokens.
    pub(super) fn layer_count(&self) -> Option<usize> {
        let guessing = self.setting("nextn_predict_layers").as_u64().unwrap_or(0);
        Some(self.setting("block_count").as_u64()?.saturating_sub(guessing) as usize)
    }

    pub(super) fn describe_layers(&self, fields: &mut Value) -> Result<(), Fault> {
        fields["num_hidden_layers"] = self.layer_count().into();
        let listed = |setting| {
            self.setting(setting).as_array().map(|all| &all[..all.len().min(self.layer_count().unwrap_or(0))])
        };
        let kinds = |all: &[Value], marks: Value, kind| -> Value {
            all.iter().map(|mark| if *mark == marks { kind } else { "full_attention" }).collect()
        };
        let (kv_heads, slides) = (listed("attention.head_count_kv"), listed("attention.sliding_window_pattern"));
        if let Some(slides) = slides {
            fields["layer_types"] = kinds(slides, true.into(), "sliding_attention");
        } else if let Some(recurs) = listed("attention.recurrent_layers") {
            fields["layer_types"] = kinds(recurs, true.into(), "linear_attention");
        } else if let Some(kv_heads) = kv_heads.filter(|heads| heads.contains(&0.into())) {
            fields["layer_types"] = kinds(kv_heads, 0.into(), "linear_attention");
        }
        if self.architecture() == "gemma4" {
            self.describe_gemma_4(fields, slides.unwrap_or_default(), kv_heads);
        } else if let Some(kv_heads) = kv_heads {
            let mut counts = Vec::from_iter(kv_heads.iter().filter(|&count| count != 0));
            counts.dedup();
            let [count] = counts[..] else {
                return Err(Fault::not_implemented("attention.head_count_kv", &kv_heads.into()));
            };
            fields["num_key_value_heads"] = count.clone();
        }
        Ok(())
    }

    /// Its plain settings are those of the layers without a window.
    fn describe_gemma_4(&self, fields: &mut Value, slides: &[Value], kv_heads: Option<&[Value]>) {
        let own = |(layer, slides): (usize, &Value)| {
            let size = self.setting(if slides == true { "attention.key_length_swa" } else { "attention.key_length" });
            let kv_heads = kv_heads.and_then(|all| all.get(layer)).unwrap_or(self.setting("attention.head_count_kv"));
            (layer.to_string(), json!({"head_dim": size, "num_key_value_heads": kv_heads}))
        };
        fields["per_layer_config"] = slides.iter().enumerate().map(own).collect();
        fields["num_key_value_heads"] = Value::Null;
        // The file's `rope_freqs` stop the pairs that stand still.
        fields["rope_parameters"] = json!({});
        if let Some(sizes) = self.setting("feed_forward_length").as_array() {
            fields["intermediate_size"] = sizes.first().cloned().into();
            fields["use_double_wide_mlp"] = (sizes.first() != sizes.last()).into();
        }
        let has = |layer: usize, part: &str| self.stored.contains_key(&format!("blk.{layer}.{part}.weight"));
        fields["attention_k_eq_v"] =
            (0..slides.len()).any(|layer| has(layer, "attn_k") && !has(layer, "attn_v")).into();
        fields["enable_moe_block"] = fields["num_experts"].is_number().into();
        fields["top_k_experts"] = fields["num_experts_per_tok"].clone();
        fields["vocab_size_per_layer_input"] = fields["vocab_size"].clone();
        fields["hidden_size_per_layer_input"] =
            self.setting("embedding_length_per_layer_input").as_u64().unwrap_or(0).into();
    }
}
