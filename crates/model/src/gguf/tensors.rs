//! Gives a GGUF file's tensors the names and the order of rows that they have on the hub.

use std::collections::BTreeMap;

use super::Gguf;
use super::config::ROPE_FACTORS;
use crate::Config;
use crate::config::MixerConfig;
use crate::weights::Stored;

impl Gguf {
    /// A tensor that is not known keeps its name, and is refused when nobody takes it.
    pub(crate) fn tensors(&self, config: &Config) -> BTreeMap<String, Stored> {
        let guessing = config.layers.len()..self.setting("block_count").as_u64().unwrap_or(0) as usize;
        let mut tensors = BTreeMap::new();
        for (name, stored) in self.stored.iter().filter(|(name, _)| !ROPE_FACTORS.contains(&name.as_str())) {
            let numbered = name.strip_prefix("blk.").and_then(|rest| rest.split_once('.'));
            let Some((index, part)) = numbered.and_then(|(index, part)| Some((index.parse().ok()?, part))) else {
                tensors.insert(outside_layers(name).unwrap_or(name.clone()), stored.clone());
                continue;
            };
            if guessing.contains(&index) {
                continue;
            }
            let renamed = self.in_layer(part, config, index).map(|part| format!("model.layers.{index}.{part}"));
            let heads =
                config.attention_kinds.first().filter(|_| part.starts_with("attn_q.") || part.starts_with("attn_k."));
            let interleaved =
                heads.filter(|_| self.is_interleaved()).map(|kind| stored.with_interleaved_heads(kind.head_size));
            tensors.insert(renamed.unwrap_or(name.clone()), interleaved.unwrap_or(stored.clone()));
        }
        tensors
    }

    /// llama.cpp rotates neighbouring dimensions in these architectures, so its converter reorders the rows.
    fn is_interleaved(&self) -> bool {
        matches!(self.architecture(), "llama" | "smollm3" | "mistral3")
    }

    fn in_layer(&self, name: &str, config: &Config, index: usize) -> Option<String> {
        let whole = match name {
            "attn_sinks.weight" => "self_attn.sinks",
            "ffn_down_exps.scale" => "mlp.gate.per_expert_scale",
            "layer_output_scale.weight" => "layer_scalar",
            "ssm_a" => "linear_attn.rates.weight",
            "ssm_dt.bias" => "linear_attn.dt_bias",
            _ => "",
        };
        if !whole.is_empty() {
            return Some(whole.to_owned());
        }
        let is_recurrent = matches!(config.layers.get(index)?.mixer, MixerConfig::Recurrent(_));
        let (part, kind) = name.rsplit_once('.')?;
        let part = match part {
            "attn_norm" => "input_layernorm",
            "attn_q" => "self_attn.q_proj",
            "attn_k" => "self_attn.k_proj",
            "attn_v" => "self_attn.v_proj",
            "attn_qkv" if is_recurrent => "linear_attn.in_proj_qkv",
            "attn_qkv" if !self.is_interleaved() => "self_attn.qkv_proj",
            "attn_q_norm" => "self_attn.q_norm",
            "attn_k_norm" => "self_attn.k_norm",
            "attn_output" => "self_attn.o_proj",
            "attn_gate" => "linear_attn.in_proj_z",
            "attn_qkv_gate" => "linear_attn.in_proj_qkv_z",
            "ssm_alpha" => "linear_attn.in_proj_a",
            "ssm_beta" => "linear_attn.in_proj_b",
            "ssm_beta_alpha" => "linear_attn.in_proj_b_a",
            "ssm_conv1d" => "linear_attn.conv1d",
            "ssm_norm" => "linear_attn.norm",
            "ssm_out" => "linear_attn.out_proj",
            "ffn_norm" if config.norms_outputs => "pre_feedforward_layernorm",
            "ffn_norm" | "post_attention_norm" => "post_attention_layernorm",
            "ffn_gate" => "mlp.gate_proj",
            "ffn_up" if self.architecture() == "phi3" => "mlp.gate_up_proj",
            "ffn_up" => "mlp.up_proj",
            "ffn_down" => "mlp.down_proj",
            "ffn_gate_inp" => "mlp.gate",
            "ffn_gate_exps" => "mlp.experts.gate_proj",
            "ffn_up_exps" => "mlp.experts.up_proj",
            "ffn_gate_up_exps" if !config.has_sinks => "mlp.experts.gate_up_proj",
            "ffn_down_exps" => "mlp.experts.down_proj",
            "ffn_gate_inp_shexp" => "mlp.shared_expert_gate",
            "ffn_gate_shexp" => "mlp.shared_expert.gate_proj",
            "ffn_up_shexp" => "mlp.shared_expert.up_proj",
            "ffn_down_shexp" => "mlp.shared_expert.down_proj",
            "post_ffw_norm" => "post_feedforward_layernorm",
            "post_ffw_norm_1" => "post_feedforward_layernorm_1",
            "post_ffw_norm_2" => "post_feedforward_layernorm_2",
            "pre_ffw_norm_2" => "pre_feedforward_layernorm_2",
            "inp_gate" => "per_layer_input_gate",
            "proj" => "per_layer_projection",
            "post_norm" => "post_per_layer_input_norm",
            _ => return None,
        };
        Some(format!("{part}.{kind}"))
    }
}

fn outside_layers(name: &str) -> Option<String> {
    let (layer, kind) = name.rsplit_once('.')?;
    let layer = match layer {
        "token_embd" => "model.embed_tokens",
        "output_norm" => "model.norm",
        "output" => "lm_head",
        "per_layer_token_embd" => "model.embed_tokens_per_layer",
        "per_layer_model_proj" => "model.per_layer_model_projection",
        "per_layer_proj_norm" => "model.per_layer_projection_norm",
        _ => return None,
    };
    Some(format!("{layer}.{kind}"))
}
