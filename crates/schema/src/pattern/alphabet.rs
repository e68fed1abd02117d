//! Splits the characters into the classes that an automaton can tell apart.

use std::hash::Hash;
use std::ops::RangeInclusive;

use crate::term::Interner;

pub(super) type Class = u32;

/// Sorted, disjoint, inclusive ranges of code points.
pub(super) type CharSet = Vec<(u32, u32)>;

const SURROGATES: RangeInclusive<u32> = 0xD800..=0xDFFF;
const END: u32 = char::MAX as u32 + 1;

/// A partition of the characters. Surrogates lie inside a span that also has characters, so every class has members.
#[derive(Clone, Debug)]
pub(super) struct Alphabet {
    /// Span `i` runs from `starts[i]` up to the next start.
    starts: Vec<u32>,
    classes: Vec<Class>,
    ascii: [Class; 128],
    /// How many characters each class has.
    sizes: Vec<u32>,
}

impl Alphabet {
    /// The coarsest partition in which each of `sets` is a union of classes, with the classes of each set.
    pub(super) fn of_sets(sets: &Interner<CharSet>) -> (Self, Vec<Vec<Class>>) {
        let edge = |code: u32| if SURROGATES.contains(&code) { SURROGATES.end() + 1 } else { code };
        let edges = sets.iter().flatten().flat_map(|&(first, last)| [edge(first), edge(last + 1)]);
        let starts = sorted_starts(edges);
        let spans = |&(first, last): &(u32, u32)| {
            starts.partition_point(|&start| start < first)..starts.partition_point(|&start| start <= last)
        };
        let mut owners = vec![Vec::new(); starts.len()];
        for (index, set) in sets.iter().enumerate() {
            for span in set.iter().flat_map(spans) {
                owners[span].push(index);
            }
        }
        let (alphabet, signatures) = Self::new(starts, owners);
        let mut members = vec![Vec::new(); sets.len()];
        for (class, owners) in (0..).zip(&signatures) {
            for &set in owners.iter() {
                members[set].push(class);
            }
        }
        (alphabet, members)
    }

    /// The partition that refines both, with the pair of classes behind each of its own.
    pub(super) fn refined(&self, other: &Self) -> (Self, Interner<(Class, Class)>) {
        let starts = sorted_starts(self.starts.iter().chain(&other.starts).copied());
        let pairs = starts.iter().map(|&start| (self.class(start), other.class(start))).collect();
        Self::new(starts, pairs)
    }

    /// Spans with equal signatures make one class.
    fn new<S: Eq + Hash>(starts: Vec<u32>, signatures: Vec<S>) -> (Self, Interner<S>) {
        let mut distinct = Interner::default();
        let classes = signatures.into_iter().map(|signature| distinct.insert_full(signature).0 as Class).collect();
        let mut alphabet = Self { starts, classes, ascii: [0; 128], sizes: Vec::new() };
        let (mut ascii, mut sizes) = ([0; 128], vec![0; distinct.len()]);
        for (codes, class) in alphabet.spans(0..=END - 1) {
            let surrogates = if codes.contains(SURROGATES.start()) { SURROGATES.count() as u32 } else { 0 };
            sizes[class as usize] += codes.end() - codes.start() + 1 - surrogates;
            for code in codes.take_while(|&code| code < 128) {
                ascii[code as usize] = class;
            }
        }
        (alphabet.ascii, alphabet.sizes) = (ascii, sizes);
        (alphabet, distinct)
    }

    pub(super) fn len(&self) -> usize {
        self.sizes.len()
    }

    pub(super) fn size(&self, class: Class) -> u32 {
        self.sizes[class as usize]
    }

    #[inline]
    pub(super) fn class(&self, code: u32) -> Class {
        self.ascii.get(code as usize).copied().unwrap_or_else(|| self.classes[self.span_of(code)])
    }

    fn span_of(&self, code: u32) -> usize {
        self.starts.partition_point(|&start| start <= code) - 1
    }

    /// The pieces of `codes` that lie in one class each.
    pub(super) fn spans(&self, codes: RangeInclusive<u32>) -> impl Iterator<Item = (RangeInclusive<u32>, Class)> {
        let (first, last) = codes.into_inner();
        (self.span_of(first)..=self.span_of(last)).map(move |span| {
            let end = self.starts.get(span + 1).copied().unwrap_or(END);
            (self.starts[span].max(first)..=(end - 1).min(last), self.classes[span])
        })
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of::<u32>() * (2 * self.starts.len() + self.sizes.len())
    }
}

fn sorted_starts(edges: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut starts: Vec<u32> = edges.chain([0]).filter(|&edge| edge < END).collect();
    starts.sort_unstable();
    starts.dedup();
    starts
}
