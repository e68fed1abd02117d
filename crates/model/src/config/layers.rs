//! Describes each layer: how far back its attention looks, and how that rotates.

use serde_json::Value;

use super::family::Family;
use super::fields::{Fault, Fields};
use super::rope;
use crate::rope::Rope;

/// What some layers' attention has in common, and a pass prepares once for them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AttentionKind {
    pub rope: Rope,
    /// With one, a token sees only so many of the last tokens, itself included.
    pub window: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerConfig {
    /// Its place among the kinds.
    pub attention: usize,
}

pub(super) fn read(
    family: Family,
    fields: Fields<'_>,
    head_size: usize,
) -> Result<(Vec<LayerConfig>, Vec<AttentionKind>), Fault> {
    let (rope, sliding_rope) = rope::read(family, fields.0, head_size)?;
    let window = match family {
        Family::Qwen2 | Family::Qwen3 | Family::SmolLm3 if fields.flag("use_sliding_window")? != Some(true) => None,
        _ => fields.size("sliding_window")?,
    };
    let count = fields.required("num_hidden_layers", Fields::size)?;
    let rotates = rotating(family, fields, count)?;
    let (mut layers, mut kinds) = (Vec::new(), Vec::new());
    for (slides, &rotates) in sliding(family, fields, &rotates, window.is_some())?.into_iter().zip(&rotates) {
        let rope = sliding_rope.as_ref().filter(|_| slides).unwrap_or(&rope);
        let kind = AttentionKind {
            rope: if rotates { rope.clone() } else { rope.still() },
            window: window.filter(|_| slides),
        };
        if !kinds.contains(&kind) {
            kinds.push(kind.clone());
        }
        layers.push(LayerConfig { attention: kinds.iter().take_while(|known| **known != kind).count() });
    }
    Ok((layers, kinds))
}

/// Despite its name, SmolLM3's `no_rope_layers` has a 1 for a layer that rotates.
fn rotating(family: Family, fields: Fields<'_>, count: usize) -> Result<Vec<bool>, Fault> {
    let period =
        if family == Family::SmolLm3 { fields.required("no_rope_layer_interval", Fields::size)? } else { usize::MAX };
    let listed = each_layer(fields, "no_rope_layers", count, |flag| flag.as_u64().map(|flag| flag != 0))?;
    Ok(listed.unwrap_or_else(|| (1..=count).map(|layer| layer % period != 0).collect()))
}

fn sliding(family: Family, fields: Fields<'_>, rotates: &[bool], has_window: bool) -> Result<Vec<bool>, Fault> {
    let listed = each_layer(fields, "layer_types", rotates.len(), |kind| match kind.as_str()? {
        "full_attention" => Some(false),
        "sliding_attention" => has_window.then_some(true),
        _ => None,
    })?;
    let (first, period) = match (listed, family) {
        (Some(listed), _) => return Ok(listed),
        (_, Family::SmolLm3) => return Ok(rotates.iter().map(|rotates| has_window && !rotates).collect()),
        (_, Family::Qwen2 | Family::Qwen3) => (fields.required("max_window_layers", Fields::count)?, usize::MAX),
        (_, Family::Gemma3) => (0, fields.required("sliding_window_pattern", Fields::size)?),
        _ => (0, usize::MAX),
    };
    Ok((0..rotates.len()).map(|layer| has_window && layer >= first && (layer + 1) % period != 0).collect())
}

/// A field that lists something for each layer.
fn each_layer<T>(
    fields: Fields<'_>,
    name: &str,
    count: usize,
    read: impl Fn(&Value) -> Option<T>,
) -> Result<Option<Vec<T>>, Fault> {
    let read = |item| read(item).ok_or_else(|| Fault::not_implemented(&format!("one of {name}"), item));
    match &fields.0[name] {
        Value::Null | Value::Bool(false) => Ok(None),
        Value::Array(items) if items.len() == count => items.iter().map(read).collect::<Result<_, _>>().map(Some),
        _ => Err(Fault::Damaged(format!("{name} does not list {count} layers"))),
    }
}
