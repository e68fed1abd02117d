//! Takes apart the tensors that hold all of a layer's experts, so that each expert is an MLP like any other.

use std::collections::BTreeMap;

use super::{Format, Stored};

/// With `alternates`, as in gpt-oss on the hub, the rows of gate and up take turns, and matrices of floats are transposed.
/// A tensor that is no stack of `count` stays as it is, and is refused when nobody takes it.
pub(super) fn unstack(tensors: BTreeMap<String, Stored>, count: usize, alternates: bool) -> BTreeMap<String, Stored> {
    let mut all = BTreeMap::new();
    for (name, stack) in tensors {
        let (layer, rest) = name.split_once(".experts.").unwrap_or_default();
        let bias = rest.strip_suffix("_bias").or(rest.strip_suffix(".bias"));
        let (part, kind, rank) = bias.map_or((rest.trim_end_matches(".weight"), "weight", 3), |part| (part, "bias", 2));
        let is_stack = stack.shape.len() == rank && stack.shape[0] == count && !stack.shape.contains(&0);
        if !is_stack || !["gate_up_proj", "gate_proj", "up_proj", "down_proj"].contains(&part) {
            all.insert(name, stack);
            continue;
        }
        for expert in 0..count {
            let own = stack.unstacked(expert, alternates && rank == 3 && stack.format != Format::Mxfp4);
            let name = |part| format!("{layer}.experts.{expert}.{part}.{kind}");
            if alternates && part == "gate_up_proj" && own.rows().is_multiple_of(2) {
                let half = |(first, part)| (name(part), own.runs(own.rows() / 2, first, 1, 2));
                all.extend([(0, "gate_proj"), (1, "up_proj")].map(half));
            } else {
                all.insert(name(part), own);
            }
        }
    }
    all
}
