//! Holds a document to what a case expects.
//!
//! An expected value is plain JSON, in which `{"$anyOf": [...]}` stands for several accepted values. With
//! `"$optional": true` beside it, the key may also be absent.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnstile_input::internal::{child_pointer, pointer_within};

pub(crate) const ANY_OF: &str = "$anyOf";
pub(crate) const OPTIONAL: &str = "$optional";

/// When two strings are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Strings {
    /// Character for character.
    #[default]
    Exact,
    /// Without case, spaces, `,./-_*^` and the kind of quotation mark, as in the Berkeley Function Calling Leaderboard.
    Loose,
}

/// What is compared, and how.
#[derive(Clone, Debug, Default)]
pub struct Marking {
    /// JSON pointers, with `*` for every item or member. With none, the whole document is scored.
    pub scored: Vec<String>,
    /// When two strings are the same.
    pub strings: Strings,
}

/// One scored value of one answer.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Mark {
    /// The JSON pointer, with any `*` of the scored field that it comes from.
    pub field: String,
    /// The JSON pointer in this document.
    pub pointer: String,
    pub right: bool,
}

/// A place in an expected value, and what the answer has there.
struct Place<'a> {
    field: String,
    pointer: String,
    expected: &'a Value,
    found: Option<&'a Value>,
}

impl Marking {
    /// Fails on a faulty `$anyOf`, and if the value has nothing to score.
    pub fn check(&self, expected: &Value) -> Result<(), String> {
        check_choices(expected, "")?;
        match self.mark(expected, None, &[]).0.is_empty() {
            true => Err(format!("the expected value has none of the scored fields, {}", self.scored.join(" and "))),
            false => Ok(()),
        }
    }

    /// Whether the value at a pointer is scored.
    pub(crate) fn covers(&self, pointer: &str) -> bool {
        let is_under = |field: &String| {
            let mut segments = pointer.split('/');
            field.split('/').all(|wanted| segments.next().is_some_and(|segment| wanted == "*" || wanted == segment))
        };
        self.scored.is_empty() || self.scored.iter().any(is_under)
    }

    /// A scored field that none of these values has, which is then most likely misspelt.
    pub fn unmet<'a>(&self, expected: impl Iterator<Item = &'a Value> + Clone) -> Option<&str> {
        let is_met = |field: &&String| {
            let mut reached = expected.clone().flat_map(|value| places(field, value, None, &[]).0);
            reached.any(|place| place.field == **field || place.expected.get(ANY_OF).is_some())
        };
        self.scored.iter().find(|field| !is_met(field)).map(String::as_str)
    }

    /// Why no valid answer can be an exact match, if the schema requires a key that is scored and not expected.
    pub fn hopeless(&self, schema: &Value, expected: &Value) -> Option<String> {
        let members = expected.as_object().filter(|members| self.scored.is_empty() && !members.contains_key(ANY_OF))?;
        let key =
            schema["required"].as_array()?.iter().filter_map(Value::as_str).find(|key| !members.contains_key(*key))?;
        Some(format!("the schema requires {key:?} and the expected value lacks it, so no answer can be an exact match"))
    }

    /// A mark for each field, and whether the answer is an exact match. With no answer every field is wrong, and so is
    /// one that closing `steered`, because the model did not choose it.
    pub(crate) fn mark(&self, expected: &Value, answer: Option<&Value>, steered: &[String]) -> (Vec<Mark>, bool) {
        let (mut marks, mut is_exact, whole) = (Vec::new(), answer.is_some(), [String::new()]);
        for field in if self.scored.is_empty() { &whole[..] } else { &self.scored } {
            let (mut waiting, sizes_agree) = places(field, expected, answer, steered);
            is_exact &= sizes_agree && waiting.iter().all(|place| self.accepts(place.expected, place.found));
            waiting.reverse();
            while let Some(place) = waiting.pop() {
                if place.expected.is_object() && !place.children(None).is_empty() {
                    waiting.extend(place.children(None).into_iter().rev());
                } else if marks.iter().all(|mark: &Mark| mark.pointer != place.pointer) {
                    let is_steered = steered.iter().any(|at| is_within(at, &place.pointer));
                    let right = answer.is_some() && !is_steered && self.accepts(place.expected, place.found);
                    marks.push(Mark { field: place.field, pointer: place.pointer, right });
                }
            }
        }
        is_exact &= marks.iter().all(|mark| mark.right);
        (marks, is_exact)
    }

    fn accepts(&self, expected: &Value, found: Option<&Value>) -> bool {
        let Some(found) = found else { return expected[OPTIONAL] == true };
        if let Some(choices) = expected[ANY_OF].as_array() {
            return choices.iter().any(|choice| self.accepts(choice, Some(found)));
        }
        match (expected, found) {
            (Value::Object(expected), Value::Object(found)) => {
                found.keys().all(|key| expected.contains_key(key))
                    && expected.iter().all(|(key, member)| self.accepts(member, found.get(key)))
            }
            (Value::Array(expected), Value::Array(found)) => {
                expected.len() == found.len() && expected.iter().zip(found).all(|(a, b)| self.accepts(a, Some(b)))
            }
            (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
            (Value::String(a), Value::String(b)) if self.strings == Strings::Loose => loosely(a).eq(loosely(b)),
            _ => expected == found,
        }
    }
}

