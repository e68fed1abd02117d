//! The settings of the sampler.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;

/// How each token is chosen among those that the schema allows.
///
/// The mask comes first, then the penalties, the temperature, top-k, top-p and min-p. A value out of range is
/// an error when the request runs.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[must_use]
pub struct Sampling {
    /// 0 always takes the likeliest token; 1 samples from the model's own distribution.
    pub(crate) temperature: f32,
    /// Sample among this many of the likeliest tokens.
    pub(crate) top_k: Option<usize>,
    /// Sample among the likeliest tokens whose probabilities add up to this.
    pub(crate) top_p: f32,
    /// Sample among the tokens at least this many times as likely as the likeliest.
    pub(crate) min_p: f32,
    /// Above 1, discourages tokens that are already in the answer.
    pub(crate) repetition_penalty: f32,
    /// Is subtracted from the logit of each token that is already in the answer.
    pub(crate) presence_penalty: f32,
    /// Is subtracted from a token's logit for each time that it is already in the answer.
    pub(crate) frequency_penalty: f32,
    /// The penalties cover only this many of the answer's last tokens.
    pub(crate) penalty_window: Option<usize>,
    /// Makes sampling repeatable. Without one, a random seed is used and reported.
    pub(crate) seed: Option<u64>,
}

impl Default for Sampling {
    fn default() -> Self {
        Self::new()
    }
}

impl Sampling {
    /// Greedy decoding: always the likeliest token.
    pub fn new() -> Self {
        Self {
            temperature: 0.0,
            top_k: None,
            top_p: 1.0,
            min_p: 0.0,
            repetition_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            penalty_window: None,
            seed: None,
        }
    }

    /// Divides the logits before sampling. 0 is greedy, and 1 is the model's own distribution.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Keeps the `k` likeliest tokens.
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: Some(k), ..self }
    }

    /// Keeps the fewest likeliest tokens whose probabilities add up to `p`, which is above 0 and at most 1.
    pub fn top_p(self, p: f32) -> Self {
        Self { top_p: p, ..self }
    }

    /// Keeps the tokens that are at least `p` times as likely as the likeliest, for `p` from 0 to 1.
    pub fn min_p(self, p: f32) -> Self {
        Self { min_p: p, ..self }
    }

    /// Divides the positive logit, or multiplies the negative one, of each token already in the document.
    ///
    /// The prompt's tokens are spared, since an answer is meant to repeat the schema's keys and the source's facts.
    pub fn repetition_penalty(self, penalty: f32) -> Self {
        Self { repetition_penalty: penalty, ..self }
    }

    /// Subtracts `penalty`, from -2 to 2, from the logit of each token already in the answer.
    pub fn presence_penalty(self, penalty: f32) -> Self {
        Self { presence_penalty: penalty, ..self }
    }

    /// Subtracts `penalty`, from -2 to 2, from a token's logit for each time that it is already in the answer.
    pub fn frequency_penalty(self, penalty: f32) -> Self {
        Self { frequency_penalty: penalty, ..self }
    }

    /// Has the three penalties cover only the answer's last `tokens`.
    pub fn penalty_window(self, tokens: usize) -> Self {
        Self { penalty_window: Some(tokens), ..self }
    }

    pub(crate) fn has_filters(&self) -> bool {
        self.top_k.is_some() || self.top_p < 1.0 || self.min_p > 0.0
    }

    pub(crate) fn has_penalties(&self) -> bool {
        self.repetition_penalty != 1.0 || self.presence_penalty != 0.0 || self.frequency_penalty != 0.0
    }

    /// Makes the draws repeatable. Without a seed a random one is used, and reported in the result.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// With the seed `count` after its own, if it has one. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn with_later_seed(self, count: u64) -> Self {
        Self { seed: self.seed.map(|seed| seed.wrapping_add(count)), ..self }
    }

    /// It is not part of the stable interface.
    #[doc(hidden)]
    pub fn is_greedy(&self) -> bool {
        self.temperature == 0.0
    }

    /// The model's own distribution, with the same seed.
    pub(crate) fn of_the_model(self) -> Self {
        Self { temperature: 1.0, seed: self.seed, ..Self::new() }
    }

    /// Whether it is that, or the default.
    pub(crate) fn leaves_the_distribution(self) -> bool {
        self == self.of_the_model() || self == self.of_the_model().temperature(0.0)
    }

    /// A sentence, if some settings have no effect.
    pub(crate) fn idle_settings(&self) -> Option<String> {
        (self.is_greedy() && self.has_filters())
            .then(|| "top-k, top-p and min-p have no effect at temperature 0".to_owned())
    }

    /// Whether every value is in its range.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let &Self { temperature, top_k, top_p, min_p, repetition_penalty: penalty, .. } = self;
        Error::require(
            temperature.is_finite() && temperature >= 0.0,
            "temperature",
            "a finite number from 0 up",
            temperature,
        )?;
        Error::require(top_k != Some(0), "top-k", "at least 1", 0)?;
        Error::require(top_p > 0.0 && top_p <= 1.0, "top-p", "above 0 and at most 1", top_p)?;
        Error::require((0.0..=1.0).contains(&min_p), "min-p", "from 0 to 1", min_p)?;
        for (name, value) in
            [("presence-penalty", self.presence_penalty), ("frequency-penalty", self.frequency_penalty)]
        {
            Error::require((-2.0..=2.0).contains(&value), name, "from -2 to 2", value)?;
        }
        Error::require(penalty.is_finite() && penalty > 0.0, "repetition-penalty", "a finite number above 0", penalty)
    }
}
