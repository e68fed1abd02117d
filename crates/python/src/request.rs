//! Requests and tools. `turnstile._conversation` has checked the shape of what arrives here.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use turnstile::{Message, ToolCall, Violation};

use crate::arguments;
use crate::errors::{exception, value_error};
use crate::schema::Schema;

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Tool(turnstile::Tool);

#[pymethods]
impl Tool {
    #[new]
    fn new(py: Python<'_>, name: &str, description: &str, arguments: &Schema) -> PyResult<Self> {
        py.detach(|| turnstile::Tool::new(name, description, &arguments.0)).map(Self).map_err(exception)
    }
}

/// Its id, its tool's name, and its arguments as JSON.
type Call = (Option<String>, String, String);

/// Its role, its text, its reasoning, its calls, and for a result the id and the name of the call that it answers.
#[derive(FromPyObject)]
struct Turn(String, String, String, Vec<Call>, Option<String>, Option<String>);

fn message(Turn(role, text, reasoning, calls, call_id, name): Turn) -> PyResult<Message> {
    Ok(match role.as_str() {
        "system" | "developer" => Message::system(text),
        "user" => Message::user(text),
        "assistant" => Message::tool_calls(text, calls.into_iter().map(call).collect::<PyResult<Vec<_>>>()?)
            .with_reasoning(reasoning),
        "tool" => Message::tool_result_by(call_id, name, text),
        _ => return Err(value_error(format!("a role is system, user, assistant or tool, and not {role:?}"))),
    })
}

fn call((id, name, text): Call) -> PyResult<ToolCall> {
    let arguments = serde_json::from_str(&text)
        .map_err(|error| value_error(format!("the arguments of the call of {name:?} are not JSON: {error}")))?;
    let mut call = ToolCall::new(name, arguments);
    (call.id, call.text) = (id, text);
    Ok(call)
}

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Request(pub turnstile::Request);

#[pymethods]
impl Request {
    /// Each of `examples` is a prompt and the JSON of its answer.
    #[new]
    fn new(
        schema: Option<&Schema>,
        turns: Vec<Turn>,
        examples: Vec<(String, String)>,
        tools: Vec<Py<Tool>>,
        require_tool_call: bool,
        parallel_tool_calls: bool,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let mut request = turnstile::Request::chat(turns.into_iter().map(message).collect::<PyResult<Vec<_>>>()?)
            .tools(tools.iter().map(|tool| tool.get().0.clone()))
            .require_tool_call(require_tool_call)
            .parallel_tool_calls(parallel_tool_calls)
            .options(arguments::options(Some(options), |_| true)?);
        if let Some(schema) = schema {
            request = request.schema(&schema.0);
        }
        for (prompt, answer) in examples {
            request = request.example(prompt, answer.parse::<serde_json::Value>().map_err(value_error)?);
        }
        request.validate().map(|()| Self(request)).map_err(exception)
    }

    /// `rule` takes an answer's text and gives the path, keyword and message of each objection. It must not raise.
    fn with_rule(&self, rule: Py<PyAny>) -> Self {
        Self(self.0.clone().checked_by(move |text, _| {
            let objections = Python::attach(|py| rule.call1(py, (text,))?.extract(py));
            let objections: Vec<(String, String, String)> =
                objections.unwrap_or_else(|error: PyErr| vec![(String::new(), "rule".to_owned(), error.to_string())]);
            objections.into_iter().map(|(path, keyword, message)| Violation::new(path, &keyword, message)).collect()
        }))
    }
}
