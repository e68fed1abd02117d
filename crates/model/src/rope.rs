//! Rotary position embeddings.

/// How fast each pair of a head's dimensions turns with the position. Dimension `i` pairs with `i` plus the number of
/// pairs, and any after those stay as they are.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rope {
    pub frequencies: Vec<f32>,
    /// What rotating also multiplies by.
    pub amplitude: f32,
    /// A sequence of more tokens than this has these other frequencies, from its first token on.
    pub long: Option<(usize, Vec<f32>)>,
    /// Queries grow with the logarithm of how many of these spans of tokens have passed, times this factor.
    pub query_growth: Option<(f32, usize)>,
}

impl Rope {
    pub(crate) fn new(theta: f32, dimensions: usize) -> Self {
        let frequency = |dimension| theta.powf(dimension as f32 / dimensions as f32).recip();
        let frequencies = (0..dimensions).step_by(2).map(frequency).collect();
        Self { frequencies, amplitude: 1.0, long: None, query_growth: None }
    }

    /// One of the same size that leaves every head as it is.
    pub(crate) fn still(&self) -> Self {
        Self { frequencies: vec![0.0; self.frequencies.len()], amplitude: 1.0, long: None, query_growth: None }
    }

    /// Divides each frequency by its factor.
    pub(crate) fn slow_down(&mut self, factors: &[f32]) -> Result<(), String> {
        if factors.len() != self.frequencies.len() {
            return Err(format!("it has {} rope factors for {} frequencies", factors.len(), self.frequencies.len()));
        }
        self.frequencies.iter_mut().zip(factors).for_each(|(frequency, factor)| *frequency /= factor);
        Ok(())
    }

    /// The angles of rows, each with its position and whether its sequence is long. The layers of a pass share them, so no
    /// table is kept.
    pub(crate) fn at(&self, rows: impl Iterator<Item = (usize, bool)>) -> Angles {
        let mut angles = Angles { pairs: self.frequencies.len(), ..Angles::default() };
        for (position, is_long) in rows {
            let frequencies = self.long.as_ref().filter(|_| is_long).map_or(&self.frequencies, |(_, long)| long);
            for angle in frequencies.iter().map(|speed| position as f32 * speed) {
                angles.cos.push(angle.cos() * self.amplitude);
                angles.sin.push(angle.sin() * self.amplitude);
            }
            let growth = self.query_growth.map(|(factor, span)| 1.0 + factor * ((position / span) as f32).ln_1p());
            angles.query_scales.extend(growth);
        }
        angles
    }
}

/// A cosine and a sine for each row and pair.
#[derive(Default)]
pub(crate) struct Angles {
    pub cos: Vec<f32>,
    pub sin: Vec<f32>,
    pub pairs: usize,
    /// One for each row, or none if queries do not grow.
    pub query_scales: Vec<f32>,
}

impl Angles {
    #[inline(always)]
    pub(crate) fn of_row(&self, row: usize) -> (&[f32], &[f32]) {
        (&self.cos[row * self.pairs..][..self.pairs], &self.sin[row * self.pairs..][..self.pairs])
    }
}
