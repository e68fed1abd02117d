//! Reads the tools on offer, the choice among them, and the calls in a history.

use serde_json::{Value, json};
use turnstile::internal::INPUT_KEY;
use turnstile::{Error, Tool, ToolCall};
use turnstile_check::internal::parse_schema;
use turnstile_input::internal::standardise;

use crate::custom;
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::shape::Shape;

const MAX_TOOLS: usize = 512;

/// A function or a custom tool on offer, before its schema is compiled.
struct Function {
    /// In a namespace it is `namespace.name`.
    name: String,
    description: String,
    shape: Shape,
    is_custom: bool,
    path: String,
}

/// Reads `tools`, `tool_choice` and `parallel_tool_calls`. `respell` turns a dialect's parameters into JSON Schema.
///
/// Only the tools that can be called in this turn are compiled. One that cannot be offered is left out with a warning, unless
/// the request may depend on it.
pub(crate) fn read(fields: &mut Fields, parts: &mut RequestParts<'_>, respell: fn(&mut Value)) -> Result<()> {
    let (mut functions, mut left_out) = (Vec::new(), Vec::new());
    gather(fields.objects("tools")?, "", &mut functions, &mut left_out)?;
    let (mode, allowed) = match fields.take("tool_choice") {
        None => ("auto".to_owned(), None),
        Some(Value::String(mode)) if mode != "function" => (mode, None),
        Some(choice) => narrowed(Fields::of(choice, fields.path_of("tool_choice"))?)?,
    };
    parts.allows_parallel_calls = fields.optional("parallel_tool_calls")?.unwrap_or(true) && mode != "function";
    parts.requires_call = match mode.as_str() {
        "none" => return Ok(()),
        "auto" => false,
        "required" | "function" => true,
        _ => {
            return Err(
                fields.invalid("tool_choice", "it must be none, auto, required, or an object that names a function")
            );
        }
    };
    if let Some(allowed) = allowed {
        if let Some(name) = allowed.iter().find(|name| functions.iter().all(|function| function.name != **name)) {
            return Err(fields.invalid("tool_choice", format!("no tool is named {name:?}")));
        }
        let others = functions.extract_if(.., |function| !allowed.contains(&function.name));
        parts.warnings.extend(others.flat_map(Function::warnings_of_unread));
        left_out.clear();
    }

    for Function { name, description, mut shape, is_custom, path } in functions {
        if let Shape::Json(parameters) = &mut shape {
            respell(parameters);
        }
        let param = format!("{path}.{}", if is_custom { "format" } else { "parameters" });
        match parts.compile(shape, &param, true, false).map(|schema| Tool::new(&name, description, &schema)) {
            Ok(Ok(tool)) => {
                parts.tools.push(tool);
                parts.custom_tools.0.extend(is_custom.then_some(name));
            }
            Ok(Err(error @ Error::Parameter { .. })) => return Err(Failure::from(error).at(&format!("{path}.name"))),
            Ok(Err(error)) => left_out.push((name, Failure::from(error).at(&param))),
            Err(failure) => left_out.push((name, failure)),
        }
    }
    for (name, failure) in left_out {
        if parts.requires_call || parts.tools.is_empty() || failure.status.is_server_error() {
            return Err(failure);
        }
        parts.warnings.push(format!("the tool {name:?} is not offered: {}", failure.message));
    }
    if parts.requires_call && parts.tools.is_empty() {
        return Err(fields.invalid("tool_choice", "there is no tool to call"));
    }
    Ok(())
}

