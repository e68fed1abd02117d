//! Earley's parser, with Aycock and Horspool's rule for what can be empty, and Leo's for right recursion.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use turnstile_notation::{Expr, Fault, FaultKind, Rules};

use super::GrammarCheck;
use super::terminals::Terminal;

const MAX_SYMBOLS: usize = 1 << 21;
/// The items that a parse may add, and the bytes that its terminals may read: so many, and so many more for each byte.
const WORK: (usize, usize) = (100_000_000, 1_000);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Symbol {
    Terminal(usize),
    Rule(usize),
    /// Of a production of this rule.
    End(usize),
}

/// The grammar in plain BNF.
pub(super) struct Productions {
    /// All productions, one after another. The first is the whole text's.
    symbols: Vec<Symbol>,
    /// Where those of each rule start.
    starts: Vec<Vec<usize>>,
    empty_rules: Vec<bool>,
    empty_terminals: Vec<bool>,
}

/// The place of its dot in the symbols, and where in the text its production began.
type Item = (usize, usize);

/// The whole text's rule has been read.
const ACCEPTED: Item = (1, 0);

/// Why a text does not fit.
#[derive(Default)]
pub(super) struct Failure {
    /// The furthest place between two terminals, those that are expected there, and whether the end is.
    pub place: usize,
    pub expected: Vec<usize>,
    pub may_end: bool,
    /// The terminal that got furthest, with where it started and where it stopped.
    pub furthest: Option<(usize, usize, usize)>,
    pub is_too_much_work: bool,
}

impl Productions {
    pub(super) fn new(rules: &Rules, terminals: &[Terminal]) -> Result<Self, Fault> {
        let mut this = Self {
            symbols: vec![Symbol::Rule(0), Symbol::End(usize::MAX)],
            starts: vec![Vec::new(); rules.rules.len()],
            empty_rules: Vec::new(),
            empty_terminals: terminals.iter().map(|terminal| !terminal.read("").ends.is_empty()).collect(),
        };
        for (number, rule) in rules.rules.iter().enumerate() {
            let body = this.symbol(&rule.body).map_err(|fault| fault.at(rule.line))?;
            this.add(number, &[body]);
        }
        this.empty_rules = vec![false; this.starts.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for rule in 0..this.starts.len() {
                let is_empty = |&start: &usize| {
                    matches!(
                        this.symbols[start..].iter().find(|symbol| !this.can_be_empty(**symbol)),
                        Some(Symbol::End(_))
                    )
                };
                if !this.empty_rules[rule] && this.starts[rule].iter().any(is_empty) {
                    (this.empty_rules[rule], has_changed) = (true, true);
                }
            }
        }
        Ok(this)
    }

    fn can_be_empty(&self, symbol: Symbol) -> bool {
        match symbol {
            Symbol::Terminal(terminal) => self.empty_terminals[terminal],
            Symbol::Rule(rule) => self.empty_rules[rule],
            Symbol::End(_) => false,
        }
    }

    fn add(&mut self, rule: usize, symbols: &[Symbol]) {
        self.starts[rule].push(self.symbols.len());
        self.symbols.extend(symbols.iter().chain([&Symbol::End(rule)]));
    }

    fn new_rule<'a>(&mut self, productions: impl IntoIterator<Item = &'a [Symbol]>) -> Symbol {
        self.starts.push(Vec::new());
        productions.into_iter().for_each(|symbols| self.add(self.starts.len() - 1, symbols));
        Symbol::Rule(self.starts.len() - 1)
    }

    fn symbol(&mut self, expr: &Expr) -> Result<Symbol, Fault> {
        let parts = expr.parts().iter().map(|part| self.symbol(part)).collect::<Result<Vec<_>, _>>()?;
        Ok(match *expr {
            Expr::Terminal(terminal) => Symbol::Terminal(terminal),
            Expr::Rule(rule) => Symbol::Rule(rule),
            Expr::Sequence(_) => self.new_rule([&parts[..]]),
            Expr::Choice(_) => self.new_rule(parts.chunks(1)),
            Expr::Repeat(_, least, most) => {
                if self.symbols.len() + 4 * most.unwrap_or(least) as usize > MAX_SYMBOLS {
                    return Err(Fault::new(FaultKind::Limit, "its counts are too large to be written out"));
                }
                let more = match most {
                    Some(most) => (least..most)
                        .fold(None, |rest, _| Some(self.new_rule([&[][..], &[&parts[..], rest.as_slice()].concat()]))),
                    None => Some(self.new_rule([&[][..], &[Symbol::Rule(self.starts.len()), parts[0]]])),
                };
                self.new_rule([&[&vec![parts[0]; least as usize], more.as_slice()].concat()[..]])
            }
        })
    }
}

