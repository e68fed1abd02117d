//! Lowers a string shape to a list, a language, or the passages of a text.

use std::sync::Arc;

use super::{FORMAT_SUBSET, Lowering};
use crate::pattern::{self, Quote};
use crate::refusal::{Fault, Result};
use crate::rules::{Language, NEVER, Passages, StringRule, StringSet};
use crate::shape::{Algebra, StringShape};

const LITERAL_PASSAGES: &str = "the literal passages of the text that x-quote-of names";

impl Lowering<'_> {
    pub(super) fn add_string(&mut self, shape: &StringShape) -> Result<()> {
        let terms = &self.algebra.terms;
        let inexact = !shape.is_exact(terms);
        let quotes = self.quotes(shape);
        let rule = if let Some(only) = &shape.only {
            StringRule::Listed(if inexact { shape.sure_among(only, terms) } else { only.clone() })
        } else if quotes.is_empty() {
            StringRule::Open(self.language(shape)?)
        } else {
            self.quoted(shape, &quotes)?
        };
        if inexact && rule.cost() == NEVER {
            self.narrowed = Some(if quotes.is_empty() { FORMAT_SUBSET } else { LITERAL_PASSAGES });
        }
        self.rules.strings.push(rule);
        Ok(())
    }

    /// A shape's quotes, each with whether it has to hold.
    pub(super) fn quotes(&self, shape: &StringShape) -> Vec<(Quote, bool)> {
        let quote = |&(id, wanted): &(usize, bool)| Some((self.algebra.terms.patterns[id].quote.clone()?, wanted));
        shape.patterns.iter().filter_map(quote).collect()
    }

    /// Lengths go with the passages as they are. Any other condition needs those that meet it to be listed.
    fn quoted(&mut self, shape: &StringShape, quotes: &[(Quote, bool)]) -> Result<StringRule> {
        let wanted = quotes.iter().filter(|(_, wanted)| *wanted).map(|(quote, _)| quote);
        let Some(quote) = wanted.clone().max_by_key(|quote| quote.floor) else {
            return Err(Fault::unsupported(
                "x-quote-of under not, oneOf or if asks for a string that is no quote, which cannot be enforced while \
                 decoding; use anyOf",
            ));
        };
        let has_whole_words =
            wanted.into_iter().any(|other| other.has_whole_words && Arc::ptr_eq(&other.source, &quote.source));
        let quote = &Quote { has_whole_words, ..quote.clone() };
        self.algebra.spend(quote.source.suffixes().0.len() / 16)?;
        let passages = Passages::new(quote, shape.min, shape.max);

        let (terms, mut rest) = (&self.algebra.terms, shape.clone());
        rest.patterns.retain(|&(id, _)| terms.patterns[id].quote.is_none());
        rest.except = StringSet::new(rest.except.iter().filter(|text| quote.holds(text) == Some(true)).collect());
        let others = Vec::from_iter(
            quotes.iter().filter(|(other, wanted)| !(*wanted && Arc::ptr_eq(&other.source, &quote.source))),
        );
        if rest.patterns.is_empty() && rest.except.is_empty() && others.is_empty() {
            return Ok(StringRule::Quoted(passages));
        }
        let listed = passages.within(&self.language(&rest)?, &quote.source).ok_or_else(|| {
            Fault::limit(
                "x-quote-of together with a pattern, a format or an exclusion needs the passages that fit to be listed, \
                 and there are too many; anchor the pattern with ^ and $, or lower maxLength",
            )
        })?;
        if others.is_empty() {
            return Ok(StringRule::Listed(listed));
        }
        for (other, _) in &others {
            self.algebra.spend(listed.len() * (1 + other.source.suffixes().0.len() / 256))?;
        }
        let fits = |text: &&str| others.iter().all(|(other, wanted)| other.holds(text) == Some(*wanted));
        Ok(StringRule::Listed(StringSet::new(listed.iter().filter(fits).collect())))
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
        if shape.except.len() > limits.automaton_states {
            return Err(pattern::too_many_states(limits.automaton_states));
        } else if !shape.except.is_empty() {
            factors.push((pattern::listed(shape.except.iter().collect(), limits)?, false));
        }
        let dfa = pattern::intersection(factors, limits)?;
        Language::new(dfa, shape.min, max, limits.automaton_states.saturating_mul(40))
            .ok_or_else(|| Fault::limit("this pattern and minLength together take too large a table; lower minLength"))
    }
}
