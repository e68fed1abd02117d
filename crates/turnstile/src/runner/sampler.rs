//! Chooses a token from masked logits.
//!
//! Sampling is Gumbel-max: the winner is the token whose scaled logit plus noise is largest. The noise depends only on
//! the seed, the position and the token, so runs with different masks agree until a mask first removes the winner.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use turnstile_mask::TokenId;
use turnstile_model::{self as model, Adjustment, mix};

use crate::{Error, Sampling};

/// The likeliest token has a score of 0, so with its noise it has more than this.
const LEAST_NOISE: f64 = -4.0;

/// A sequence's settings, and its place in the noise.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Sampler {
    settings: Sampling,
    seed: u64,
    /// Tells the noise of particles apart. It is 0 for any other sequence.
    stream: u64,
    position: u64,
}

pub(crate) type Bias = (TokenId, f32);

/// All that one choice depends on, beside its logits.
pub(crate) struct Draw<'a> {
    sampler: Sampler,
    /// The tokens that the penalties apply to.
    penalized: [&'a [TokenId]; 2],
    /// What is added to some tokens' logits.
    biases: [&'a [Bias]; 2],
}

/// A draw that borrows nothing.
#[derive(Clone, PartialEq)]
pub(super) struct SavedDraw {
    sampler: Sampler,
    penalized: Vec<TokenId>,
    biases: Vec<Bias>,
}

impl SavedDraw {
    pub(super) fn of(&Draw { sampler, penalized, biases }: &Draw<'_>) -> Self {
        let penalized = if sampler.settings.has_penalties() { penalized.concat() } else { Vec::new() };
        Self { sampler, penalized, biases: biases.concat() }
    }

    pub(super) fn draw(&self) -> Draw<'_> {
        Draw { sampler: self.sampler, penalized: [&self.penalized, &[]], biases: [&self.biases, &[]] }
    }
}

/// Scores are `f64` so that no valid temperature or penalty can overflow an `f32` logit.
#[derive(Clone, Copy)]
struct Candidate {
    token: TokenId,
    score: f64,
}

/// Likeliest first. The lower id wins a tie, so the order is total and every choice repeatable.
fn by_rank(a: &Candidate, b: &Candidate) -> Ordering {
    b.score.total_cmp(&a.score).then(a.token.cmp(&b.token))
}

impl Sampler {
    pub(crate) fn new(settings: Sampling) -> Self {
        // A random seed is kept small, so that it survives JSON readers that hold every number as a double.
        let seed = settings.seed.unwrap_or_else(|| rand::random::<u32>().into());
        Self { settings, seed, stream: 0, position: 0 }
    }

    /// The seed of the draws. Greedy decoding makes none.
    pub(crate) fn seed(&self) -> Option<u64> {
        (!self.settings.is_greedy()).then_some(self.seed)
    }

    /// Moves on to the next token's noise, whether the last was chosen or forced.
    pub(crate) fn advance(&mut self) {
        self.position += 1;
    }

    /// Goes back to the noise of the last token.
    pub(crate) fn rewind(&mut self) {
        self.position -= 1;
    }

    /// It goes on with fresh noise, so that a repair need not repeat what failed.
    pub(crate) fn for_next_attempt(self) -> Self {
        Self { position: self.position + 1, ..self }
    }

    /// Noise that is independent of its own, and of that of any other `index`.
    pub(crate) fn branch(self, index: usize) -> Self {
        Self { stream: mix(mix(self.stream ^ mix(self.seed)).wrapping_add(1 + index as u64)), ..self }
    }

    pub(crate) fn with_noise_of(self, other: Self) -> Self {
        Self { stream: other.stream, ..self }
    }

