//! A set of small numbers.

use smallvec::SmallVec;

/// A set of classes or of rules. Its last word is never zero, so equal sets have equal words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct BitSet(SmallVec<[u64; 2]>);

impl BitSet {
    /// Adds `member`, and says whether it is new.
    pub fn insert(&mut self, member: u32) -> bool {
        let (word, is_new) = (member as usize / 64, !self.contains(member));
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (member % 64);
        is_new
    }

    /// Whether it has `member`.
    #[inline]
    pub fn contains(&self, member: u32) -> bool {
        self.0.get(member as usize / 64).is_some_and(|word| word >> (member % 64) & 1 == 1)
    }

    /// Whether it has no member.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the members of `other`, and says whether any is new.
    pub fn add(&mut self, other: &Self) -> bool {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        let mut new = 0;
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            (new, *own) = (new | other & !*own, *own | other);
        }
        new != 0
    }

    /// Its members that `other` lacks.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut words = self.0.clone();
        words.iter_mut().zip(&other.0).for_each(|(own, other)| *own &= !other);
        words.truncate(words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1));
        Self(words)
    }

    /// Whether they have a member in common.
    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(own, other)| own & other != 0)
    }

    /// Its members in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().zip((0..).step_by(64)).flat_map(|(&word, first)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| first + rest.trailing_zeros())
        })
    }

    /// How many members are smaller than `member`, if it is one.
    #[inline]
    pub(crate) fn rank(&self, member: u32) -> Option<usize> {
        let word = member as usize / 64;
        self.contains(member).then(|| {
            let below: u32 = self.0[..word].iter().map(|word| word.count_ones()).sum();
            (below + (self.0[word] & ((1 << (member % 64)) - 1)).count_ones()) as usize
        })
    }

    pub(crate) fn heap_size(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.0[..])
    }
}

impl FromIterator<u32> for BitSet {
    fn from_iter<I: IntoIterator<Item = u32>>(members: I) -> Self {
        let mut set = Self::default();
        members.into_iter().for_each(|member| _ = set.insert(member));
        set
    }
}
