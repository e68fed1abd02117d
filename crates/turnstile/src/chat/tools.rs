//! Tool calls as documents: their schema, their tokens in a model's format, and reading them back.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnstile_input::internal::{Reach, each_schema};
use turnstile_mask::Grammar;
use turnstile_model::{CallFormat, Grouping};
use turnstile_vocab::tokenizer::Tokenizer;

use super::{Call, Chat};
use crate::prefixes::common_prefix;
use crate::resource::Resource;
use crate::sequence::{CallPlan, NextCall};
use crate::{Error, Limits, ModelError, Refusal, RefusalKind, Schema, Style, Violation, Whitespace};

/// A function that a model may call.
#[derive(Clone, Debug)]
pub struct Tool {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) schema: Schema,
}

impl Tool {
    /// Some object has to fit `schema`, since arguments are one.
    pub fn new(name: String, description: String, schema: Schema) -> Result<Self, Error> {
        let tool = Self { name, description, schema };
        if tool.schema.json()["type"] != "object" {
            let context = &tool.schema.0.context;
            turnstile_mask::Schema::grounded(tool.arguments(0), context, &Limits::default()).map_err(|_| {
                let message = "a tool's arguments are an object, and no object fits this type".to_owned();
                Refusal::at(RefusalKind::Unsatisfiable, "/type".to_owned(), message)
            })?;
        }
        Ok(tool)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn refers_by_identifier(&self) -> bool {
        let mut found = false;
        each_schema(self.schema.json(), Reach::Anywhere, |_, schema| {
            let mut references =
                ["$ref", "$dynamicRef"].into_iter().filter_map(|keyword| schema.get(keyword)?.as_str());
            found |= references.any(|to| !to.starts_with('#'));
        });
        found
    }

    /// Its schema, made to mean the same inside another as it does alone.
    fn arguments(&self, number: usize) -> Value {
        let mut resource = Resource::new(self.schema.json().clone(), None, 2 * number);
        // Two tools may claim one identifier.
        if !self.refers_by_identifier() {
            resource.id = Resource::made_id(2 * number);
        }
        // Draft 4's `id` starts a resource only inside one that names its draft.
        let outer_draft =
            resource.is_draft(&["draft-04"]).then(|| "http://json-schema.org/draft-07/schema#".to_owned());
        let object = json!({"type": "object", "allOf": [resource.into_schema(true)]});
        Resource::new(object, outer_draft, 2 * number + 1).into_schema(true).into()
    }
}

/// Joined in one schema, a reference in one tool could otherwise lead into another.
fn ensure_identifiers_agree(tools: &[Tool]) -> Result<(), Refusal> {
    let (mut claims, mut conflict) = (BTreeMap::new(), None);
    for tool in tools {
        each_schema(tool.schema.json(), Reach::Anywhere, |pointer, schema| {
            let id = ["$id", "id"].into_iter().find_map(|keyword| schema.get(keyword)?.as_str());
            if let Some(id) = id.filter(|id| id.contains(':') && (!pointer.is_empty() || tool.refers_by_identifier()))
                && *claims.entry(id.trim_end_matches('#')).or_insert(schema) != schema
            {
                conflict =
                    Some(format!("the tool {:?} has the $id {id:?} at {pointer:?}, as another schema has", tool.name));
            }
        });
    }
    let conflict = conflict.filter(|_| tools.iter().any(Tool::refers_by_identifier));
    conflict.map_or(Ok(()), |message| Err(Refusal::whole(RefusalKind::Unsupported, message)))
}

/// How a model's calls are written.
pub(crate) struct Form {
    format: CallFormat,
    name_key: &'static str,
    /// Whether this is its template's format, and not our plain one.
    pub(super) is_own: bool,
}

impl Form {
    /// The plain format is `{"tool": ..., "arguments": {...}}`, once for each call.
    pub(super) fn new(own: Option<CallFormat>) -> Self {
        let (is_own, grouping) = (own.is_some(), Grouping::Repeated { between: String::new(), closing: String::new() });
        let format =
            own.unwrap_or(CallFormat { opening: String::new(), arguments_key: "arguments".to_owned(), grouping });
        Self { format, name_key: if is_own { "name" } else { "tool" }, is_own }
    }

    fn is_list(&self) -> bool {
        self.format.grouping == Grouping::List
    }

