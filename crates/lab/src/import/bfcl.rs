//! The Berkeley Function Calling Leaderboard.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use turnstile_input::internal::subschemas_mut;

use super::{Source, files};
use crate::expected::{ANY_OF, OPTIONAL};
use crate::{Error, TaskFiles, VERSION, lines, parse};

/// The Berkeley Function Calling Leaderboard's cases with one function and one call. The document is the arguments.
pub fn bfcl(questions: Source<'_>, answers: Source<'_>) -> Result<TaskFiles, Error> {
    #[derive(Deserialize)]
    #[serde(expecting = "a BFCL answer, with an id and a ground_truth")]
    struct Truth {
        id: String,
        ground_truth: Vec<Map<String, Value>>,
    }
    let mut truths = HashMap::new();
    for (place, line) in lines(answers.0, answers.1) {
        let Truth { id, ground_truth } = parse(line).map_err(|reason| Error::at(place, reason))?;
        truths.insert(id, ground_truth);
    }
    let cases = lines(questions.0, questions.1).map(|(place, line)| {
        parse(line).and_then(|question| bfcl_case(question, &truths)).map_err(|reason| Error::at(place, reason))
    });
    let manifest = json!({
        "version": VERSION,
        "name": "bfcl",
        "description": "The arguments of one function call.",
        "labels": "The accepted answers of the Berkeley Function Calling Leaderboard (ShishirPatil/gorilla, Apache-2.0).",
        "strings": "loose",
        "max_tokens": 160,
    });
    files(questions.0, &manifest, None, "Give the arguments of {{ function }} for this request: {{ request }}\n", cases)
}

#[derive(Deserialize)]
#[serde(expecting = "a BFCL question, with an id, a question and a function")]
struct Question {
    id: String,
    question: Vec<Vec<Message>>,
    function: Vec<Function>,
}

#[derive(Deserialize)]
struct Message {
    content: String,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    description: String,
    parameters: Map<String, Value>,
}

fn bfcl_case(case: Question, truths: &HashMap<String, Vec<Map<String, Value>>>) -> Result<Value, String> {
    let calls = truths.get(&case.id).ok_or_else(|| format!("the answers have none for {}", case.id))?;
    let ([turn], [function], [call]) = (&case.question[..], &case.function[..], &calls[..]) else {
        return Err(
            "only cases with one turn, one function and one call can be imported, as in simple_python".to_owned()
        );
    };
    let arguments = call.get(&function.name).ok_or_else(|| format!("its answer does not call {}", function.name))?;
    let mut schema = Value::Object(function.parameters.clone());
    standard_types(&mut schema)?;
    (schema["description"], schema["additionalProperties"]) = (function.description.as_str().into(), false.into());
    let request = Vec::from_iter(turn.iter().map(|message| message.content.as_str())).join("\n\n");
    let input = json!({"function": function.name, "request": request});
    Ok(json!({"id": case.id, "input": input, "schema": schema, "expected": accepted(arguments)}))
}

/// BFCL names Python's types.
fn standard_types(schema: &mut Value) -> Result<(), String> {
    let Value::Object(schema) = schema else { return Ok(()) };
    match schema.get("type").and_then(Value::as_str) {
        Some("dict") => schema["type"] = "object".into(),
        Some("float") => schema["type"] = "number".into(),
        Some("tuple") => schema["type"] = "array".into(),
        Some("any") => _ = schema.shift_remove("type"),
        Some("array" | "boolean" | "integer" | "number" | "object" | "string") | None => {}
        Some(other) => return Err(format!("the type {other:?} is not one of BFCL's Python types")),
    }
    subschemas_mut(schema).into_iter().try_for_each(|(_, subschema)| standard_types(subschema))
}

/// In BFCL each member of an object lists its accepted values, among which `""` means that it may be absent.
fn accepted(value: &Value) -> Value {
    let member = |listed: &Value| {
        let Value::Array(listed) = listed else { return listed.clone() };
        let choices = Vec::from_iter(listed.iter().map(accepted));
        match &choices[..] {
            _ if listed.contains(&"".into()) => json!({ANY_OF: choices, OPTIONAL: true}),
            [only] => only.clone(),
            _ => json!({ANY_OF: choices}),
        }
    };
    match value {
        Value::Object(members) => members.iter().map(|(key, listed)| (key.clone(), member(listed))).collect(),
        Value::Array(items) => items.iter().map(accepted).collect(),
        other => other.clone(),
    }
}
