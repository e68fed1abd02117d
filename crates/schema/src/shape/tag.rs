//! Tells the branches of a large union apart at a glance, by a key such as `"kind": {"const": "a"}`.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{Algebra, Shapes};
use crate::term::{Name, Term, TermId, types};

/// A set of values that are all objects, and all have this key with one string as its value.
#[derive(Clone, Copy)]
pub(super) struct Tag {
    key: Name,
    /// Strings with different hashes are different.
    hash: u64,
}

/// Whether the two sets surely share no value.
pub(super) fn are_apart(a: Option<Tag>, b: Option<Tag>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a.key == b.key && a.hash != b.hash)
}

/// Whether that holds for every pair of the sets.
pub(super) fn are_all_apart(tags: &[Option<Tag>]) -> bool {
    let (key, mut seen) = (tags.first().copied().flatten().map(|tag| tag.key), FxHashSet::default());
    tags.iter().all(|tag| tag.is_some_and(|tag| Some(tag.key) == key && seen.insert(tag.hash)))
}

impl Algebra<'_> {
    pub(super) fn tag(&mut self, term: TermId) -> Option<Tag> {
        let term = self.terms.resolved(term);
        if let Some(&known) = self.tags.get(&term) {
            return known;
        }
        let tag = match self.terms.get(term).clone() {
            Term::All(parts) if self.summary(term).types == types::OBJECT => self.tag_of_atoms(&parts),
            _ => None,
        };
        *self.tags.entry(term).or_insert(tag)
    }

    pub(super) fn tag_of_shapes(&mut self, shapes: &Shapes) -> Option<Tag> {
        let Shapes { words: 0, numbers, strings, arrays, objects } = shapes else { return None };
        match (&numbers[..], &strings[..], &arrays[..], &objects[..]) {
            ([], [], [], [object]) => self.tag_of_atoms(&object.atoms),
            _ => None,
        }
    }

    fn tag_of_atoms(&mut self, atoms: &[TermId]) -> Option<Tag> {
        Vec::from_iter(self.terms.required(atoms)).into_iter().find_map(|key| {
            let conditions = self.terms.conditions(atoms, key);
            Some(Tag { key, hash: FxBuildHasher.hash_one(self.summary_of_all(&conditions).only_string()?) })
        })
    }
}
