//! Learns how a model writes tool calls, by having its template write some.

use std::ops::Range;

use serde_json::{Deserializer, Value, json};

use super::{ChatTemplate, message};

const NAME: &str = "probe_tool";
const TEXT: &str = "probe-text-probe";

/// How a model writes a tool call: an opening, then a JSON object with the tool's `name` and its arguments, or those in a dialect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallFormat {
    /// What comes before the JSON, less white space. It may be empty, and may hold control tokens.
    pub opening: String,
    /// The key of the arguments.
    pub arguments_key: String,
    /// How there come to be several calls.
    pub grouping: Grouping,
    /// There is none if the call is JSON.
    pub dialect: Option<Dialect>,
}

/// A family's own syntax for a call's name and arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Qwen 3.5's: `<function=NAME>`, and each value as plain text in a `<parameter=KEY>`.
    Xml,
    /// Gemma 4's: `call:NAME{KEY:VALUE}`, with a control token for quotes.
    Gemma,
    /// Ministral 3's: `NAME[ARGS]`, and JSON.
    Mistral,
    /// gpt-oss's: a message to `functions.NAME`, of JSON.
    Harmony,
}

impl Dialect {
    /// What its templates write for the call that probes them.
    pub(super) fn sample(self) -> &'static str {
        match self {
            Self::Xml => {
                "<tool_call>\n<function=probe_tool>\n<parameter=probe>\n7\n</parameter>\n</function>\n</tool_call>"
            }
            Self::Gemma => "<|tool_call>call:probe_tool{probe:7}<tool_call|>",
            Self::Mistral => "[TOOL_CALLS]probe_tool[ARGS]{\"probe\": 7}",
            Self::Harmony => "assistant to=functions.probe_tool<|channel|>commentary",
        }
    }

    fn format(self) -> CallFormat {
        let repeated =
            |between: &str, closing: &str| Grouping::Repeated { between: between.into(), closing: closing.into() };
        let (opening, grouping) = match self {
            Self::Xml => ("<tool_call>", repeated("</tool_call>\n<tool_call>", "</tool_call>")),
            Self::Gemma => ("<|tool_call>", repeated("<tool_call|><|tool_call>", "<tool_call|><|tool_response>")),
            Self::Mistral => ("[TOOL_CALLS]", repeated("[TOOL_CALLS]", "")),
            // The template puts the address first, and the model the channel, which is also how any other message starts.
            Self::Harmony => ("commentary to=functions", Grouping::Single),
        };
        CallFormat { opening: opening.to_owned(), arguments_key: "arguments".to_owned(), grouping, dialect: Some(self) }
    }
}

/// How a [`CallFormat`] holds several calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// A turn has one call.
    Single,
    /// The JSON is an array of calls.
    List,
    /// Each call is a document of its own.
    Repeated {
        /// The text from one call to the next.
        between: String,
        /// The text from the last call to the end of the turn.
        closing: String,
    },
}

impl ChatTemplate {
    /// `None` if the template does not show tools, their calls and their results, or writes a call in a way that we do not know.
    pub fn call_format(&self) -> Option<CallFormat> {
        let render = |turns: &[Value]| self.probe(&self.adapted(turns.to_vec()));
        let result = json!({"role": "tool", "content": "probe-result", "tool_call_id": "call00000", "name": NAME});
        let round =
            render(&[calling(1), result]).filter(|text| text.contains(TEXT) && text.contains("probe-result"))?;
        let dialects = [Dialect::Xml, Dialect::Gemma, Dialect::Mistral, Dialect::Harmony];
        if let Some(dialect) = dialects.into_iter().find(|dialect| round.contains(dialect.sample())) {
            return Some(dialect.format());
        }

        // A reply starts where the text of a plain one does.
        let plain = render(&[message("assistant", "probe-reply")])?;
        let head = plain.split_once("probe-reply")?.0.trim_end();
        let reply = |calls| Some(render(&[calling(calls)])?.strip_prefix(head)?.to_owned());

        let one = reply(1)?;
        let (place, arguments_key) = next_call(&one, 0)?;
        let (opening, closing) = (one[..place.start].trim(), &one[place.end..]);
        if let Some(opening) = opening.strip_suffix('[').filter(|_| closing.trim_start().starts_with(']')) {
            return Some(CallFormat {
                opening: opening.trim_end().to_owned(),
                arguments_key,
                grouping: Grouping::List,
                dialect: None,
            });
        }
        // A call inside other JSON would need that to be written too.
        if closing.trim_start().starts_with([']', '}', ',']) {
            return None;
        }
        let between = reply(2).and_then(|two| {
            let (first, _) = next_call(&two, 0)?;
            Some(two[first.end..next_call(&two, first.end)?.0.start].trim_end().to_owned())
        });
        let grouping = match between.filter(|between| !between.is_empty()) {
            Some(between) => Grouping::Repeated { between, closing: closing.to_owned() },
            None => Grouping::Single,
        };
        Some(CallFormat { opening: opening.to_owned(), arguments_key, grouping, dialect: None })
    }

    /// A question and then `turns`, with one tool on offer.
    pub(super) fn probe(&self, turns: &[Value]) -> Option<String> {
        let schema =
            json!({"type": "object", "properties": {"probe": {"type": "integer", "description": "A number."}}});
        let tools =
            [json!({"type": "function", "function": {"name": NAME, "description": TEXT, "parameters": schema}})];
        self.render(&[&[message("user", "?")], turns].concat(), &tools, None).ok()
    }
}

fn arguments() -> Value {
    json!({"probe": 7})
}

/// Mistral's templates insist on ids of nine letters and digits.
pub(super) fn calling(count: usize) -> Value {
    let call = |index| json!({"id": format!("call{index:05}"), "type": "function", "function": {"name": NAME, "arguments": arguments()}});
    json!({"role": "assistant", "content": "", "tool_calls": Value::from_iter((0..count).map(call))})
}

/// The place of the first call from byte `from` on, and the key of its arguments.
fn next_call(text: &str, from: usize) -> Option<(Range<usize>, String)> {
    text[from..].match_indices('{').find_map(|(offset, _)| {
        let mut values = Deserializer::from_str(&text[from + offset..]).into_iter::<Value>();
        let call = values.next()?.ok().filter(|call| call["name"] == NAME)?;
        let (key, _) = call.as_object()?.iter().find(|(_, member)| **member == arguments())?;
        Some((from + offset..from + offset + values.byte_offset(), key.clone()))
    })
}
