//! Listed strings and declared keys, each in its one spelling, sorted so that a shared prefix is a range.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use turnstile_schema::rules::StringSet;
use turnstile_vocab::internal::ByteSet;

use crate::tables::Tables;

/// Positions in sorted order.
pub(crate) type Among = Range<u32>;

/// A long list is searched for its shortest spelling in blocks of this many.
const BLOCK: u32 = 1024;

#[derive(Debug)]
pub(crate) struct Spellings {
    /// Each spelling runs from after its opening quote through its closing one, so none is a prefix of another.
    bytes: Vec<u8>,
    sorted: Vec<Entry>,
    /// The position of the shortest spelling in each whole block.
    shortest: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    start: u32,
    end: u32,
    /// The position in the list that was given.
    index: u32,
}

/// The spellings of a set that schemas share, for each vocabulary that has needed them.
#[derive(Default)]
struct ByVocabulary(Mutex<Vec<(Weak<Tables>, Arc<Spellings>)>>);

impl Spellings {
    /// A context's list is spelled and sorted once for a vocabulary, however many grammars use it.
    pub(crate) fn of_set(values: &StringSet, tables: &Arc<Tables>) -> Arc<Self> {
        let build = || Arc::new(Self::new(values.iter(), tables));
        let Some(shared) = values.derived::<ByVocabulary>() else { return build() };
        let mut known = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|(owner, _)| owner.strong_count() > 0);
        if let Some((_, spellings)) = known.iter().find(|(owner, _)| owner.as_ptr() == Arc::as_ptr(tables)) {
            return Arc::clone(spellings);
        }
        let spellings = build();
        known.push((Arc::downgrade(tables), Arc::clone(&spellings)));
        spellings
    }

    pub(crate) fn new<'t>(texts: impl Iterator<Item = &'t str>, tables: &Tables) -> Self {
        let mut bytes = Vec::new();
        let entries = texts.zip(0..).map(|(text, index)| {
            let start = bytes.len() as u32;
            tables.spell_text(text, &mut bytes);
            bytes.push(b'"');
            Entry { start, end: bytes.len() as u32, index }
        });
        let mut sorted: Vec<_> = entries.collect();
        sort(&mut sorted, &bytes);
        let mut spellings = Self { bytes, sorted, shortest: Vec::new() };
        let blocks = (0..spellings.all().end / BLOCK).map(|block| block * BLOCK..(block + 1) * BLOCK);
        spellings.shortest = blocks.filter_map(|block| spellings.first_shortest(block)).collect();
        spellings
    }

    /// The position of the first spelling with the fewest bytes.
    pub(crate) fn shortest(&self, among: Among) -> Option<u32> {
        let (first, last) = (among.start.div_ceil(BLOCK), among.end / BLOCK);
        if first >= last {
            return self.first_shortest(among);
        }
        let blocks = self.shortest[first as usize..last as usize].iter().copied();
        self.first_shortest((among.start..first * BLOCK).chain(blocks).chain(last * BLOCK..among.end))
    }

    fn first_shortest(&self, positions: impl Iterator<Item = u32>) -> Option<u32> {
        positions.min_by_key(|&position| self.spelling(position).len())
    }

    pub(crate) fn all(&self) -> Among {
        0..self.sorted.len() as u32
    }

    #[inline]
    pub(crate) fn spelling(&self, position: u32) -> &[u8] {
        let entry = self.sorted[position as usize];
        &self.bytes[entry.start as usize..entry.end as usize]
    }

    #[inline]
    pub(crate) fn index(&self, position: u32) -> u32 {
        self.sorted[position as usize].index
    }

    /// Of spellings that share their first `depth` bytes, those that go on with `byte`.
    #[inline]
    pub(crate) fn narrowed(&self, among: Among, depth: usize, byte: u8) -> Among {
        let entries = &self.sorted[among.start as usize..among.end as usize];
        let next = |entry: &Entry| self.bytes[entry.start as usize + depth];
        if let [only] = entries {
            return if next(only) == byte { among } else { 0..0 };
        }
        let before = entries.partition_point(|entry| next(entry) < byte);
        let matching = entries[before..].partition_point(|entry| next(entry) == byte);
        among.start + before as u32..among.start + (before + matching) as u32
    }

    /// Adds the bytes with which spellings that share their first `depth` bytes go on.
    #[inline]
    pub(crate) fn add_next_bytes(&self, mut among: Among, depth: usize, bytes: &mut ByteSet) {
        while !among.is_empty() {
            let byte = self.spelling(among.start)[depth];
            bytes.insert(byte);
            among.start =
                if among.len() > 16 { self.narrowed(among.clone(), depth, byte).end } else { among.start + 1 };
        }
    }
}

/// In a long list most comparisons would miss the cache, so the first bytes that can differ are kept beside each entry.
fn sort(entries: &mut [Entry], bytes: &[u8]) {
    let spelling = |entry: &Entry| &bytes[entry.start as usize..entry.end as usize];
    if entries.len() <= BLOCK as usize {
        return entries.sort_unstable_by_key(spelling);
    }
    if entries.is_sorted_by_key(spelling) {
        return;
    }
    let first = spelling(&entries[0]);
    let shared = entries.iter().fold(first.len(), |shared, entry| {
        first[..shared].iter().zip(spelling(entry)).take_while(|(a, b)| a == b).count()
    });
    entries.sort_by_cached_key(|entry| {
        let rest = &spelling(entry)[shared..];
        (u64::from_be_bytes(std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))), rest)
    });
}
