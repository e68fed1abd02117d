//! Checks an answer: extraction if it was asked for, then the door check, then the caller's rules.

use serde_json::Value;

use turnstile_check::internal::TOO_AMBIGUOUS;

use super::{Checked, masks_were_wrong};
use crate::generation::Warnings;
use crate::prepare::Prepared;
use crate::utf8::{complete_text, without_cut_character};
use crate::{Error, Mode, Request, Schema, Violation};

/// The keyword of the violation in a grammar's text that was cut by the token limit.
pub(crate) const CUT_TEXT: &str = "token_limit";

/// That violation.
pub fn cut_text() -> Violation {
    Violation::new("", CUT_TEXT, "The token limit cut the text short.")
}

/// `is_whole` says that the answer ended, or was closed, and was not cut.
pub(super) fn check_answer(prepared: &mut Prepared, bytes: &[u8], is_whole: bool) -> Result<Checked, Error> {
    let Prepared { request, warnings, .. } = prepared;
    let mut checked = match &request.schema {
        Some(schema) => check_document(request, schema, bytes),
        None => {
            let text = free_text(bytes, warnings);
            Checked { value: text.as_str().into(), text, ..Checked::default() }
        }
    };
    if !is_whole && request.notation().is_some() {
        // What was cut may fit, as `DELETE FROM t` does.
        checked.errors = vec![cut_text()];
    } else if checked.errors.is_empty() {
        checked.errors.extend(request.rules.iter().flat_map(|rule| rule.check(&checked.text, &checked.value)));
        checked.errors.dedup();
    } else if is_whole && request.options.mode == Mode::Turnstile && checked.errors[0].keyword != TOO_AMBIGUOUS {
        return Err(masks_were_wrong(&checked.text, &checked.errors));
    }
    if !checked.errors.is_empty() {
        checked.value = Value::Null;
    }
    Ok(checked)
}

fn check_document(request: &Request, schema: &Schema, bytes: &[u8]) -> Checked {
    let bytes = if request.has_masks() { without_cut_character(bytes) } else { bytes };
    let (answer, door) = (String::from_utf8_lossy(bytes), schema.door_check());
    let (place, result) = if request.options.extract { door.extract(&answer) } else { (None, door.check(&answer)) };

    let mut checked = Checked {
        text: answer[place.clone().unwrap_or(0..answer.len())].to_owned(),
        extracted_from: place.map(|_| answer.to_string()),
        ..Checked::default()
    };
    match result {
        Ok(_) if str::from_utf8(bytes).is_err() && checked.text.contains(char::REPLACEMENT_CHARACTER) => {
            checked.errors.push(Violation::new("", "json", "The text is not valid UTF-8; write whole characters."));
        }
        Ok(value) => checked.value = value,
        Err(errors) => checked.errors = errors,
    }
    checked
}

pub(super) fn free_text(bytes: &[u8], warnings: &mut Warnings) -> String {
    if str::from_utf8(without_cut_character(bytes)).is_err() {
        warnings.add("the model wrote bytes that are not UTF-8, and the text has U+FFFD in their place".to_owned());
    }
    complete_text(bytes).into_owned()
}
