//! The classes of characters that a grammar cannot tell apart. `[a-z]+x` has three: `x`, the other letters, and the rest.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Result, Work};
use crate::bits::BitSet;

/// A class of an [`Alphabet`].
pub type Class = u32;

/// Ranges of code points, each with its first and its last.
pub(super) type Codes = Vec<(u32, u32)>;

const END: u32 = char::MAX as u32 + 1;
const SURROGATES: (u32, u32) = (0xD800, 0xDFFF);

/// All code points, in classes.
pub struct Alphabet {
    /// Where each span of one class starts, and then the end of the last.
    starts: Vec<u32>,
    classes: Vec<Class>,
    ascii: [Class; 128],
    /// Of each class, its first code point and roughly how much text it stands for.
    about: Vec<(u32, u32)>,
}

impl Alphabet {
    /// Each of `sets` is a union of its classes. The same sets give the same numbers, in whatever order they come.
    pub(super) fn new(mut sets: FxHashSet<Codes>, work: &mut Work) -> Result<Self> {
        sets.insert(vec![SURROGATES]);
        let edges = sets.iter().flatten().flat_map(|&(first, last)| [first, last + 1]);
        let mut starts = Vec::from_iter(edges.chain([0, END]));
        starts.sort_unstable();
        starts.dedup();

        // Each set splits the classes that it has a part of.
        let (mut classes, mut count, mut renamed) = (vec![0; starts.len() - 1], 1, FxHashMap::default());
        for set in &sets {
            for &(first, last) in set {
                let spans =
                    starts.partition_point(|&start| start < first)..starts.partition_point(|&start| start <= last);
                work.spend(spans.len())?;
                for class in &mut classes[spans] {
                    let fresh = count + renamed.len() as Class;
                    *class = *renamed.entry(*class).or_insert(fresh);
                }
            }
            count += std::mem::take(&mut renamed).len() as Class;
        }
        let mut about = Vec::new();
        for (class, span) in classes.iter_mut().zip(starts.windows(2)) {
            *class = *renamed.entry(*class).or_insert_with(|| {
                about.push((span[0], 0));
                about.len() as Class - 1
            });
            let ascii = span[1].min(128).saturating_sub(span[0]);
            about[*class as usize].1 += ascii + (span[1] - span[0] - ascii).min(1 << 12) / 64;
        }
        let ascii = std::array::from_fn(|code| classes[starts.partition_point(|&start| start as usize <= code) - 1]);
        Ok(Self { starts, classes, ascii, about })
    }

    /// The number of classes.
    pub fn count(&self) -> usize {
        self.about.len()
    }

    /// The class of a character.
    #[inline]
    pub fn of(&self, character: char) -> Class {
        self.ascii.get(character as usize).copied().unwrap_or_else(|| self.classes[self.span_of(character.into())])
    }

    fn span_of(&self, code: u32) -> usize {
        self.starts.partition_point(|&start| start <= code) - 1
    }

    /// The spans that have some of `codes`, each with its class.
    pub fn spans(&self, codes: RangeInclusive<u32>) -> impl Iterator<Item = (RangeInclusive<u32>, Class)> {
        let spans = (self.span_of(*codes.start())..self.classes.len())
            .take_while(move |&span| self.starts[span] <= *codes.end());
        spans.map(|span| (self.starts[span]..=self.starts[span + 1] - 1, self.classes[span]))
    }

    /// Every span of characters.
    pub fn all_spans(&self) -> impl Iterator<Item = (RangeInclusive<u32>, Class)> {
        self.spans(0..=END - 1).filter(|(codes, _)| *codes.start() < SURROGATES.0 || *codes.start() > SURROGATES.1)
    }

    /// Each class that has characters, with one of them.
    pub(super) fn examples(&self) -> impl Iterator<Item = (Class, char)> {
        (0..).zip(&self.about).filter_map(|(class, &(first, _))| Some((class, char::from_u32(first)?)))
    }

    /// The classes that make up `codes`.
    pub(super) fn members(&self, codes: &Codes) -> BitSet {
        let spans = codes.iter().flat_map(|&(first, last)| self.spans(first..=last));
        spans.map(|(_, class)| class).filter(|&class| char::from_u32(self.about[class as usize].0).is_some()).collect()
    }

    /// Roughly how much text some classes stand for. An ASCII character is 1.
    pub(crate) fn weight(&self, classes: impl Iterator<Item = Class>) -> u32 {
        classes.map(|class| self.about[class as usize].1).sum()
    }
}
