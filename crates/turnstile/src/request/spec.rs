//! [`Options`] described as data, for the entry points that read them by name.

use std::sync::LazyLock;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Error, Options, Sampling};

/// One field of [`Options`].
#[derive(Debug)]
pub struct OptionSpec {
    /// As in `max_tokens`.
    pub name: String,
    /// Its flag, as in `max-tokens`. That of a switch that is on by default turns it off, as in `no-skip-forced`.
    pub flag: String,
    /// The first paragraph of its doc comment, on one line.
    pub help: String,
    /// What it takes.
    pub kind: OptionKind,
    /// Null if it may be left unset.
    pub default: Value,
    /// The value with which stored results of version 1 were made, if they do not say.
    pub in_version_1: Value,
    /// Whether it is a field of [`Sampling`].
    pub is_sampling: bool,
    /// Whether it is a field of [`Style`](crate::Style).
    pub is_style: bool,
    /// `kind`, for a message.
    expected: String,
}

/// The values that an option takes.
#[derive(Debug, PartialEq, Eq)]
pub enum OptionKind {
    /// True or false.
    Switch,
    /// A whole number from 0 up.
    Count,
    /// A finite number.
    Number,
    /// A string.
    Text,
    /// A list of strings.
    Texts,
    /// One of these words, each with its help.
    Word(Vec<(String, String)>),
}

static SPECS: LazyLock<Vec<OptionSpec>> = LazyLock::new(|| {
    let (defaults, sampling) = (json!(Options::default()), properties::<Sampling>());
    let describe = |(name, schema): (String, Value)| {
        let (kind, default) = (OptionKind::of(&schema), defaults[&name].clone());
        let dashed = name.replace('_', "-");
        let usual_flag = if default == true { format!("no-{dashed}") } else { dashed };
        OptionSpec {
            flag: schema["x-flag"].as_str().map_or(usual_flag, str::to_owned),
            help: help(&schema),
            expected: kind.expected(),
            is_sampling: sampling.contains_key(&name),
            in_version_1: schema.get("x-version-1").unwrap_or(&default).clone(),
            is_style: schema["x-style"] == true,
            name,
            kind,
            default,
        }
    };
    properties::<Options>().into_iter().map(describe).collect()
});

fn properties<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default()
}

fn help(schema: &Value) -> String {
    let description = schema["description"].as_str().unwrap_or_default();
    description.split("\n\n").next().unwrap_or_default().replace('\n', " ")
}

impl OptionKind {
    fn of(schema: &Value) -> Self {
        // An enum that may be unset is a branch beside null.
        let schema = schema["anyOf"].get(0).unwrap_or(schema);
        if let Some(variants) = schema["oneOf"].as_array() {
            let word = |variant: &Value| Some((variant["const"].as_str()?.to_owned(), help(variant)));
            return Self::Word(variants.iter().filter_map(word).collect());
        }
        match schema["type"].get(0).unwrap_or(&schema["type"]).as_str() {
            Some("boolean") => Self::Switch,
            Some("integer") => Self::Count,
            Some("number") => Self::Number,
            Some("array") => Self::Texts,
            _ => Self::Text,
        }
    }

    fn expected(&self) -> String {
        match self {
            Self::Switch => "true or false".to_owned(),
            Self::Count => "a whole number from 0 up".to_owned(),
            Self::Number => "a finite number".to_owned(),
            Self::Text => "a string".to_owned(),
            Self::Texts => "a list of strings".to_owned(),
            Self::Word(words) => format!("one of {}", Vec::from_iter(words.iter().map(|(word, _)| &**word)).join(", ")),
        }
    }
}

impl OptionSpec {
    /// Every option, in the order of declaration.
    pub fn all() -> &'static [Self] {
        &SPECS
    }

    /// The option of that name.
    pub fn named(name: &str) -> Option<&'static Self> {
        SPECS.iter().find(|spec| spec.name == name)
    }

    /// The defaults with which stored results of version 1 were made.
    pub fn version_1_options() -> Options {
        let fields = Value::from_iter(SPECS.iter().map(|spec| (&spec.name, spec.in_version_1.clone())));
        Options::deserialize(fields).expect("every option takes its value of version 1")
    }

    /// The values that it takes, as in `true or false`.
    pub fn expected(&self) -> &str {
        &self.expected
    }

    /// Its value in `options`.
    pub fn get(&self, options: &Options) -> Value {
        json!(options)[&self.name].take()
    }

    /// Gives it `value`, or its default for null. A lone string is a list of one. It checks the value's type; [`Options::validate`] checks its range.
    pub fn set(&'static self, options: &mut Options, value: &Value) -> Result<(), Error> {
        let mut fields = json!(options);
        fields[&self.name] = match value {
            Value::Null => self.default.clone(),
            Value::String(_) if self.kind == OptionKind::Texts => json!([value]),
            _ => value.clone(),
        };
        let overflows = self.kind == OptionKind::Number && value.as_f64().is_some_and(|n| (n as f32).is_infinite());
        match Options::deserialize(fields) {
            Ok(changed) if !overflows => *options = changed,
            _ => {
                let name = if self.default == true { &self.name } else { &self.flag };
                return Err(Error::Parameter {
                    name,
                    expected: &self.expected,
                    value: format!("{:.200}", value.to_string()),
                });
            }
        }
        Ok(())
    }

    /// The value that a word on a command line stands for. One that stands for none stays text, for [`set`](Self::set)
    /// to refuse.
    pub fn read(&self, word: &str) -> Value {
        let value = match self.kind {
            OptionKind::Switch => word.parse::<bool>().ok().map(Value::from),
            OptionKind::Count => word.parse::<u64>().ok().map(Value::from),
            OptionKind::Number => word.parse::<f32>().ok().filter(|number| number.is_finite()).map(Value::from),
            OptionKind::Texts => Some(json!([word])),
            OptionKind::Text | OptionKind::Word(_) => None,
        };
        value.unwrap_or_else(|| word.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_is_described_and_can_be_set_by_name() {
        assert_eq!(OptionSpec::all().len(), json!(Options::default()).as_object().unwrap().len());
        for spec in OptionSpec::all() {
            let word = match &spec.kind {
                OptionKind::Switch => (spec.default == false).to_string(),
                OptionKind::Word(words) => words[1].0.clone(),
                _ => "7".to_owned(),
            };
            let mut options = Options::default();
            spec.set(&mut options, &spec.read(&word)).unwrap();
            assert!(options != Options::default() && spec.get(&options) == spec.read(&word), "{spec:?}");
            assert!(spec.help.ends_with('.') && !spec.help.contains('['), "{spec:?}");

            let refusal = spec.set(&mut options, &json!([1])).unwrap_err().to_string();
            assert!(refusal.contains(spec.expected()), "{refusal}");
            spec.set(&mut options, &Value::Null).unwrap();
            assert_eq!(options, Options::default());
        }
    }
}