    /// A number from 0 to below 1, which is all that this noise may then be used for.
    pub(crate) fn uniform(self) -> f64 {
        (mix(self.stream) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The draw after the tokens that are `written`, and then those of a `draft`.
    pub(crate) fn draw<'a>(self, written: &'a [TokenId], draft: &'a [TokenId]) -> Draw<'a> {
        let sampler = Self { position: self.position + draft.len() as u64, ..self };
        Draw { sampler, penalized: [written, draft], biases: [&[], &[]] }
    }
}

impl<'a> Draw<'a> {
    pub(crate) fn biased(self, biases: [&'a [Bias]; 2]) -> Self {
        Self { biases, ..self }
    }

    /// A token that the mask removed has minus infinity.
    pub(crate) fn choose(&self, logits: &[f32]) -> Result<TokenId, Error> {
        if logits.iter().fold(false, |is_bad, &logit| is_bad | logit.is_nan() | (logit == f32::INFINITY)) {
            return Err(Error::BadLogits);
        }
        let settings = &self.sampler.settings;
        let is_unadjusted = !settings.has_penalties() && self.biases.iter().all(|all| all.is_empty());
        if settings.is_greedy() && is_unadjusted {
            let most = largest(logits);
            let first = logits.iter().position(|&logit| logit == most).filter(|_| most.is_finite());
            return first.map(|token| token as TokenId).ok_or(Error::BadLogits);
        }
        let allowed = logits.iter().zip(0..).filter(|(logit, _)| logit.is_finite());
        let candidates = allowed.map(|(&logit, token)| Candidate { token, score: logit.into() });
        let winner = if is_unadjusted && !settings.has_filters() {
            // No list of the candidates is needed.
            let (best, temperature) = (f64::from(largest(logits)), f64::from(settings.temperature));
            self.sample(candidates.map(|it| Candidate { score: (it.score - best) / temperature, ..it }))
        } else {
            let mut candidates = Vec::from_iter(candidates);
            self.penalize(&mut candidates);
            if settings.is_greedy() {
                likeliest(candidates)
            } else {
                self.narrow(&mut candidates);
                self.sample(candidates)
            }
        };
        winner.map(|winner| winner.token).ok_or(Error::BadLogits)
    }

    /// Logarithms are taken only for the tokens whose noise could be enough to win.
    fn sample(&self, candidates: impl IntoIterator<Item = Candidate>) -> Option<Candidate> {
        let stream = self.noise();
        let mut to_beat = LEAST_NOISE;
        likeliest(candidates.into_iter().filter_map(|Candidate { token, score }| {
            let bits = mix(stream ^ u64::from(token));
            let score = (score + most_noise(bits) >= to_beat).then(|| score + gumbel(bits))?;
            to_beat = to_beat.max(score);
            Some(Candidate { token, score })
        }))
    }

    /// The same draw, for a device to make.
    pub(crate) fn for_device(&self) -> model::Draw {
        let Sampling { temperature, top_k, top_p, min_p, .. } = self.sampler.settings;
        let Sampling { repetition_penalty, presence_penalty, frequency_penalty, .. } = self.sampler.settings;
        let mut adjustments = BTreeMap::new();
        for (token, count) in self.repeats() {
            let bias = -(presence_penalty + frequency_penalty * count as f32);
            adjustments.insert(token, Adjustment { token, penalty: repetition_penalty, bias });
        }
        for &(token, bias) in self.biases.into_iter().flatten() {
            adjustments.entry(token).or_insert(Adjustment { token, penalty: 1.0, bias: 0.0 }).bias += bias;
        }
        let adjustments = adjustments.into_values().collect();
        model::Draw { adjustments, temperature, top_k, top_p, min_p, noise: self.noise() }
    }

    fn noise(&self) -> u64 {
        mix(mix(self.sampler.seed) ^ self.sampler.stream ^ self.sampler.position)
    }

    /// How often each token that the penalties apply to was written.
    fn repeats(&self) -> HashMap<TokenId, f64> {
        let settings = &self.sampler.settings;
        let window = if settings.has_penalties() { settings.penalty_window.unwrap_or(usize::MAX) } else { 0 };
        let mut counts = HashMap::new();
        for &token in self.penalized.into_iter().flatten().rev().take(window) {
            *counts.entry(token).or_default() += 1.0;
        }
        counts
    }

    /// `candidates` are in the order of their ids.
    fn penalize(&self, candidates: &mut [Candidate]) {
        let settings = &self.sampler.settings;
        let [repetition, presence, frequency] =
            [settings.repetition_penalty, settings.presence_penalty, settings.frequency_penalty].map(f64::from);
        for (token, count) in self.repeats() {
            if let Ok(index) = candidates.binary_search_by_key(&token, |candidate| candidate.token) {
                let score = &mut candidates[index].score;
                *score = if *score > 0.0 { *score / repetition } else { *score * repetition };
                *score -= presence + frequency * count;
            }
        }
        for (token, bias) in self.biases.into_iter().flatten() {
            if let Ok(index) = candidates.binary_search_by_key(token, |candidate| candidate.token) {
                candidates[index].score += f64::from(*bias);
            }
        }
    }

    /// Applies the temperature and the filters. A score becomes the log of its odds against the likeliest token.
    fn narrow(&self, candidates: &mut Vec<Candidate>) {
        let Sampling { temperature, top_k, top_p, min_p, .. } = self.sampler.settings;
        let best = candidates.iter().map(|candidate| candidate.score).fold(f64::NEG_INFINITY, f64::max);
        for candidate in candidates.iter_mut() {
            candidate.score = (candidate.score - best) / f64::from(temperature);
        }
        if let Some(k) = top_k.filter(|&k| k < candidates.len()) {
            candidates.select_nth_unstable_by(k, by_rank);
            candidates.truncate(k);
        }
        if top_p < 1.0 {
            let total = candidates.iter().map(|candidate| candidate.score.exp()).sum::<f64>();
            // Tokens below this cannot add up to the share that is left out, so they need not be sorted.
            let floor = ((1.0 - f64::from(top_p)) * total / candidates.len() as f64).ln().min(0.0);
            candidates.retain(|candidate| candidate.score >= floor);
            candidates.sort_unstable_by(by_rank);
            let mut wanted = f64::from(top_p) * total;
            candidates.retain(|candidate| {
                let is_needed = wanted > 0.0;
                wanted -= candidate.score.exp();
                is_needed
            });
        }
        let floor = f64::from(min_p).ln();
        candidates.retain(|candidate| candidate.score >= floor);
    }
}

/// Several maxima at once, so that the loop is vectorised.
pub(super) fn largest(logits: &[f32]) -> f32 {
    let (chunks, rest) = logits.as_chunks::<16>();
    let mut lanes = [f32::NEG_INFINITY; 16];
    for chunk in chunks {
        for (lane, &logit) in lanes.iter_mut().zip(chunk) {
            *lane = if logit > *lane { logit } else { *lane };
        }
    }
    lanes.iter().chain(rest).copied().fold(f32::NEG_INFINITY, f32::max)
}

fn likeliest(candidates: impl IntoIterator<Item = Candidate>) -> Option<Candidate> {
    let better = |best: Candidate, next: Candidate| next.score >= best.score && by_rank(&next, &best).is_lt();
    candidates.into_iter().reduce(|best, next| if better(best, next) { next } else { best })
}

/// The noise is below `-ln(1 - uniform)`, and each leading one of `bits` halves `1 - uniform`.
fn most_noise(bits: u64) -> f64 {
    f64::from(bits.leading_ones() + 2) * std::f64::consts::LN_2
}

fn gumbel(bits: u64) -> f64 {
    // 52 bits and a half step keep the uniform draw strictly between 0 and 1.
    let uniform = ((bits >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
    -(-uniform.ln()).ln()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const DRAWS: u64 = 20_000;

    fn masked(mask: u32, logits: &[f32]) -> Vec<f32> {
        let mut logits = logits.to_vec();
        turnstile_mask::apply_mask(&[mask], &mut logits).unwrap();
        logits
    }

    #[test]
    fn draws_follow_the_distribution_that_the_mask_and_settings_leave() {
        let logits = [0.1f32, 0.4, 0.2, 0.3].map(f32::ln);
        let warm = Sampling::new().temperature(1.0);
        for (settings, mask, weights) in [
            (Sampling::new(), 0b1101, [0.0, 0.0, 0.0, 1.0]),
            (warm, 0b1111, [1.0, 4.0, 2.0, 3.0]),
            (warm.temperature(0.5), 0b1111, [1.0, 16.0, 4.0, 9.0]),
            (warm.top_k(2), 0b1101, [0.0, 0.0, 2.0, 3.0]),
            (warm.top_p(0.75), 0b1111, [0.0, 4.0, 2.0, 3.0]),
            (warm.top_p(0.45), 0b1101, [0.0, 0.0, 0.0, 1.0]),
            (warm.min_p(0.6), 0b1101, [0.0, 0.0, 2.0, 3.0]),
        ] {
            let mut sampler = Sampler::new(settings.seed(1));
            let mut counts = [0.0; 4];
            for _ in 0..DRAWS {
                let token = sampler.draw(&[], &[]).choose(&masked(mask, &logits)).unwrap();
                sampler.advance();
                counts[token as usize] += 1.0;
            }
            for (count, weight) in counts.iter().zip(weights) {
                let error = (count / DRAWS as f64 - weight / weights.iter().sum::<f64>()).abs();
                assert!(if weight == 0.0 { *count == 0.0 } else { error < 0.015 }, "{settings:?}: {counts:?}");
            }
        }
    }

    #[test]
    fn the_penalty_lowers_written_tokens_of_either_sign() {
        for logits in [[3.0, 2.0], [-2.0, -3.0]] {
            let sampler = Sampler::new(Sampling::new().repetition_penalty(2.0));
            assert_eq!(sampler.draw(&[], &[]).choose(&logits).unwrap(), 0);
            assert_eq!(sampler.draw(&[0], &[]).choose(&logits).unwrap(), 1);
            assert_eq!(sampler.draw(&[], &[0]).choose(&logits).unwrap(), 1);
        }
    }

    #[test]
    fn unusable_logits_are_an_error() {
        for logits in [[0.0, f32::NAN], [0.0, f32::INFINITY], [f32::NEG_INFINITY; 2]] {
            assert!(matches!(Sampler::new(Sampling::new()).draw(&[], &[]).choose(&logits), Err(Error::BadLogits)));
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_bounds_on_the_noise_hold(bits: u64, shift in 0u32..64) {
            let small = u64::wrapping_shr(bits, shift);
            for bits in [small, !small] {
                prop_assert!(LEAST_NOISE < gumbel(bits) && gumbel(bits) < most_noise(bits));
            }
        }

        #[test]
        fn a_mask_changes_the_choice_only_by_removing_it(
            logits in prop::collection::vec(-5f32..5.0, 32),
            mask in 1u32..,
            temperature in prop_oneof![Just(f32::MIN_POSITIVE), 0f32..3.0, Just(f32::MAX)],
            seed: u64,
        ) {
            let draw = Sampler::new(Sampling::new().temperature(temperature).seed(seed)).draw(&[], &[]);
            let free = draw.choose(&logits).unwrap();
            let masked = draw.choose(&masked(mask, &logits)).unwrap();
            prop_assert!(mask >> masked & 1 == 1);
            prop_assert!(masked == free || mask >> free & 1 == 0);
        }
    }

    #[test]
    fn penalties_count_tokens_within_their_window_and_a_bias_is_added() {
        let choice = |settings, written: &[TokenId], biases: &[Bias]| {
            Sampler::new(settings).draw(written, &[]).biased([biases, &[]]).choose(&[3.0, 2.0, 0.0]).unwrap()
        };
        let (presence, frequency) = (Sampling::new().presence_penalty(0.6), Sampling::new().frequency_penalty(0.6));
        assert_eq!(choice(presence, &[0, 0], &[]), 0);
        assert_eq!(choice(presence.presence_penalty(1.5), &[0], &[]), 1);
        assert_eq!(choice(frequency, &[0, 0, 2], &[]), 1);
        assert_eq!(choice(frequency.penalty_window(2), &[0, 0, 2], &[]), 0);
        assert_eq!(choice(Sampling::new(), &[], &[(2, 3.5)]), 2);
    }
}
