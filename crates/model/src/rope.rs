//! Rotary position embeddings.

/// How fast each pair of a head's dimensions turns with the position. Dimension `i` pairs with `i` plus the number of
/// pairs, and any after those stay as they are.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rope {
    pub frequencies: Vec<f32>,
    /// What rotating also multiplies by.
    pub amplitude: f32,
    /// The longest sequence that these frequencies are for.
    pub context: usize,
}

impl Rope {
    pub(crate) fn new(theta: f32, dimensions: usize) -> Self {
        let frequency = |dimension| theta.powf(dimension as f32 / dimensions as f32).recip();
        Self { frequencies: (0..dimensions).step_by(2).map(frequency).collect(), amplitude: 1.0, context: usize::MAX }
    }

    /// One of the same size that leaves every head as it is.
    pub(crate) fn still(&self) -> Self {
        Self { frequencies: vec![0.0; self.frequencies.len()], amplitude: 1.0, context: usize::MAX }
    }

    /// Divides each frequency by its factor.
    pub(crate) fn slow_down(&mut self, factors: &[f32]) -> Result<(), String> {
        if factors.len() != self.frequencies.len() {
            return Err(format!("it has {} rope factors for {} frequencies", factors.len(), self.frequencies.len()));
        }
        self.frequencies.iter_mut().zip(factors).for_each(|(frequency, factor)| *frequency /= factor);
        Ok(())
    }

    /// The angles of rows at these positions. The layers of a pass share them, so no table is kept.
    pub(crate) fn at(&self, positions: impl Iterator<Item = usize>) -> Angles {
        let angles = positions.flat_map(|position| self.frequencies.iter().map(move |speed| position as f32 * speed));
        let (cos, sin) = angles.map(|angle| (angle.cos() * self.amplitude, angle.sin() * self.amplitude)).unzip();
        Angles { cos, sin, pairs: self.frequencies.len() }
    }
}

/// A cosine and a sine for each row and pair.
pub(crate) struct Angles {
    pub cos: Vec<f32>,
    pub sin: Vec<f32>,
    pub pairs: usize,
}

impl Angles {
    #[inline(always)]
    pub(crate) fn of_row(&self, row: usize) -> (&[f32], &[f32]) {
        (&self.cos[row * self.pairs..][..self.pairs], &self.sin[row * self.pairs..][..self.pairs])
    }
}
