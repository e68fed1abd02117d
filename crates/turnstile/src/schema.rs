//! A schema that the door check has accepted, with its masks or the reason why it has none.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use schemars::JsonSchema;
use serde_json::{Value, json};
use turnstile_check::internal::repeated_key;
use turnstile_input::internal::{grounded_uses, rounded_decimals, standardise};
use turnstile_mask::{Grammar, Syntax, Vocab};
use turnstile_schema::internal::{admit, parse_or};

use crate::constraint::WRAPPER_KEY;
use crate::resource::Resource;
use crate::source::Masks;
use crate::{Context, DoorCheck, Error, Limits, Notation, Refusal, RefusalKind, Style, advice, bundle, typed};

/// The shape of an answer, compiled once for any number of requests and models. Cloning is cheap.
///
/// It is a JSON Schema, or for plain text a [regular expression](Self::regex), a [choice](Self::choice) or a [grammar](Self::lark).
///
/// A schema that is still wrapped as a `response_format` or a tool definition is unwrapped first. A keyword is enforced or
/// refused by name, never ignored:
///
/// ```
/// use turnstile::{Error, RefusalKind, Schema};
///
/// let result = Schema::parse(r#"{"type": "integer", "minimum": 2, "maximum": 1}"#);
/// assert!(matches!(result, Err(Error::Refused(refusal)) if refusal.kind() == RefusalKind::Unsatisfiable));
/// ```
#[derive(Clone)]
pub struct Schema(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    json: Value,
    notation: Option<Notation>,
    /// As the model sees it.
    pub shown: String,
    pub masks: Result<Masks, Refusal>,
    pub door: DoorCheck,
    pub context: Context,
    /// The names of the contexts in use, each with whether it is quoted. Lists come first.
    pub grounds: Vec<(bool, String)>,
    warnings: Vec<String>,
    /// It remembers the masks that it has made.
    grammar: LastGrammar,
    limits: Limits,
    /// The masks and the grammar of an object that has this schema's value as its only member.
    wrapped: (OnceLock<Result<Masks, Refusal>>, LastGrammar),
}

/// A grammar and what it was for.
#[derive(Default)]
struct LastGrammar(Mutex<Option<(usize, Style, Grammar)>>);

impl LastGrammar {
    fn of(&self, masks: &Result<Masks, Refusal>, vocab: &Vocab, style: Style) -> Result<Grammar, Refusal> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A grammar holds its vocabulary, so no other can come to have the same identity.
        if let Some((.., grammar)) = last.as_ref().filter(|last| (last.0, last.1) == (vocab.identity(), style)) {
            return Ok(grammar.clone());
        }
        let grammar = masks.as_ref().map_err(Refusal::clone)?.grammar(vocab, style)?;
        *last = Some((vocab.identity(), style, grammar.clone()));
        Ok(grammar)
    }
}

/// How a [`Schema`] is compiled.
///
/// ```
/// use turnstile::{Context, SchemaOptions};
///
/// let context = Context::new().text("email", "Please send 12 hex bolts.");
/// let schema = SchemaOptions::new().context(context).parse(r#"{"type": "string", "x-quote-of": "email"}"#)?;
/// # Ok::<(), turnstile::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SchemaOptions {
    pub(crate) context: Context,
    limits: Limits,
    defer_refusal: bool,
    pub(crate) lenient: bool,
}

impl Schema {
    /// Compiles a schema from JSON text.
    pub fn parse(text: &str) -> Result<Self, Error> {
        SchemaOptions::new().parse(text)
    }

