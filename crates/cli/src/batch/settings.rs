//! The settings of a run as version 1 of the results lays them out for its hash.
//!
//! The layout is part of the stored format, so it stays as it is. Any other option is added after it, and only if it is
//! not as version 1 had it, which lets earlier results be resumed.

use serde::Serialize;
use serde_json::{Map, Value, json};
use turnstile::Options;
use turnstile::internal::OptionSpec;

use crate::args::{RequestArgs, SourcesArgs};

#[derive(Serialize)]
pub struct Settings<'a> {
    system: Value,
    mode: Value,
    repairs: Value,
    extract: Value,
    sources: &'a SourcesArgs,
    max_tokens: Value,
    max_thinking_tokens: Value,
    on_limit: Value,
    hide_schema: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    trace: bool,
    sampling: Sampling,
    style: Value,
    /// The template and the rest, if the rows are not requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<&'a Value>,
    #[serde(flatten)]
    later: Map<String, Value>,
}

/// These numbers are written with the digits of an `f32`.
#[derive(Serialize)]
struct Sampling {
    temperature: Option<f32>,
    top_k: Value,
    top_p: Option<f32>,
    min_p: Option<f32>,
    repetition_penalty: Option<f32>,
    seed: Value,
}

impl<'a> Settings<'a> {
    pub fn new(options: &Options, args: &'a RequestArgs, table: Option<&'a Value>) -> Self {
        let mut rest = Map::from_iter(OptionSpec::all().iter().map(|spec| (spec.name.clone(), spec.get(options))));
        let mut take = |name: &str| rest.shift_remove(name).unwrap_or_default();
        let short = |number: Value| number.as_f64().map(|number| number as f32);
        let mut settings = Self {
            system: take("system"),
            mode: capitalised(take("mode")),
            repairs: take("repairs"),
            extract: take("extract"),
            sources: &args.sources,
            max_tokens: take("max_tokens"),
            max_thinking_tokens: take("max_thinking_tokens"),
            on_limit: capitalised(take("on_limit").as_str().unwrap_or("close").into()),
            hide_schema: take("show_schema") == false,
            trace: take("trace") == true,
            sampling: Sampling {
                temperature: short(take("temperature")),
                top_k: take("top_k"),
                top_p: short(take("top_p")),
                min_p: short(take("min_p")),
                repetition_penalty: short(take("repetition_penalty")),
                seed: take("seed"),
            },
            style: Value::from_iter(
                ["key_order", "whitespace", "undeclared_keys"].map(|name| (name, capitalised(take(name)))),
            ),
            table,
            later: Map::new(),
        };
        // A run can be resumed with drafts or without, since its answers are the same.
        rest.shift_remove("drafts");
        rest.retain(|name, value| OptionSpec::named(name).is_some_and(|spec| spec.in_version_1 != *value));
        rest.extend(args.reading.lenient.then(|| ("lenient".to_owned(), true.into())));
        settings.later = rest;
        settings
    }
}

fn capitalised(word: Value) -> Value {
    word.as_str().map_or(Value::Null, |word| json!(word[..1].to_uppercase() + &word[1..]))
}
