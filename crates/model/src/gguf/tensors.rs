//! Gives a GGUF file's tensors the names and the order of rows that they have on the hub.

use std::collections::BTreeMap;

use super::Gguf;
use super::config::ROPE_FACTORS;
use crate::Config;
use crate::weights::Stored;

impl Gguf {
    /// A tensor that is not known keeps its name, and is refused when nobody takes it.
    pub(crate) fn tensors(&self, config: &Config) -> BTreeMap<String, Stored> {
        let rename = |stored: &Stored| {
            let (layer, kind) = stored.name.rsplit_once('.').unwrap_or_default();
            let name = self.hub_name(layer, config).map_or(stored.name.clone(), |layer| format!("{layer}.{kind}"));
            let is_interleaved = self.is_interleaved() && (layer.ends_with(".attn_q") || layer.ends_with(".attn_k"));
            (name, Stored { interleaved_heads: is_interleaved.then_some(config.head_size), ..stored.clone() })
        };
        self.stored.values().filter(|stored| !ROPE_FACTORS.contains(&stored.name.as_str())).map(rename).collect()
    }

    /// llama.cpp rotates neighbouring dimensions in these architectures, so its converter reorders the rows.
    fn is_interleaved(&self) -> bool {
        matches!(self.architecture(), "llama" | "smollm3")
    }

    fn hub_name(&self, layer: &str, config: &Config) -> Option<String> {
        let Some((index, part)) = layer.strip_prefix("blk.").and_then(|rest| rest.split_once('.')) else {
            let names = [("token_embd", "model.embed_tokens"), ("output_norm", "model.norm"), ("output", "lm_head")];
            return names.into_iter().find(|(name, _)| *name == layer).map(|(_, name)| name.to_owned());
        };
        let part = match part {
            "attn_norm" => "input_layernorm",
            "attn_q" => "self_attn.q_proj",
            "attn_k" => "self_attn.k_proj",
            "attn_v" => "self_attn.v_proj",
            "attn_qkv" if !self.is_interleaved() => "self_attn.qkv_proj",
            "attn_q_norm" => "self_attn.q_norm",
            "attn_k_norm" => "self_attn.k_norm",
            "attn_output" => "self_attn.o_proj",
            "post_attention_norm" if config.norms_outputs => "post_attention_layernorm",
            "ffn_norm" if config.norms_outputs => "pre_feedforward_layernorm",
            "ffn_norm" => "post_attention_layernorm",
            "ffn_gate" => "mlp.gate_proj",
            "ffn_up" if self.architecture() == "phi3" => "mlp.gate_up_proj",
            "ffn_up" => "mlp.up_proj",
            "ffn_down" => "mlp.down_proj",
            "post_ffw_norm" => "post_feedforward_layernorm",
            _ => return None,
        };
        Some(format!("model.layers.{index}.{part}"))
    }
}
