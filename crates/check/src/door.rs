//! Builds the validator for a schema and runs documents through it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ReferencingError, ValidationError, Validator};
use serde_json::Value;
use turnstile_input::Context;
use turnstile_input::internal::{SchemaTextFault, read_schema, unwrapped};
use turnstile_notation::Notation;

use crate::dialect::{self, LegacyId};
use crate::error::{SchemaError, Violation};
use crate::grammar::GrammarCheck;
use crate::grounded::{Grounds, quotes_met};
use crate::wording::shown;
use crate::{depth, document, effort, explain, extract, formats, look_around};

/// Checks documents against one schema. Cloning is cheap.
///
/// `$schema` picks draft 4, 6, 7, 2019-09 or 2020-12. A schema that names none of them is read as 2020-12, and may use
/// the older spellings that can mean only one thing: an array as `items`, a boolean as `exclusiveMinimum` or
/// `exclusiveMaximum`, `dependencies`, `definitions`, `id`, and `"$id": "#name"`.
///
/// A schema that is still wrapped as a `response_format` or a tool definition is unwrapped first.
#[derive(Clone, Debug)]
pub struct DoorCheck(Arc<Judge>);

#[derive(Debug)]
enum Judge {
    Json(JsonCheck),
    Grammar(GrammarCheck),
}

#[derive(Debug)]
struct JsonCheck {
    validator: Validator,
    steps_in_place: usize,
}

impl DoorCheck {
    /// Reads a schema from JSON text.
    pub fn parse(schema: &str) -> Result<Self, SchemaError> {
        Self::new(&parse_schema(schema)?)
    }

    /// Prepares to check against `schema`, which must fit its draft's metaschema and hold all that it refers to.
    pub fn new(schema: &Value) -> Result<Self, SchemaError> {
        Self::grounded(schema, &Context::new())
    }

    /// Like [`new`](Self::new), for a schema whose `x-quote-of` and `x-one-of` name texts and lists in `context`.
    pub fn grounded(schema: &Value, context: &Context) -> Result<Self, SchemaError> {
        let schema = &*unwrapped(schema).map_err(|(pointer, message)| SchemaError { pointer, message })?;
        let whole = |message| SchemaError { pointer: String::new(), message };
        if dialect::is_before_draft_4(schema) {
            let message = "drafts before 4 have other keywords, which would not be checked".to_owned();
            return Err(SchemaError { pointer: "/$schema".to_owned(), message });
        }
        if depth::nesting(schema) > depth::MAX_NESTING {
            return Err(whole(format!("the schema nests more than {} levels deep", depth::MAX_NESTING)));
        }
        depth::check_chains(schema).map_err(whole)?;
        let grounds = Grounds::of(schema, context)?;
        let validator = depth::with_room(depth::BUILD_STEPS, || build(schema, &grounds))
            .map_err(|error| whole(format!("there is no room to read the schema: {error}")))??;
        Ok(Self(Arc::new(Judge::Json(JsonCheck { validator, steps_in_place: depth::steps_in_place(schema) }))))
    }

    /// Prepares to check texts against a regular expression, a choice or a grammar. `context` is for any JSON Schemas in it.
    ///
    /// ```
    /// use turnstile_check::{Context, DoorCheck, Notation};
    ///
    /// let door = DoorCheck::of_notation(&Notation::Regex("[0-9]{5}".into()), &Context::new())?;
    /// let message = &door.check("750x1").unwrap_err()[0].message;
    /// assert_eq!(message, r#"At line 1, column 4 the text has "x1", where one of [0-9] is expected."#);
    /// # Ok::<(), turnstile_check::SchemaError>(())
    /// ```
    pub fn of_notation(notation: &Notation, context: &Context) -> Result<Self, SchemaError> {
        Ok(Self(Arc::new(Judge::Grammar(GrammarCheck::new(notation, context)?))))
    }

    /// Whether it is of a notation. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn is_of_text(&self) -> bool {
        matches!(*self.0, Judge::Grammar(_))
    }

    /// The value of `text` if it is exactly one JSON document that fits the schema, or else every violation. Under a notation
    /// the value is the text itself, as a string.
    pub fn check(&self, text: &str) -> Result<Value, Vec<Violation>> {
        match &*self.0 {
            Judge::Json(json) => json.check(text),
            Judge::Grammar(grammar) => grammar.check(text),
        }
    }

    /// The pointer of each quote in a valid document, with the context that it quotes. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn quotes(&self, value: &Value) -> Vec<(String, String)> {
        let Judge::Json(json) = &*self.0 else { return Vec::new() };
        let steps = json.steps_in_place.saturating_mul(depth::nesting(value) + 1);
        depth::with_room(steps, || quotes_met(value, || _ = json.validator.is_valid(value))).unwrap_or_default()
    }

    /// Like [`check`](Self::check), and also finds the document inside prose or a Markdown fence. It comes as the range
    /// of bytes that it has in `text`, and is never edited. The range is `None` if nothing was extracted.
    ///
    /// If several documents fit the schema and differ, none is taken. If none fits, the longest is reported.
    ///
    /// ```
    /// # let door = turnstile_check::DoorCheck::parse(r#"{"type": "object"}"#)?;
    /// let answer = r#"Sure! {"face": ":-}"} Anything else?"#;
    /// let (range, checked) = door.extract(answer);
    /// assert_eq!(&answer[range.unwrap()], r#"{"face": ":-}"}"#);
    /// assert_eq!(checked.unwrap()["face"], ":-}");
    /// # Ok::<(), turnstile_check::SchemaError>(())
    /// ```
    pub fn extract(&self, text: &str) -> (Option<Range<usize>>, Result<Value, Vec<Violation>>) {
        match &*self.0 {
            Judge::Json(json) => extract::best(text, |document| json.check(document)),
            Judge::Grammar(grammar) => grammar.extract(text),
        }
    }
}

