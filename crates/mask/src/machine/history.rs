//! What must not be repeated: each object's undeclared keys, and each unique array's items.
//!
//! Values are compared by a 64-bit hash. A collision could only turn a fresh value away, never let a repeat in.

use std::hash::{DefaultHasher, Hash, Hasher};

use turnstile_vocab::internal::ByteSet;

use super::store::Span;

/// The scope of every string inside a unique array. A string that is not in it makes its item unlike all earlier ones.
pub(crate) const ANY_ITEM: u32 = u32::MAX;

const END: u32 = u32::MAX;

pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Numbers are equal as validators read them: exactly where they are whole, and as doubles otherwise.
pub(crate) fn number_digest(text: &[u8]) -> u64 {
    let text = std::str::from_utf8(text).unwrap_or_default();
    let double = text.parse::<f64>().unwrap_or_default();
    let exact = text.parse::<i128>().ok().filter(|whole| (i64::MIN.into()..=u64::MAX.into()).contains(whole));
    match exact.or((double.fract() == 0.0 && double.abs() < 1e30).then_some(double as i128)) {
        Some(whole) => digest((b'#', whole)),
        None => digest((b'.', double.to_bits())),
    }
}

#[derive(Clone, Copy)]
struct Entry {
    /// The offset of the container's bracket, or [`ANY_ITEM`].
    scope: u32,
    digest: u64,
    /// The entry before this one in its bucket.
    earlier: u32,
}

/// A hash set that is cut back in the reverse order of its growth, and so allocates nothing to try a byte.
#[derive(Clone, Default)]
pub(crate) struct History {
    entries: Vec<Entry>,
    buckets: Vec<u32>,
    /// The strings that few others extend, each with the number of entries before it.
    tight: Vec<(usize, Span)>,
    /// At least the last byte of each string.
    pub last_bytes: ByteSet,
}

impl History {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    fn bucket(&self, scope: u32, digest: u64) -> usize {
        (digest as usize ^ (scope as usize).wrapping_mul(0x9E37_79B9)) & (self.buckets.len() - 1)
    }

    pub(crate) fn contains(&self, scope: u32, digest: u64) -> bool {
        if self.entries.is_empty() {
            return false;
        }
        let entry = |index: u32| self.entries.get(index as usize);
        let mut chain =
            std::iter::successors(entry(self.buckets[self.bucket(scope, digest)]), |later| entry(later.earlier));
        chain.any(|entry| entry.scope == scope && entry.digest == digest)
    }

    pub(crate) fn insert(&mut self, scope: u32, digest: u64) {
        if self.entries.len() >= self.buckets.len() {
            self.buckets = vec![END; (self.buckets.len() * 4).max(16)];
            for entry in std::mem::take(&mut self.entries) {
                self.insert(entry.scope, entry.digest);
            }
        }
        let bucket = self.bucket(scope, digest);
        let earlier = std::mem::replace(&mut self.buckets[bucket], self.entries.len() as u32);
        self.entries.push(Entry { scope, digest, earlier });
    }

    /// Notes that the string inserted last, whose inside is at `text`, is one that few others extend.
    pub(crate) fn mark_tight(&mut self, text: Span) {
        self.tight.push((self.entries.len() - 1, text));
    }

    /// Such strings after an offset in the text.
    pub(crate) fn tight_since(&self, offset: u32) -> impl Iterator<Item = Span> {
        self.tight.iter().rev().map(|entry| entry.1).take_while(move |text| text.start > offset)
    }

    #[inline]
    pub(crate) fn truncate(&mut self, length: usize) {
        while self.entries.len() > length
            && let Some(entry) = self.entries.pop()
        {
            let bucket = self.bucket(entry.scope, entry.digest);
            self.buckets[bucket] = entry.earlier;
            self.tight.pop_if(|tight| tight.0 == self.entries.len());
        }
    }
}
