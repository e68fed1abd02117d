//! What a change of schema does to the programs that read its documents.
//!
//! Both schemas are read into one set of terms, and walked side by side. Each difference comes with a *probe*: the term
//! of the new documents that show it. Lowering the probe gives an example, or proves that no document shows it.

mod arrays;
mod containers;
mod objects;
mod pairing;
mod scalars;

use rustc_hash::FxHashSet;
use serde_json::Value;
use turnstile_input::internal::child_pointer;

use crate::read::{self, Known, Survey};
use crate::refusal::{Fault, Place, Result};
use crate::shape::{Algebra, Shapes};
use crate::term::{Term, TermId, Terms, types};
use crate::{Context, Limits, Refusal, RefusalKind, Schema, lower};

/// Each example costs a compilation, so only the gravest differences get one.
const MAX_EXAMPLES: usize = 50;
/// After this many differences, a definition that is used in several places is reported at the first alone.
const MANY: usize = 200;
/// The steps charged for comparing two values, which bounds the trials among alike alternatives.
const STEPS_PER_VALUE: usize = 100;

/// What a change does to a program that was written to read the old documents. The least grave comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// It goes on working, provided that it passes over keys that it does not know.
    Compatible,
    /// It may meet a value of the right type that it has not been written for.
    Risk,
    /// The effect could not be decided.
    Unknown,
    /// It may miss a field, or meet a value of another type.
    Breaking,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Compatible => "compatible",
            Self::Risk => "risk",
            Self::Unknown => "unknown",
            Self::Breaking => "breaking",
        })
    }
}

/// One finding of [`compare`].
#[derive(Debug)]
pub struct Difference {
    /// A JSON pointer into the documents, with `*` for any item or any other key.
    pub path: String,
    /// Its effect.
    pub verdict: Verdict,
    /// What has changed.
    pub message: String,
    /// The new documents that show it, if some can be written.
    pub examples: Option<Schema>,
}

/// The differences between two schemas that have no wrapper, the gravest first.
pub fn compare(
    old: &Value,
    new: &Value,
    context: &Context,
    limits: &Limits,
) -> std::result::Result<Vec<Difference>, Refusal> {
    let (mut terms, mut known) = (Terms::new(), Known::new(context, Some(Survey::default())));
    let mut read = |json| read::read(json, &mut terms, &mut known, limits).map_err(|fault| fault.into_refusal(json));
    let (old_root, new_root) = (read(old)?, read(new)?);

    let (found, open, settled, trail) = Default::default();
    let mut comparison = Comparison { algebra: Algebra::new(terms, limits), found, open, settled, trail };
    comparison.values(old_root, new_root);
    let mut found = std::mem::take(&mut comparison.found);
    found.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));

    let mut differences: Vec<Difference> = Vec::new();
    for (index, Finding { path, verdict, message, probe }) in found.into_iter().enumerate() {
        let probe = probe.filter(|_| index < MAX_EXAMPLES).map(|probe| comparison.all(&[new_root, probe]));
        let rules = probe.map(|probe| lower::lower(comparison.algebra.terms.clone(), probe, limits));
        let is_unreachable = matches!(&rules, Some(Err(fault)) if fault.kind() == RefusalKind::Unsatisfiable);
        if !is_unreachable && !differences.iter().any(|earlier| earlier.path == path && earlier.message == message) {
            let examples = rules.and_then(Result::ok).map(|rules| Schema::of_rules(Value::Null, rules, limits));
            differences.push(Difference { path, verdict, message, examples });
        }
    }
    Ok(differences)
}

struct Finding {
    path: String,
    verdict: Verdict,
    message: String,
    probe: Option<TermId>,
}

/// One level of the way from the document to the value that is being compared.
#[derive(Clone)]
struct Descent {
    segment: String,
    /// The alternative that the container is of.
    container: TermId,
    selector: containers::Selector,
}

struct Comparison<'a> {
    algebra: Algebra<'a>,
    found: Vec<Finding>,
    /// Pairs of an old and a new term: those under way, and those that need no second look.
    open: FxHashSet<(TermId, TermId)>,
    settled: FxHashSet<(TermId, TermId)>,
    trail: Vec<Descent>,
}

