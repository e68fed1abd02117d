//! Keeps the validator's recursion within a stack that is known to hold it.
//!
//! The validator recurses once per level of the document, and at each level once per subschema that applies in place
//! (`$ref`, `allOf` and the like). Both are bounded before it runs, and deep work moves to a thread of the right size.

use std::collections::HashSet;
use std::{io, panic, thread};

use serde_json::Value;

/// The deepest nesting of arrays and objects, in a document or a schema. It is also `serde_json`'s limit.
pub(crate) const MAX_NESTING: usize = 127;

/// A generous bound on the stack that one step of the validator takes in an unoptimised build.
const STEP_BYTES: usize = 4 << 10;
/// What the caller's own stack is trusted to have left.
const INLINE_BYTES: usize = 256 << 10;
const MAX_STACK_BYTES: usize = 1 << 30;

/// Steps that building a validator can take: the metaschema applies several subschemas at each level of a schema.
pub(crate) const BUILD_STEPS: usize = MAX_NESTING * 128;

/// Building a validator takes time that grows with the square of a chain of references.
const MAX_CHAIN: usize = 8192;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "dependencies", "dependentSchemas"];

/// Every value within `root`, with the number of containers around it.
fn descendants(root: &Value) -> impl Iterator<Item = (&Value, usize)> {
    let mut pending = vec![(root, 0)];
    std::iter::from_fn(move || {
        let (value, depth) = pending.pop()?;
        match value {
            Value::Array(items) => pending.extend(items.iter().map(|item| (item, depth + 1))),
            Value::Object(members) => pending.extend(members.values().map(|member| (member, depth + 1))),
            _ => {}
        }
        Some((value, depth))
    })
}

/// How deeply arrays and objects nest in `value`.
pub(crate) fn nesting(value: &Value) -> usize {
    let depths = descendants(value).map(|(value, depth)| depth + usize::from(value.is_array() || value.is_object()));
    depths.max().unwrap_or(0)
}

/// An upper bound on the steps that `schema` can take without moving on from one value of a document.
pub(crate) fn steps_in_place(schema: &Value) -> usize {
    let mut targets = HashSet::new();
    let mut steps = 1;
    for object in descendants(schema).filter_map(|(value, _)| value.as_object()) {
        targets.extend(REFERENCES.iter().filter_map(|keyword| object.get(*keyword)?.as_str()));
        // The same reference text names another target in each embedded resource.
        let embeds = ["$id", "id"].iter().any(|keyword| object.get(*keyword).is_some_and(Value::is_string));
        steps += usize::from(embeds || IN_PLACE.iter().any(|keyword| object.contains_key(*keyword)));
    }
    steps + targets.len()
}

/// Fails, with the reason, if some part of `schema` can be reached only through too many references by pointer.
pub fn check_chains(schema: &Value) -> Result<(), String> {
    let (mut seen, mut reached) = (HashSet::new(), vec![schema]);
    for _ in 0..=MAX_CHAIN {
        let mut next = Vec::new();
        while let Some(value) = reached.pop() {
            reached.extend(value.as_array().into_iter().flatten());
            for (key, member) in value.as_object().into_iter().flatten() {
                match (key.as_str(), member.as_str().and_then(|text| text.strip_prefix('#'))) {
                    ("$defs" | "definitions", _) => {}
                    ("$ref", Some(pointer)) => {
                        next.extend(seen.insert(pointer).then(|| schema.pointer(pointer)).flatten())
                    }
                    _ => reached.push(member),
                }
            }
        }
        if next.is_empty() {
            return Ok(());
        }
        reached = next;
    }
    Err(format!("the schema has a chain of more than {MAX_CHAIN} references"))
}

/// Runs `work` on a stack that holds `steps` steps of the validator.
pub(crate) fn with_room<T: Send>(steps: usize, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let bytes = steps.saturating_mul(STEP_BYTES);
    if bytes <= INLINE_BYTES {
        return Ok(work());
    }
    if bytes > MAX_STACK_BYTES {
        return Err(io::Error::other("it could take more than 1 GiB of stack"));
    }
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(bytes + (2 << 20)).spawn_scoped(scope, work)?;
        Ok(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}
