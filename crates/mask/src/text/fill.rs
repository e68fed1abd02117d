//! Fills a mask: the regions that the parser leads to, and then what only the reader can tell.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use turnstile_syntax::internal::{JSON_STARTS, LexId, ParseId};
use turnstile_vocab::TokenId;
use turnstile_vocab::internal::{ByteSet, TokenSet, Trie, allow, forbid, is_allowed};

use super::Learned;
use super::reader::{BETWEEN, JsonStrand, Place, Reader, Strands, UNGUARDED};
use super::regions::StartId;
use crate::character::Partial;
use crate::machine::Kind;

/// What is remembered of whole masks. Many places have the same regions, and so share a union.
#[derive(Default)]
pub(super) struct Masks {
    recipes: FxHashMap<(Strands, bool), Recipe>,
    unions: indexmap::IndexMap<Box<[u32]>, Union, rustc_hash::FxBuildHasher>,
    bytes: usize,
}

#[derive(Clone)]
struct Recipe {
    union: usize,
    /// Where a JSON value can begin.
    json_starts: SmallVec<[(StartId, ParseId); 1]>,
}

/// A union is merged into a mask of its own when it is needed a second time, if that saves work.
enum Union {
    New,
    Seen,
    Cheap,
    Merged(Box<[u32]>),
}