const KINDS: [(u8, &str); 6] = [
    (types::OBJECT, "an object"),
    (types::ARRAY, "an array"),
    (types::STRING, "a string"),
    (types::NUMBER, "a number"),
    (types::TRUE | types::FALSE, "a boolean"),
    (types::NULL, "null"),
];

/// The types that a set has values of, with both booleans if it has either.
fn kinds(shapes: &Shapes) -> u8 {
    let Shapes { words, numbers, strings, arrays, objects } = shapes;
    let counts = [objects.len(), arrays.len(), strings.len(), numbers.len(), 0, 0];
    KINDS.iter().zip(counts).filter(|((bits, _), count)| *count > 0 || words & bits != 0).map(|(kind, _)| kind.0).sum()
}

fn named(kinds: u8) -> String {
    Vec::from_iter(KINDS.iter().filter(|kind| kind.0 & kinds != 0).map(|kind| kind.1)).join(" or ")
}

impl Comparison<'_> {
    fn values(&mut self, old: TermId, new: TermId) {
        let pair = (self.algebra.terms.resolved(old), self.algebra.terms.resolved(new));
        if pair.0 == pair.1 || self.settled.contains(&pair) || !self.open.insert(pair) {
            return;
        }
        let before = self.found.len();
        if let Err(fault) = self.differing_values(pair.0, pair.1) {
            self.report_unknown(fault);
        }
        self.open.remove(&pair);
        if self.found.len() == before || self.found.len() > MANY {
            self.settled.insert(pair);
        }
    }

    fn differing_values(&mut self, old: TermId, new: TermId) -> Result<()> {
        self.algebra.spend(STEPS_PER_VALUE)?;
        if self.trail.len() > self.algebra.limits.nesting {
            return Err(Fault::limit(format!("values nest more than {} levels deep", self.algebra.limits.nesting)));
        }
        let (before, after) = (self.algebra.expand(old)?, self.algebra.expand(new)?);
        let (had, has) = (kinds(&before), kinds(&after));
        if has & !had != 0 && had != 0 {
            let probe = self.add(Term::Types(has & !had));
            let verb = if has & had == 0 { "is now" } else { "may now be" };
            self.report(
                Verdict::Breaking,
                format!("it was {}, and {verb} {}", named(had), named(has & !had)),
                Some(probe),
            );
        } else if had & !has != 0 {
            self.report(Verdict::Compatible, format!("it can no longer be {}", named(had & !has)), None);
        }
        for kind in [types::STRING, types::NUMBER, types::TRUE | types::FALSE] {
            if had & has & kind != 0 {
                self.scalars(kind, [old, new], [&before, &after])?;
            }
        }
        self.alternatives(&before.objects, &after.objects)?;
        self.alternatives(&before.arrays, &after.arrays)
    }

    /// Whether some value fits a term.
    fn has_value(&mut self, term: TermId) -> Result<bool> {
        if self.algebra.is_empty(&[term])? {
            return Ok(false);
        }
        self.algebra.spend(self.algebra.terms.len())?;
        match lower::lower(self.algebra.terms.clone(), term, &self.algebra.limits) {
            Err(fault) if fault.kind() == RefusalKind::Unsatisfiable => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Reports a difference at the current value, which shows in those that fit `condition`.
    fn report(&mut self, verdict: Verdict, message: String, condition: Option<TermId>) {
        let path = self.trail.iter().fold(String::new(), |path, descent| child_pointer(&path, &descent.segment));
        let trail = self.trail.clone();
        let probe = condition
            .map(|condition| trail.iter().rev().fold(condition, |inner, descent| self.holding(descent, inner)));
        self.found.push(Finding { path, verdict, message, probe });
    }

    fn report_unknown(&mut self, fault: Fault) {
        let reason = fault.into_refusal(&Value::Null);
        self.report(Verdict::Unknown, format!("the two could not be compared here: {}", reason.message()), None);
    }

    fn add(&mut self, term: Term) -> TermId {
        self.algebra.terms.add(term, Place::default())
    }

    fn all(&mut self, parts: &[TermId]) -> TermId {
        self.algebra.terms.merged(parts)
    }

    /// The values that fit `inside` and not `outside`.
    fn minus(&mut self, inside: TermId, outside: TermId) -> TermId {
        let negated = self.algebra.terms.not(outside);
        self.all(&[inside, negated])
    }
}
