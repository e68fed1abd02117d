//! The part of a layer that takes each token by itself: an MLP, a choice among many, or both side by side.

use std::collections::BTreeMap;

use candle_core::{DType, Tensor};
use rayon::prelude::*;

use crate::config::{Activation, ExpertsConfig, LayerConfig};
use crate::linear::Linear;
use crate::ops::{Norm, Ops};
use crate::weights::Weights;
use crate::{Config, ModelError};

pub(crate) enum FeedForward {
    Dense(Mlp),
    Sparse(Experts),
    /// Gemma 4's experts take the states with norms of their own.
    Both(Box<Both>),
}

pub(crate) struct Both {
    mlp: Mlp,
    experts: Experts,
    before_router: Norm,
    before_experts: Norm,
    after_mlp: Norm,
    after_experts: Norm,
}

pub(crate) struct Mlp {
    gate_up: Linear,
    down: Linear,
    activation: Activation,
}

pub(crate) struct Experts {
    config: ExpertsConfig,
    /// A score for each expert. A shared expert comes last in both.
    router: Linear,
    experts: Vec<Mlp>,
    /// What each expert's result is also multiplied by.
    scales: Option<Vec<f32>>,
}

impl FeedForward {
    pub(crate) fn load(
        weights: &mut Weights<'_>,
        config: &Config,
        layer: &str,
        described: &LayerConfig,
    ) -> Result<Self, ModelError> {
        let name = |part: &str| format!("{layer}.{part}");
        let mlp = described.mlp.map(|inner| Mlp::load(weights, config, &name("mlp"), inner, false)).transpose()?;
        let experts = config.experts.filter(|_| described.has_experts);
        let experts = experts.map(|experts| Experts::load(weights, config, experts, &name("mlp"))).transpose()?;
        let (mlp, mut experts) = match (mlp, experts) {
            (Some(mlp), Some(experts)) => (mlp, experts),
            (Some(mlp), None) => return Ok(Self::Dense(mlp)),
            (None, experts) => {
                return experts.map(Self::Sparse).ok_or_else(|| ModelError::Compute("a layer is empty".into()));
            }
        };
        let hidden = config.hidden_size;
        experts.scales = Some(weights.numbers(&name("mlp.gate.per_expert_scale"), &[experts.config.count])?);
        let scales = weights.numbers(&name("mlp.gate.scale"), &[hidden])?;
        Ok(Self::Both(Box::new(Both {
            mlp,
            experts,
            before_router: weights.norm_of(scales.iter().map(|scale| scale / (hidden as f32).sqrt()).collect())?,
            before_experts: weights.norm(&name("pre_feedforward_layernorm_2"), hidden)?,
            after_mlp: weights.norm(&name("post_feedforward_layernorm_1"), hidden)?,
            after_experts: weights.norm(&name("post_feedforward_layernorm_2"), hidden)?,
        })))
    }

    /// `normed` is `states` after the layer's own norm.
    pub(crate) fn forward(&self, ops: &Ops, states: &Tensor, normed: &Tensor) -> candle_core::Result<Tensor> {
        match self {
            Self::Dense(mlp) => mlp.forward(ops, normed),
            Self::Sparse(experts) => experts.forward(ops, normed, normed),
            Self::Both(both) => {
                let (routed, input) = (ops.norm(states, &both.before_router)?, ops.norm(states, &both.before_experts)?);
                let sparse = ops.norm(&both.experts.forward(ops, &routed, &input)?, &both.after_experts)?;
                ops.add(&ops.norm(&both.mlp.forward(ops, normed)?, &both.after_mlp)?, &sparse)
            }
        }
    }
}