    /// Compiles the schema in a file, with the files that it refers to by relative paths. One whose name ends in
    /// `.yaml` or `.yml` is read as YAML, and one that ends in `.lark` or `.gbnf` as a grammar.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        SchemaOptions::new().read(path)
    }

    /// Compiles a schema from a JSON value.
    pub fn new(json: Value) -> Result<Self, Error> {
        SchemaOptions::new().compile(json)
    }

    /// The schema of a Rust type, for [`Engine::generate_as`](crate::Engine::generate_as).
    ///
    /// Every field is required, in the order of the struct, an `Option` being nullable. No other key is allowed, numbers
    /// are bounded by their types, and doc comments are descriptions.
    pub fn of<T: JsonSchema>() -> Result<Self, Error> {
        SchemaOptions::new().of::<T>()
    }

    /// The texts that a regular expression in Python's syntax matches whole. An answer's value is then the text, as a string.
    ///
    /// ```
    /// use turnstile::{Engine, Request, Schema};
    ///
    /// let postcode = Schema::regex("[0-9]{5}")?;
    /// let answer = Engine::load("smollm2-135m")?.generate(&Request::new(&postcode, "The postcode in: 12 Rue Amelot, 75011 Paris"))?;
    /// assert!(answer.text.len() == 5 && answer.value == answer.text);
    /// # Ok::<(), turnstile::Error>(())
    /// ```
    pub fn regex(source: impl Into<String>) -> Result<Self, Error> {
        SchemaOptions::new().notation(Notation::Regex(source.into()))
    }

    /// One of these texts, with no quotes.
    pub fn choice(texts: impl IntoIterator<Item: Into<String>>) -> Result<Self, Error> {
        SchemaOptions::new().notation(Notation::Choice(texts.into_iter().map(Into::into).collect()))
    }

    /// The texts of a grammar in Lark's syntax.
    pub fn lark(grammar: impl Into<String>) -> Result<Self, Error> {
        SchemaOptions::new().notation(Notation::Lark(grammar.into()))
    }

    /// The texts of a grammar in GBNF, llama.cpp's syntax.
    pub fn gbnf(grammar: impl Into<String>) -> Result<Self, Error> {
        SchemaOptions::new().notation(Notation::Gbnf(grammar.into()))
    }

    /// What it was compiled from, unless that is a JSON Schema.
    pub fn notation(&self) -> Option<&Notation> {
        self.0.notation.as_ref()
    }

    /// The schema as it was given, less any wrapper, and with any [lenient](SchemaOptions::lenient) rewrites. For a
    /// [notation](Self::notation) it is that of any string.
    pub fn json(&self) -> &Value {
        &self.0.json
    }

    /// The validator that each of its documents has to pass.
    pub fn door_check(&self) -> &DoorCheck {
        &self.0.door
    }

    /// What has no effect though it looks as if it had: misspelt keywords, OpenAPI's `nullable`, and contexts that no
    /// keyword names. Each [`Generation`](crate::Generation) repeats them.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Its contexts. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// An estimate of the memory that it may come to hold, its contexts aside. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn heap_size(&self) -> usize {
        // Its JSON, the door check and the masks that its grammar remembers all grow with its text.
        (128 << 10)
            + 64 * self.notation().map_or(self.0.shown.len(), Notation::size)
            + self.0.masks.as_ref().map_or(0, Masks::heap_size)
    }

    /// Its masks for a vocabulary. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn grammar(&self, vocab: &Vocab, style: Style) -> Result<Grammar, Refusal> {
        self.0.grammar.of(&self.0.masks, vocab, style)
    }

    /// The same for an object whose one member fits this schema. There is none if that is past a limit.
    pub(crate) fn wrapped_grammar(&self, vocab: &Vocab, style: Style) -> Option<Grammar> {
        let Parts { json, context, limits, wrapped: (masks, grammar), .. } = &*self.0;
        let masks = masks.get_or_init(|| {
            let properties = json!({WRAPPER_KEY: Resource::new(json.clone(), None, 0).embedded(1, None)});
            let object = json!({"type": "object", "properties": properties, "required": [WRAPPER_KEY], "additionalProperties": false});
            turnstile_mask::Schema::grounded(object, context, limits).map(Masks::Schema)
        });
        grammar.of(masks, vocab, style).ok()
    }
}

impl SchemaOptions {
    /// No contexts, and the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// The texts and lists that `x-quote-of` and `x-one-of` name.
    pub fn context(mut self, context: Context) -> Self {
        self.context = context;
        self
    }

    /// The limits on the schema's size and on the work of compiling it.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Whether to accept a schema that can be checked but not enforced while decoding. It then works in the other modes,
    /// and a request in [`Mode::Turnstile`](crate::Mode::Turnstile) gets the refusal.
    pub fn defer_refusal(mut self, defer: bool) -> Self {
        self.defer_refusal = defer;
        self
    }

    /// Whether to read what is not standard but has one obvious meaning, such as `"type": "STRING"`, `required` as a
    /// boolean on a property, or OpenAPI's `nullable`. Each rewrite is among the [warnings](Schema::warnings).
    pub fn lenient(mut self, lenient: bool) -> Self {
        self.lenient = lenient;
        self
    }

    /// As [`Schema::parse`].
    pub fn parse(&self, text: &str) -> Result<Schema, Error> {
        self.build(self.json_of(text)?, None, rounded_decimals(text))
    }

    /// As [`Schema::from_file`].
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Schema, Error> {
        if let Some(notation) = bundle::notation_in(path.as_ref()) {
            return self.notation(notation(bundle::read(path.as_ref())?));
        }
        let (json, warnings) = bundle::load(path.as_ref(), |text| self.json_of(text))?;
        self.build(json, None, warnings)
    }