impl Reader<'_> {
    pub(super) fn fill(&mut self, place: &Place, mask: &mut [u32]) {
        let grammar = self.grammar;
        if place.partial == Partial::None {
            let Recipe { union, json_starts } = self.recipe(place);
            self.learned.write_union(union, mask);
            json_starts.into_iter().for_each(|(start, parse)| self.add_json_starts(place, start, parse, mask));
            place.json.iter().for_each(|strand| self.add_json(place, strand, mask));
        } else {
            mask.fill(0);
            self.try_below(Trie::ROOT, place, &mut allow_all(mask));
        }
        if place.strips_space {
            let trie = grammar.vocab.trie();
            trie.path(b" ").for_each(|space| _ = allow_all(mask)(trie.tokens_at(space)));
        }
        for &token in &grammar.tables.splitting {
            if is_allowed(mask, token) && self.take(place, token).is_none() {
                forbid(mask, token);
            }
        }
        for control in &grammar.controls {
            if self.take(place, control.id).is_some() {
                allow(mask, control.id);
            }
        }
    }

    fn recipe(&mut self, place: &Place) -> Recipe {
        let key = (place.strands.clone(), place.strips_space);
        if let Some(recipe) = self.learned.masks.recipes.get(&key) {
            return recipe.clone();
        }
        if self.learned.regions.bytes + self.learned.masks.bytes > self.grammar.cache_bytes() {
            (self.learned.regions, self.learned.masks) = Default::default();
        }
        let (mut regions, mut json_starts, mut seen) = (Vec::new(), SmallVec::new(), FxHashSet::default());
        let mut pending = self.roots(place);
        while let Some((start, lexeme, parse)) = pending.pop() {
            let mut state = lexeme;
            if lexeme == BETWEEN {
                state = self.learned.recognizer.first(parse);
                let mut others = self.learned.recognizer.others(parse).iter();
                json_starts.extend(
                    others.any(|&terminal| self.grammar.json[terminal as usize].is_some()).then_some((start, parse)),
                );
            }
            let number = self.region(start, state);
            let Learned { recognizer, regions: known, .. } = &mut *self.learned;
            let region = &known.all[number as usize];
            regions.extend((!region.tokens.is_empty()).then_some(number));
            let exits = region.exits.iter().map(|&(end, start)| (start, BETWEEN, recognizer.after(parse, end)));
            pending.extend(exits.filter(|&(start, _, parse)| seen.insert((start, parse))));
        }
        regions.sort_unstable();
        regions.dedup();

        let masks = &mut self.learned.masks;
        let union = masks.unions.get_index_of(&regions[..]).unwrap_or_else(|| {
            masks.bytes += size_of_val(&regions[..]) + 64;
            masks.unions.insert_full(regions.into(), Union::New).0
        });
        masks.bytes += 2 * size_of::<(Strands, Recipe)>();
        masks.recipes.entry(key).insert_entry(Recipe { union, json_starts }).get().clone()
    }

    /// The strands at the start of a token.
    fn roots(&mut self, place: &Place) -> Vec<(StartId, LexId, ParseId)> {
        let (grammar, boundaries, mut roots) = (self.grammar, self.boundaries(place), Vec::new());
        let Learned { recognizer, regions, .. } = &mut *self.learned;
        for &(lexeme, parse) in place.strands.iter().filter(|strand| strand.0 != BETWEEN) {
            roots.push((regions.start(&[Trie::ROOT], UNGUARDED), lexeme, parse));
        }
        for (parse, mut guard, _) in boundaries {
            if place.strips_space {
                guard = recognizer.guard_of([grammar.class(' ')].into_iter().collect());
                roots.extend(
                    grammar.vocab.trie().path(b" ").map(|space| (regions.start(&[space], UNGUARDED), BETWEEN, parse)),
                );
            }
            roots.push((regions.start(&[Trie::ROOT], guard), BETWEEN, parse));
        }
        roots
    }

    /// The tokens in which a JSON value begins.
    fn add_json_starts(&mut self, place: &Place, start: StartId, parse: ParseId, mask: &mut [u32]) {
        let (trie, (nodes, guard)) = (self.grammar.vocab.trie(), self.learned.regions.get_start(start));
        for &node in &*nodes {
            trie.for_children_in(node, const { ByteSet::of(JSON_STARTS.as_bytes()) }, |byte, child| {
                let (class, mut next) = (self.grammar.class(byte.into()), place.successor());
                if !self.learned.recognizer.guard(guard).contains(class) {
                    self.begin_json(parse, class, byte, &mut next);
                }
                if let Some(next) = next.if_alive() {
                    self.try_at(child, next, &mut allow_all(mask));
                }
            });
        }
    }

    /// The JSON machine's own mask is right for every token but those that could end the value and go on.
    fn add_json(&mut self, place: &Place, strand: &JsonStrand, mask: &mut [u32]) {
        let (grammar, alone, cursor) =
            (self.grammar, Place { json: vec![*strand], ..place.successor() }, strand.cursor);
        let Some(mut machine) = self.machine(strand) else { return };
        let (frame, first_bytes) = (*machine.store.frame(&cursor), machine.next_bytes(&cursor));
        if frame.kind == Kind::Document && !cursor.in_quotes() {
            self.try_below(Trie::ROOT, &alone, &mut allow_all(mask));
            return;
        }
        let mut own = vec![0; mask.len()];
        machine.fill(cursor, &mut own);
        for &(token, _, has_quote) in grammar.columns.closing.iter().take_while(|entry| entry.1 >= frame.depth) {
            if (has_quote || !cursor.in_quotes()) && first_bytes.contains(grammar.vocab.bytes(token)[0]) {
                if self.take(&alone, token).is_some() { allow(&mut own, token) } else { forbid(&mut own, token) }
            }
        }
        TokenSet::Bits(own.into()).add_to(mask);
    }
}

impl Learned {
    fn write_union(&mut self, number: usize, mask: &mut [u32]) {
        let Some((regions, union)) = self.masks.unions.get_index_mut(number) else { return };
        if let Union::Merged(merged) = union {
            return mask.copy_from_slice(merged);
        }
        mask.fill(0);
        let sets = regions.iter().flat_map(|&region| &self.regions.all[region as usize].tokens);
        sets.clone().for_each(|tokens| tokens.add_to(mask));
        *union = match union {
            Union::New => Union::Seen,
            Union::Seen if sets.map(|tokens| tokens.cost()).sum::<usize>() > 3 * mask.len() / 2 => {
                self.masks.bytes += size_of_val(mask);
                Union::Merged((&*mask).into())
            }
            _ => Union::Cheap,
        };
    }
}

fn allow_all(mask: &mut [u32]) -> impl FnMut(&[TokenId]) -> bool {
    |tokens| {
        tokens.iter().for_each(|&token| allow(mask, token));
        true
    }
}
