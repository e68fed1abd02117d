//! Lists the values that the mask bent and those that were restated, and decides whether an attempt fails for them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Checked;
use super::calls::call_at;
use crate::constraint::Output;
use crate::outline::Outline;
use crate::prepare::Prepared;
use crate::sequence::{Finding, Sequence, Verdict};
use crate::{OnOverrule, Violation};

/// The keyword of the violation for a value that was overruled.
pub const OVERRULED: &str = "overruled";
/// The most values that get a warning each.
const MAX_WARNINGS: usize = 20;

/// A value that the model did not write as it wanted, because the mask did not allow it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Overruled {
    /// Its JSON pointer: in the answer, or in the arguments of a call. For the name of a tool it is empty.
    pub path: String,
    /// What the model wrote there without the mask. A string has no quotes, and ends in `…` if there was more.
    pub wanted: String,
    /// The place of its call among the reply's, if it is in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<usize>,
}

/// An overruled value, with what stands in its place.
pub(super) struct Bent {
    pub value: Overruled,
    written: Value,
    is_choice: bool,
    is_nulled: bool,
}

/// The values that are bent, and those that were restated. Values that closing replaced are in neither.
pub(super) fn sort(
    prepared: &Prepared,
    sequence: &Sequence,
    output: &Output,
    checked: &Checked,
) -> (Vec<Bent>, Vec<Overruled>) {
    let (mut bent, mut restated) = (Vec::new(), Vec::new());
    for finding in sequence.findings() {
        let Some((value, written)) = locate(prepared, finding, output, checked) else { continue };
        match finding.verdict {
            Verdict::Respelled => {}
            Verdict::Restated => restated.push(value),
            Verdict::Open | Verdict::Kept if !finding.is_bent_by(written) => {}
            verdict => bent.push(Bent {
                value,
                written: serde_json::from_slice(written).unwrap_or_default(),
                is_choice: finding.is_choice,
                is_nulled: verdict == Verdict::Nulled,
            }),
        }
    }
    if let Some(wanted) = sequence.wanted_text() {
        let value = Overruled { path: String::new(), wanted: wanted.text.clone(), call: None };
        match wanted.restated {
            Some(_) => restated.push(value),
            None => {
                bent.push(Bent { value, written: checked.text.as_str().into(), is_choice: false, is_nulled: false })
            }
        }
    }
    (bent, restated)
}

/// Where the caller finds the value, and its JSON.
fn locate<'o>(
    prepared: &Prepared,
    finding: &Finding,
    output: &'o Output,
    checked: &Checked,
) -> Option<(Overruled, &'o [u8])> {
    let text = match finding.call {
        Some(document) => output.call_documents.get(document)?.as_bytes(),
        None => Some(&output.text[..]).filter(|_| output.call_documents.is_empty())?,
    };
    let outline = Outline::of(text);
    // An array whose first item the mask refused may have been left empty.
    let emptied = finding
        .path
        .strip_suffix("/0")
        .filter(|array| outline.find(&finding.path).is_none() && outline.find(array).is_some());
    let pointer = emptied.unwrap_or(&finding.path);
    let node = outline.find(pointer)?;
    let (call, path) = match finding.call {
        Some(document) => call_at(prepared, document, pointer).map(|(call, path)| (Some(call), path))?,
        None => (None, pointer),
    };
    let is_delivered = call.is_none_or(|call| call < checked.calls.len());
    is_delivered
        .then(|| (Overruled { path: path.to_owned(), wanted: finding.wanted.shown(), call }, outline.text_of(node)))
}

/// What the attempt fails for. A value that a repair merely wrote again, as the mask had bent it `earlier`, is still bent.
pub(super) fn objections(
    prepared: &Prepared,
    bent: &mut Vec<Bent>,
    earlier: &[Bent],
    checked: &Checked,
) -> Vec<Violation> {
    for old in earlier.iter().filter(|old| !old.is_nulled) {
        let root = old.value.call.map_or(Some(&checked.value), |call| Some(&checked.calls.get(call)?.arguments));
        let is_listed = bent.iter().any(|new| (&new.value.path, new.value.call) == (&old.value.path, old.value.call));
        if !is_listed
            && !old.written.is_null()
            && root.and_then(|root| root.pointer(&old.value.path)) == Some(&old.written)
        {
            bent.push(Bent { value: old.value.clone(), written: old.written.clone(), ..*old });
        }
    }
    let options = &prepared.request.options;
    let fails = |bent: &&Bent| match bent.value.call {
        Some(_) => options.on_overrule == OnOverrule::Error || (options.withhold_calls && !bent.is_choice),
        None => options.on_overrule == OnOverrule::Error,
    };
    let objection = |Bent { value, .. }: &Bent| {
        let place = value.call.map_or_else(String::new, |call| format!(" in the call of {}", checked.calls[call].name));
        let message = format!("The value{place} was to be {}, which the schema does not allow.", quoted(&value.wanted));
        Violation::new(&value.path, OVERRULED, message)
    };
    bent.iter().filter(fails).map(objection).collect()
}

pub(super) fn warnings(bent: &[Bent], checked: &Checked) -> Vec<String> {
    let warning = |Bent { value, written, .. }: &Bent| {
        let place = match (value.call, value.path.as_str()) {
            (None, "") => "the answer".to_owned(),
            (None, path) => path.to_owned(),
            (Some(call), path) => format!("{path} in the call of {}", checked.calls[call].name).trim_start().to_owned(),
        };
        let place = turnstile_input::internal::visible(&place);
        let (wanted, written) = (quoted(&value.wanted), shortened(&written.to_string()));
        format!(
            "{place}: the model wanted {wanted}, which the schema does not allow, and {written} was written instead"
        )
    };
    let more = bent.len().checked_sub(MAX_WARNINGS + 1).map(|more| format!("{} more values were overruled", more + 1));
    bent.iter().take(MAX_WARNINGS).map(warning).chain(more).collect()
}

/// A model's text is quoted, so that it cannot pass for a message or steer a terminal.
pub(super) fn quoted(text: &str) -> String {
    Value::from(shortened(text)).to_string()
}

/// The ends of a long text, since it is mostly at its end that a value is bent.
fn shortened(text: &str) -> String {
    let characters = Vec::from_iter(text.chars());
    match characters.len() {
        ..=100 => text.to_owned(),
        length => characters[..30].iter().chain(&['…']).chain(&characters[length - 60..]).collect(),
    }
}