/// Sorts tools into functions, and those of a type that this server cannot run. `prefix` is that of their namespace.
fn gather(
    entries: Vec<Fields>,
    prefix: &str,
    functions: &mut Vec<Function>,
    left_out: &mut Vec<(String, Failure)>,
) -> Result<()> {
    for mut entry in entries {
        if functions.len() + left_out.len() == MAX_TOOLS {
            return Err(Failure::invalid("tools", format!("there may be {MAX_TOOLS} at most")));
        }
        match entry.peek("type").as_ref().and_then(Value::as_str).unwrap_or("function") {
            kind @ ("function" | "custom") => {
                let function = Function::read(function_in(entry)?, prefix, kind == "custom")?;
                if functions.iter().any(|other| other.name == function.name) {
                    let message = format!("another tool is named {:?} too", function.name);
                    return Err(Failure::invalid(&format!("{}.name", function.path), message));
                }
                functions.push(function);
            }
            "namespace" if prefix.is_empty() => {
                let prefix = entry.required::<String>("name")? + ".";
                gather(entry.objects("tools")?, &prefix, functions, left_out)?;
            }
            kind => {
                let name = entry.optional("name")?.unwrap_or_else(|| kind.to_owned());
                left_out.push((
                    name,
                    entry.unsupported(
                        "type",
                        format!("only functions and custom tools are supported, and this is {kind:?}"),
                    ),
                ));
            }
        }
    }
    Ok(())
}

impl Function {
    fn read(mut fields: Fields, prefix: &str, is_custom: bool) -> Result<Self> {
        let name = format!("{prefix}{}", fields.required::<String>("name")?);
        let description = fields.optional("description")?.unwrap_or_default();
        let shape = if is_custom {
            custom::read_format(fields.object("format")?)?
        } else {
            let given = fields.take("parameters").filter(|schema| *schema != json!({}) && *schema != json!([]));
            Shape::Json(given.unwrap_or_else(|| json!({"type": "object", "properties": {}})))
        };
        // A tool that may be loaded later is offered at once.
        fields.ignore(&["strict", "output_schema", "defer_loading"]);
        fields.off(&["async"])?;
        fields.only("allowed_callers", json!(["direct"]))?;
        let path = fields.path.clone();
        fields.finish().map(|()| Self { name, description, shape, is_custom, path })
    }

    /// A fault in it would otherwise show only in the turn that needs it.
    fn warnings_of_unread(mut self) -> Vec<String> {
        let name = &self.name;
        let rewrites = if let Shape::Json(parameters) = &mut self.shape { standardise(parameters) } else { Vec::new() };
        rewrites
            .into_iter()
            .map(|rewrite| format!("the tool {name:?}: {rewrite}"))
            .chain([format!("tool_choice rules out the tool {name:?}, so it is neither compiled nor offered")])
            .collect()
    }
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

/// Chat completions and Ollama nest a tool's fields under the name of its type. Responses do not.
fn function_in(mut entry: Fields) -> Result<Fields> {
    let kind = kind_of(&mut entry)?;
    if entry.peek(kind).is_none() {
        return Ok(entry);
    }
    let function = entry.object(kind)?;
    entry.ignore(&["strict", "cache_control"]);
    entry.finish().map(|()| function)
}

fn kind_of(entry: &mut Fields) -> Result<&'static str> {
    let kind = if entry.peek("type").is_some_and(|kind| kind == "custom") { "custom" } else { "function" };
    entry.only("type", kind).map(|()| kind)
}

/// The `tool_calls` of a message.
pub(crate) fn past_calls(message: &mut Fields) -> Result<Vec<ToolCall>> {
    let read = |mut call: Fields| {
        let kind = kind_of(&mut call)?;
        past_call(call.optional("id")?, &mut call.object(kind)?)
    };
    message.objects("tool_calls")?.into_iter().map(read).collect()
}

/// The arguments may be an object, or JSON text. A custom tool has an input in their place.
pub(crate) fn past_call(id: Option<String>, function: &mut Fields) -> Result<ToolCall> {
    let arguments = match function.take("arguments").filter(|arguments| arguments != "") {
        // Another server may have let a model write something else.
        Some(Value::String(text)) => parse_schema(&text).unwrap_or(Value::String(text)),
        Some(arguments) => arguments,
        None => Value::from_iter(function.optional::<String>("input")?.map(|input| (INPUT_KEY, input))),
    };
    let prefix = function.optional::<String>("namespace")?.map(|namespace| namespace + ".").unwrap_or_default();
    let mut call = ToolCall::new(prefix + &function.required::<String>("name")?, arguments);
    call.id = id;
    Ok(call)
}
