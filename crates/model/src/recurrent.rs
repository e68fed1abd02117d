//! Gated DeltaNet, the recurrent layer of Qwen 3.5.
//!
//! In place of a key and a value for every token, each head has one matrix, its *memory*, that maps keys to values. A token
//! fades the memory, moves what it gives for the token's key towards the token's value, and reads it with the token's query.
//! Before that, a short convolution mixes each token with the last few.

use candle_core::{D, DType, Result, Tensor};

use crate::attention::Pass;
use crate::config::{Activation, RecurrentConfig};
use crate::linear::Linear;
use crate::ops::{Kernels, Norm, Ops};
use crate::weights::Weights;
use crate::{Config, ModelError, kernels};

/// Added to the square of a query's or a key's length.
pub(crate) const LENGTH_EPSILON: f32 = 1e-6;

/// What one layer remembers of a sequence, in `f32`. A pass makes new states, and never changes one.
#[derive(Clone, Debug)]
pub(crate) struct State {
    /// `(value heads, key size, value size)`.
    memory: Tensor,
    /// The convolution's last inputs.
    tail: Tensor,
}

pub(crate) struct RecurrentLayer {
    /// Its place among the recurrent layers.
    index: usize,
    /// Queries, keys, values, and the gates of the result.
    project: Linear,
    /// For each head how strongly a token writes, and then for each how much time passes.
    gates: Linear,
    rule: DeltaRule,
    norm: Norm,
    out: Linear,
}

pub(crate) struct DeltaRule {
    pub sizes: RecurrentConfig,
    /// `(taps, channels)`, with the oldest token's first.
    pub taps: Tensor,
    /// For each head, the logarithm of what is left of its memory after a unit of time.
    pub rates: Tensor,
    /// For each head, what is added to its time.
    pub offsets: Tensor,
}

impl RecurrentLayer {
    pub(crate) fn load(
        weights: &mut Weights<'_>,
        (config, sizes): (&Config, RecurrentConfig),
        layer: &str,
        index: usize,
    ) -> std::result::Result<Self, ModelError> {
        let name = |part: &str| format!("{layer}.linear_attn.{part}");
        let (hidden, heads, channels) = (config.hidden_size, sizes.value_heads, sizes.channels());
        // GGUF files hold the rates themselves.
        let rates = match weights.has(&name("rates")) {
            true => weights.numbers(&name("rates.weight"), &[heads])?,
            false => weights.numbers(&name("A_log"), &[heads])?.iter().map(|log| -log.exp()).collect(),
        };
        let offsets = weights.numbers(&name("dt_bias"), &[heads])?;
        let by_channel = weights.numbers(&name("conv1d.weight"), &[channels, sizes.taps])?;
        let taps =
            Vec::from_iter((0..sizes.taps).flat_map(|tap| by_channel[tap..].iter().step_by(sizes.taps).copied()));
        let rule = DeltaRule {
            sizes,
            taps: weights.vector(&taps, DType::F32)?.reshape(((), channels)).map_err(ModelError::compute)?,
            rates: weights.vector(&rates, DType::F32)?,
            offsets: weights.vector(&offsets, DType::F32)?,
        };
        let projections = [(name("in_proj_qkv"), channels), (name("in_proj_z"), sizes.values())];
        let projections = weights.whole_or(name("in_proj_qkv_z"), &projections);
        let gates = weights.whole_or(name("in_proj_b_a"), &[(name("in_proj_b"), heads), (name("in_proj_a"), heads)]);
        // This is the family's one norm that has no 1 added.
        let norm = weights.numbers(&name("norm.weight"), &[sizes.value_size])?;
        Ok(Self {
            index,
            project: weights.linear(&projections, hidden, false)?,
            gates: weights.exact_linear(&gates, hidden, false)?,
            rule,
            norm: weights.norm_of(norm)?,
            out: weights.linear(&[(name("out_proj"), hidden)], sizes.values(), false)?,
        })
    }