    pub(super) fn plan(&self, chat: &Chat, tokenizer: &Tokenizer) -> Result<CallPlan, Error> {
        ensure_identifiers_agree(&chat.tools)?;
        let context = chat.tools.first().map(|tool| tool.schema.0.context.clone()).unwrap_or_default();
        let schema = turnstile_mask::Schema::grounded(self.schema(chat), &context, &Limits::default())
            .map_err(|refusal| Refusal::whole(refusal.kind(), format!("the tools together: {}", refusal.message())))?;
        let grammar =
            |whitespace| Grammar::new(&schema, tokenizer.vocab(), Style::default().with_whitespace(whitespace));
        let encode = |text: &str| tokenizer.prompt_writer([text]).encode(text).map_err(ModelError::Prompt);

        // With its own white space a model writes the tokens that it was trained on, and an indented call is still seen as
        // one. But white space must not decide between a call and a document.
        let (opening, later) = (encode(&self.format.opening)?, grammar(Whitespace::Flexible)?);
        let is_fixed = opening.is_empty() && (chat.must_call || chat.schema.is_some());
        let first = if is_fixed { grammar(Whitespace::Spaced)? } else { later.clone() };
        let shortest = [&first, &later].map(|grammar| grammar.matcher().completion(usize::MAX));
        let shortest = shortest.into_iter().map(|tokens| tokens.map_or(usize::MAX / 2, |tokens| tokens.len())).max();

        let next = match &self.format.grouping {
            Grouping::Repeated { between, closing } if chat.parallel_calls => {
                let (gap, rest) = between.split_at(between.len() - between.trim_start().len());
                let (mut shared, closing) = (encode(rest)?, encode(closing.trim_start())?);
                let lead = shared.split_off(common_prefix(&shared, &closing));
                let gap = tokenizer.encode_after("}", gap).unwrap_or_default();
                Some(NextCall { grammar: later, gap, end: closing.get(shared.len()).copied(), shared, lead })
            }
            _ => None,
        };
        let trigger = format!("{}{{\"{}\"", if self.is_list() { "[" } else { "" }, self.name_key);
        Ok(CallPlan {
            first,
            shortest: shortest.unwrap_or_default(),
            opening,
            trigger,
            is_required: chat.must_call,
            next,
        })
    }

    /// The schema of one call, or of a list of them.
    fn schema(&self, chat: &Chat) -> Value {
        let (name, arguments) = (self.name_key, self.format.arguments_key.as_str());
        let calls = chat.tools.iter().enumerate().map(|(number, tool)| {
            let properties = json!({name: {"const": tool.name}, arguments: tool.arguments(number)});
            json!({"type": "object", "properties": properties, "required": [name, arguments], "additionalProperties": false})
        });
        let call = json!({"anyOf": Value::from_iter(calls)});
        match (self.is_list(), chat.parallel_calls) {
            (false, _) => call,
            (true, true) => json!({"type": "array", "items": call, "minItems": 1}),
            (true, false) => json!({"type": "array", "items": call, "minItems": 1, "maxItems": 1}),
        }
    }

    /// The completed calls in `document`, each put to its own tool's door check. One that the limit cut is left out.
    pub(super) fn read(&self, document: &str, tools: &[Tool]) -> Result<Vec<Call>, Vec<Violation>> {
        let fault = |message: String| vec![Violation::new("", "json", message)];
        let (mut calls, mut rest) = (Vec::new(), document);
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_ascii_whitespace() || "[,]".contains(c));
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<BTreeMap<String, &RawValue>>();
            let call = match values.next() {
                Some(Ok(call)) => call,
                // A number that is cut short is a syntax error at the very end.
                Some(Err(error)) if !error.is_eof() && !rest.ends_with(['-', '+', '.', 'e', 'E']) => {
                    return Err(fault(error.to_string()));
                }
                _ => return Ok(calls),
            };
            rest = &rest[values.byte_offset()..];
            let text = |key: &str| call.get(key).map_or("", |member| member.get());
            let name: String = serde_json::from_str(text(self.name_key)).map_err(|error| fault(error.to_string()))?;
            let tool = tools.iter().find(|tool| tool.name == name);
            let tool = tool.ok_or_else(|| fault(format!("No tool is named {name:?}.")))?;
            let arguments = text(&self.format.arguments_key).to_owned();
            tool.schema.door_check().check(&arguments)?;
            calls.push(Call { name, arguments });
        }
    }
}
