//! Describes one layer's attention: its heads, how far back they look, and how they rotate.

use serde_json::{Value, json};

use super::family::Family;
use super::fields::{Fault, Fields};
use super::rope;
use crate::rope::Rope;

/// What some layers' attention has in common, and a pass prepares once for them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AttentionKind {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    /// What a score is multiplied by.
    pub scale: f32,
    pub rope: Rope,
    /// With one, a token sees only so many of the last tokens, itself included.
    pub window: Option<usize>,
    /// How many layers of this kind store keys and values.
    pub stores: usize,
}

impl AttentionKind {
    /// The numbers that a store holds for one token.
    pub(crate) fn slot_size(&self) -> usize {
        2 * self.kv_heads * self.head_size
    }
}

pub(super) fn read(
    family: Family,
    fields: Fields<'_>,
    layer: usize,
    window: Option<usize>,
    rotates: bool,
) -> Result<AttentionKind, Fault> {
    let own = if family == Family::Gemma4 { own_sizes(fields, layer, window.is_some())? } else { Value::Null };
    let size = |name| Ok::<_, Fault>(Fields(&own).size(name)?.or(fields.size(name)?));
    let heads = fields.required("num_attention_heads", Fields::size)?;
    let kv_heads = size("num_key_value_heads")?.unwrap_or(heads);
    if !heads.is_multiple_of(kv_heads) {
        return Err(Fault::Damaged(format!("{heads} attention heads cannot share {kv_heads} key-value heads")));
    }
    let head_size = size("head_dim")?.unwrap_or(fields.required("hidden_size", Fields::size)? / heads);
    let rope = rope::read(family, fields.0, head_size, window.is_some())?;
    Ok(AttentionKind {
        heads,
        kv_heads,
        head_size,
        scale: fields.positive("query_pre_attn_scalar")?.unwrap_or(head_size as f32).sqrt().recip(),
        rope: if rotates { rope } else { rope.still() },
        window,
        stores: 0,
    })
}

/// Gemma 4's layers without a window have other heads. Newer configs list them by layer, with zeros before its number.
fn own_sizes(fields: Fields<'_>, layer: usize, slides: bool) -> Result<Value, Fault> {
    let Some(listed) = fields.0["per_layer_config"].as_object() else {
        let kv_heads = fields.size("num_global_key_value_heads")?.filter(|_| fields.0["attention_k_eq_v"] == true);
        let global = json!({"head_dim": fields.0["global_head_dim"], "num_key_value_heads": kv_heads});
        return Ok(if slides { Value::Null } else { global });
    };
    let own = listed.iter().find(|(number, _)| number.parse() == Ok(layer)).map_or(&Value::Null, |(_, own)| own);
    let mut given = own.as_object().into_iter().flatten();
    match given.find(|(name, _)| !["head_dim", "num_key_value_heads"].contains(&name.as_str())) {
        Some((name, value)) => Err(Fault::not_implemented(&format!("{name} in per_layer_config"), value)),
        None => Ok(own.clone()),
    }
}