impl JsonCheck {
    fn check(&self, text: &str) -> Result<Value, Vec<Violation>> {
        let value = document::parse(text).map_err(|violation| vec![violation])?;
        let steps = self.steps_in_place.saturating_mul(depth::nesting(&value) + 1);
        let violations = depth::with_room(steps, || self.violations(&value, text.len())).unwrap_or_else(|error| {
            let message = format!("The document nests too deeply to be checked against this schema: {error}.");
            vec![Violation::unreadable("", message)]
        });
        if violations.is_empty() { Ok(value) } else { Err(violations) }
    }

    fn violations(&self, value: &Value, bytes: usize) -> Vec<Violation> {
        if self.validator.is_valid(value) {
            return Vec::new();
        }
        let explained = effort::within(bytes, || {
            let mut seen = HashSet::new();
            let all = self.validator.iter_errors(value).flat_map(|error| explain::violations(&error));
            all.filter(|violation| seen.insert(violation.clone())).collect::<Vec<_>>()
        });
        explained.filter(|violations| !violations.is_empty()).unwrap_or_else(|| {
            let message = "The document does not fit the schema, and there are too many combinations of branches to say \
                           where; check its innermost values first.";
            vec![Violation::new("", "anyOf", message)]
        })
    }
}

/// Reads a schema's text, and words a fault as it would in a document.
pub fn parse_schema(text: &str) -> Result<Value, SchemaError> {
    read_schema(text).map_err(|fault| match fault {
        SchemaTextFault::Json(fault) => {
            let violation = document::explain(text.strip_prefix('\u{feff}').unwrap_or(text), fault);
            SchemaError { pointer: violation.path, message: violation.message }
        }
        SchemaTextFault::Rounded { pointer, message } => SchemaError { pointer, message },
    })
}

/// The error that [`parse_schema`] gives for a repeated key.
pub fn repeated_key(pointer: String, key: &str) -> SchemaError {
    SchemaError { pointer, message: document::repetition_of(key) }
}

fn build(schema: &Value, grounds: &Arc<Grounds>) -> Result<Validator, SchemaError> {
    let attempt = |legacy_id| {
        let (draft, respelled) = dialect::read(schema, legacy_id);
        let options = grounds.add_keywords(formats::options(draft)?);
        let options = options.with_keyword(look_around::KEYWORD, |_, pattern, _| {
            let pattern = pattern.as_str().and_then(look_around::Pattern::new);
            Ok(Box::new(pattern.ok_or_else(|| ValidationError::custom("This keyword is Turnstile's own."))?))
        });
        options.with_keyword(effort::KEYWORD, |_, _, _| Ok(Box::new(effort::Meter))).build(&respelled)
    };
    // `id` is no keyword of 2020-12, so it sets a base only where a reference has no meaning without that.
    attempt(LegacyId::Anchor).or_else(|error| match error.kind() {
        Kind::Referencing(_) => attempt(LegacyId::Base).map_err(|_| schema_error(&error)),
        _ => Err(schema_error(&error)),
    })
}

fn schema_error(error: &ValidationError<'_>) -> SchemaError {
    // Older metaschemas allow "a schema or a list of them", and the fault lies inside the branch that was meant.
    if let Kind::AnyOf { context } = error.kind()
        && let Some(inner) = context.iter().flatten().find(|inner| inner.instance_path() != error.instance_path())
    {
        return schema_error(inner);
    }
    let mut pointer = error.instance_path().to_string();
    let message = match error.kind() {
        Kind::Referencing(ReferencingError::Unretrievable { uri, .. }) => format!(
            "the $ref to {uri} points outside the schema, and remote references are never fetched; \
             copy its target into $defs"
        ),
        Kind::Referencing(cause) => format!("a $ref cannot be resolved: {cause}"),
        Kind::Format { format } if format == "regex" => {
            format!("{} is not a valid regular expression", shown(error.instance()))
        }
        _ => {
            let first = explain::violations(error).into_iter().next();
            let detail = first.map(|violation| {
                pointer = violation.path;
                violation.message
            });
            format!("this is not a valid JSON Schema. {}", detail.unwrap_or_default())
        }
    };
    SchemaError { pointer, message }
}
