//! Launches the kernel of `pick.cu`.

use std::collections::HashMap;

use candle_core::{DType, Result, Tensor};
use rustc_hash::FxBuildHasher;

use super::Argument::{Float, Int};
use super::{Kernels, floats, grid, words};
use crate::pick::{Adjustment, Draw, Pick};

/// A mask of this many tokens fills most of the shared memory that every card gives a block.
pub(super) const MOST_TOKENS: usize = 44 * 1024 * 8;
/// The words of the kernel's `Pick`.
const PICK_WORDS: usize = 13;
const NONE: u32 = u32::MAX;

impl Kernels {
    /// The picks have been checked against the shape of `logits`.
    pub(crate) fn pick(&self, logits: &Tensor, cap: Option<f32>, picks: &[Pick<'_>], listed: usize) -> Result<Tensor> {
        // One upload holds the picks, and after them their adjustments and each distinct mask.
        let mut plan = vec![0; picks.len() * PICK_WORDS];
        let mut places = HashMap::<&[u32], u32, FxBuildHasher>::default();
        for (index, Pick { row, masks, draw, given, likeliest }) in picks.iter().enumerate() {
            let mut place = |mask| {
                *places.entry(mask).or_insert_with(|| {
                    plan.extend_from_slice(mask);
                    (plan.len() - mask.len()) as u32
                })
            };
            let [first_mask, second_mask] = masks.map_or([NONE; 2], |masks| masks.map(&mut place));
            let Draw { adjustments, temperature, top_k, top_p, min_p, noise } = draw;
            let fields: [u32; PICK_WORDS] = [
                *row as u32,
                first_mask,
                second_mask,
                given.unwrap_or(NONE),
                *likeliest as u32,
                plan.len() as u32,
                adjustments.len() as u32,
                top_k.map_or(NONE, |k| k.try_into().unwrap_or(NONE)),
                temperature.to_bits(),
                top_p.to_bits(),
                min_p.ln().to_bits(),
                *noise as u32,
                (*noise >> 32) as u32,
            ];
            plan[index * PICK_WORDS..][..PICK_WORDS].copy_from_slice(&fields);
            for Adjustment { token, penalty, bias } in adjustments {
                plan.extend([*token, penalty.to_bits(), bias.to_bits()]);
            }
        }

        let (width, columns) = (logits.dim(1)?, 4 + 2 * listed);
        let (plan, table) = (Tensor::new(plan, &self.device())?, self.output((picks.len(), columns), DType::F32)?);
        let arguments =
            [self.halves(logits), Int(width), Float(cap.unwrap_or(0.0)), words(&plan), Int(columns), floats(&table)];
        let mut shape = grid([picks.len(), 1, 1], [1024, 1]);
        shape.shared_mem_bytes = (width.div_ceil(32) * size_of::<u32>()) as u32;
        // SAFETY: each block has a pick and a row of the table, and a pick's row, masks and tokens fit the logits.
        unsafe { self.launch(&self.pick, shape, &arguments) }?;
        Ok(table)
    }
}
