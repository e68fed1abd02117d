//! Compares two schemas, and writes a document that shows each change.

use serde::Serialize;
use serde_json::Value;
use turnstile_check::{DoorCheck, Violation};
use turnstile_mask::{Grammar, LeadingSpace, Style, Vocab};
use turnstile_schema::internal::{Difference, Verdict, compare};
use turnstile_schema::{Context, Limits, Refusal, Schema};

use crate::examine::{Examined, admitted};

/// A longer example would show nobody anything.
const MAX_EXAMPLE_BYTES: usize = 1 << 14;

/// One difference between two schemas, and what it does to a program that reads their documents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// A JSON pointer into the documents, with `*` for any item or any other key.
    pub path: String,
    /// Its effect.
    #[serde(serialize_with = "name")]
    pub verdict: Verdict,
    /// What has changed.
    pub message: String,
    /// The text of a document that fits the new schema and shows the change, if one was found.
    pub example: Option<String>,
}

/// A side of a [`diff`] that is no schema, or that no document fits.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DiffError {
    /// The fault is the old schema's.
    #[error("the old schema: {0}")]
    Old(Refusal),
    /// The fault is the new schema's.
    #[error("the new schema: {0}")]
    New(Refusal),
}

/// What going from `old` to `new` does to programs that were written to read the old documents, the gravest first.
///
/// ```
/// use serde_json::json;
/// use turnstile_advice::{Verdict, diff};
///
/// let changes = diff(&json!({"enum": ["yes", "no"]}), &json!({"enum": ["yes", "no", "maybe"]}), &Default::default())?;
/// assert_eq!((changes[0].verdict, changes[0].example.as_deref()), (Verdict::Risk, Some(r#""maybe""#)));
/// # Ok::<(), turnstile_advice::DiffError>(())
/// ```
pub fn diff(old: &Value, new: &Value, context: &Context) -> Result<Vec<Change>, DiffError> {
    let limits = Limits::default();
    let read = |schema: &Value| {
        let schema = admitted(schema)?;
        Examined::of(&schema, context).sound().map(|examined| (schema, examined.door))
    };
    let ((old, old_door), (new, new_door)) = (read(old).map_err(DiffError::Old)?, read(new).map_err(DiffError::New)?);
    if old == new {
        return Ok(Vec::new());
    }
    let differences = compare(&old, &new, context, &limits).unwrap_or_else(|refusal| {
        let message = format!("the two could not be compared: {refusal}");
        vec![Difference { path: String::new(), verdict: Verdict::Unknown, message, examples: None }]
    });

    let bytes = (0..=255).map(|byte| vec![byte]).chain([Vec::new()]).collect();
    let vocab = Vocab::new(bytes, &[256], LeadingSpace::Kept).ok();
    let changes = differences.into_iter().map(|Difference { path, verdict, mut message, examples }| {
        let example = examples.zip(vocab.as_ref()).and_then(|(examples, vocab)| shortest(&examples, vocab));
        let example = example.filter(|text| new_door.as_ref().is_none_or(|door| door.check(text).is_ok()));
        if let (Verdict::Risk, Some(text), Some(door)) = (verdict, &example, &old_door)
            && let Some(violation) = objection(door, text, &path)
        {
            message = format!("{message} (the old {} rejects the example)", violation.keyword);
        }
        Change { path, verdict, message, example }
    });
    Ok(changes.collect())
}

fn shortest(examples: &Schema, vocab: &Vocab) -> Option<String> {
    let tokens = Grammar::new(examples, vocab, Style::default()).ok()?.matcher().completion(MAX_EXAMPLE_BYTES)?;
    String::from_utf8(tokens.into_iter().flat_map(|token| vocab.bytes(token)).copied().collect()).ok()
}

/// What a door check holds against a document at a place.
fn objection(door: &DoorCheck, text: &str, path: &str) -> Option<Violation> {
    door.check(text).err()?.into_iter().find(|violation| {
        let (found, wanted) = (violation.path.split('/'), path.split('/'));
        found.clone().count() == wanted.clone().count()
            && found.zip(wanted).all(|(is, should)| is == should || should == "*")
    })
}

fn name<S: serde::Serializer>(verdict: &Verdict, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(verdict)
}
