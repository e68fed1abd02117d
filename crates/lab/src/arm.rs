//! An arm: a way of getting the document, with any change of key order, of white space or of another option.

use std::fmt;
use std::str::FromStr;

use serde_json::{Map, Value};
use turnstile::internal::OptionSpec;
use turnstile::{Mode, Options};
use turnstile_input::internal::subschemas_mut;

/// One of the things that are compared, such as `door` or `turnstile:compact`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arm {
    name: String,
    pub(crate) mode: Mode,
    /// Whether the model first answers freely, without the schema.
    pub(crate) drafts: bool,
    /// The options that it sets, by name.
    changes: Map<String, Value>,
    /// Whether the schema declares each object's keys back to front.
    pub(crate) is_reversed: bool,
}

impl Arm {
    /// Whether two arms are the same, in whatever order their changes are written.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        *self == Self { name: self.name.clone(), ..other.clone() }
    }

    pub(crate) fn has_the_prompt_of(&self, other: &Self) -> bool {
        let is_alike = |option: &str| self.changes.get(option) == other.changes.get(option);
        self.is_reversed == other.is_reversed && ["schema_prompt", "show_schema", "system"].into_iter().all(is_alike)
    }

    /// `options` as this arm has them.
    pub(crate) fn change(&self, mut options: Options) -> Result<Options, turnstile::Error> {
        options.mode = self.mode;
        for spec in OptionSpec::all() {
            if let Some(value) = self.changes.get(&spec.name) {
                spec.set(&mut options, value)?;
            }
        }
        Ok(options)
    }
}

impl FromStr for Arm {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim();
        let mut parts = name.split(':');
        let (mode, drafts) = match parts.next() {
            Some("sign") => (Mode::Sign, false),
            Some("json") => (Mode::Json, false),
            Some("door") => (Mode::Door, false),
            Some("turnstile" | "mend" | "generate") => (Mode::Turnstile, false),
            Some("draft") => (Mode::Turnstile, true),
            _ => return Err("an arm is sign, json, door, turnstile, draft, mend or generate".to_owned()),
        };
        let mut arm = Self { name: name.to_owned(), mode, drafts, changes: Map::new(), is_reversed: false };
        for change in parts {
            let (option, word) = match change {
                "reversed" => {
                    arm.is_reversed = true;
                    continue;
                }
                "any-order" if mode == Mode::Turnstile => ("key_order", "any"),
                "compact" | "spaced" | "flexible" if matches!(mode, Mode::Turnstile | Mode::Json) => {
                    ("whitespace", change)
                }
                _ => change.split_once('=').unwrap_or_default(),
            };
            let spec = OptionSpec::named(&option.replace('-', "_")).filter(|spec| spec.name != "mode");
            let Some(spec) = spec.filter(|spec| arm.changes.get(&spec.name).is_none_or(|set| *set == spec.read(word)))
            else {
                return Err(format!(
                    ":{change} does not apply here. Any arm takes :reversed, and an option once, as in :top_k=5; json, \
                     turnstile and draft take one of :compact, :spaced and :flexible; turnstile and draft take :any-order"
                ));
            };
            arm.changes.insert(spec.name.clone(), spec.read(word));
        }
        // The other arms keep the settings of version 1, so that their runs stay comparable.
        for spec in OptionSpec::all().iter().filter(|spec| spec.default != spec.in_version_1) {
            let is_for_mending = ["mend", "escapes"].contains(&spec.name.as_str());
            if name.starts_with("generate") || (name.starts_with("mend") && is_for_mending) {
                arm.changes.entry(&spec.name).or_insert_with(|| spec.default.clone());
            }
        }
        arm.change(Options::default()).map_err(|error| error.to_string())?;
        Ok(arm)
    }
}

impl fmt::Display for Arm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Turns around the keys that each object declares and requires.
pub(crate) fn reverse_keys(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        *properties = std::mem::take(properties).into_iter().rev().collect();
    }
    if let Some(Value::Array(names)) = schema.get_mut("required") {
        names.reverse();
    }
    for (_, subschema) in subschemas_mut(schema) {
        reverse_keys(subschema);
    }
}

#[cfg(test)]
mod tests {
    use turnstile::SchemaPrompt::{Raw, Sketch};

    use super::*;

    #[test]
    fn only_the_arms_that_are_named_for_them_have_the_later_defaults() {
        for (name, expected) in [
            ("turnstile", (Raw, false, false)),
            ("draft", (Raw, false, false)),
            ("mend", (Raw, true, false)),
            ("generate", (Sketch, true, true)),
        ] {
            let options = name.parse::<Arm>().unwrap().change(OptionSpec::version_1_options()).unwrap();
            assert_eq!((options.schema_prompt, options.mend, options.stop_loops), expected, "{name}");
        }
    }
}