impl Mlp {
    fn load(
        weights: &mut Weights<'_>,
        config: &Config,
        mlp: &str,
        inner: usize,
        has_biases: bool,
    ) -> Result<Self, ModelError> {
        let (name, hidden) = (|part: &str| format!("{mlp}.{part}"), config.hidden_size);
        let gate_up = weights.whole_or(name("gate_up_proj"), &[(name("gate_proj"), inner), (name("up_proj"), inner)]);
        Ok(Self {
            gate_up: weights.linear(&gate_up, hidden, has_biases)?,
            down: weights.linear(&[(name("down_proj"), hidden)], inner, has_biases)?,
            activation: config.activation,
        })
    }

    fn forward(&self, ops: &Ops, input: &Tensor) -> candle_core::Result<Tensor> {
        self.down.forward(ops, &ops.gate(&self.gate_up.forward(ops, input)?, self.activation)?)
    }
}

impl Experts {
    fn load(weights: &mut Weights<'_>, model: &Config, config: ExpertsConfig, mlp: &str) -> Result<Self, ModelError> {
        let (mut router, mut experts) = (vec![(format!("{mlp}.gate"), config.count)], Vec::new());
        for expert in 0..config.count {
            experts.push(Mlp::load(
                weights,
                model,
                &format!("{mlp}.experts.{expert}"),
                config.inner_size,
                config.has_biases,
            )?);
        }
        if let Some(inner) = config.shared_size {
            router.push((format!("{mlp}.shared_expert_gate"), 1));
            experts.push(Mlp::load(weights, model, &format!("{mlp}.shared_expert"), inner, false)?);
        }
        let router = weights.exact_linear(&router, model.hidden_size, config.has_biases)?;
        Ok(Self { config, router, experts, scales: None })
    }

    /// The router reads `routed`. Each expert that some row chose then runs once, on all those rows of `input`.
    fn forward(&self, ops: &Ops, routed: &Tensor, input: &Tensor) -> candle_core::Result<Tensor> {
        let scores = ops.fetch(&self.router.forward(ops, routed)?.to_dtype(DType::F32)?)?;
        let choices = Vec::from_iter(scores.iter().flat_map(|scores| self.choose(scores)));
        let (terms, mut takers) = (choices.len() / scores.len(), BTreeMap::<usize, Vec<usize>>::new());
        for (choice, &(expert, _)) in choices.iter().enumerate() {
            takers.entry(expert).or_default().push(choice);
        }
        let run = |(&expert, own): (&usize, &Vec<usize>)| {
            if own.len() == scores.len() {
                return self.experts[expert].forward(ops, input);
            }
            let rows = Tensor::from_iter(own.iter().map(|choice| (choice / terms) as u32), &ops.device)?;
            self.experts[expert].forward(ops, &input.index_select(&rows, 0)?)
        };
        let results: candle_core::Result<Vec<_>> =
            if ops.has_cpu_kernels() { takers.par_iter().map(run).collect() } else { takers.iter().map(run).collect() };

        let mut picks = vec![(0, 0.0); choices.len()];
        for (row, &choice) in (0..).zip(takers.values().flatten()) {
            picks[choice] = (row, choices[choice].1);
        }
        ops.mix(&Tensor::cat(&results?, 0)?, &picks, terms)
    }

    /// The experts of one row, each with its weight.
    fn choose(&self, scores: &[f32]) -> Vec<(usize, f32)> {
        let (ExpertsConfig { count, chosen, normalises, .. }, mut order) =
            (self.config, Vec::from_iter(0..self.config.count));
        let by_score = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
        order.select_nth_unstable_by(chosen - 1, by_score);
        order[..chosen].sort_unstable_by(by_score);
        let odds = |&expert: &usize| (scores[expert] - scores[order[0]]).exp();
        let total: f32 = order[..if normalises { chosen } else { count }].iter().map(odds).sum();
        let scale = |expert: usize| self.scales.as_ref().map_or(1.0, |scales| scales[expert]);
        let shared = scores.get(count).map(|score| (count, (1.0 + (-score).exp()).recip()));
        order[..chosen].iter().map(|expert| (*expert, odds(expert) / total * scale(*expert))).chain(shared).collect()
    }
}
