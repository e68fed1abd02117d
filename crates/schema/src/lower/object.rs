//! Lowers an object shape: the ways to fill each key, and the clauses that they meet.

use rustc_hash::FxHashSet;

use super::Lowering;
use super::array::Trial;
use super::keys::{Class, name_conditions};
use crate::refusal::{Fault, Result};
use crate::rules::{KeyClass, Marks, NEVER, ObjectRule, Outcomes, PLENTY, Property, StringRule};
use crate::shape::{Atoms, ObjectShape};
use crate::term::{Name, Origin, TermId, Terms};

impl Lowering<'_> {
    pub(super) fn add_object(&mut self, shape: &ObjectShape) -> Result<()> {
        if shape.fails.len() > Marks::BITS as usize {
            return Err(Fault::limit(format!(
                "one object has to fail more than {} other schemas; give each branch a required key with a constant value",
                Marks::BITS
            )));
        }
        let keys = self.keys(shape)?;
        self.algebra.spend(keys.names.len() * (shape.atoms.len() + shape.fails.len() + 4))?;
        let terms = &self.algebra.terms;
        let required: FxHashSet<Name> = terms.required(&shape.atoms).collect();
        let declares = !required.is_empty() || terms.members(&shape.atoms).any(|own| own.origin == Origin::Properties);
        let name_conditions = name_conditions(terms, &shape.atoms);
        let omits = declares && name_conditions.is_empty();

        let clauses = Marks::MAX.checked_shr(Marks::BITS - shape.fails.len() as u32).unwrap_or(0);
        let (min, max, declared) = (shape.min, shape.max, keys.declared as u32);
        let mut rule = ObjectRule { min, max, clauses, declared, cost: NEVER, ..ObjectRule::default() };
        for (index, &name) in keys.names.iter().enumerate() {
            let conditions = self.algebra.terms.conditions(&shape.atoms, name);
            let mut allowed = true;
            for &condition in &name_conditions {
                allowed &= self.name_fits(name, condition)?;
            }
            let outcomes = if allowed { self.named_outcomes(shape, name, &conditions)? } else { Outcomes::new() };
            let terms = &self.algebra.terms;
            let demanding =
                shape.fails.iter().enumerate().filter(|(_, failed)| terms.required(failed).any(|key| key == name));
            rule.properties.push(Property {
                name: terms.text(name).into(),
                outcomes,
                required: required.contains(&name),
                omitted: omits && index >= keys.declared && conditions.is_empty(),
                absence_meets: demanding.fold(0, |marks, (bit, _)| marks | 1 << bit),
                next_required: 0,
            });
        }
        for (class, id) in keys.classes {
            let conditions = class.conditions(&self.algebra.terms, &shape.atoms);
            let outcomes = self.class_outcomes(shape, &class, &conditions)?;
            let key_cost = self.rules.strings[id as usize].cost();
            rule.classes.push(KeyClass { keys: id, key_cost, outcomes, omitted: omits && conditions.is_empty() });
        }
        fold_clauses(&mut rule);
        self.bound_by_classes(&mut rule)?;

        let mut next_required = declared;
        for (index, property) in rule.properties.iter_mut().enumerate().rev() {
            if property.required && index < keys.declared {
                next_required = index as u32;
            }
            property.next_required = next_required;
            rule.required += u32::from(property.required);
        }
        self.rules.objects.push(rule);
        Ok(())
    }

    fn named_outcomes(&mut self, shape: &ObjectShape, name: Name, conditions: &[TermId]) -> Result<Outcomes> {
        let mut by_name = 0;
        for (bit, failed) in shape.fails.iter().enumerate() {
            for condition in name_conditions(&self.algebra.terms, failed) {
                let negated = self.algebra.terms.not(condition);
                by_name |= Marks::from(self.name_fits(name, negated)?) << bit;
            }
        }
        self.member_outcomes(shape, conditions, by_name, |terms, failed| terms.conditions(failed, name))
    }

    fn class_outcomes(&mut self, shape: &ObjectShape, class: &Class, conditions: &[TermId]) -> Result<Outcomes> {
        let breaks =
            |failed: &Atoms| name_conditions(&self.algebra.terms, failed).iter().any(|own| class.broken.contains(own));
        let by_name =
            shape.fails.iter().enumerate().fold(0, |marks, (bit, failed)| marks | Marks::from(breaks(failed)) << bit);
        self.member_outcomes(shape, conditions, by_name, |terms, failed| class.conditions(terms, failed))
    }

    /// A member meets a clause by its name alone, or by a value that breaks what the failed schema `asks` of it.
    fn member_outcomes(
        &mut self,
        shape: &ObjectShape,
        conditions: &[TermId],
        by_name: Marks,
        asks: impl Fn(&Terms, &[TermId]) -> Atoms,
    ) -> Result<Outcomes> {
        let mut trials: Vec<Trial> = Vec::new();
        for (bit, failed) in shape.fails.iter().enumerate().filter(|(bit, _)| by_name >> bit & 1 == 0) {
            let asked = asks(&self.algebra.terms, failed);
            let asked = self.algebra.terms.merged(&asked);
            let condition = self.algebra.terms.not(asked);
            match trials.iter_mut().find(|trial| trial.condition == condition) {
                Some(trial) => trial.marks |= 1 << bit,
                None if asked == TermId::TRUE => {}
                None => trials.push(Trial { condition, marks: 1 << bit, strict: false }),
            }
        }
        self.outcomes(conditions, by_name, trials)
    }

    /// A plan takes a class to have keys without end. This keeps an object from running out of one that has not.
    fn bound_by_classes(&self, rule: &mut ObjectRule) -> Result<()> {
        if rule.clauses == 0 && rule.min == 0 {
            return Ok(());
        }
        for class in &rule.classes {
            let StringRule::Open(language) = &self.rules.strings[class.keys as usize] else { continue };
            let keys = language.count(language.dfa.start(), 0, PLENTY).at_least;
            let unnamed = keys.saturating_sub(rule.properties.len() as u64);
            if keys < PLENTY && unnamed < rule.min + u64::from(rule.clauses.count_ones()) {
                return Err(Fault::unsupported(
                    "minProperties comes too close to the number of possible keys to be enforced; list them in properties",
                ));
            } else if keys < PLENTY && rule.clauses != 0 {
                rule.max = rule.max.min(unnamed);
            }
        }
        Ok(())
    }
}

/// Removes the clauses that always hold, and builds into the properties those that can be met in only one way.
fn fold_clauses(rule: &mut ObjectRule) {
    let mut before = 0;
    while rule.clauses != std::mem::replace(&mut before, rule.clauses) {
        for clause in (0..Marks::BITS).map(|bit| 1 << bit).filter(|clause| before & clause != 0) {
            let by_value = |outcomes: &Outcomes| outcomes.iter().any(|outcome| outcome.marks & clause != 0);
            let by_absence = |property: &Property| !property.required && property.absence_meets & clause != 0;
            let always = rule.properties.iter().any(|property| {
                (property.required || by_absence(property))
                    && property.outcomes.iter().all(|outcome| outcome.marks & clause != 0)
            });
            let mut able =
                rule.properties.iter_mut().filter(|property| by_absence(property) || by_value(&property.outcomes));
            match (able.next(), able.next()) {
                _ if always => {}
                (Some(only), None) if !rule.classes.iter().any(|class| by_value(&class.outcomes)) => {
                    only.required |= !by_absence(only);
                    only.omitted &= !only.required;
                    only.outcomes.retain(|outcome| outcome.marks & clause != 0);
                }
                _ => continue,
            }
            rule.clauses &= !clause;
        }
    }
}
