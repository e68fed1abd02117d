//! Lowers terms to rules: one node for each term that some part of a document has to fit.
//!
//! This is the only stage that narrows a set, by the stated limits on digits and the documented subsets of formats. It
//! comes after every negation, so what it leaves out can never let an invalid value in.

mod array;
mod costs;
mod keys;
mod number;
mod object;
mod variety;

use std::sync::Arc;

use smallvec::SmallVec;

use crate::Limits;
use crate::pattern;
use crate::refusal::{Fault, Result};
use crate::rules::{Language, Node, NodeId, RuleId, Rules, StringRule};
use crate::shape::{Algebra, ArrayShape, NumberShape, ObjectShape, Shape, StringShape};
use crate::term::{Interner, TermId, Terms};

/// The rules of the documents that fit `root`, of which there is at least one.
pub(crate) fn lower(terms: Terms, root: TermId, limits: &Limits) -> Result<Rules> {
    let mut lowering = Lowering {
        algebra: Algebra::new(terms, limits),
        rules: Rules::default(),
        nodes: Interner::default(),
        numbers: Interner::default(),
        strings: Interner::default(),
        arrays: Interner::default(),
        objects: Interner::default(),
        narrowed: None,
    };
    lowering.node(root);
    while let Some(&term) = lowering.nodes.get_index(lowering.rules.nodes.len()) {
        let node = lowering.build(term).map_err(|fault| fault.at(lowering.algebra.terms.place(term)))?;
        lowering.rules.nodes.push(node);
    }
    lowering.finish()
}

/// Each interner runs in step with its list in `rules`.
struct Lowering<'a> {
    algebra: Algebra<'a>,
    rules: Rules,
    nodes: Interner<TermId>,
    numbers: Interner<NumberShape>,
    strings: Interner<StringShape>,
    arrays: Interner<ArrayShape>,
    objects: Interner<ObjectShape>,
    /// Set when narrowing may have emptied a set, so that an empty schema cannot be called unsatisfiable.
    narrowed: Option<&'static str>,
}

const FORMAT_SUBSET: &str = "the part of its formats that can be generated";

impl Lowering<'_> {
    /// The node of a term. It is built later.
    fn node(&mut self, term: TermId) -> NodeId {
        self.nodes.insert_full(self.algebra.terms.resolved(term)).0 as NodeId
    }

    fn build(&mut self, term: TermId) -> Result<Node> {
        let shapes = self.algebra.expand(term)?;
        Ok(Node {
            types: shapes.words,
            numbers: self.rules_of(&shapes.numbers, |this| &mut this.numbers, Self::add_number)?,
            strings: self.rules_of(&shapes.strings, |this| &mut this.strings, Self::add_string)?,
            arrays: self.rules_of(&shapes.arrays, |this| &mut this.arrays, Self::add_array)?,
            objects: self.rules_of(&shapes.objects, |this| &mut this.objects, Self::add_object)?,
        })
    }

    /// The rule of each shape. `add` appends the rule of one that is new.
    fn rules_of<S: Shape>(
        &mut self,
        shapes: &[S],
        known: fn(&mut Self) -> &mut Interner<S>,
        add: fn(&mut Self, &S) -> Result<()>,
    ) -> Result<SmallVec<[RuleId; 4]>> {
        let mut ids = SmallVec::new();
        for shape in shapes {
            if let Some(id) = known(self).get_index_of(shape) {
                ids.push(id as RuleId);
            } else {
                add(self, shape)?;
                ids.push(known(self).insert_full(shape.clone()).0 as RuleId);
            }
        }
        Ok(ids)
    }

    fn add_string(&mut self, shape: &StringShape) -> Result<()> {
        let terms = &self.algebra.terms;
        let inexact = shape.patterns.iter().any(|&(id, _)| !terms.patterns[id].is_exact());
        let rule = if let Some(only) = &shape.only {
            let sure = only.iter().filter(|&&name| !inexact || shape.holds(name, terms) == Some(true));
            StringRule::Listed(sure.map(|&name| terms.text(name).into()).collect())
        } else {
            StringRule::Open(self.language(shape)?)
        };
        if inexact && rule.cost() == crate::rules::NEVER {
            self.narrowed = Some(FORMAT_SUBSET);
        }
        self.rules.strings.push(rule);
        Ok(())
    }

    /// The strings that surely fit a shape with no list of values.
    fn language(&mut self, shape: &StringShape) -> Result<Language> {
        let Algebra { terms, limits, .. } = &self.algebra;
        let (mut max, mut factors) = (shape.max, Vec::new());
        for &(id, wanted) in &shape.patterns {
            let pattern = &terms.patterns[id];
            max = if wanted { max.min(pattern.inner_length) } else { max };
            factors.push((Arc::clone(if wanted { &pattern.inner } else { &pattern.outer }), wanted));
        }
        if !shape.except.is_empty() {
            factors
                .push((pattern::listed(shape.except.iter().map(|&name| terms.text(name)).collect(), limits)?, false));
        }
        let dfa = pattern::intersection(factors, limits)?;
        Language::new(dfa, shape.min, max, limits.automaton_states.saturating_mul(40))
            .ok_or_else(|| Fault::limit("this pattern and minLength together take too large a table; lower minLength"))
    }
}
