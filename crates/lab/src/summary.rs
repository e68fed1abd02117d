//! `summary.json`: a record for each arm, with its rates, its costs, and its pairing with each other arm.

use std::collections::BTreeMap;

use serde::Serialize;
use turnstile::Pressure;

use crate::score::Verdict;
use crate::statistics::mcnemar;
use crate::{Arm, Comparison, Provenance, Run, Score, Scores};

/// The results of one arm.
#[derive(Debug, Serialize)]
pub struct ArmSummary {
    /// Its name.
    pub arm: String,
    /// Its rates.
    #[serde(flatten)]
    pub scores: Scores,
    /// The cases in which the model could not be asked. They count as wrong.
    pub failed_to_run: usize,
    /// The drafts that the token limit cut off.
    pub drafts_truncated: usize,
    /// The cases with a value that the mask kept the model from writing as it meant.
    pub overruled: usize,
    /// The cases with a value that was mended.
    pub restated: usize,
    /// What it took.
    #[serde(flatten)]
    pub costs: Costs,
    /// Against each other arm.
    pub versus: Vec<Versus>,
    /// Summed over its traces, if it has any.
    pub(crate) mask: Option<Pressure>,
    pub(crate) mask_by_field: BTreeMap<String, Pressure>,
    #[serde(flatten)]
    provenance: Provenance,
}

/// An arm's totals over all cases.
#[derive(Debug, Serialize)]
pub struct Costs {
    /// The tokens of every prompt, those of drafts and repairs too.
    pub prompt_tokens: usize,
    /// The tokens that the model wrote.
    pub completion_tokens: usize,
    /// The passes through the model.
    pub forward_passes: usize,
    /// The repairs.
    pub retries: usize,
    /// Its share of the batch's time. A prompt that several arms read once counts in full for each.
    pub seconds: f64,
    /// That time over the exact matches, if there are any.
    pub seconds_per_correct: Option<f64>,
}

/// One arm's exact matches against another's.
#[derive(Debug, Serialize)]
pub struct Versus {
    /// The other arm.
    pub arm: String,
    /// On the texts as they stand.
    #[serde(flatten)]
    pub strict: Pairing,
    /// On what extraction finds.
    pub tolerant: Pairing,
}

/// The cases that flipped.
#[derive(Debug, Serialize)]
pub struct Pairing {
    /// Those that only this arm got right.
    pub gained: Vec<String>,
    /// Those that only the other did.
    pub lost: Vec<String>,
    /// From McNemar's exact test, two-sided.
    pub p_value: f64,
}

/// Sums up the cases that every arm has answered.
pub fn summarise(comparison: &Comparison<'_>, provenance: &Provenance) -> Vec<ArmSummary> {
    let (table, arms) = (comparison.table(), &comparison.arms);
    let summary = |(index, arm): (usize, &Arm)| {
        let runs = Vec::from_iter(table.iter().map(|row| row[index]));
        let versus = arms.iter().enumerate().filter(|(other, _)| *other != index).map(|(other, arm)| {
            let pairing = |verdict: fn(&Score) -> &Verdict| {
                let only = |right: usize, wrong: usize| {
                    let flipped = table
                        .iter()
                        .filter(|row| verdict(&row[right].score).exact && !verdict(&row[wrong].score).exact);
                    Vec::from_iter(flipped.map(|row| row[0].case.clone()))
                };
                let (gained, lost) = (only(index, other), only(other, index));
                Pairing { p_value: mcnemar(gained.len(), lost.len()), gained, lost }
            };
            Versus {
                arm: arm.to_string(),
                strict: pairing(|score| &score.strict),
                tolerant: pairing(|score| &score.tolerant),
            }
        });
        let traces = || runs.iter().filter_map(|run| run.trace.as_ref());
        let mut mask_by_field = BTreeMap::<_, Pressure>::new();
        for (pointer, pressure) in traces().flat_map(|trace| &trace.fields) {
            *mask_by_field.entry(any_item(pointer)).or_default() += *pressure;
        }
        ArmSummary {
            arm: arm.to_string(),
            scores: Scores::of(&Vec::from_iter(runs.iter().map(|run| &run.score))),
            failed_to_run: runs.iter().filter(|run| run.error.is_some()).count(),
            drafts_truncated: runs.iter().filter(|run| run.draft_truncated).count(),
            overruled: runs.iter().filter(|run| !run.overruled.is_empty()).count(),
            restated: runs.iter().filter(|run| !run.restated.is_empty()).count(),
            costs: costs(&table, arms, index),
            versus: versus.collect(),
            mask: traces().map(|trace| trace.document).reduce(|mut sum, pressure| {
                sum += pressure;
                sum
            }),
            mask_by_field,
            provenance: provenance.clone(),
        }
    };
    arms.iter().enumerate().map(summary).collect()
}

impl Comparison<'_> {
    /// For each case that every arm has answered, their runs.
    pub(crate) fn table(&self) -> Vec<Vec<&Run>> {
        self.cases.iter().filter_map(|case| self.arms.iter().map(|arm| self.run_of(case, arm)).collect()).collect()
    }
}

fn costs(table: &[Vec<&Run>], arms: &[Arm], index: usize) -> Costs {
    let total = |count: fn(&Run) -> usize| table.iter().map(|row| count(row[index])).sum::<usize>();
    // A draft's restatement starts with that prompt too.
    let prompt_seconds = |row: &[&Run]| {
        let sharing = row.iter().zip(arms).filter(|(_, arm)| arm.has_the_prompt_of(&arms[index]));
        sharing.map(|(run, _)| run.spent.prompt_seconds).fold(0.0, f64::max)
    };
    let seconds = table.iter().map(|row| prompt_seconds(row) + row[index].spent.answer_seconds).sum();
    let correct = total(|run| run.score.strict.exact.into());
    Costs {
        prompt_tokens: total(|run| run.spent.prompt_tokens),
        completion_tokens: total(|run| run.spent.completion_tokens),
        forward_passes: total(|run| run.spent.forward_passes),
        retries: total(|run| run.spent.retries),
        seconds,
        seconds_per_correct: (correct > 0).then(|| seconds / correct as f64),
    }
}

/// `/rows/*/name` for `/rows/2/name`.
fn any_item(pointer: &str) -> String {
    Vec::from_iter(pointer.split('/').map(|segment| if segment.parse::<usize>().is_ok() { "*" } else { segment }))
        .join("/")
}
