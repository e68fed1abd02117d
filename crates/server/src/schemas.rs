//! Compiled schemas and their contexts, kept for the requests that send them again.
//!
//! A schema that comes from here is the same [`Schema`] each time, which also lets the engine keep a set of tools compiled.

use std::collections::{BTreeMap, BTreeSet};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use turnstile::{Context, Error, Schema, SchemaOptions};
use turnstile_input::internal::{Content, grounded_uses, merged, with_contents};

use crate::shape::Shape;

/// Of each of the two caches.
const CACHE_BYTES: u64 = 64 << 20;
/// No entry counts as less, so each cache has at most 1,024.
const LEAST_BYTES: usize = 64 << 10;
/// What a context may grow to for each of its own bytes, once it has been sorted and spelled.
const CONTEXT_GROWTH: usize = 8;

type Hash = [u8; 32];

pub(crate) struct Schemas {
    schemas: Cache<Hash, Weighed<Schema>, ByBytes>,
    contexts: Cache<Hash, Weighed<Context>, ByBytes>,
}

/// The contexts of one request.
pub(crate) struct Contexts {
    /// Each alone in a [`Context`], with the hash of its name and contents.
    by_name: BTreeMap<String, (Hash, Weighed<Context>)>,
    used: BTreeSet<String>,
}

#[derive(Clone)]
struct Weighed<T> {
    value: T,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl<T> Weighter<Hash, Weighed<T>> for ByBytes {
    fn weight(&self, _: &Hash, entry: &Weighed<T>) -> u64 {
        entry.bytes.max(LEAST_BYTES) as u64
    }
}

impl Schemas {
    pub(crate) fn new() -> Self {
        // So few expected entries make one shard, in which a single entry may take most of the room.
        const EXPECTED: usize = 32;
        Self {
            schemas: Cache::with_weighter(EXPECTED, CACHE_BYTES, ByBytes),
            contexts: Cache::with_weighter(EXPECTED, CACHE_BYTES, ByBytes),
        }
    }

    /// A list that was sent before keeps what was built from it, even beside a text that is new.
    pub(crate) fn contexts(&self, contents: BTreeMap<String, Content>) -> Contexts {
        let mut by_name = BTreeMap::new();
        for (name, content) in contents {
            let text = serde_json::to_string(&(&name, &content)).unwrap_or_default();
            let hash: Hash = Sha256::digest(&text).into();
            let context = self.contexts.get(&hash).unwrap_or_else(|| {
                let value = with_contents(Context::new(), [(&name, &content)]);
                let context = Weighed { value, bytes: CONTEXT_GROWTH * text.len() };
                self.contexts.insert(hash, context.clone());
                context
            });
            by_name.insert(name, (hash, context));
        }
        Contexts { by_name, used: BTreeSet::new() }
    }

    /// `text` is that of `shape`. Unless it `is_enforced`, it only has to be one that the door check takes.
    pub(crate) fn compile(
        &self,
        shape: Shape,
        text: &str,
        contexts: &mut Contexts,
        is_enforced: bool,
    ) -> Result<Schema, Error> {
        let named: BTreeSet<String> = match &shape {
            Shape::Json(schema) => grounded_uses(schema).iter().map(|used| used.name.to_owned()).collect(),
            // The schemas in a grammar have not been read yet.
            Shape::Text(_) => contexts
                .by_name
                .keys()
                .filter(|_| text.contains("x-one-of") || text.contains("x-quote-of"))
                .cloned()
                .collect(),
        };
        // If one is missing, the refusal lists all that there are.
        let lacks_one = named.iter().any(|name| !contexts.by_name.contains_key(name));
        let given = Vec::from_iter(contexts.by_name.iter().filter(|(name, _)| lacks_one || named.contains(*name)));

        let mut hasher = Sha256::new_with_prefix([is_enforced, matches!(shape, Shape::Text(_))].map(u8::from));
        hasher.update(Sha256::digest(text));
        for (_, (hash, _)) in &given {
            hasher.update(hash);
        }
        let compiled = self.schemas.get_or_insert_with(&Hash::from(hasher.finalize()), || {
            let (mut context, mut bytes) = (Context::new(), 0);
            for (_, (_, one)) in &given {
                context = merged(&context, &one.value).map_err(Error::Internal)?;
                bytes += one.bytes;
            }
            let options = SchemaOptions::new().context(context).lenient(true).defer_refusal(!is_enforced);
            let value = match shape {
                Shape::Json(schema) => options.compile(schema),
                Shape::Text(notation) => options.notation(notation),
            }?;
            Ok::<_, Error>(Weighed { bytes: bytes + value.heap_size(), value })
        })?;
        contexts.used.extend(named);
        Ok(compiled.value)
    }
}

impl Contexts {
    pub(crate) fn unused(&self) -> impl Iterator<Item = &String> {
        self.by_name.keys().filter(|name| !self.used.contains(*name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_schema_is_compiled_again_only_if_it_or_a_context_that_it_names_differs() {
        let (schemas, schema) = (Schemas::new(), json!({"type": "string", "x-one-of": "codes"}));
        let compile = |contents: Value| {
            let mut contexts = schemas.contexts(serde_json::from_value(contents).unwrap());
            schemas.compile(Shape::Json(schema.clone()), &schema.to_string(), &mut contexts, true).unwrap()
        };
        let first = compile(json!({"codes": ["A"], "mail": "One."}));
        let (same, other) = (compile(json!({"codes": ["A"], "mail": "Two."})), compile(json!({"codes": ["B"]})));
        assert!(std::ptr::eq(first.json(), same.json()));
        assert_eq!([&same, &other].map(|schema| schema.door_check().check("\"B\"").is_ok()), [false, true]);
    }
}