    /// Leaves each sequence's new states in its span.
    pub(crate) fn forward(&self, pass: &mut Pass<'_>, input: &Tensor) -> Result<Tensor> {
        let (ops, sizes) = (pass.ops, self.rule.sizes);
        let (projected, gates) = (self.project.forward(ops, input)?, self.gates.forward(ops, input)?);
        let (mixed, gates) =
            (projected.narrow(1, 0, sizes.channels())?.to_dtype(DType::F32)?, gates.to_dtype(DType::F32)?);
        let mut outputs = Vec::new();
        for span in &mut pass.spans {
            let mut state = span.cache.state(self.index).cloned().map_or_else(|| State::empty(ops, sizes), Ok)?;
            let mut start = span.positions.start;
            for (stop, states) in &mut span.states {
                let (first, count) = (span.first_row + start - span.positions.start, *stop - start);
                let history = Tensor::cat(&[state.tail, mixed.narrow(0, first, count)?.contiguous()?], 0)?;
                let (output, memory) =
                    self.rule.run(ops, [&history, &gates.narrow(0, first, count)?, &state.memory])?;
                state = State { memory, tail: history.narrow(0, count, sizes.taps - 1)?.force_contiguous()? };
                states.push(state.clone());
                outputs.push(output);
                start = *stop;
            }
        }
        let by_head = Tensor::cat(&outputs, 0)?.to_dtype(ops.activations)?.reshape(((), sizes.value_size))?;
        let normed = ops.norm(&by_head, &self.norm)?.reshape(((), sizes.values()))?;
        let gated = ops.gate_by(&projected.narrow(1, sizes.channels(), sizes.values())?, &normed, Activation::Silu)?;
        self.out.forward(ops, &gated)
    }
}

impl State {
    fn empty(ops: &Ops, sizes: RecurrentConfig) -> Result<Self> {
        Ok(Self {
            memory: Tensor::zeros((sizes.value_heads, sizes.key_size, sizes.value_size), DType::F32, &ops.device)?,
            tail: Tensor::zeros((sizes.taps - 1, sizes.channels()), DType::F32, &ops.device)?,
        })
    }
}

impl DeltaRule {
    /// Takes the convolution's inputs with its tail before them, the tokens' gates, and the memory. Gives each token's
    /// result, and the memory after the last.
    fn run(&self, ops: &Ops, inputs: [&Tensor; 3]) -> Result<(Tensor, Tensor)> {
        match ops.kernels {
            Kernels::Cpu(isa) => kernels::recurrent::run(isa, self, inputs),
            _ => self.on_stock_ops(inputs),
        }
    }

    fn on_stock_ops(&self, [history, gates, memory]: [&Tensor; 3]) -> Result<(Tensor, Tensor)> {
        let (sizes, tokens, heads) = (self.sizes, gates.dim(0)?, self.sizes.value_heads);
        let tap = |tap: usize| history.narrow(0, tap, tokens)?.broadcast_mul(&self.taps.get(tap)?);
        let mixed = (1..sizes.taps).try_fold(tap(0)?, |sum, later| sum + tap(later)?)?.silu()?;

        let key_heads = Tensor::from_iter((0..heads).map(|head| sizes.key_head_of(head) as u32), gates.device())?;
        let unit = |start: usize| {
            let vectors = mixed.narrow(1, start, sizes.keys())?.reshape((tokens, (), 1, sizes.key_size))?;
            let lengths = (vectors.sqr()?.sum_keepdim(D::Minus1)? + f64::from(LENGTH_EPSILON))?.sqrt()?;
            vectors.broadcast_div(&lengths)?.index_select(&key_heads, 1)
        };
        let (queries, keys) = ((unit(0)? / (sizes.key_size as f64).sqrt())?, unit(sizes.keys())?);
        let values = mixed.narrow(1, 2 * sizes.keys(), sizes.values())?.reshape((tokens, heads, 1, ()))?;
        let strengths =
            candle_nn::ops::sigmoid(&gates.narrow(1, 0, heads)?.contiguous()?)?.reshape((tokens, heads, 1, 1))?;
        let times = gates.narrow(1, heads, heads)?.broadcast_add(&self.offsets)?;
        let times = (times.relu()? + (times.abs()?.neg()?.exp()? + 1.0)?.log()?)?;
        let decays = times.broadcast_mul(&self.rates)?.exp()?.reshape((tokens, heads, 1, 1))?;

        let (mut memory, mut outputs) = (memory.clone(), Vec::new());
        for token in 0..tokens {
            let (key, faded) = (keys.get(token)?, memory.broadcast_mul(&decays.get(token)?)?);
            let delta = (values.get(token)? - key.matmul(&faded)?)?.broadcast_mul(&strengths.get(token)?)?;
            memory = (faded + key.reshape((heads, (), 1))?.matmul(&delta)?)?;
            outputs.push(queries.get(token)?.matmul(&memory)?.reshape((1, ()))?);
        }
        Ok((Tensor::cat(&outputs, 0)?, memory))
    }
}
