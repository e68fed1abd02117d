//! Finds a cheap way to finish an object: its required keys, a way to meet each clause, and enough members.
//!
//! Clauses make this a satisfiability problem. The search takes the clause with the fewest options first and its
//! cheapest option first, so it nearly always ends without going back.

use super::object::{Key, KeyStyle, ObjectRule, Progress};
use super::{Cost, Marks, Outcome, Prices, plus};

/// A way to finish an object.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The cost of the members that it adds.
    pub cost: Cost,
    /// The first of their keys.
    pub first: Option<Key>,
}

/// What the search has decided about one key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    Undecided,
    Absent,
    /// Written, with a value that meets these clauses at this cost.
    Present(Marks, Cost),
}

struct Search<'a> {
    rule: &'a ObjectRule,
    style: KeyStyle,
    prices: Prices<'a>,
    /// The open properties, then each key of a class that the search has added.
    keys: Vec<(Key, Choice)>,
    /// Members so far, written or planned.
    count: u64,
    steps_left: usize,
}

impl ObjectRule {
    /// A way to finish the object from `progress`, if there is one.
    pub fn plan(&self, style: KeyStyle, progress: &Progress, prices: Prices) -> Option<Plan> {
        self.plan_within(style, progress, prices, &mut { usize::MAX })
    }

    /// The same, giving up when `steps_left` reaches zero.
    pub(crate) fn plan_within(
        &self,
        style: KeyStyle,
        progress: &Progress,
        prices: Prices,
        steps_left: &mut usize,
    ) -> Option<Plan> {
        let unmet = self.clauses & !progress.met;
        let only_required = unmet == 0 && u64::from(progress.count + self.required - progress.required) >= self.min;
        let mut search = Search {
            rule: self,
            style,
            prices,
            keys: Vec::new(),
            count: progress.count.into(),
            steps_left: *steps_left,
        };
        for (index, property) in (0..).zip(&self.properties).skip(progress.next as usize) {
            if (only_required && !property.required) || !self.is_open(style, progress, index) {
                continue;
            }
            let key = Key::Named(index);
            let choice = if property.required { Choice::Present(0, search.cheapest(key)?) } else { Choice::Undecided };
            search.count += u64::from(property.required);
            search.keys.push((key, choice));
        }
        let plan = if search.count <= self.max { search.meet(unmet) } else { None };
        *steps_left = search.steps_left;
        plan
    }
}

impl Search<'_> {
    /// The cost of a member, with its quotes, colon and comma.
    fn member_cost(&self, key: Key, outcome: &Outcome) -> Option<Cost> {
        let name = match key {
            Key::Named(index) => self.rule.properties[index as usize].name.len() as Cost + 2,
            Key::Other(index) => self.rule.classes[index as usize].key_cost,
        };
        Some(plus(self.prices.of(outcome.node)?, plus(name, 2)))
    }

    fn cheapest(&self, key: Key) -> Option<Cost> {
        self.rule.outcomes(self.style, key).iter().filter_map(|outcome| self.member_cost(key, outcome)).min()
    }

    fn absence_meets(&self, key: Key) -> Marks {
        if let Key::Named(index) = key { self.rule.properties[index as usize].absence_meets } else { 0 }
    }

    /// The ways to meet a clause: the added cost, the position in `keys` (one past them for a new key) and the decision.
    fn options(&self, clause: Marks) -> Vec<(Cost, usize, Key, Choice)> {
        let fresh =
            (0..self.rule.classes.len() as u32).map(|class| (self.keys.len(), (Key::Other(class), Choice::Undecided)));
        let mut options = Vec::new();
        for (position, (key, choice)) in self.keys.iter().copied().enumerate().chain(fresh) {
            if choice == Choice::Undecided && self.absence_meets(key) & clause != 0 {
                options.push((0, position, key, Choice::Absent));
            }
            let (kept, paid) = match choice {
                Choice::Present(marks, cost) => (marks, cost),
                Choice::Undecided if self.count < self.rule.max => (0, 0),
                _ => continue,
            };
            // A key that is already planned takes a narrower value, which still meets what it met.
            for outcome in
                self.rule.outcomes(self.style, key).iter().filter(|outcome| (kept | clause) & !outcome.marks == 0)
            {
                let cost = self.member_cost(key, outcome);
                options.extend(
                    cost.map(|cost| (cost.saturating_sub(paid), position, key, Choice::Present(outcome.marks, cost))),
                );
            }
        }
        options
    }

    fn meet(&mut self, unmet: Marks) -> Option<Plan> {
        let mut fewest: Option<Vec<_>> = None;
        for clause in (0..Marks::BITS - unmet.leading_zeros()).map(|bit| 1 << bit).filter(|clause| unmet & clause != 0)
        {
            self.steps_left = self.steps_left.saturating_sub(self.keys.len() + 1);
            let options = self.options(clause);
            if options.is_empty() || self.steps_left == 0 {
                return None;
            }
            fewest = fewest.filter(|fewest| fewest.len() <= options.len()).or(Some(options));
        }
        let Some(mut options) = fewest else { return self.fill() };
        options.sort_by_key(|option| option.0);
        let (length, count) = (self.keys.len(), self.count);
        for (_, position, key, choice) in options {
            if position == length {
                self.keys.push((key, Choice::Undecided));
            }
            let before = std::mem::replace(&mut self.keys[position].1, choice);
            let met = if let Choice::Present(marks, _) = choice { marks } else { self.absence_meets(key) };
            self.count += u64::from(before == Choice::Undecided && choice != Choice::Absent);
            if let Some(plan) = self.meet(unmet & !met) {
                return Some(plan);
            }
            self.keys[position].1 = before;
            self.keys.truncate(length);
            self.count = count;
        }
        None
    }

    /// Completes the plan with the cheapest members that bring it to the minimum.
    fn fill(&self) -> Option<Plan> {
        let mut plan = Plan { cost: 0, first: None };
        let mut add = |key: Key, cost| {
            plan = Plan { cost: plus(plan.cost, cost), first: plan.first.into_iter().chain([key]).min() }
        };
        for &(key, choice) in &self.keys {
            if let Choice::Present(_, cost) = choice {
                add(key, cost);
            }
        }
        let mut lacking = self.rule.min.saturating_sub(self.count);
        if lacking > 0 {
            let undecided = self.keys.iter().filter(|entry| entry.1 == Choice::Undecided).map(|entry| entry.0);
            let keys = undecided.chain((0..self.rule.classes.len() as u32).map(Key::Other));
            let mut spare: Vec<_> = keys.filter_map(|key| Some((self.cheapest(key)?, key))).collect();
            spare.sort_unstable();
            for (cost, key) in spare {
                let times = if let Key::Other(_) = key { lacking } else { lacking.min(1) };
                if times > 0 {
                    add(key, cost.saturating_mul(times));
                }
                lacking -= times;
            }
        }
        (lacking == 0).then_some(plan)
    }
}
