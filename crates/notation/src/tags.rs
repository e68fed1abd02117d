//! Reads XGrammar's structural tags: free text, and tags whose content has a format. vLLM sends strict tool calls so.
//!
//! Free text has none of the triggers in it, so once one is written only its tags can go on.

use serde::Deserialize;
use serde_json::Value;

use crate::rules::{Expr, Fault, JsonTerminal, Result, Rule, Rules, TerminalKind};
use crate::{Notation, parameters};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum Format {
    ConstString {
        value: String,
    },
    JsonSchema {
        json_schema: Value,
        style: Option<String>,
        #[serde(default)]
        any_order: bool,
        max_whitespace_cnt: Option<usize>,
        #[serde(default)]
        excludes: Vec<String>,
    },
    QwenXmlParameter {
        json_schema: Value,
    },
    AnyText {
        #[serde(default)]
        excludes: Vec<String>,
        max_tokens: Option<u64>,
        max_chars: Option<u64>,
    },
    Token {
        token: String,
    },
    Grammar {
        grammar: String,
        syntax: Option<String>,
    },
    Regex {
        pattern: String,
    },
    Sequence {
        elements: Vec<Format>,
    },
    Or {
        elements: Vec<Format>,
    },
    Tag(Box<Tag>),
    TriggeredTags {
        triggers: Vec<String>,
        tags: Vec<Tag>,
        #[serde(default)]
        at_least_one: bool,
        #[serde(default)]
        stop_after_first: bool,
        #[serde(default)]
        excludes: Vec<String>,
    },
    TagsWithSeparator {
        tags: Vec<Tag>,
        separator: String,
        #[serde(default)]
        at_least_one: bool,
        #[serde(default)]
        stop_after_first: bool,
    },
    Optional {
        content: Box<Format>,
    },
    Plus {
        content: Box<Format>,
    },
    Star {
        content: Box<Format>,
    },
    Repeat {
        min: u32,
        /// -1 is no limit.
        max: i64,
        content: Box<Format>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tag {
    #[serde(rename = "type")]
    _kind: Option<String>,
    begin: Edge,
    content: Format,
    end: Edge,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "the begin and the end of a tag are strings, or tokens that are given by their text")]
enum Edge {
    Text(String),
    Texts(Vec<String>),
    Token { token: String },
}

/// The older form, which has only triggered JSON.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Structure {
    begin: String,
    schema: Value,
    end: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Top {
    #[serde(rename = "type")]
    _kind: Option<String>,
    format: Option<Format>,
    structures: Option<Vec<Structure>>,
    triggers: Option<Vec<String>>,
}

pub(crate) fn read(tag: &Value) -> Result<Rules> {
    let top = Top::deserialize(tag)
        .map_err(|error| Fault::invalid(format!("this structural tag cannot be read: {:.400}", error.to_string())))?;
    let format = match (top.format, top.structures, top.triggers) {
        (Some(format), None, None) => format,
        (None, Some(structures), Some(triggers)) => {
            let tag = |Structure { begin, schema, end }| {
                let content = Format::JsonSchema {
                    json_schema: schema,
                    style: None,
                    any_order: false,
                    max_whitespace_cnt: None,
                    excludes: Vec::new(),
                };
                Tag { _kind: None, begin: Edge::Text(begin), content, end: Edge::Text(end) }
            };
            let tags = structures.into_iter().map(tag).collect();
            Format::TriggeredTags { triggers, tags, at_least_one: false, stop_after_first: false, excludes: Vec::new() }
        }
        _ => return Err(Fault::invalid("a structural tag has a format, or else structures and triggers")),
    };
    let mut rules = Rules::default();
    rules.rules.push(Rule { name: "the structural tag".to_owned(), line: 0, body: Expr::Choice(Vec::new()) });
    rules.rules[0].body = lower(&mut rules, &format, &[])?;
    Ok(rules)
}

/// `ends` are those of the tag around it, which free text stops at.
fn lower(rules: &mut Rules, format: &Format, ends: &[String]) -> Result<Expr> {
    let mut all =
        |formats: &[Format]| formats.iter().map(|format| lower(rules, format, ends)).collect::<Result<Vec<_>>>();
    Ok(match format {
        Format::ConstString { value } => rules.text(value, 0),
        Format::JsonSchema { excludes, .. } if !excludes.is_empty() => {
            return Err(unsupported("excludes beside a json_schema"));
        }
        Format::JsonSchema { json_schema, style, any_order, max_whitespace_cnt, .. } => match style.as_deref() {
            None | Some("json") => {
                let json = JsonTerminal {
                    schema: json_schema.clone(),
                    has_any_order: *any_order,
                    most_whitespace: *max_whitespace_cnt,
                };
                rules.terminal("JSON that fits its schema", 0, TerminalKind::Json(json))
            }
            Some(style) => parameters::lower(rules, json_schema, style)?,
        },
        Format::QwenXmlParameter { json_schema } => parameters::lower(rules, json_schema, "qwen_xml")?,
        Format::AnyText { excludes, max_tokens: None, max_chars: None } => free_text(rules, [excludes, ends].concat()),
        Format::AnyText { .. } => return Err(unsupported("max_tokens or max_chars on any_text")),
        Format::Token { token } => rules.terminal(token, 0, TerminalKind::Control(token.clone())),
        Format::Grammar { grammar, syntax } if syntax.as_deref() == Some("lark") => {
            embed(rules, &Notation::Lark(grammar.clone()))?
        }
        Format::Grammar { grammar, .. } => embed(rules, &Notation::Gbnf(grammar.clone()))?,
        Format::Regex { pattern } => embed(rules, &Notation::Regex(pattern.clone()))?,
        Format::Sequence { elements } => Expr::Sequence(all(elements)?),
        Format::Or { elements } => Expr::Choice(all(elements)?),
        Format::Tag(tag) => one_of(rules, std::slice::from_ref(tag))?,
        Format::TriggeredTags { triggers, tags, at_least_one, stop_after_first, excludes } => {
            let is_triggered = |tag: &Tag| matches!(&tag.begin, Edge::Text(begin) if triggers.iter().any(|trigger| begin.starts_with(trigger)));
            let is_used = |trigger: &String| {
                tags.iter().any(|tag| matches!(&tag.begin, Edge::Text(begin) if begin.starts_with(trigger)))
            };
            if !tags.iter().all(is_triggered) || !triggers.iter().all(is_used) {
                return Err(Fault::invalid(
                    "each tag has to begin with one of the triggers, and each trigger has to begin a tag",
                ));
            }
            let (text, tag) = (free_text(rules, [triggers, excludes, ends].concat()), one_of(rules, tags)?);
            let then_text = Expr::Sequence(vec![tag.clone(), text.clone()]);
            match (at_least_one, stop_after_first) {
                (true, true) => tag,
                (true, false) => then_text.repeated(1, None),
                (false, true) => Expr::Sequence(vec![text, tag.optional()]),
                (false, false) => Expr::Sequence(vec![text, then_text.repeated(0, None)]),
            }
        }
        Format::TagsWithSeparator { tags, separator, at_least_one, stop_after_first } => {
            let tag = one_of(rules, tags)?;
            let more =
                Expr::Sequence(vec![rules.text(separator, 0), tag.clone()]).repeated(0, stop_after_first.then_some(0));
            Expr::Sequence(vec![tag, more]).repeated((*at_least_one).into(), Some(1))
        }
        Format::Optional { content } => lower(rules, content, ends)?.optional(),
        Format::Plus { content } => lower(rules, content, ends)?.repeated(1, None),
        Format::Star { content } => lower(rules, content, ends)?.repeated(0, None),
        Format::Repeat { min, max, content } => match u32::try_from(*max) {
            Ok(most) if most >= *min => lower(rules, content, ends)?.repeated(*min, Some(most)),
            _ if *max == -1 => lower(rules, content, ends)?.repeated(*min, None),
            _ => return Err(Fault::invalid(format!("a repeat cannot be from {min} to {max} times"))),
        },
    })
}

fn unsupported(what: &str) -> Fault {
    Fault::unsupported(format!("{what} is not supported"))
}

pub(crate) fn free_text(rules: &mut Rules, mut avoided: Vec<String>) -> Expr {
    avoided.retain(|text| !text.is_empty());
    rules.terminal("free text", 0, TerminalKind::Without(avoided))
}

/// It is a rule, so that it can stand in several places.
fn one_of(rules: &mut Rules, tags: &[Tag]) -> Result<Expr> {
    let edge = |rules: &mut Rules, edge: &Edge| match edge {
        Edge::Text(text) => (rules.text(text, 0), vec![text.clone()]),
        Edge::Texts(texts) => (Expr::Choice(texts.iter().map(|text| rules.text(text, 0)).collect()), texts.clone()),
        Edge::Token { token } => (rules.terminal(token, 0, TerminalKind::Control(token.clone())), Vec::new()),
    };
    let mut choices = Vec::new();
    for tag in tags {
        let ((begin, _), (end, ends)) = (edge(rules, &tag.begin), edge(rules, &tag.end));
        choices.push(Expr::Sequence(vec![begin, lower(rules, &tag.content, &ends)?, end]));
    }
    rules.rules.push(Rule { name: "a tag".to_owned(), line: 0, body: Expr::Choice(choices) });
    Ok(Expr::Rule(rules.rules.len() - 1))
}

fn embed(rules: &mut Rules, notation: &Notation) -> Result<Expr> {
    let Rules { rules: mut inner, terminals, ignored } = notation.rules()?;
    if !ignored.is_empty() {
        return Err(unsupported("%ignore inside a structural tag"));
    }
    if terminals.iter().any(|terminal| matches!(terminal.kind, TerminalKind::Asserting(_))) {
        return Err(unsupported("a look-around or a word edge inside a structural tag"));
    }
    let start = rules.rules.len();
    inner.iter_mut().for_each(|rule| rule.body.shift(start, rules.terminals.len()));
    rules.rules.extend(inner);
    rules.terminals.extend(terminals);
    Ok(Expr::Rule(start))
}
