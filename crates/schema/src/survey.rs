//! What the compiler can tell a schema's author: all that it refuses, and the branches that nothing fits.

use serde_json::Value;

use crate::read::{self, Known, Survey};
use crate::refusal::Fault;
use crate::shape::Algebra;
use crate::term::{TermId, Terms};
use crate::{Context, Limits, Refusal, RefusalKind, lower};

/// The findings of [`survey`].
#[derive(Debug, Default)]
pub struct Report {
    /// Each pattern and grounded field that is refused, and the first refusal of any other kind.
    pub refusals: Vec<Refusal>,
    /// The pointers of the branches of `anyOf` and `oneOf` by which surely no value gets through.
    pub dead_branches: Vec<String>,
}

/// Examines a schema that has no wrapper.
pub fn survey(json: &Value, context: &Context, limits: &Limits) -> Report {
    let (mut terms, mut known) = (Terms::new(), Known::new(context, Some(Survey::default())));
    let root = read::read(json, &mut terms, &mut known, limits);
    let Survey { mut faults, branches } = known.survey.unwrap_or_default();
    let probes = Vec::from_iter(branches.iter().map(|branch| branch.1).filter(|_| root.is_ok()));
    let dead = branches.iter().zip(hopeless(&terms, &probes, limits)).filter(|(_, is_dead)| *is_dead);
    let dead_branches = dead.filter_map(|((place, _), _)| place.pointer_in(json)).collect();

    // No string can be written for a keyword that is refused, which is no fault of its own.
    let is_own = |fault: &Fault| faults.is_empty() || fault.kind() != RefusalKind::Unsupported;
    let fault = root.map_or_else(Some, |root| lower::lower(terms, root, limits).err().filter(is_own));
    faults.extend(fault);
    Report { refusals: faults.into_iter().map(|fault| fault.into_refusal(json)).collect(), dead_branches }
}

/// Where lowering is refused or past a limit, the shapes alone still show most empty sets.
fn hopeless(terms: &Terms<'_>, probes: &[TermId], limits: &Limits) -> Vec<bool> {
    if probes.is_empty() {
        return Vec::new();
    }
    lower::hopeless(terms.clone(), probes, limits).unwrap_or_else(|_| {
        let mut algebra = Algebra::new(terms.clone(), limits);
        probes.iter().map(|&probe| algebra.is_empty(&[probe]).unwrap_or(false)).collect()
    })
}
