//! Reads a reply's tool calls, and puts each to the door check of its own tool. A call that the token limit cut is an
//! action that the model never finished, so no part of it is handed over.

use std::collections::BTreeMap;

use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::answer::free_text;
use super::{Checked, masks_were_wrong};
use crate::constraint::Output;
use crate::outline::Outline;
use crate::prepare::Prepared;
use crate::request::INPUT_KEY;
use crate::utf8::complete_text;
use crate::{Error, Finish, Tool, ToolCall, Violation};

/// The keyword of the violation in a reply whose first call was cut by the token limit.
pub const CUT_CALL: &str = "tool_call";

type Members<'a> = BTreeMap<String, &'a RawValue>;

pub(super) fn check_calls(prepared: &mut Prepared, output: &Output, finish: Finish) -> Result<Checked, Error> {
    let mut checked = Checked { text: free_text(&output.text, &mut prepared.warnings), ..Checked::default() };
    // Ids go on from the conversation's earlier calls, so that none is used twice.
    let earlier: usize = prepared.request.messages.iter().map(|message| message.calls().len()).sum();
    for (index, document) in output.call_documents.iter().enumerate() {
        let may_be_cut = finish == Finish::Length && index + 1 == output.call_documents.len();
        for members in completed_calls(document, may_be_cut)? {
            let (call, tool) = read_call(prepared, &members, format!("call_{}", earlier + checked.calls.len()))
                .ok_or_else(|| masks_were_wrong(document, &[Violation::new("", "json", "It calls no tool.")]))?;
            match tool.schema.door_check().check(&call.text) {
                Ok(_) => {}
                Err(violations) if tool.schema.0.masks.is_ok() => return Err(masks_were_wrong(document, &violations)),
                Err(violations) => checked.errors.extend(violations.into_iter().map(|mut violation| {
                    violation.message += &format!(" That is in the call of {}.", call.name);
                    violation
                })),
            }
            if let Some(input) = &tool.input {
                let text = call.arguments[INPUT_KEY].as_str().unwrap_or_default();
                input.door_check().check(text).map_err(|violations| masks_were_wrong(document, &violations))?;
            }
            checked.calls.push(call);
        }
    }
    if finish == Finish::Length {
        prepared.warnings.add(format!(
            "the token limit was reached before the model had finished its tool calls, so the reply has only the {} that \
             it completed; raise the limit",
            checked.calls.len()
        ));
    }
    if checked.calls.is_empty() {
        checked.errors.push(Violation::new("", CUT_CALL, "The token limit cut the tool call short."));
    }
    Ok(checked)
}

/// The whole objects in a call's JSON, or in that of a list of calls.
fn completed_calls(document: &str, may_be_cut: bool) -> Result<Vec<Members<'_>>, Error> {
    let (mut calls, mut rest) = (Vec::new(), document);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_whitespace() || "[,]".contains(c));
        let mut values = Deserializer::from_str(rest).into_iter();
        match values.next() {
            Some(Ok(call)) => calls.push(call),
            Some(Err(error)) if !may_be_cut => {
                return Err(masks_were_wrong(document, &[Violation::new("", "json", error.to_string())]));
            }
            Some(Err(_)) | None => return Ok(calls),
        }
        rest = &rest[values.byte_offset()..];
    }
}

fn read_call<'p>(prepared: &'p Prepared, members: &Members<'_>, id: String) -> Option<(ToolCall, &'p Tool)> {
    let (name_key, arguments_key) = prepared.engine.call_format().keys();
    let name: String = serde_json::from_str(members.get(name_key)?.get()).ok()?;
    let tool = prepared.request.tools.iter().find(|tool| tool.name == name)?;
    let text = members.get(arguments_key)?.get().to_owned();
    Some((ToolCall { id: Some(id), name, arguments: serde_json::from_str(&text).ok()?, text }, tool))
}

/// The name of the first call in the start of a call's JSON, and its arguments so far. Their closing brace is never
/// among them, since some clients run a call as soon as its arguments parse.
pub(crate) fn call_so_far(prepared: &Prepared, document: &[u8]) -> Option<(String, String)> {
    let (format, outline) = (prepared.engine.call_format(), Outline::of(document));
    let member = |key: &str| outline.find(&format!("{}/{key}", if format.is_list() { "/0" } else { "" }));
    let (name, arguments) = member(format.keys().0).zip(member(format.keys().1))?;
    let text = &document[arguments.start..arguments.end.map_or(document.len(), |end| end - 1)];
    Some((serde_json::from_slice(outline.text_of(name)).ok()?, complete_text(text).into_owned()))
}

/// The place among the reply's calls of the one that a pointer into a call's document leads to, and the rest of the pointer
/// within its arguments.
pub(super) fn call_at<'p>(prepared: &Prepared, document: usize, pointer: &'p str) -> Option<(usize, &'p str)> {
    let format = prepared.engine.call_format();
    let (call, pointer) = if format.is_list() {
        let end = 1 + pointer.get(1..)?.find('/')?;
        (pointer[1..end].parse().ok()?, &pointer[end..])
    } else {
        (document, pointer)
    };
    Some((call, pointer.get(1..)?.strip_prefix(format.keys().1).unwrap_or_default()))
}
