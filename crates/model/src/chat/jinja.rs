//! The Jinja settings and helpers that chat templates are written for, which are those of the transformers library.

use std::fmt::Write as _;

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};

use super::python::{to_json, to_text};

pub(super) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_formatter(|output, _, value| Ok(output.write_str(&to_text(value))?));
    environment.add_filter("string", to_text);
    environment.add_filter("upper", |value: &Value| to_text(value).to_uppercase());
    environment.add_filter("lower", |value: &Value| to_text(value).to_lowercase());
    environment.add_filter("tojson", to_json);
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| {
        matches!(value.kind(), ValueKind::Undefined | ValueKind::String | ValueKind::Seq | ValueKind::Map)
    });
    environment.add_function("raise_exception", |message: String| Err::<String, _>(failure(message)));
    environment.add_function("strftime_now", |format: &str| {
        let mut now = String::new();
        let written = write!(now, "{}", chrono::Local::now().format(format));
        written.map(|()| now).map_err(|_| failure(format!("{format:?} is not a time format")))
    });
    environment
}

/// transformers adds a `generation` block, which marks the assistant's text for training and renders as its body.
pub(super) fn without_generation_blocks(template: &str) -> String {
    let respell = |piece: &str| {
        let tag = piece
            .split_once("%}")
            .map_or("", |(tag, _)| tag.trim_matches(|c: char| c.is_whitespace() || "-+".contains(c)));
        let is_ours = matches!(tag, "generation" | "endgeneration");
        if is_ours { piece.replacen("generation", "with", 1) } else { piece.to_owned() }
    };
    Vec::from_iter(template.split("{%").map(respell)).join("{%")
}

pub(super) fn failure(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The texts are what transformers gives.
    #[test]
    fn templates_render_as_in_transformers() {
        let variables = json!({"v": {"b": ["é's", null, true, 1e-5], "a": {}}});
        for (template, expected) in [
            ("a\n  {%- generation %}\nb{% endgeneration -%} c {{ 'generation' }}", "abc generation"),
            (
                "{{ none is iterable }} {{ 'a' is iterable }} {{ v is sequence }} {{ 1 is sequence }}",
                "False True True False",
            ),
            ("{{ v }} {{ v.b[:1] | upper }}", r#"{'b': ["é's", None, True, 1e-05], 'a': {}} ["É'S"]"#),
            ("{{ v | tojson }}", r#"{"b": ["é's", null, true, 1e-05], "a": {}}"#),
            (
                "{{ v | tojson(ensure_ascii=true, separators=(',', ':'), sort_keys=true) }}",
                r#"{"a":{},"b":["\u00e9's",null,true,1e-05]}"#,
            ),
            ("{{ [1, []] | tojson(indent=1) }} {{ '<a>' | tojson(false) }}", "[\n 1,\n []\n] \"<a>\""),
        ] {
            assert_eq!(environment().render_str(&without_generation_blocks(template), &variables).unwrap(), expected);
        }
    }
}
