//! Puts null in the place of a bent value, for `on_overrule`.
//!
//! In an array that waits until the array has ended. A model that sees a null there tries the same item again, and then
//! writes nothing but nulls.

use std::collections::BTreeMap;

use super::mend::terminator;
use super::review::{Finding, Verdict};
use super::{Sequence, State};
use crate::outline::Outline;
use crate::scheduler::common_prefix;
use crate::{Error, Finish};

impl Sequence {
    /// Deals with one bent value. False if there is none that is whole, and still to be tried.
    pub(super) fn null_a_bent_value(&mut self) -> Result<bool, Error> {
        let is_open = |finding: &Finding| finding.verdict == Verdict::Open && finding.call.is_none();
        let nulls = self.settings.reviewer.as_ref().is_some_and(|reviewer| reviewer.nulls);
        let document = self.constraint.document().filter(|document| nulls && document.call.is_none());
        let Some(document) = document.filter(|_| self.findings.iter().any(is_open)) else { return Ok(false) };
        let (text, has_stopped) = (document.json.text(), matches!(self.state, State::Finished(Finish::Stop)));
        let outline = Outline::of(text);
        let open_array = outline.first_open_array().unwrap_or(usize::MAX);
        let whole = |(index, finding): (usize, &Finding)| {
            let node = outline.find(&finding.pointer)?;
            ((node.end.is_some() || has_stopped) && node.start < open_array).then_some((index, node))
        };
        let open = self.findings.iter().enumerate().filter(|(_, finding)| is_open(finding));
        let Some((index, node)) = open.filter_map(whole).next() else { return Ok(false) };

        let (finding, written) = (self.findings[index].clone(), outline.text_of(node));
        let (before, rest) = (&text[..node.start], &text[node.start + written.len()..]);
        let is_in_array = Outline::of(before).first_open_array().is_some();
        let mut trial = document.json.trial_after(before).filter(|_| written != b"null" && finding.is_bent_by(written));
        let after = rest.trim_ascii_start().first().copied();
        let ending =
            trial.as_mut().and_then(|trial| trial.takes_value("null").then(|| terminator(trial, "null", after)));
        let nulled =
            ending.map(|ending| [before, b"null", if is_in_array { rest } else { ending.as_bytes() }].concat());

        self.findings[index].verdict = Verdict::Kept;
        let mut mended = self.clone();
        if let Some(text) = nulled
            && mended.rewrite(self.tokens.len(), &text)?
        {
            let (position, inside) = (common_prefix(&self.tokens, &mended.tokens), format!("{}/", finding.pointer));
            let is_kept = |other: &&Finding| {
                let is_replaced = other.pointer == finding.pointer || other.pointer.starts_with(&inside);
                !is_replaced && (is_in_array || other.position <= position)
            };
            let kept = self.findings.iter().filter(is_kept).cloned();
            mended.findings = kept.map(|other| Finding { position: other.position.min(position), ..other }).collect();
            for (field, probability) in self.probabilities_from(position, &finding.path) {
                if is_in_array || field == finding.path {
                    *mended.rewritten.entry(field).or_insert(1.0) *= probability;
                }
            }
            mended.findings.push(Finding { position, verdict: Verdict::Nulled, ..finding });
            *self = mended;
        }
        Ok(true)
    }

    /// By field, the probability of the tokens from `position` on. The `bent` one also pays for what the mask removed.
    fn probabilities_from(&self, position: usize, bent: &str) -> BTreeMap<String, f64> {
        let mut by_field = BTreeMap::new();
        for (position, record) in (position..).zip(&self.records[position - self.usage.prompt_tokens..]) {
            if let Some(field) = record.observation.as_ref().and_then(|observation| observation.field.as_ref()) {
                let mass = if field == bent { self.allowed_mass_at(position) } else { 1.0 };
                *by_field.entry(field.clone()).or_insert(1.0) *= self.probability_of([record]) * mass;
            }
        }
        by_field
    }

    /// The probability of those of a field's tokens that nulling wrote again, which have no scores of the model's choice.
    pub(crate) fn rewritten_probability(&self, field: &str) -> f64 {
        self.rewritten.get(field).copied().unwrap_or(1.0)
    }
}
