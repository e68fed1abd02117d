//! Removes a model's bias towards some labels, given how common each label is in a set of texts.
//!
//! Say that a model gives `billing` 0.9, 0.8, 0.7 and 0.6 over four tickets, of which half are known to be about
//! `delivery`. An offset is added to each label's log-probability, so that its mean probability over the tickets is its
//! share. Here `billing` then has 0.73, 0.55, 0.41 and 0.31, and the last two tickets change their label. The offsets are
//! found by Sinkhorn's iteration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Classification;
use crate::Error;

const ROUNDS: usize = 200;

/// An offset for each label. It serializes as an object of numbers, so that later texts can be given the same.
///
/// It is right only if the shares are. Told that labels are equally common, it spreads texts that all have one label over
/// every label.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Balance {
    offsets: BTreeMap<String, f64>,
}

impl Balance {
    /// For labels that are about equally common among `results`.
    pub fn even(results: &[Classification]) -> Result<Self, Error> {
        let labels = results.iter().take(1).flat_map(|result| result.probabilities.keys());
        Self::with_shares(results, labels.map(|label| (label, 1.0)))
    }

    /// For labels that are about as common among `results` as their shares say. Shares may be counts or percentages.
    pub fn with_shares(
        results: &[Classification],
        shares: impl IntoIterator<Item = (impl Into<String>, f64)>,
    ) -> Result<Self, Error> {
        let shares = BTreeMap::from_iter(shares.into_iter().map(|(label, share)| (label.into(), share)));
        for (label, share) in &shares {
            Error::require(share.is_finite() && *share > 0.0, "a share", "above 0", format!("{share} for {label:?}"))?;
        }
        let is_enough = results.len() >= shares.len().max(1);
        Error::require(is_enough, "the number of texts to balance", "at least that of the labels", results.len())?;
        let total = shares.values().sum::<f64>();
        let mut balance = Self { offsets: shares.keys().map(|label| (label.clone(), 0.0)).collect() };
        results.iter().try_for_each(|result| balance.check(result, "the shares"))?;

        for _ in 0..ROUNDS {
            let mut sums = vec![0.0; shares.len()];
            for result in results {
                for (sum, probability) in sums.iter_mut().zip(super::softmax(&balance.scores(result))) {
                    *sum += probability;
                }
            }
            for ((offset, share), sum) in balance.offsets.values_mut().zip(shares.values()).zip(sums) {
                *offset += (share / total).ln() - (sum / results.len() as f64).ln();
            }
        }
        Ok(balance)
    }

    /// The result with the bias removed. It has to have the same labels.
    pub fn apply(&self, result: &Classification) -> Result<Classification, Error> {
        self.check(result, "the offsets")?;
        Ok(Classification::of(self.offsets.keys().map(String::as_str), &self.scores(result)))
    }

    fn check(&self, result: &Classification, name: &'static str) -> Result<(), Error> {
        let own = || Vec::from_iter(self.offsets.keys());
        let is_alike = self.offsets.keys().eq(result.probabilities.keys());
        Error::require(is_alike, name, "for exactly the labels of the results", format!("for {:?}", own()))
    }

    fn scores(&self, result: &Classification) -> Vec<f64> {
        let pairs = result.probabilities.values().zip(self.offsets.values());
        pairs.map(|(probability, offset)| probability.max(f64::MIN_POSITIVE).ln() + offset).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tickets() -> [Classification; 4] {
        [0.9, 0.8, 0.7, 0.6].map(|p: f64| Classification::of(["billing", "delivery"], &[p.ln(), (1.0 - p).ln()]))
    }

    fn billing(balance: &Balance) -> [f64; 4] {
        tickets().map(|ticket| balance.apply(&ticket).unwrap().probabilities["billing"])
    }

    #[test]
    fn each_label_ends_up_with_its_share() {
        assert_eq!(billing(&Balance::even(&tickets()).unwrap()).map(|p| (p * 100.0).round()), [73.0, 55.0, 41.0, 31.0]);
        let skewed = Balance::with_shares(&tickets(), [("billing", 10.0), ("delivery", 30.0)]).unwrap();
        assert!((billing(&skewed).iter().sum::<f64>() - 1.0).abs() < 1e-9);
    }

    #[test]
    fn shares_that_do_not_fit_the_results_are_refused() {
        for shares in
            [&[("billing", 1.0)][..], &[("billing", 1.0), ("other", 1.0)], &[("billing", 1.0), ("delivery", 0.0)]]
        {
            assert!(Balance::with_shares(&tickets(), shares.iter().copied()).is_err());
        }
        assert!(Balance::even(&tickets()[..1]).is_err());
        assert!(Balance::even(&[]).is_err());
    }
}