/// The items of earlier places that wait for a rule.
#[derive(Default)]
struct Waiting {
    /// By place and rule.
    items: FxHashMap<(usize, usize), Vec<Item>>,
    /// Where a chain of rules that each end in the next leads.
    tops: FxHashMap<(usize, usize), (usize, usize)>,
}

impl Waiting {
    /// The items that go on when `rule`, begun at `origin`, has ended.
    fn after(&mut self, symbols: &[Symbol], origin: usize, rule: usize) -> impl Iterator<Item = Item> {
        let (mut key, mut chain) = ((origin, rule), Vec::new());
        loop {
            key = self.tops.get(&key).copied().unwrap_or(key);
            match self.items.get(&key).map(Vec::as_slice) {
                Some(&[(dot, origin)]) if let (Symbol::End(rule), true) = (symbols[dot + 1], dot > 0) => {
                    chain.push(std::mem::replace(&mut key, (origin, rule)));
                }
                _ => break,
            }
        }
        self.tops.extend(chain.into_iter().map(|link| (link, key)));
        self.items.get(&key).into_iter().flatten().map(|&(dot, origin)| (dot + 1, origin))
    }
}

impl GrammarCheck {
    pub(super) fn parse(&self, text: &str) -> Result<(), Failure> {
        let (Productions { symbols, starts, .. }, mut work) = (&self.productions, WORK.0 + WORK.1 * text.len());
        let (mut ahead, mut waiting, mut failure) =
            (BTreeMap::from([(0, vec![(0, 0)])]), Waiting::default(), Failure::default());
        let mut seen = FxHashSet::default();
        while let Some((place, mut pending)) = ahead.pop_first() {
            let mut scanning = BTreeMap::<usize, Vec<Item>>::new();
            seen.clear();
            while let Some(item @ (dot, origin)) = pending.pop() {
                work = work.checked_sub(1).ok_or(Failure { is_too_much_work: true, ..Failure::default() })?;
                if !seen.insert(item) {
                    continue;
                }
                match symbols[dot] {
                    Symbol::Terminal(terminal) => scanning.entry(terminal).or_default().push(item),
                    Symbol::Rule(rule) => {
                        let items = waiting.items.entry((place, rule)).or_default();
                        pending.extend(starts[rule].iter().filter(|_| items.is_empty()).map(|&start| (start, place)));
                        items.push(item);
                    }
                    Symbol::End(rule) if origin < place => pending.extend(waiting.after(symbols, origin, rule)),
                    Symbol::End(_) => {}
                }
                pending.extend(self.productions.can_be_empty(symbols[dot]).then_some((dot + 1, origin)));
            }
            let may_end = seen.contains(&ACCEPTED);
            if may_end && place == text.len() {
                return Ok(());
            }
            (failure.place, failure.expected, failure.may_end) = (place, scanning.keys().copied().collect(), may_end);

            for (&terminal, items) in scanning
                .iter()
                .map(|(terminal, items)| (terminal, Some(items)))
                .chain(self.ignored.iter().map(|terminal| (terminal, None)))
            {
                let reading = self.terminals[terminal].read(&text[place..]);
                work = work.saturating_sub(reading.reach);
                if failure.furthest.is_none_or(|furthest| place + reading.reach > furthest.2) {
                    failure.furthest = Some((terminal, place, place + reading.reach));
                }
                let mut ends = reading.ends.iter().filter(|&&end| end > 0).map(|end| place + end);
                match (items, ends.clone().next_back()) {
                    (Some(items), _) => ends.by_ref().for_each(|end| {
                        ahead.entry(end).or_default().extend(items.iter().map(|&(dot, origin)| (dot + 1, origin)))
                    }),
                    (None, Some(longest)) => ahead
                        .entry(longest)
                        .or_default()
                        .extend(scanning.values().flatten().chain(may_end.then_some(&ACCEPTED))),
                    (None, None) => {}
                }
            }
        }
        Err(failure)
    }
}
