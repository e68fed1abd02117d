//! The sizes of the parts that only some families have: experts, and recurrent layers.

use super::family::Family;
use super::fields::{Fault, Fields};

#[derive(Clone, Copy, Debug)]
pub(crate) struct ExpertsConfig {
    pub count: usize,
    /// How many a token goes through.
    pub chosen: usize,
    pub inner_size: usize,
    /// That of one more expert, which every token goes through.
    pub shared_size: Option<usize>,
    /// Whether the weights of the chosen ones add up to 1.
    pub normalises: bool,
    /// In gpt-oss the router and the experts have biases, and the hub's files alternate the rows of gate and up.
    pub has_biases: bool,
    /// Whether the config says that they are stored in MXFP4.
    pub is_mxfp4: bool,
}

impl ExpertsConfig {
    pub(super) fn read(family: Family, fields: Fields<'_>) -> Result<Self, Fault> {
        let size = |name| fields.required(name, Fields::size);
        let count = fields.size("num_local_experts")?.map_or_else(|| size("num_experts"), Ok)?;
        let chosen = size(if family == Family::Gemma4 { "top_k_experts" } else { "num_experts_per_tok" })?;
        if chosen > count {
            return Err(Fault::Damaged(format!("a token cannot go through {chosen} of {count} experts")));
        }
        Ok(Self {
            count,
            chosen,
            inner_size: size(if family == Family::GptOss { "intermediate_size" } else { "moe_intermediate_size" })?,
            shared_size: (family == Family::Qwen35Moe).then(|| size("shared_expert_intermediate_size")).transpose()?,
            normalises: family != Family::Qwen3Moe || fields.required("norm_topk_prob", Fields::flag)?,
            has_biases: family == Family::GptOss,
            is_mxfp4: !fields.0["quantization_config"].is_null(),
        })
    }
}

/// The sizes of a Gated DeltaNet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecurrentConfig {
    pub key_heads: usize,
    pub key_size: usize,
    pub value_heads: usize,
    pub value_size: usize,
    /// The tokens that its convolution spans.
    pub taps: usize,
    /// Whether the value heads take the key heads in turn, as in GGUF files. On the hub, neighbours share one.
    pub is_tiled: bool,
}

impl RecurrentConfig {
    pub(super) fn read(fields: Fields<'_>) -> Result<Self, Fault> {
        let size = |name| fields.required(name, Fields::size);
        let (key_heads, value_heads) = (size("linear_num_key_heads")?, size("linear_num_value_heads")?);
        if !value_heads.is_multiple_of(key_heads) {
            return Err(Fault::Damaged(format!("{value_heads} value heads cannot share {key_heads} key heads")));
        }
        let (key_size, value_size) = (size("linear_key_head_dim")?, size("linear_value_head_dim")?);
        match size("linear_conv_kernel_dim")? {
            1 => Err(Fault::not_implemented("linear_conv_kernel_dim", &1.into())),
            taps => Ok(Self { key_heads, key_size, value_heads, value_size, taps, is_tiled: false }),
        }
    }

    /// The numbers in a token's keys, and so in its queries.
    pub(crate) fn keys(self) -> usize {
        self.key_heads * self.key_size
    }

    pub(crate) fn values(self) -> usize {
        self.value_heads * self.value_size
    }

    /// Queries, keys and values together.
    pub(crate) fn channels(self) -> usize {
        2 * self.keys() + self.values()
    }

    pub(crate) fn key_head_of(self, value_head: usize) -> usize {
        if self.is_tiled { value_head % self.key_heads } else { value_head / (self.value_heads / self.key_heads) }
    }

    /// The numbers in one layer's state.
    pub(crate) fn state_size(self) -> usize {
        self.values() * self.key_size + (self.taps - 1) * self.channels()
    }
}