/// Why no text can be an exact match, if the expected value is not one.
pub(crate) fn not_text(expected: &Value) -> Option<String> {
    let choices = expected[ANY_OF].as_array().map_or(std::slice::from_ref(expected), Vec::as_slice);
    let other = choices.iter().find(|choice| !choice.is_string())?;
    Some(format!("the answer is a text, so the expected value has to be a string, and not {:.60}", other.to_string()))
}

impl<'a> Place<'a> {
    /// The members or items, named in the field by `segment` or by their own keys. A choice of values has none.
    fn children(&self, segment: Option<&str>) -> Vec<Self> {
        let child = |key: &str, expected, found| Self {
            field: child_pointer(&self.field, segment.unwrap_or(key)),
            pointer: child_pointer(&self.pointer, key),
            expected,
            found,
        };
        match self.expected {
            Value::Object(members) if !members.contains_key(ANY_OF) => members
                .iter()
                .map(|(key, member)| child(key, member, self.found.and_then(|all| all.get(key))))
                .collect(),
            Value::Array(items) => {
                let found = |index: usize| self.found.and_then(|all| all.get(index));
                items.iter().enumerate().map(|(index, item)| child(&index.to_string(), item, found(index))).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Where a scored field leads, and whether the model itself chose to have nothing extra at each `*` on the way.
fn places<'a>(
    field: &str,
    expected: &'a Value,
    found: Option<&'a Value>,
    steered: &[String],
) -> (Vec<Place<'a>>, bool) {
    let (mut places, mut sizes_agree) =
        (vec![Place { field: String::new(), pointer: String::new(), expected, found }], true);
    for segment in field.split('/').skip(1) {
        let mut below = Vec::new();
        for place in places {
            let mut children = place.children((segment == "*").then_some("*"));
            if children.is_empty() {
                // Null, an empty list or a choice of values is then right or wrong as a whole.
                below.push(place);
            } else if segment == "*" {
                let size =
                    place.found.and_then(|all| all.as_array().map(Vec::len).or(all.as_object().map(|all| all.len())));
                sizes_agree &= size == Some(children.iter().filter(|child| child.found.is_some()).count());
                sizes_agree &= !steered.contains(&place.pointer);
            } else {
                children.retain(|child| child.pointer.rsplit('/').next() == Some(segment));
            }
            below.append(&mut children);
        }
        places = below;
    }
    (places, sizes_agree)
}

pub(crate) fn is_within(inner: &str, outer: &str) -> bool {
    pointer_within(inner, outer).is_some()
}

fn loosely(text: &str) -> impl Iterator<Item = char> {
    text.chars()
        .filter(|c| !" ,./-_*^".contains(*c))
        .flat_map(char::to_lowercase)
        .map(|c| if c == '\'' { '"' } else { c })
}

fn check_choices(value: &Value, pointer: &str) -> Result<(), String> {
    match value {
        Value::Object(members) if members.contains_key(ANY_OF) || members.contains_key(OPTIONAL) => {
            let is_known = |(key, value): (&String, &Value)| key == ANY_OF || (key == OPTIONAL && value.is_boolean());
            match value[ANY_OF].as_array() {
                Some(choices) if members.iter().all(is_known) && (!choices.is_empty() || value[OPTIONAL] == true) => {
                    choices.iter().try_for_each(|choice| check_choices(choice, pointer))
                }
                _ => Err(format!(
                    "at {pointer:?} of the expected value, write {{\"{ANY_OF}\": [VALUE, ...]}}, with only \"{OPTIONAL}\": \
                     true beside it"
                )),
            }
        }
        Value::Object(members) => {
            members.iter().try_for_each(|(key, member)| check_choices(member, &child_pointer(pointer, key)))
        }
        Value::Array(items) => {
            (0..).zip(items).try_for_each(|(index, item)| check_choices(item, &format!("{pointer}/{index}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn marking(scored: &[&str]) -> Marking {
        Marking { scored: scored.iter().map(ToString::to_string).collect(), strings: Strings::Exact }
    }

    #[test]
    fn fields_are_the_leaves_of_what_is_scored() {
        let (rows, each) = (json!({"why": "x", "rows": [{"n": 1}, {"n": 2}]}), &["/rows/*/n"][..]);
        let unit = json!({"n": 1, "unit": {"$anyOf": ["m", "metre"], "$optional": true}});
        #[rustfmt::skip]
        let cases = [
            (&[][..], json!({"a": {"b": 1, "c": [1, 2]}}), json!({"a": {"c": [2, 1], "b": 1.0}}), "+/a/b -/a/c", false),
            (&[], json!({"a": 1}), json!({"a": 1, "extra": 2}), "+/a", false),
            (&[], json!({"a": null, "b": 1, "c": true}), json!({"b": "1", "c": 1}), "-/a -/b -/c", false),
            (&[], json!(9007199254740993u64), json!(9007199254740992u64), "-", false),
            (&[], json!({}), json!({}), "+", true),
            (&[], unit.clone(), json!({"n": 1}), "+/n +/unit", true),
            (&[], unit.clone(), json!({"n": 1, "unit": "metre"}), "+/n +/unit", true),
            (&[], unit, json!({"n": 1, "unit": "M"}), "+/n -/unit", false),
            (each, rows.clone(), json!({"why": "y", "rows": [{"n": 1, "q": ""}, {"n": 2}]}), "+/rows/*/n +/rows/*/n", true),
            (each, rows.clone(), json!({"rows": [{"n": 1}]}), "+/rows/*/n -/rows/*/n", false),
            (each, rows.clone(), json!({"rows": [{"n": 1}, {"n": 2}, {"n": 2}]}), "+/rows/*/n +/rows/*/n", false),
            (each, json!({"rows": []}), json!({"rows": []}), "+/rows", true),
            (each, json!({"rows": []}), json!({"rows": [{"n": 1}]}), "-/rows", false),
            (&["/a/b"], json!({"a": null}), json!({"a": {"b": 1}}), "-/a", false),
            (&["/a/b"], json!({"a": {"$anyOf": [{"b": 1}]}}), json!({"a": {"b": 2}}), "-/a", false),
            (&["/rows/1", "/rows/1/n"], rows, json!({"rows": [0, {"n": 2}]}), "+/rows/1/n", true),
        ];
        for (scored, expected, answer, wanted, is_exact) in cases {
            let (marks, exact) = marking(scored).mark(&expected, Some(&answer), &[]);
            let found = Vec::from_iter(
                marks.iter().map(|mark| format!("{}{}", if mark.right { '+' } else { '-' }, mark.field)),
            );
            assert_eq!((found.join(" ").as_str(), exact), (wanted, is_exact), "{answer} for {expected}");
            let (without, exact) = marking(scored).mark(&expected, None, &[]);
            assert!(!exact && without.len() == marks.len() && without.iter().all(|mark| !mark.right));
        }
    }

    #[test]
    fn a_value_that_closing_filled_in_is_wrong_even_by_luck() {
        let document = json!({"a": 0, "ab": 0, "list": [0]});
        let (marks, exact) =
            marking(&[]).mark(&document, Some(&document), &["".into(), "/ab".into(), "/list/0".into()]);
        assert_eq!((Vec::from_iter(marks.iter().map(|mark| mark.right)), exact), (vec![true, false, false], false));
        assert!(!marking(&["/list/*"]).mark(&document, Some(&document), &["/list".into()]).1);
    }

    #[test]
    fn loose_strings_differ_only_in_case_spaces_and_punctuation() {
        let loose = Marking { strings: Strings::Loose, ..Marking::default() };
        let accepts = |text| loose.accepts(&json!("New York, NY"), Some(&json!(text)));
        assert_eq!(["new_york NY", "New York"].map(accepts), [true, false]);
    }

    #[test]
    fn a_value_that_could_never_be_met_is_an_error() {
        for faulty in
            [json!({"$anyOf": 1}), json!({"$anyOf": []}), json!({"$optional": true}), json!({"$anyOf": [1], "b": 2})]
        {
            assert!(marking(&[]).check(&json!({"a": [faulty]})).unwrap_err().contains("\"/a/0\""));
        }
        assert!(marking(&["/b"]).check(&json!({"a": 1})).is_err());
        assert_eq!(marking(&["/a", "/b"]).unmet([json!({"a": 1})].iter()), Some("/b"));
        assert!(marking(&["/a/*/typo"]).unmet([json!({"a": []}), json!({"a": [{"b": 1}]})].iter()).is_some());
    }
}
