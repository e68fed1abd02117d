//! Finite sets of strings: the values of an `enum`, or the entries of a list.
//!
//! A list may have a million entries, and each row of a batch may compile a schema around it. So a set is immutable,
//! knows its hash and its extremes, and stays one allocation from the term to the rule.
//!
//! The set of a context's list is *shared*: it remembers the sets that are made from it, and they are shared in turn.
//! Take `{"anyOf": [{"x-one-of": "skus", "maxLength": 8}, {"const": "none"}]}`. The first schema to say this filters the
//! list, and joins the result with `"none"`. Every later one finds the filtered set under the list, the joined set
//! under the filtered one, and the matcher's spellings under that.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{self, AtomicU64};

use rustc_hash::FxBuildHasher;
use turnstile_input::internal::{Derived, Packed};

use crate::pattern::PatternIdentity;
use crate::recent::Recent;

/// Strings in order, without repeats. Clones share their storage, and the empty set has none.
#[derive(Clone, Default)]
pub struct StringSet(Option<Arc<Stored>>);

struct Stored {
    strings: Packed,
    hash: u64,
    fewest_bytes: usize,
    /// The fewest and the most characters in a string.
    lengths: RangeInclusive<u64>,
    shared: Option<Box<Shared>>,
}

struct Shared {
    id: u64,
    /// `None` stands for this set itself. The others are younger than it, so no set keeps itself alive.
    results: Recent<Operation, Option<StringSet>>,
    derived: Derived,
}

/// How a set is made from a shared one.
#[derive(PartialEq)]
enum Operation {
    Union(Vec<Operand>),
    Intersection(Operand),
    Filter(Filter),
}

/// Another set, as part of a key.
#[derive(PartialEq)]
pub(crate) enum Operand {
    Shared(u64),
    Plain(StringSet),
}

/// All that decides which strings [`StringSet::filtered`] keeps.
#[derive(PartialEq)]
pub(crate) struct Filter {
    pub lengths: RangeInclusive<u64>,
    /// Each pattern, and whether it must match.
    pub patterns: Vec<(PatternIdentity, bool)>,
    pub except: Operand,
    /// Whether a string is kept if it is not known whether a pattern holds it.
    pub keeps_doubtful: bool,
}

impl StringSet {
    /// The set of `strings`, which may be in any order and have repeats.
    pub(crate) fn new(mut strings: Vec<&str>) -> Self {
        strings.sort_unstable();
        strings.dedup();
        Self::of_sorted(&strings, false)
    }

    /// The shared set of `strings`, which are in order and have no repeats.
    pub(crate) fn shared(strings: &[&str]) -> Self {
        Self::of_sorted(strings, true)
    }

    fn of_sorted(strings: &[&str], is_shared: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        debug_assert!(strings.is_sorted_by(|a, b| a < b));
        if strings.is_empty() {
            return Self::default();
        }
        let strings = Packed::of(strings);
        let (mut fewest_bytes, mut fewest, mut most) = (usize::MAX, u64::MAX, 0);
        for string in strings.iter() {
            let characters = string.chars().count() as u64;
            fewest_bytes = fewest_bytes.min(string.len());
            (fewest, most) = (fewest.min(characters), most.max(characters));
        }
        let shared = is_shared.then(|| {
            let id = NEXT_ID.fetch_add(1, atomic::Ordering::Relaxed);
            Box::new(Shared { id, results: Recent::new(size_of_strings(&strings)), derived: Derived::default() })
        });
        let hash = FxBuildHasher.hash_one(&strings);
        Self(Some(Arc::new(Stored { strings, hash, fewest_bytes, lengths: fewest..=most, shared })))
    }

