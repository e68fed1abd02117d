//! What the mask did to a document, token by token.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// The steps of one answer, from [`Request::trace`](crate::Request::trace).
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Trace {
    /// All that the model had read before it, less control tokens.
    pub prompt: String,
    /// The tokens in order, and then the end if the answer had one. Their texts join to the answer.
    pub steps: Vec<Step>,
    /// The sums over all steps.
    pub document: Pressure,
    /// The sums for each [`Step::field`].
    pub fields: BTreeMap<String, Pressure>,
}

/// One token, and the choice behind it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The characters that it completes. The end has none.
    pub text: String,
    /// Its id, unless it was steered.
    pub token: Option<u32>,
    /// The JSON pointer of the value that it belongs to. A key belongs to its object. Free text has none.
    pub field: Option<String>,
    /// How many tokens the mask allowed, unless it was steered.
    pub allowed: Option<usize>,
    /// The probability that the model put on those, at temperature 1.
    pub mass: Option<f32>,
    /// Whether the model would have chosen another token without the mask, given the same noise.
    pub overruled: bool,
    /// The text of that token, which is empty if the model wanted to end.
    pub wanted: Option<String>,
    /// Whether the schema left no choice about the text.
    pub forced: bool,
    /// Whether closing at the token limit added it, without asking the model.
    pub steered: bool,
    /// Whether it ends the answer.
    pub end: bool,
}

/// How hard the mask pushed over some steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Pressure {
    /// The steps.
    pub steps: usize,
    /// Those in which the model was overruled.
    pub overruled: usize,
    /// Those that were forced.
    pub forced: usize,
    /// Those that were steered.
    pub steered: usize,
    /// The sum of `-ln(mass)`. It is 0 if the mask removed no probability at all.
    pub nats: f64,
}

impl Trace {
    pub(crate) fn of(prompt: String, steps: Vec<Step>) -> Self {
        let (mut document, mut fields) = (Pressure::default(), BTreeMap::<_, Pressure>::new());
        for step in &steps {
            let [overruled, forced, steered] = [step.overruled, step.forced, step.steered].map(usize::from);
            let nats = step.mass.map_or(0.0, |mass| f64::from(mass).ln().abs());
            let pressure = Pressure { steps: 1, overruled, forced, steered, nats };
            document += pressure;
            step.field.iter().for_each(|field| *fields.entry(field.clone()).or_default() += pressure);
        }
        Self { prompt, steps, document, fields }
    }
}

impl AddAssign for Pressure {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.overruled += other.overruled;
        self.forced += other.forced;
        self.steered += other.steered;
        self.nats += other.nats;
    }
}
