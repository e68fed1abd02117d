//! One layer over a ragged batch: the rows of all sequences go through each linear layer together, and only the mixer takes
//! them apart.

use candle_core::Tensor;

use crate::attention::{AttentionLayer, Pass};
use crate::config::MixerConfig;
use crate::feed_forward::FeedForward;
use crate::layer_embedding::Reminder;
use crate::ops::Norm;
use crate::recurrent::RecurrentLayer;
use crate::weights::Weights;
use crate::{Config, ModelError};

pub(crate) struct Layer {
    mixer: Mixer,
    feed_forward: FeedForward,
    /// Of the mixer, and of the feed-forward part.
    input_norms: [Norm; 2],
    output_norms: Option<[Norm; 2]>,
    reminder: Option<Reminder>,
    /// What the states are multiplied by at its end.
    scale: Option<f32>,
}

/// What lets a token see earlier ones.
enum Mixer {
    Attention(Box<AttentionLayer>),
    Recurrent(Box<RecurrentLayer>),
}

/// The states as two terms, each `(rows, hidden size)`. Their sum is left to the next norm, which a GPU does in the same kernel.
pub(crate) type Terms = (Tensor, Option<Tensor>);

impl Layer {
    pub(crate) fn load(weights: &mut Weights<'_>, config: &Config, index: usize) -> Result<Self, ModelError> {
        let (layer, described) = (&format!("model.layers.{index}"), &config.layers[index]);
        let mut norms = |parts: [&str; 2]| {
            let [first, second] = parts.map(|part| weights.norm(&format!("{layer}.{part}"), config.hidden_size));
            Ok::<_, ModelError>([first?, second?])
        };
        let (input_norms, output_norms) = if config.norms_outputs {
            let outputs = norms(["post_attention_layernorm", "post_feedforward_layernorm"])?;
            (norms(["input_layernorm", "pre_feedforward_layernorm"])?, Some(outputs))
        } else {
            (norms(["input_layernorm", "post_attention_layernorm"])?, None)
        };
        let mixer = match (described.mixer, config.recurrent) {
            (MixerConfig::Attention(place), _) => {
                Mixer::Attention(AttentionLayer::load(weights, config, layer, place)?.into())
            }
            (MixerConfig::Recurrent(place), Some(sizes)) => {
                Mixer::Recurrent(RecurrentLayer::load(weights, (config, sizes), layer, place)?.into())
            }
            (MixerConfig::Recurrent(_), None) => {
                return Err(ModelError::Compute("a recurrent layer has no sizes".into()));
            }
        };
        let scale =
            config.scales_layers.then(|| weights.numbers(&format!("{layer}.layer_scalar"), &[1])).transpose()?;
        Ok(Self {
            mixer,
            feed_forward: FeedForward::load(weights, config, layer, described)?,
            input_norms,
            output_norms,
            reminder: config.layer_embedding.map(|size| Reminder::load(weights, config, layer, size)).transpose()?,
            scale: scale.map(|scale| scale[0]),
        })
    }

    /// `embedding` is this layer's own of the rows' tokens, in a model that has those.
    pub(crate) fn forward(
        &self,
        pass: &mut Pass<'_>,
        (states, addend): Terms,
        embedding: Option<&Tensor>,
    ) -> candle_core::Result<Terms> {
        let ops = pass.ops;
        let finish = |output: Tensor, part: usize| match &self.output_norms {
            Some(norms) => ops.norm(&output, &norms[part]),
            None => Ok(output),
        };
        let (states, normed) = ops.add_norm(&states, addend.as_ref(), &self.input_norms[0])?;
        let mixed = match &self.mixer {
            Mixer::Attention(attention) => attention.forward(pass, &normed)?,
            Mixer::Recurrent(recurrent) => recurrent.forward(pass, &normed)?,
        };
        let (mut states, normed) = ops.add_norm(&states, Some(&finish(mixed, 0)?), &self.input_norms[1])?;
        let mut output = finish(self.feed_forward.forward(ops, &states, &normed)?, 1)?;
        if let Some((reminder, embedding)) = self.reminder.as_ref().zip(embedding) {
            states = ops.add(&states, &output)?;
            output = reminder.forward(ops, &states, embedding)?;
        }
        match self.scale {
            Some(scale) => Ok(((ops.add(&states, &output)? * f64::from(scale))?, None)),
            None => Ok((states, Some(output))),
        }
    }
}
