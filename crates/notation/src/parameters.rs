//! A tool's arguments as XML elements, one for each property. A string is written as it is, and any other value as JSON.

use serde_json::Value;

use crate::rules::{Expr, Fault, JsonTerminal, Result, Rules, TerminalKind};
use crate::tags::free_text;

/// For each of XGrammar's styles: what comes before a name, between it and its value, and after the value.
const STYLES: [(&str, [&str; 3]); 3] = [
    ("qwen_xml", ["<parameter=", ">", "</parameter>"]),
    ("minimax_xml", ["<parameter name=\"", "\">", "</parameter>"]),
    ("glm_xml", ["<arg_key>", "</arg_key><arg_value>", "</arg_value>"]),
];
const ANNOTATIONS: [&str; 8] =
    ["$comment", "$schema", "default", "deprecated", "description", "examples", "title", "type"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

pub(crate) fn lower(rules: &mut Rules, schema: &Value, style: &str) -> Result<Expr> {
    let unsupported = |what: String| Fault::unsupported(format!("{what} is not supported in the style {style:.40}"));
    let (_, [before, between, after]) = STYLES.iter().find(|(name, _)| *name == style).ok_or_else(|| {
        Fault::unsupported(format!(
            "the style {style:.40} is not supported; json, qwen_xml, minimax_xml and glm_xml are"
        ))
    })?;
    let other_keyword = |schema: &Value, known: &[&str]| {
        let is_known = |keyword: &str| [known, &ANNOTATIONS, &DEFINITIONS].concat().contains(&keyword);
        schema.as_object()?.keys().find(|keyword| !is_known(keyword)).cloned()
    };
    if let Some(keyword) = other_keyword(schema, &["properties", "required", "additionalProperties"]) {
        return Err(unsupported(format!("{keyword:.40} on the arguments as a whole")));
    }
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    if let Some(name) =
        required.iter().find(|name| name.as_str().is_none_or(|name| schema["properties"].get(name).is_none()))
    {
        return Err(unsupported(format!("the required {name}, which is not among the properties,")));
    }

    let line_break = rules.text("\n", 0).optional();
    let mut elements = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let words =
            property["enum"].as_array().and_then(|all| all.iter().map(|one| one.as_str().map(str::to_owned)).collect());
        let value = match (words, other_keyword(property, &["enum"])) {
            (Some(words), None) => rules.terminal(format!("a value of {name}"), 0, TerminalKind::Words(words)),
            (None, None) if property["type"] == "string" && property.get("enum").is_none() => {
                free_text(rules, vec![(*after).to_owned()])
            }
            (_, keyword) if property["type"] == "string" => {
                return Err(unsupported(format!(
                    "{:.40} on the string {name:.40}",
                    keyword.as_deref().unwrap_or("enum")
                )));
            }
            _ => {
                let mut own = property.clone();
                for keyword in
                    DEFINITIONS.into_iter().filter(|keyword| property.is_object() && schema.get(keyword).is_some())
                {
                    own[keyword] = schema[keyword].clone();
                }
                rules.terminal(format!("JSON for {name}"), 0, JsonTerminal::of(own))
            }
        };
        let (open, close) = (rules.text(&format!("{before}{name}{between}"), 0), rules.text(after, 0));
        let element =
            Expr::Sequence(vec![open, line_break.clone(), value, line_break.clone(), close, line_break.clone()]);
        elements.push(if required.iter().any(|one| one == name) { element } else { element.optional() });
    }
    Ok(Expr::Sequence(elements))
}
