//! Reads the rotary positions of a config, in the older spelling (`rope_theta`, `rope_scaling`) or the newer one
//! (`rope_parameters`).

use std::f32::consts::TAU;

use serde_json::{Map, Value};

use super::family::Family;
use super::fields::{Fault, Fields};
use crate::rope::Rope;

const ORIGINAL: &str = "original_max_position_embeddings";
const GROWTH: &str = "llama_4_scaling_beta";

/// The rotation of a layer's heads. In Gemma, that of a layer that `slides` differs.
pub(super) fn read(family: Family, fields: &Value, head_size: usize, slides: bool) -> Result<Rope, Fault> {
    let (default, scaling) = (family.default_rope(), &fields["rope_scaling"]);
    let given = &fields["rope_parameters"];
    let parameters = if given.is_null() && scaling.is_null() { &default } else { given };
    let is_by_type = family.is_gemma() && parameters.get("rope_type").is_none();
    let (theta, sections) = match (family.is_gemma() && slides, is_by_type) {
        (true, _) => ("rope_local_base_freq", [&parameters["sliding_attention"], &Value::Null]),
        (false, true) => ("rope_theta", [&parameters["full_attention"], scaling]),
        (false, false) => ("rope_theta", [parameters, scaling]),
    };
    let name = if scaling.is_null() { "rope_parameters" } else { "rope_scaling" };
    let outside = [("rope_theta", theta), ("partial_rotary_factor", "partial_rotary_factor")];
    let mut settings = Map::from_iter(outside.map(|(inner, outer)| (inner.to_owned(), fields[outer].clone())));
    for section in sections.into_iter().filter(|section| !section.is_null()) {
        settings.extend(section.as_object().cloned().ok_or_else(|| Fault::not_implemented(name, section))?);
    }
    rope(family, Fields(fields), name, Fields(&settings.into()), head_size)
}

fn rope(family: Family, config: Fields<'_>, name: &str, settings: Fields<'_>, head_size: usize) -> Result<Rope, Fault> {
    let refuse = |key: &str| Fault::not_implemented(&format!("{key} in {name}"), &settings.0[key]);
    let share = settings.positive("partial_rotary_factor")?.unwrap_or(1.0);
    let is_proportional = settings.0["rope_type"] == "proportional";
    if share > 1.0 || (share < 1.0 && family != Family::Phi3 && !family.is_hybrid() && !is_proportional) {
        return Err(Fault::not_implemented("partial_rotary_factor", &settings.0["partial_rotary_factor"]));
    }
    let turning = (head_size as f32 * share) as usize;
    let size = if is_proportional { head_size } else { turning };
    if size == 0 || !size.is_multiple_of(2) {
        return Err(Fault::Damaged(format!(
            "its heads rotate {size} dimensions, and rotary positions need an even number"
        )));
    }
    let theta = settings.positive("rope_theta")?.unwrap_or(10_000.0);
    let mut rope = Rope::new(theta, size);
    if family == Family::Ministral3 && settings.0[GROWTH] != 0.0 {
        rope.query_growth = settings.positive(GROWTH)?.zip(config.size(ORIGINAL)?.or(settings.size(ORIGINAL)?));
    }

    let kind_key = if settings.0["rope_type"].is_null() { "type" } else { "rope_type" };
    let kind = &settings.0[kind_key];
    let understood: &[&str] = match kind.as_str() {
        _ if kind.is_null() || kind == "default" => &[],
        // The frequencies are those of a whole head, and the slowest pairs stand still.
        Some("proportional") => {
            let factor = settings.positive("factor")?.unwrap_or(1.0);
            rope.frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
            rope.frequencies[turning / 2..].fill(0.0);
            &["factor"]
        }
        Some("linear") => {
            let factor = settings.required("factor", Fields::positive)?;
            rope.frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
            &["factor"]
        }
        Some("llama3") => {
            stretch_long_waves(&mut rope, settings)?;
            &["factor", "low_freq_factor", "high_freq_factor"]
        }
        Some("yarn") => {
            apply_yarn(&mut rope, theta, config, settings)?;
            &["factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate"]
        }
        Some("longrope" | "su") => {
            apply_longrope(&mut rope, config, settings)?;
            &["factor", "attention_factor", "short_factor", "long_factor"]
        }
        _ => return Err(refuse(kind_key)),
    };
    let common = ["type", "rope_type", "rope_theta", "partial_rotary_factor", ORIGINAL];
    let own: &[&str] = match family {
        Family::Ministral3 => &[GROWTH, "max_position_embeddings"],
        // These share out the pairs among an image's axes. In a text, every axis has the same position.
        Family::Qwen35 | Family::Qwen35Moe => &["mrope_section", "mrope_interleaved"],
        _ => &[],
    };
    let mut given = settings.0.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    match given.find(|(key, _)| !common.iter().chain(own).chain(understood).any(|known| known == key)) {
        Some((key, _)) => Err(refuse(key)),
        None => Ok(rope),
    }
}

