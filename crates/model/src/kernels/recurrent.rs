//! The convolution and the delta rule of a [recurrent layer](crate::recurrent), for some tokens of one sequence.

use candle_core::{Result, Tensor};

use super::floats;
use super::rows::{dot, exp, for_each_part};
use super::simd::Isa;
use crate::config::RecurrentConfig;
use crate::recurrent::{DeltaRule, LENGTH_EPSILON};

/// See [`DeltaRule::run`].
pub(crate) fn run(isa: Isa, rule: &DeltaRule, inputs: [&Tensor; 3]) -> Result<(Tensor, Tensor)> {
    let (sizes, [history, gates, memory]) = (rule.sizes, inputs);
    let (tokens, device, shape) = (gates.dim(0)?, gates.device(), memory.shape());
    let held = [history, gates, memory, &rule.taps, &rule.rates, &rule.offsets].map(Tensor::storage_and_layout);
    let slices = held.iter().map(|(storage, layout)| floats(storage, layout)).collect::<Result<Vec<_>>>()?;
    let [history, gates, memory, taps, rates, offsets] = std::array::from_fn(|index| slices[index]);

    let mixed = convolve(isa, sizes, history, taps);
    let (head_numbers, mut by_head) = (sizes.key_size * sizes.value_size, vec![0.0; tokens * sizes.values()]);
    let mut next = vec![0.0; memory.len()];
    for_each_part(
        isa,
        memory.len(),
        next.chunks_mut(head_numbers).zip(by_head.chunks_mut(tokens * sizes.value_size)).enumerate(),
        #[inline(always)]
        |(head, (own, outputs))| {
            own.copy_from_slice(&memory[head * head_numbers..][..head_numbers]);
            let mut delta = vec![0.0; sizes.value_size];
            let rows = mixed.chunks(sizes.channels()).zip(gates.chunks(2 * sizes.value_heads));
            for ((row, gates), output) in rows.zip(outputs.chunks_mut(sizes.value_size)) {
                let key_start = sizes.key_head_of(head) * sizes.key_size;
                let time = gates[sizes.value_heads + head] + offsets[head];
                let step = Step {
                    query: &row[key_start..][..sizes.key_size],
                    key: &row[sizes.keys() + key_start..][..sizes.key_size],
                    value: &row[2 * sizes.keys() + head * sizes.value_size..][..sizes.value_size],
                    strength: (1.0 + exp(-gates[head])).recip(),
                    decay: exp(rates[head] * (time.max(0.0) + (-time.abs()).exp().ln_1p())),
                };
                step.apply(own, &mut delta, output);
            }
        },
    );
    let outputs = Tensor::from_vec(by_head, (sizes.value_heads, tokens, sizes.value_size), device)?;
    Ok((outputs.transpose(0, 1)?.reshape((tokens, ()))?, Tensor::from_vec(next, shape, device)?))
}

/// The queries, keys and values of each token, with the queries and keys at their lengths.
fn convolve(isa: Isa, sizes: RecurrentConfig, history: &[f32], taps: &[f32]) -> Vec<f32> {
    let channels = sizes.channels();
    let mut mixed = vec![0.0; history.len() - (sizes.taps - 1) * channels];
    for_each_part(
        isa,
        mixed.len(),
        mixed.chunks_mut(channels).enumerate(),
        #[inline(always)]
        |(token, row)| {
            for (inputs, weights) in history[token * channels..].chunks(channels).zip(taps.chunks(channels)) {
                row.iter_mut()
                    .zip(inputs.iter().zip(weights))
                    .for_each(|(sum, (input, weight))| *sum += input * weight);
            }
            for value in row.iter_mut() {
                *value /= 1.0 + exp(-*value);
            }
            for (head, values) in row[..2 * sizes.keys()].chunks_mut(sizes.key_size).enumerate() {
                let length = if head < sizes.key_heads { (sizes.key_size as f32).sqrt().recip() } else { 1.0 };
                let factor = length / (dot(values, values) + LENGTH_EPSILON).sqrt();
                values.iter_mut().for_each(|value| *value *= factor);
            }
        },
    );
    mixed
}

/// One token in one head.
struct Step<'a> {
    query: &'a [f32],
    key: &'a [f32],
    value: &'a [f32],
    strength: f32,
    decay: f32,
}

impl Step<'_> {
    /// `memory` has a row for each dimension of a key. `output` starts as zeros.
    #[inline(always)]
    fn apply(&self, memory: &mut [f32], delta: &mut [f32], output: &mut [f32]) {
        delta.fill(0.0);
        for (row, key) in memory.chunks_exact(delta.len()).zip(self.key) {
            delta.iter_mut().zip(row).for_each(|(recalled, held)| *recalled += key * held);
        }
        for (delta, value) in delta.iter_mut().zip(self.value) {
            *delta = (value - self.decay * *delta) * self.strength;
        }
        for (row, (key, query)) in memory.chunks_exact_mut(delta.len()).zip(self.key.iter().zip(self.query)) {
            for ((held, delta), output) in row.iter_mut().zip(&*delta).zip(&mut *output) {
                *held = *held * self.decay + key * delta;
                *output += query * *held;
            }
        }
    }
}
