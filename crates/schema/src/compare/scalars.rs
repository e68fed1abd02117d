//! Compares the strings, the numbers or the booleans of two values.

use serde_json::Value;

use super::{Comparison, Verdict};
use crate::RefusalKind;
use crate::refusal::{Fault, Result};
use crate::shape::{NumberShape, Shapes};
use crate::term::{Term, TermId, types};

const MAX_SHOWN: usize = 8;

impl Comparison<'_> {
    pub(super) fn scalars(&mut self, kind: u8, [old, new]: [TermId; 2], [before, after]: [&Shapes; 2]) -> Result<()> {
        let is_unchanged = match kind {
            types::STRING => before.strings == after.strings,
            types::NUMBER => before.numbers == after.numbers,
            _ => before.words & kind == after.words & kind,
        };
        if is_unchanged {
            return Ok(());
        }
        let of_kind = self.add(Term::Types(kind));
        let [old, new] = [old, new].map(|term| self.all(&[of_kind, term]));
        if kind == types::NUMBER {
            let integer = self.add(Term::Integer { bare: false });
            let [had_fractions, fractions] = [old, new].map(|term| self.minus(term, integer));
            if !self.has_value(had_fractions)? && self.has_value(fractions)? {
                self.report(
                    Verdict::Breaking,
                    "it was an integer, and may now have a fraction".to_owned(),
                    Some(fractions),
                );
                return Ok(());
            }
        }

        let (gained, lost) = (self.minus(new, old), self.minus(old, new));
        let is_wider = self.has_value(gained).map_err(|fault| match fault.kind() {
            RefusalKind::Unsupported if kind == types::STRING => Fault::unsupported(
                "it could not be decided whether the new pattern, format or grounding allows strings that the old did not",
            ),
            _ => fault,
        })?;
        if is_wider {
            let message = match (self.listed(old)?, self.listed(gained)?) {
                (Some(_), Some(added)) => format!("the enum is widened by {added}"),
                (Some(_), None) => "it is no longer limited to a list of values".to_owned(),
                (None, _) => "it allows values that it did not".to_owned(),
            };
            self.report(Verdict::Risk, message, Some(gained));
        } else if self.has_value(lost).unwrap_or(true) {
            let message = self.listed(lost).ok().flatten().map(|removed| format!("it can no longer be {removed}"));
            self.report(Verdict::Compatible, message.unwrap_or_else(|| "it allows no new values".to_owned()), None);
        }
        Ok(())
    }

    /// The first few scalars of a term, if it lists all of them.
    fn listed(&mut self, term: TermId) -> Result<Option<String>> {
        let (shapes, terms) = (self.algebra.expand(term)?, &self.algebra.terms);
        let words =
            [(types::TRUE, "true"), (types::FALSE, "false")].into_iter().filter(|word| shapes.words & word.0 != 0);
        let mut values = Vec::from_iter(words.map(|word| word.1.to_owned()));
        for shape in &shapes.strings {
            let Some(only) = &shape.only else { return Ok(None) };
            values.extend(terms.in_order(only).into_iter().map(|text| Value::from(text).to_string()));
        }
        for interval in shapes.numbers.iter().flat_map(|shape| &shape.intervals) {
            let Some(point) = NumberShape::point(interval) else { return Ok(None) };
            values.push(point.to_f64().to_string());
        }
        let more = values.split_off(values.len().min(MAX_SHOWN)).len();
        Ok(Some(values.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }))
    }
}