/// Llama 3 slows the waves that turn less than `low_freq_factor` times in the original context, and eases in between.
fn stretch_long_waves(rope: &mut Rope, settings: Fields<'_>) -> Result<(), Fault> {
    let number = |name| settings.required(name, Fields::positive);
    let (factor, low, high) = (number("factor")?, number("low_freq_factor")?, number("high_freq_factor")?);
    let context = number("original_max_position_embeddings")?;
    for frequency in &mut rope.frequencies {
        let turns = context * *frequency / TAU;
        let kept = if turns >= high { 1.0 } else { (turns - low).max(0.0) / (high - low).max(f32::MIN_POSITIVE) };
        *frequency *= kept + (1.0 - kept) / factor;
    }
    Ok(())
}

/// YaRN keeps the waves that turn more than `beta_fast` times in the original context, slows those that turn less than
/// `beta_slow` times, and eases in between by dimension.
fn apply_yarn(rope: &mut Rope, theta: f32, config: Fields<'_>, settings: Fields<'_>) -> Result<(), Fault> {
    let longest = config.required("max_position_embeddings", Fields::positive)?;
    let original = config.positive(ORIGINAL)?.or(settings.positive(ORIGINAL)?).unwrap_or(longest);
    let factor = settings.positive("factor")?.unwrap_or(longest / original);
    let gain = |weight: f32| 1.0 + 0.1 * weight * factor.max(1.0).ln();
    let weights = settings.positive("mscale")?.zip(settings.positive("mscale_all_dim")?);
    rope.amplitude =
        settings.positive("attention_factor")?.unwrap_or(weights.map_or(gain(1.0), |(own, all)| gain(own) / gain(all)));

    let pairs = rope.frequencies.len() as f32;
    let pair_with = |turns: f32| pairs * (original / (turns * TAU)).ln() / theta.ln();
    let (low, high) = (
        pair_with(settings.positive("beta_fast")?.unwrap_or(32.0)),
        pair_with(settings.positive("beta_slow")?.unwrap_or(1.0)),
    );
    let (low, high) = if settings.flag("truncate")?.unwrap_or(true) { (low.floor(), high.ceil()) } else { (low, high) };
    let (low, high) = (low.max(0.0), high.min(2.0 * pairs - 1.0));
    for (pair, frequency) in rope.frequencies.iter_mut().enumerate() {
        let slowed = ((pair as f32 - low) / if high == low { 0.001 } else { high - low }).clamp(0.0, 1.0);
        *frequency *= 1.0 - slowed + slowed / factor;
    }
    Ok(())
}

/// LongRoPE has one set of factors for sequences within the original context, and another for longer ones.
fn apply_longrope(rope: &mut Rope, config: Fields<'_>, settings: Fields<'_>) -> Result<(), Fault> {
    let original = config.size(ORIGINAL)?.map_or_else(|| settings.required(ORIGINAL, Fields::size), Ok)?;
    let longest = config.required("max_position_embeddings", Fields::size)?;
    let factor = settings.positive("factor")?.unwrap_or(longest as f32 / original as f32);
    let amplitude = (1.0 + factor.max(1.0).ln() / (original as f32).ln()).sqrt();
    rope.amplitude = settings.positive("attention_factor")?.unwrap_or(amplitude);
    let mut long = rope.clone();
    long.slow_down(&settings.required("long_factor", Fields::positives)?).map_err(Fault::Damaged)?;
    rope.long = Some((original, long.frequencies));
    rope.slow_down(&settings.required("short_factor", Fields::positives)?).map_err(Fault::Damaged)
}
