//! Makes sure that an array with `uniqueItems` can reach its minimum length, whichever items come first.
//!
//! That holds when every position has more values to choose from than there can be items before it.

use super::Lowering;
use crate::refusal::{Fault, Result};
use crate::rules::{
    ArrayRule, Key, KeyStyle, NEVER, NodeId, Outcome, PLENTY, Rules, StringRule, Tally, UNBOUNDED, types,
};

/// How far down the values of nested arrays and objects are counted.
const DEPTH: u32 = 3;

impl Lowering<'_> {
    /// Empties the arrays that need more distinct items than their scalars have values.
    pub(super) fn drop_crowded_arrays(&mut self) {
        for id in 0..self.rules.arrays.len() {
            let rule = &self.rules.arrays[id];
            if !rule.unique || !(2..PLENTY).contains(&rule.min) {
                continue;
            }
            let mut nodes: Vec<_> = rule.slots.iter().flatten().map(|outcome| outcome.node).collect();
            nodes.sort_unstable();
            nodes.dedup();
            let at_most = nodes.iter().try_fold(0, |sum, &id| {
                let node = &self.rules.nodes[id as usize];
                let mut tallies = scalar_tallies(&self.rules, id, rule.min).into_iter().flatten();
                let scalars = tallies.try_fold(0, |sum, tally| tally.exact.then_some(sum + tally.at_least))?;
                (node.arrays.is_empty() && node.objects.is_empty()).then_some(sum + scalars)
            });
            if at_most.is_some_and(|values| values < rule.min) {
                self.rules.arrays[id].max = 0;
            }
        }
    }

    pub(super) fn check_variety(&self) -> Result<()> {
        for (node, &term) in self.rules.nodes.iter().zip(&self.nodes) {
            let mut arrays = node.arrays.iter().map(|&id| &self.rules.arrays[id as usize]);
            if !arrays.all(|rule| !rule.unique || has_room(&self.rules, rule)) {
                let message = "uniqueItems cannot be enforced here, because the items that the array must have may use up \
                               the values that they can take; lower minItems or allow more values";
                return Err(Fault::unsupported(message).at(self.algebra.terms.place(term)));
            }
        }
        Ok(())
    }
}

fn has_room(rules: &Rules, rule: &ArrayRule) -> bool {
    let counted: u64 = rule.counters.iter().map(|counter| counter.min).sum();
    let needed = if counted > 0 { rule.min.max(rule.slots.len() as u64 - 1 + counted) } else { rule.min };
    rule.slots.iter().zip(1..).take(needed as usize).all(|(slot, position)| {
        let wanted = if position == rule.slots.len() as u64 { needed } else { position };
        // Under minimums alone, an item that is counted need only differ from the others that are.
        let enough = |outcome: &Outcome| {
            let only_counted =
                outcome.marks != 0 && slot[0].marks == 0 && rule.counters.iter().all(|own| own.max == UNBOUNDED);
            let wanted =
                if only_counted { wanted.min(rule.slots.len() as u64 - 1 + counted) } else { wanted }.min(PLENTY);
            wanted <= 1 || values(rules, outcome.node, wanted, DEPTH) >= wanted
        };
        slot.iter().all(enough)
    })
}

/// For the words, the numbers and the strings of a node: how many values each of its rules has.
fn scalar_tallies(rules: &Rules, node: NodeId, cap: u64) -> [Vec<Tally>; 3] {
    let node = &rules.nodes[node as usize];
    let strings = node.strings.iter().map(|&id| match &rules.strings[id as usize] {
        StringRule::Listed(values) => Tally { at_least: values.len() as u64, exact: true },
        StringRule::Open(language) => language.count(language.dfa.start(), 0, cap),
    });
    [
        vec![Tally { at_least: (node.types & types::WORDS).count_ones().into(), exact: true }],
        node.numbers.iter().map(|&id| rules.numbers[id as usize].count(cap)).collect(),
        strings.collect(),
    ]
}

/// A lower bound on the number of values of a node in any style, up to `cap`. Rules of one type may overlap.
fn values(rules: &Rules, id: NodeId, cap: u64, depth: u32) -> u64 {
    let largest = |tallies: Vec<Tally>| tallies.iter().map(|tally| tally.at_least).max().unwrap_or(0);
    let scalars: u64 = scalar_tallies(rules, id, cap).map(largest).iter().sum();
    let node = &rules.nodes[id as usize];
    if scalars >= cap || depth == 0 {
        return scalars.max(u64::from(rules.costs[id as usize] != NEVER)).min(cap);
    }
    let below =
        |outcomes: &[Outcome]| outcomes.first().map_or(0, |outcome| values(rules, outcome.node, cap, depth - 1));
    // Multiplies the choices until there are enough, which also bounds the work.
    let product = |mut choices: &mut dyn Iterator<Item = u64>| {
        (&mut choices)
            .try_fold(1, |total: u64, choice| Some(total.saturating_mul(choice)).filter(|&total| total < cap))
            .unwrap_or(cap)
    };
    let arrays = node.arrays.iter().map(|&id| &rules.arrays[id as usize]).map(|rule| {
        let lengths = (rule.min..=rule.max)
            .take(cap as usize)
            .take_while(|&length| length == rule.min || !rule.slot(length - 1).is_empty());
        let fillable = (0..rule.max.min(20)).map(|index| below(rule.slot(index))).take_while(|&choices| choices > 0);
        match (rule.counters.is_empty(), rule.unique) {
            (true, false) => product(&mut { fillable }).max(lengths.count() as u64),
            (true, true) => product(&mut fillable.take(1)),
            _ => 1,
        }
    });
    let objects = node.objects.iter().map(|&id| &rules.objects[id as usize]).map(|rule| {
        let style = KeyStyle { ordered: true, omit: true };
        let optional_is_free = rule.max == UNBOUNDED && rule.min <= rule.required.into();
        if rule.clauses != 0 {
            return 1;
        } else if rule.max == UNBOUNDED
            && (0..rule.classes.len()).any(|id| !rule.outcomes(style, Key::Other(id as u32)).is_empty())
        {
            return cap.min(256);
        }
        let counted = (0..).zip(&rule.properties).filter(|(_, property)| property.required || optional_is_free);
        product(
            &mut counted
                .map(|(id, property)| below(rule.outcomes(style, Key::Named(id))) + u64::from(!property.required)),
        )
    });
    (scalars + arrays.max().unwrap_or(0) + objects.max().unwrap_or(0)).min(cap)
}
