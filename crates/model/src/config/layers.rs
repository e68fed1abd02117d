//! Describes each layer: what mixes its tokens, and what its feed-forward part is.

use serde_json::Value;

use super::attention::{self, AttentionKind};
use super::family::Family;
use super::fields::{Fault, Fields};

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerConfig {
    pub mixer: MixerConfig,
    /// The inner size of its MLP. A layer with experts may have none.
    pub mlp: Option<usize>,
    pub has_experts: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MixerConfig {
    Attention(AttentionPlace),
    /// Its place among the recurrent layers.
    Recurrent(usize),
}

/// Where a layer's keys and values are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttentionPlace {
    /// Its place among the kinds.
    pub kind: usize,
    /// Which of that kind's stores it reads.
    pub store: usize,
    /// Whether an earlier layer fills that store, so that this one has only queries.
    pub is_shared: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum LayerType {
    Full,
    Sliding,
    Recurrent,
}

pub(super) fn read(family: Family, fields: Fields<'_>) -> Result<(Vec<LayerConfig>, Vec<AttentionKind>), Fault> {
    let has_switch = matches!(family, Family::Qwen2 | Family::Qwen3 | Family::Qwen3Moe | Family::SmolLm3);
    let is_off = has_switch && fields.flag("use_sliding_window")? != Some(true);
    let window = if is_off { None } else { fields.size("sliding_window")? };
    let count = fields.required("num_hidden_layers", Fields::size)?;
    let rotates = rotating(family, fields, count)?;
    let first_shared = count.saturating_sub(fields.count("num_kv_shared_layers")?.unwrap_or(0));

    let (mut layers, mut kinds, mut recurrent) = (Vec::new(), Vec::<AttentionKind>::new(), 0);
    for (layer, layer_type) in types(family, fields, &rotates, window.is_some())?.into_iter().enumerate() {
        let is_shared = layer >= first_shared;
        let mixer = if layer_type == LayerType::Recurrent {
            recurrent += 1;
            MixerConfig::Recurrent(recurrent - 1)
        } else {
            let window = window.filter(|_| layer_type == LayerType::Sliding);
            let own = attention::read(family, fields, layer, window, rotates[layer])?;
            MixerConfig::Attention(place_among(&mut kinds, own, is_shared)?)
        };
        let has_experts = has_experts(family, fields, layer)?;
        let mut mlp = None;
        if !has_experts || family == Family::Gemma4 {
            let is_doubled = is_shared && fields.flag("use_double_wide_mlp")? == Some(true);
            mlp = Some(fields.required("intermediate_size", Fields::size)? * if is_doubled { 2 } else { 1 });
        }
        layers.push(LayerConfig { mixer, mlp, has_experts });
    }
    Ok((layers, kinds))
}

/// A layer that shares reads the last store of its kind.
fn place_among(kinds: &mut Vec<AttentionKind>, own: AttentionKind, is_shared: bool) -> Result<AttentionPlace, Fault> {
    let known = kinds.iter().position(|known| AttentionKind { stores: 0, ..known.clone() } == own);
    let kind = known.unwrap_or(kinds.len());
    if known.is_none() {
        kinds.push(own);
    }
    kinds[kind].stores += usize::from(!is_shared);
    let store = kinds[kind].stores.checked_sub(1);
    let store =
        store.ok_or_else(|| Fault::Damaged("num_kv_shared_layers leaves a layer no keys to share".to_owned()))?;
    Ok(AttentionPlace { kind, store, is_shared })
}

fn has_experts(family: Family, fields: Fields<'_>, layer: usize) -> Result<bool, Fault> {
    Ok(match family {
        Family::Qwen3Moe => {
            let is_dense = fields.0["mlp_only_layers"].as_array().is_some_and(|dense| dense.contains(&layer.into()));
            !is_dense && (layer + 1).is_multiple_of(fields.required("decoder_sparse_step", Fields::size)?)
        }
        Family::Gemma4 => fields.flag("enable_moe_block")? == Some(true),
        _ => matches!(family, Family::Qwen35Moe | Family::GptOss),
    })
}

/// Despite its name, SmolLM3's `no_rope_layers` has a 1 for a layer that rotates.
fn rotating(family: Family, fields: Fields<'_>, count: usize) -> Result<Vec<bool>, Fault> {
    let period =
        if family == Family::SmolLm3 { fields.required("no_rope_layer_interval", Fields::size)? } else { usize::MAX };
    let listed =
        each_layer(fields, "no_rope_layers", count, |flag| flag.as_u64().map(|flag| flag != 0).or(flag.as_bool()))?;
    Ok(listed.unwrap_or_else(|| (1..=count).map(|layer| layer % period != 0).collect()))
}

fn types(family: Family, fields: Fields<'_>, rotates: &[bool], has_window: bool) -> Result<Vec<LayerType>, Fault> {
    let listed = each_layer(fields, "layer_types", rotates.len(), |name| match name.as_str()? {
        "full_attention" => Some(LayerType::Full),
        "sliding_attention" => has_window.then_some(LayerType::Sliding),
        "linear_attention" => family.is_hybrid().then_some(LayerType::Recurrent),
        _ => None,
    })?;
    let usual = |layer: usize| {
        let is_between = |name| Ok::<_, Fault>(!(layer + 1).is_multiple_of(fields.required(name, Fields::size)?));
        let slides = match family {
            _ if family.is_hybrid() && is_between("full_attention_interval")? => return Ok(LayerType::Recurrent),
            Family::SmolLm3 => !rotates[layer],
            Family::Qwen2 | Family::Qwen3 => layer >= fields.required("max_window_layers", Fields::count)?,
            Family::Gemma3 | Family::Gemma4 | Family::GptOss => is_between("sliding_window_pattern")?,
            _ => true,
        };
        Ok(if slides && has_window { LayerType::Sliding } else { LayerType::Full })
    };
    let mut types = listed.map_or_else(|| (0..rotates.len()).map(usual).collect::<Result<Vec<_>, Fault>>(), Ok)?;
    if family == Family::Gemma4 {
        types[rotates.len() - 1] = LayerType::Full;
    }
    Ok(types)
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
