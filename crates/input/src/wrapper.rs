//! Takes a schema out of a `response_format` or a tool definition.
//!
//! Read as a schema, a wrapper has only unknown keywords, and would accept every document.

use std::borrow::Cow;

use serde_json::{Value, json};

/// Keys that lead to another wrapper, or to the schema.
const OUTER: [&str; 6] = ["response_format", "json_schema", "output_format", "format", "function", "toolSpec"];
/// Keys that lead only to another wrapper, or to a list of them.
const ON_THE_WAY: [&str; 14] = [
    "body",
    "params",
    "extra_body",
    "text",
    "output_config",
    "config",
    "generationConfig",
    "generation_config",
    "structured_outputs",
    "toolConfig",
    "tools",
    "functions",
    "functionDeclarations",
    "function_declarations",
];
/// Keys that hold the schema, in the APIs of OpenAI, Anthropic, Gemini, Bedrock, vLLM and MCP.
const INNER: [&str; 12] = [
    "schema",
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
    "responseSchema",
    "response_schema",
    "responseJsonSchema",
    "response_json_schema",
    "guided_json",
    "json",
];
/// With one of these, or a `type` of JSON's own, an object is a schema whatever else it holds.
const SHAPING: [&str; 12] = [
    "$ref",
    "additionalProperties",
    "allOf",
    "anyOf",
    "const",
    "enum",
    "items",
    "oneOf",
    "patternProperties",
    "prefixItems",
    "properties",
    "required",
];
const WRAPPER_TYPES: [&str; 3] = ["json_schema", "json_object", "function"];

/// The schema inside `value` if that is a wrapper, with the wrapper's description unless it has its own. Otherwise
/// `value` itself. An error has the pointer of the fault and a message.
pub fn unwrapped(value: &Value) -> Result<Cow<'_, Value>, (String, String)> {
    let (mut inner, mut pointer, mut description) = (value, String::new(), None);
    while is_wrapper(inner) {
        description = inner.get("description").filter(|text| text.is_string()).or(description);
        let (key, next) = match inner {
            Value::Array(tools) if tools.len() > 1 => {
                return Err((pointer, format!("this lists {} tools; give the one whose schema is meant", tools.len())));
            }
            Value::Array(tools) => ("0", &tools[0]),
            _ => match content(inner) {
                Some(found) => found,
                None if inner["type"] == "json_object" => return Ok(Cow::Owned(json!({"type": "object"}))),
                None => {
                    return Err((
                        pointer,
                        "this is a request, a response format or a tool, but it holds no schema".to_owned(),
                    ));
                }
            },
        };
        (inner, pointer) = (next, format!("{pointer}/{key}"));
        if !is_wrapper(inner) && OUTER.contains(&key) && inner.get("name").is_some() && !is_shaped(inner) {
            return Err((pointer, "this names a schema or a tool, but it holds no schema".to_owned()));
        }
    }
    if pointer.is_empty() {
        return Ok(Cow::Borrowed(value));
    }
    let mut schema = inner.clone();
    match (&mut schema, description) {
        (Value::Object(members), Some(text)) => _ = members.entry("description").or_insert_with(|| text.clone()),
        (Value::Object(_) | Value::Bool(_), _) => {}
        _ => return Err((pointer, "a wrapper has to hold a schema here, as an object".to_owned())),
    }
    Ok(Cow::Owned(schema))
}

fn is_wrapper(value: &Value) -> bool {
    match value {
        Value::Array(tools) => tools.first().is_some_and(|tool| tool.is_object() && is_wrapper(tool)),
        Value::Object(_) => {
            has_wrapper_type(value) || (!is_shaped(value) && (is_request(value) || content(value).is_some()))
        }
        _ => false,
    }
}

fn is_request(value: &Value) -> bool {
    value["messages"].is_array() || value["contents"].is_array()
}