    /// As [`Schema::new`].
    pub fn compile(&self, json: Value) -> Result<Schema, Error> {
        self.build(json, None, Vec::new())
    }

    /// As [`Schema::of`].
    pub fn of<T: JsonSchema>(&self) -> Result<Schema, Error> {
        let shown = typed::derived::<T>();
        self.build(typed::tightened(shown.clone()), Some(shown), Vec::new())
    }

    /// Compiles a regular expression, a choice, a grammar or a structural tag. The contexts are for any JSON Schemas in it.
    pub fn notation(&self, notation: Notation) -> Result<Schema, Error> {
        let masks = self.unless_refused(Syntax::grounded(&notation, &self.context, &self.limits).map(Masks::Syntax))?;
        let door = match (DoorCheck::of_notation(&notation, &self.context), &masks) {
            (Err(_), Err(refusal)) => return Err(refusal.clone().into()),
            (door, _) => door?,
        };
        Ok(Schema(Arc::new(Parts { notation: Some(notation), ..self.parts(json!({"type": "string"}), masks, door) })))
    }

    /// A refusal stays inside only if it is to be deferred.
    fn unless_refused(&self, masks: Result<Masks, Refusal>) -> Result<Result<Masks, Refusal>, Refusal> {
        match masks {
            Err(refusal) if !self.defer_refusal || !is_checkable(&refusal) => Err(refusal),
            masks => Ok(masks),
        }
    }

    fn parts(&self, json: Value, masks: Result<Masks, Refusal>, door: DoorCheck) -> Parts {
        let (context, limits, (grammar, wrapped, grounds, warnings)) =
            (self.context.clone(), self.limits.clone(), Default::default());
        Parts {
            shown: json.to_string(),
            json,
            notation: None,
            masks,
            door,
            context,
            grounds,
            warnings,
            grammar,
            limits,
            wrapped,
        }
    }

    fn json_of(&self, text: &str) -> Result<Value, Error> {
        parse_or(text, &self.limits, |pointer, key| repeated_key(pointer, key).into())
    }

    /// `warnings` are about the text that `json` was read from.
    fn build(&self, json: Value, shown: Option<Value>, mut warnings: Vec<String>) -> Result<Schema, Error> {
        let (mut json, context) = (admit(json, &self.limits)?, self.context.clone());
        if self.lenient {
            warnings.extend(standardise(&mut json));
        }
        let masks = self.unless_refused(
            turnstile_mask::Schema::grounded(json.clone(), &context, &self.limits).map(Masks::Schema),
        )?;
        let door = DoorCheck::grounded(&json, &context)?;

        let mut grounds = Vec::from_iter(grounded_uses(&json).iter().map(|used| (used.is_quote, used.name.to_owned())));
        grounds.sort();
        grounds.dedup();
        let unused = context.names().filter(|name| grounds.iter().all(|(_, used)| used != name));
        let unused =
            unused.map(|name| format!("no x-quote-of or x-one-of names the context {name:?}, so it is not used"));
        warnings.extend(advice::ignored_keywords(&json).iter().map(ToString::to_string).chain(unused));

        let parts = Parts { grounds, warnings, ..self.parts(json, masks, door) };
        Ok(Schema(Arc::new(Parts { shown: shown.map_or(parts.shown, |shown| shown.to_string()), ..parts })))
    }
}

fn is_checkable(refusal: &Refusal) -> bool {
    matches!(refusal.kind(), RefusalKind::Unsupported | RefusalKind::Limit)
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.notation() {
            Some(notation) => f.debug_tuple("Schema").field(notation).finish(),
            None => f.debug_tuple("Schema").field(&format_args!("{}", self.json())).finish(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_key_is_an_invalid_schema_and_any_other_fault_of_the_text_is_a_refusal() {
        let repeated = Schema::parse(r#"{"items": {"type": "string", "type": "null"}}"#);
        assert!(matches!(repeated, Err(Error::InvalidSchema(error)) if error.pointer() == "/items/type"));
        for (text, kind) in [
            ("{", RefusalKind::Invalid),
            ("{} {}", RefusalKind::Invalid),
            (&"[".repeat(200), RefusalKind::Limit),
            (r#"{"const": 123456789012345678901234567890}"#, RefusalKind::Unsupported),
        ] {
            assert!(matches!(Schema::parse(text), Err(Error::Refused(refusal)) if refusal.kind() == kind), "{text}");
        }
    }
}