    /// The number of strings.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |stored| stored.strings.len())
    }

    /// Whether there is no string.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The strings, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|stored| stored.strings.iter())
    }

    /// If this set is shared between schemas, its one value of type `T`, which lives as long as the set does.
    pub fn derived<T: Any + Default + Send + Sync>(&self) -> Option<Arc<T>> {
        Some(self.sharing()?.derived.get(T::default))
    }

    pub(crate) fn fewest_bytes(&self) -> Option<usize> {
        Some(self.0.as_ref()?.fewest_bytes)
    }

    /// The fewest and the most characters in a string.
    pub(crate) fn lengths(&self) -> Option<RangeInclusive<u64>> {
        Some(self.0.as_ref()?.lengths.clone())
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.0.as_ref().map_or(0, |stored| size_of::<Stored>() + size_of_strings(&stored.strings))
    }

    pub(crate) fn position(&self, string: &str) -> Option<usize> {
        let strings = &self.0.as_ref()?.strings;
        let (mut start, mut end) = (0, strings.len());
        while start < end {
            let middle = start.midpoint(end);
            match strings.get(middle).cmp(string) {
                Ordering::Less => start = middle + 1,
                Ordering::Equal => return Some(middle),
                Ordering::Greater => end = middle,
            }
        }
        None
    }

    pub(crate) fn contains(&self, string: &str) -> bool {
        self.position(string).is_some()
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (short, long) = by_size(self, other);
        if short.sharing().is_some() {
            return !short.intersection(long).is_empty();
        }
        short.iter().any(|string| long.contains(string))
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        if self.sharing().is_some() {
            return self.intersection(other).len() == self.len();
        }
        self.iter().all(|string| other.contains(string))
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        if self == other {
            return self.clone();
        }
        let (short, long) = by_size(self, other);
        let common = || short.iter().filter(|string| long.contains(string)).collect();
        short.made(|| Operation::Intersection(long.operand()), common)
    }

    pub(crate) fn union<'s>(sets: impl IntoIterator<Item = &'s Self>) -> Self {
        let mut sets = Vec::from_iter(sets.into_iter().filter(|set| !set.is_empty()));
        let largest = (0..sets.len()).max_by_key(|&index| (sets[index].sharing().is_some(), sets[index].len()));
        let Some(largest) = largest.map(|index| sets.swap_remove(index)) else { return Self::default() };
        sets.retain(|&set| set != largest);
        if sets.is_empty() {
            return largest.clone();
        }
        let all = || {
            let mut all = Vec::from_iter(largest.iter().chain(sets.iter().flat_map(|set| set.iter())));
            // This sort merges runs that are in order already.
            all.sort();
            all.dedup();
            all
        };
        largest.made(|| Operation::Union(sets.iter().map(|set| set.operand()).collect()), all)
    }

    /// The strings that `keep` picks, as `filter` describes it.
    pub(crate) fn filtered(&self, filter: impl FnOnce() -> Filter, keep: impl Fn(&str) -> bool) -> Self {
        self.made(|| Operation::Filter(filter()), || self.iter().filter(|string| keep(string)).collect())
    }

    pub(crate) fn operand(&self) -> Operand {
        match self.sharing() {
            Some(shared) => Operand::Shared(shared.id),
            None => Operand::Plain(self.clone()),
        }
    }

    fn sharing(&self) -> Option<&Shared> {
        self.0.as_ref()?.shared.as_deref()
    }

    /// The result of an operation on this set. `strings` works it out, as a sorted subset or superset of this one.
    fn made<'s>(&self, operation: impl FnOnce() -> Operation, strings: impl FnOnce() -> Vec<&'s str>) -> Self {
        let if_different = |is_shared| {
            let strings = strings();
            (strings.len() != self.len()).then(|| Self::of_sorted(&strings, is_shared))
        };
        let result = match self.sharing() {
            Some(shared) => shared.results.get(operation(), || {
                let result = if_different(true);
                let bytes = result.as_ref().map_or(0, Self::heap_size);
                (result, bytes)
            }),
            None => if_different(false),
        };
        result.unwrap_or_else(|| self.clone())
    }
}

fn size_of_strings(strings: &Packed) -> usize {
    strings.bytes() + strings.len() * size_of::<usize>()
}

fn by_size<'s>(a: &'s StringSet, b: &'s StringSet) -> (&'s StringSet, &'s StringSet) {
    if a.len() <= b.len() { (a, b) } else { (b, a) }
}

impl PartialEq for StringSet {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(a), Some(b)) => Arc::ptr_eq(a, b) || (a.hash == b.hash && a.strings == b.strings),
            (a, b) => a.is_none() && b.is_none(),
        }
    }
}

impl Eq for StringSet {}

impl Hash for StringSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.as_ref().map_or(0, |stored| stored.hash));
    }
}

impl fmt::Debug for StringSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
