//! Says where an item of the parser began by what goes on when it ends, and not by its place in the text.
//!
//! Under `line+` a line can begin anywhere, and the same always follows it. So all those beginnings are one origin, and the parse
//! takes linear time. Items that would only end in their turn are passed over, which does the same for right recursion.

use rustc_hash::FxHashMap;

use super::productions::Symbol;

/// The place of its dot in the symbols, and the origin of its production.
pub(super) type Item = (usize, Origin);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Origin {
    /// This rule began at the place that is being worked on, so more items may yet wait for it.
    Here(usize),
    Known(usize),
    /// In a key: the origin that the key is of, as under left recursion.
    Itself,
}

/// The origin of the whole text, after which nothing goes on.
pub(super) const START: Origin = Origin::Known(0);

#[derive(Clone, Copy)]
enum Progress {
    /// It has been given a number already if it is in a cycle of rules.
    Begun(Option<usize>),
    Done(usize),
}

pub(super) struct Origins<'a> {
    symbols: &'a [Symbol],
    /// For each known origin, the items that go on.
    sequels: Vec<Vec<Item>>,
    numbers: FxHashMap<Vec<Item>, usize>,
    /// How many items those two hold.
    pub held: usize,
    /// How many items have been looked at.
    pub work: usize,
    /// At this place, by the rule that they wait for.
    waiting: FxHashMap<usize, Vec<Item>>,
    progress: FxHashMap<usize, Progress>,
}

impl<'a> Origins<'a> {
    pub(super) fn new(symbols: &'a [Symbol]) -> Self {
        let (numbers, waiting, progress) = Default::default();
        Self { symbols, sequels: vec![Vec::new()], numbers, held: 0, work: 0, waiting, progress }
    }

    pub(super) fn next_place(&mut self) {
        self.waiting.clear();
        self.progress.clear();
    }

    /// True if it is the first that waits for `rule` here.
    pub(super) fn wait(&mut self, item: Item, rule: usize) -> bool {
        let items = self.waiting.entry(rule).or_default();
        items.push(item);
        items.len() == 1
    }

    /// There is none for an empty production, which the parser steps over by itself.
    pub(super) fn sequel(&self, origin: Origin) -> &[Item] {
        if let Origin::Known(number) = origin { &self.sequels[number] } else { &[] }
    }

    /// An origin as later places know it. Every item of this place has to have been seen.
    pub(super) fn settled(&mut self, origin: Origin) -> Origin {
        let Origin::Here(rule) = origin else { return origin };
        // Rules, each with how many of its waiting items have been looked at.
        let mut stack = Vec::from_iter((!self.progress.contains_key(&rule)).then_some((rule, 0)));
        while let Some((rule, next)) = stack.pop() {
            self.progress.entry(rule).or_insert(Progress::Begun(None));
            match self.waiting[&rule].get(next) {
                Some(&(_, Origin::Here(outer))) if !self.progress.contains_key(&outer) => {
                    stack.extend([(rule, next + 1), (outer, 0)])
                }
                Some(_) => stack.push((rule, next + 1)),
                None => self.settle(rule),
            }
        }
        Origin::Known(self.number_of(rule).0)
    }

    fn settle(&mut self, rule: usize) {
        let mut key = Vec::new();
        for (dot, origin) in self.waiting.remove(&rule).unwrap_or_default() {
            let (number, is_done) = match origin {
                Origin::Here(outer) if outer != rule => self.number_of(outer),
                Origin::Known(number) => (number, origin != START),
                _ => {
                    key.push((dot + 1, Origin::Itself));
                    continue;
                }
            };
            match self.symbols[dot + 1] {
                Symbol::End(_) if is_done => key.extend_from_slice(&self.sequels[number]),
                _ => key.push((dot + 1, Origin::Known(number))),
            }
        }
        self.work += key.len();
        key.sort_unstable();
        key.dedup();
        let number = match (self.progress[&rule], self.numbers.get(&key)) {
            (Progress::Begun(None), Some(&known)) => known,
            _ => {
                let (number, _) = self.number_of(rule);
                let own = |origin| if origin == Origin::Itself { Origin::Known(number) } else { origin };
                self.sequels[number] = key.iter().map(|&(dot, origin)| (dot, own(origin))).collect();
                self.held += 2 * key.len();
                self.numbers.insert(key, number);
                number
            }
        };
        self.progress.insert(rule, Progress::Done(number));
    }

    /// The number of a rule that has been begun, and whether its sequel is known.
    fn number_of(&mut self, rule: usize) -> (usize, bool) {
        match self.progress[&rule] {
            Progress::Done(number) => (number, true),
            Progress::Begun(Some(number)) => (number, false),
            Progress::Begun(None) => {
                self.progress.insert(rule, Progress::Begun(Some(self.sequels.len())));
                self.sequels.push(Vec::new());
                (self.sequels.len() - 1, false)
            }
        }
    }
}
