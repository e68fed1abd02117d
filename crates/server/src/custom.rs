//! OpenAI's custom tools, whose input is a text and not JSON arguments. To the engine that text is the one argument.

use std::collections::HashSet;

use serde_json::json;
use turnstile::internal::INPUT_KEY;
use turnstile::{Notation, ToolCall};

use crate::failure::Result;
use crate::fields::Fields;
use crate::shape::Shape;

/// The names of those on offer.
#[derive(Clone, Default)]
pub(crate) struct CustomTools(pub HashSet<String>);

impl CustomTools {
    /// There is none in a call of a function.
    pub(crate) fn input_of<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        call.arguments[INPUT_KEY].as_str().filter(|_| self.0.contains(&call.name))
    }
}

/// Reads a tool's `format`. Chat completions nest a grammar's fields under `grammar`.
pub(crate) fn read_format(mut format: Fields) -> Result<Shape> {
    let shape = match format.optional::<String>("type")?.as_deref() {
        None | Some("text") => {
            let properties = json!({INPUT_KEY: {"type": "string"}});
            Shape::Json(
                json!({"type": "object", "properties": properties, "required": [INPUT_KEY], "additionalProperties": false}),
            )
        }
        Some("grammar") if format.peek("grammar").is_some() => {
            let mut nested = format.object("grammar")?;
            read_grammar(&mut nested).and_then(|shape| nested.finish().map(|()| shape))?
        }
        Some("grammar") => read_grammar(&mut format)?,
        Some(_) => return Err(format.unsupported("type", "it must be text or grammar")),
    };
    format.finish().map(|()| shape)
}

fn read_grammar(grammar: &mut Fields) -> Result<Shape> {
    let notation = match grammar.required::<String>("syntax")?.as_str() {
        "lark" => Notation::Lark,
        "regex" => Notation::Regex,
        _ => return Err(grammar.unsupported("syntax", "it must be lark or regex")),
    };
    Ok(Shape::Text(notation(grammar.required("definition")?)))
}
