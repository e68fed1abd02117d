//! Reads the tools on offer, the choice among them, and the calls in a history.

use serde_json::{Value, json};
use turnstile::{Error, Tool, ToolCall};
use turnstile_check::internal::parse_schema;

use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;

const MAX_TOOLS: usize = 512;

/// Reads `tools`, `tool_choice` and `parallel_tool_calls`. `respell` turns a dialect's parameters into JSON Schema.
pub(crate) fn read(fields: &mut Fields, parts: &mut RequestParts<'_>, respell: fn(&mut Value)) -> Result<()> {
    let (entries, mut tools) = (fields.objects("tools")?, Vec::<Tool>::new());
    if entries.len() > MAX_TOOLS {
        return Err(fields.invalid("tools", format!("there may be {MAX_TOOLS} at most")));
    }
    for entry in entries {
        let mut function = function_in(entry)?;
        let name: String = function.required("name")?;
        if tools.iter().any(|tool| tool.name() == name) {
            return Err(function.invalid("name", format!("another tool is named {name:?} too")));
        }
        let name_param = function.path_of("name");
        let description: String = function.optional("description")?.unwrap_or_default();
        let (param, given) = (function.path_of("parameters"), function.take("parameters"));
        let mut parameters =
            given.filter(|schema| *schema != json!({})).unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        respell(&mut parameters);
        function.ignore(&["strict", "output_schema"]);
        function.off(&["defer_loading", "async"])?;
        function.only("allowed_callers", json!(["direct"]))?;
        function.finish()?;
        let schema = parts.compile(parameters, &param, true, true)?;
        tools.push(Tool::new(name, description, &schema).map_err(|error| match error {
            Error::Parameter { .. } => Failure::from(error).at(&name_param),
            _ => Failure::from(error).at(&param),
        })?);
    }

    let (mode, allowed) = match fields.take("tool_choice") {
        None => ("auto".to_owned(), None),
        Some(Value::String(mode)) if mode != "function" => (mode, None),
        Some(choice) => narrowed(Fields::of(choice, fields.path_of("tool_choice"))?)?,
    };
    if let Some(allowed) = allowed {
        if let Some(name) = allowed.iter().find(|name| tools.iter().all(|tool| tool.name() != *name)) {
            return Err(fields.invalid("tool_choice", format!("no tool is named {name:?}")));
        }
        tools.retain(|tool| allowed.iter().any(|name| name == tool.name()));
    }
    parts.allows_parallel_calls = fields.optional("parallel_tool_calls")?.unwrap_or(true) && mode != "function";
    match mode.as_str() {
        "none" => {}
        "auto" => parts.tools = tools,
        "required" | "function" if tools.is_empty() => {
            return Err(fields.invalid("tool_choice", "there is no tool to call"));
        }
        "required" | "function" => (parts.tools, parts.requires_call) = (tools, true),
        _ => {
            return Err(
                fields.invalid("tool_choice", "it must be none, auto, required, or an object that names a function")
            );
        }
    }
    Ok(())
}

/// A `tool_choice` that is an object, as a mode and the names that it allows.
fn narrowed(mut choice: Fields) -> Result<(String, Option<Vec<String>>)> {
    if choice.peek("type").is_none_or(|kind| kind != "allowed_tools") {
        return Ok(("function".to_owned(), Some(vec![function_in(choice)?.required("name")?])));
    }
    let mut allowed = if choice.peek("allowed_tools").is_some() { choice.object("allowed_tools")? } else { choice };
    let names = allowed.objects("tools")?.into_iter().map(|tool| function_in(tool)?.required("name"));
    Ok((allowed.required("mode")?, Some(names.collect::<Result<_>>()?)))
}

/// Chat completions and Ollama nest a function's fields under `function`. Responses do not.
fn function_in(mut entry: Fields) -> Result<Fields> {
    entry.only("type", "function")?;
    if entry.peek("function").is_none() {
        return Ok(entry);
    }
    let function = entry.object("function")?;
    entry.ignore(&["strict", "cache_control"]);
    entry.finish().map(|()| function)
}

/// The `tool_calls` of a message.
pub(crate) fn past_calls(message: &mut Fields) -> Result<Vec<ToolCall>> {
    let read = |mut call: Fields| {
        call.only("type", "function")?;
        past_call(call.optional("id")?, &mut call.object("function")?)
    };
    message.objects("tool_calls")?.into_iter().map(read).collect()
}

/// The arguments may be an object, or JSON text.
pub(crate) fn past_call(id: Option<String>, function: &mut Fields) -> Result<ToolCall> {
    let arguments = match function.take("arguments").filter(|arguments| arguments != "") {
        // Another server may have let a model write something else.
        Some(Value::String(text)) => parse_schema(&text).unwrap_or(Value::String(text)),
        other => other.unwrap_or_else(|| json!({})),
    };
    let mut call = ToolCall::new(function.required::<String>("name")?, arguments);
    call.id = id;
    Ok(call)
}