fn has_wrapper_type(value: &Value) -> bool {
    value["type"].as_str().is_some_and(|name| WRAPPER_TYPES.contains(&name))
}

fn is_shaped(value: &Value) -> bool {
    value.get("type").is_some() || SHAPING.iter().any(|keyword| value.get(keyword).is_some())
}

/// The member of a wrapper that holds the schema.
fn content(wrapper: &Value) -> Option<(&'static str, &Value)> {
    let is_named = wrapper.get("name").is_some() || has_wrapper_type(wrapper);
    let member = |key: &'static str| Some((key, wrapper.get(key)?));
    let inner = INNER.into_iter().filter_map(member).find(|(_, value)| is_named || value.is_object());
    let outer = || OUTER.into_iter().filter_map(member).find(|(_, value)| value.is_object());
    inner.or_else(outer).or_else(|| ON_THE_WAY.into_iter().filter_map(member).find(|(_, value)| is_wrapper(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wrapper_gives_the_schema_inside_it() {
        let schema = json!({"type": "object", "properties": {"schema": {"type": "string"}}});
        let (named, function) =
            (json!({"name": "a", "strict": true, "schema": schema}), json!({"name": "a", "parameters": schema}));
        let format = json!({"type": "json_schema", "json_schema": named});
        for wrapper in [
            json!({"model": "m", "messages": [], "response_format": format}),
            json!({"text": {"format": {"type": "json_schema", "name": "a", "schema": schema}}}),
            json!({"type": "json_object", "schema": schema}),
            json!({"type": "json_schema", "json_schema": schema}),
            json!({"model": "m", "format": schema}),
            json!({"schema": schema}),
            json!({"type": "function", "name": "a", "parameters": schema}),
            json!([{"type": "function", "function": function}]),
            json!({"tools": [{"name": "a", "input_schema": schema}]}),
            json!({"name": "a", "inputSchema": schema}),
            json!({"contents": [], "tools": [{"functionDeclarations": [function]}]}),
            json!({"generationConfig": {"responseJsonSchema": schema}}),
            json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}}),
            json!({"custom_id": "1", "body": {"messages": [], "response_format": format}}),
            json!({"toolSpec": {"name": "a", "inputSchema": {"json": schema}}}),
            json!({"guided_json": schema}),
            format,
            named,
            function,
        ] {
            assert_eq!(*unwrapped(&wrapper).unwrap(), schema, "{wrapper}");
        }
        let described = json!({"name": "a", "description": "Adds.", "parameters": {"type": "object"}});
        assert_eq!(*unwrapped(&described).unwrap(), json!({"type": "object", "description": "Adds."}));
    }

    #[test]
    fn a_schema_with_a_wrappers_words_is_left_alone() {
        for schema in [
            json!({"type": "string", "name": "a", "schema": {"type": "integer"}}),
            json!({"properties": {"a": {}}, "parameters": {}}),
            json!({"format": "date", "name": "a"}),
            json!({"schema": "http://json-schema.org/draft-07/schema#"}),
            json!({}),
            json!([]),
        ] {
            assert!(matches!(unwrapped(&schema), Ok(Cow::Borrowed(_))), "{schema}");
        }
    }

    #[test]
    fn a_wrapper_without_exactly_one_schema_is_an_error() {
        let tool = json!({"name": "a", "parameters": {}});
        for (wrapper, pointer) in [
            (json!({"tools": [tool, tool]}), "/tools"),
            (json!({"type": "json_schema"}), ""),
            (json!({"model": "m", "messages": []}), ""),
            (json!({"type": "json_schema", "json_schema": {"name": "a", "shema": {}}}), "/json_schema"),
            (json!({"type": "function", "function": {"name": "a"}}), "/function"),
            (json!({"name": "a", "parameters": "{}"}), "/parameters"),
        ] {
            assert_eq!(unwrapped(&wrapper).unwrap_err().0, pointer, "{wrapper}");
        }
    }
}
