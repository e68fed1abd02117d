//! Each family's calls and thinking, with a real vocabulary, the family's control tokens, and a script or dice for the weights.

use std::fs;
use std::sync::LazyLock;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use turnstile_mask::TokenId;
use turnstile_vocab::internal::{is_allowed, tokens_in};

use crate::constraint::{Advance, Constraint, Next};
use crate::prepare::Prepared;
use crate::runner::scripted::{PLAIN, ScriptedRunner};
use crate::{Engine, Generation, LoadOptions, Request, Schema, Tool};

/// SmolLM2's control tokens that no template uses.
const SPARE: &str = "<repo_name> <reponame> <file_sep> <filename> <gh_stars> <issue_start> <issue_comment> <issue_closed> \
                     <jupyter_start> <jupyter_text> <jupyter_code> <jupyter_output>";

struct Family {
    engine: Engine,
    /// Of each token. A control token is its text in `«»`, and the end is `∎`.
    spellings: Vec<Vec<u8>>,
}

macro_rules! family {
    ($name:ident, $template:literal, $controls:literal) => {
        static $name: LazyLock<Family> = LazyLock::new(|| {
            Family::new(include_str!(concat!("../../../../model/src/chat/templates/", $template)), $controls)
        });
    };
}
family!(QWEN, "qwen35.jinja", "<tool_call> </tool_call> <think> </think>");
family!(
    GEMMA,
    "gemma4.jinja",
    "<|tool_call> <tool_call|> <|tool_response> <|\\\"|> <|channel> <channel|> <|turn> <turn|>"
);
family!(MISTRAL, "mistral3.jinja", "[TOOL_CALLS] [ARGS] [THINK] [/THINK] [INST] [/INST]");
family!(HARMONY, "gpt-oss.jinja", "<|start|> <|channel|> <|message|> <|end|> <|constrain|> <|call|>");

impl Family {
    fn new(template: &str, controls: &str) -> Self {
        LazyLock::force(&PLAIN);
        let real = turnstile_testkit::cached_folder("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
        let folder = tempfile::tempdir().unwrap();
        for name in ["config.json", "tokenizer.json", "tokenizer_config.json"] {
            let (text, pairs) =
                (fs::read_to_string(real.join(name)).unwrap(), SPARE.split(' ').zip(controls.split(' ')));
            fs::write(folder.path().join(name), pairs.fold(text, |text, (old, new)| text.replace(old, new))).unwrap();
        }
        fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
        let engine =
            Engine::load_with(folder.path().to_str().unwrap(), &LoadOptions::new().defer_weights(true)).unwrap();
        let tokenizer = &engine.0.tokenizer;
        let spelling = |token| match tokenizer.vocab().bytes(token) {
            _ if tokenizer.vocab().end_ids().contains(&token) => "∎".into(),
            [] => format!("«{}»", tokenizer.decode_prompt(&[token])).into(),
            bytes if bytes.iter().any(|byte| "«∎".as_bytes().contains(byte)) => Vec::new(),
            bytes => bytes.to_vec(),
        };
        let spellings = (0..tokenizer.vocab().width() as TokenId).map(spelling).collect();
        Self { engine, spellings }
    }

    /// The model is sure of the longest token that goes on with `script`. Once off it, it goes on from where `resumes` is in it.
    fn reply(&'static self, mut request: Request, script: &str, resumes: &str) -> Generation {
        request.options.withhold_calls = false;
        let start = Prepared::new(&self.engine, &request).unwrap().first_attempt().unwrap().prompt().len();
        let (script, ending) = (format!("{script}∎").into_bytes(), format!("{resumes}∎").into_bytes());
        let model = move |tokens: &[TokenId]| {
            let written =
                Vec::from_iter(tokens[start..].iter().flat_map(|&token| &self.spellings[token as usize]).copied());
            let resumed = (0..=ending.len()).rfind(|&length| written.ends_with(&ending[..length])).unwrap();
            let rests = [(script.strip_prefix(&written[..]).unwrap_or_default(), 60.0), (&ending[resumed..], 20.0)];
            let score = |token: &Vec<u8>| {
                let fitting = rests.iter().find(|(rest, _)| !token.is_empty() && rest.starts_with(token));
                fitting.map_or(0.0, |(_, base)| base + token.len() as f32)
            };
            self.spellings.iter().map(score).collect()
        };
        ScriptedRunner::new(&self.engine.free_choices(), model).answer(&self.engine, &request).unwrap()
    }
}

fn tool(name: &str, properties: Value, required: &[&str]) -> Tool {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Tool::new(name, "", &Schema::new(schema).unwrap()).unwrap()
}

fn with_tools() -> Request {
    let properties = json!({
        "text": {"type": "string"}, "n": {"type": "integer", "maximum": 9999}, "on": {"type": "boolean"}, "any": {},
        "note": {"type": ["string", "null"]}, "long": {"type": "string", "minLength": 6, "pattern": "^[a-z]*$"},
        "rows": {"type": "array", "items": {"type": "object", "properties": {"k": {"type": "string"}, "v": {"type": "number"}}}},
    });
    Request::text("?").tools([tool("save", properties, &[]), tool("save_all", json!({}), &[])])
}

fn calls(reply: &Generation) -> Value {
    reply.tool_calls.iter().map(|call| json!([call.name, call.arguments])).collect()
}

fn xml(name: &str, parameters: &[(&str, &str)]) -> String {
    let parameters = parameters.iter().map(|(key, value)| format!("<parameter={key}>\n{value}\n</parameter>\n"));
    format!("«<tool_call>»\n<function={name}>\n{}</function>\n«</tool_call>»", parameters.collect::<String>())
}

fn gemma(call: &str) -> String {
    format!("«<|tool_call>»call:{}«<tool_call|>»", call.replace('\'', "«<|\"|>»"))
}

const QWEN_THOUGHT: &str = "So.\n«</think>»\n\n";
const HARMONY_THOUGHT: &str = "«<|channel|>»analysis«<|message|>»So.«<|end|>»«<|start|>»assistant«<|channel|>»";

#[test]
fn a_model_thinks_and_calls_in_its_own_syntax_and_the_caller_gets_json() {
    let (text, rows) = ("a \"b\"\\\n</parameter> <|\"|> [ARGS] <|call|>\n", r#"[{"k": "}\n</parameter>", "v": -1.5}]"#);
    let arguments =
        json!({"rows": [{"k": "}\n</parameter>", "v": -1.5}], "text": text, "n": 7, "on": true, "note": null});
    let (one, both) = (json!([["save", arguments]]), json!([["save", arguments], ["save_all", {}]]));
    let in_xml = xml("save", &[("rows", rows), ("text", text), ("n", "7"), ("on", "True"), ("note", "None")]);
    let in_gemma =
        gemma(&format!("save{{rows:[{{k:'}}\n</parameter>',v:-1.5}}],text:'{text}',n:7,on:true,note:null}}"));
    for (family, script, expected) in [
        (&QWEN, format!("{QWEN_THOUGHT}{in_xml}\n{}", xml("save_all", &[])), &both),
        (
            &GEMMA,
            format!("«<|channel>»thought\nSo.\n«<channel|>»{in_gemma}{}«<|tool_response>»", gemma("save_all{}")),
            &both,
        ),
        (
            &MISTRAL,
            format!("«[THINK]»So.«[/THINK]»«[TOOL_CALLS]»save«[ARGS]»{arguments}«[TOOL_CALLS]»save_all«[ARGS]»{{}}"),
            &both,
        ),
        (
            &HARMONY,
            format!("{HARMONY_THOUGHT}commentary to=functions.save «<|constrain|>»json«<|message|>»{arguments}"),
            &one,
        ),
    ] {
        for request in [with_tools(), with_tools().require_tool_call(true)] {
            let reply = family.reply(request, &script, "");
            assert_eq!(
                (&calls(&reply), reply.reasoning.as_deref(), &*reply.text),
                (expected, Some("So."), ""),
                "{script}"
            );
            assert!(reply.warnings.is_empty() && reply.overruled.is_empty(), "{reply:?}");
        }
    }
}

#[test]
fn an_answer_comes_after_the_familys_own_thinking_or_without_any() {
    let schema = Schema::new(json!({"type": "object", "properties": {"a": {"type": "integer"}}})).unwrap();
    for (family, thinking, without) in [
        (&QWEN, QWEN_THOUGHT.to_owned(), ""),
        (&GEMMA, "«<|channel>»thought\nSo.«<channel|>»".to_owned(), ""),
        (&MISTRAL, "«[THINK]»So.«[/THINK]»".to_owned(), ""),
        (&HARMONY, format!("{HARMONY_THOUGHT}final«<|message|>»"), "«<|channel|>»final«<|message|>»"),
    ] {
        for request in [Request::text("?"), Request::new(&schema, "?"), with_tools(), with_tools().schema(&schema)] {
            let reply = family.reply(request.clone(), &format!("{thinking}{{\"a\": 1}}"), "");
            assert_eq!(
                (&*reply.text, reply.reasoning.as_deref(), calls(&reply)),
                ("{\"a\": 1}", Some("So."), json!([]))
            );
            let reply = family.reply(request.max_thinking_tokens(0), &format!("{without}{{\"a\": 1}}"), "");
            assert_eq!((&*reply.text, reply.reasoning, reply.warnings), ("{\"a\": 1}", None, vec![]));
        }
    }
}

#[test]
fn a_bare_value_is_json_where_it_can_be_and_otherwise_a_string() {
    let long = format!("[{}]", ["1"; 50].join(", "));
    for (key, written, expected) in [
        ("text", "12", json!("12")),
        ("text", "null", json!("null")),
        ("text", "", json!("")),
        ("text", "\n", json!("\n")),
        ("note", "null", json!(null)),
        ("note", "None of them", json!("None of them")),
        ("note", "12", json!("12")),
        ("note", "", json!("")),
        ("any", "12", json!(12)),
        ("any", "12 Main St", json!("12 Main St")),
        ("any", "007", json!("007")),
        ("any", "1\n2", json!("1\n2")),
        ("any", "1, \"n\": 2", json!("1, \"n\": 2")),
        ("any", "\"a\"", json!("\"a\"")),
        ("any", "{\"a\":\n [false]}", json!({"a": [false]})),
        ("any", "{name}", json!("{name}")),
        ("any", &long, json!(vec![1; 50])),
    ] {
        let reply = QWEN.reply(with_tools().max_thinking_tokens(0), &xml("save", &[(key, written)]), "");
        assert_eq!((calls(&reply), reply.warnings), (json!([["save", {key: expected}]]), vec![]), "{written}");
    }
}

#[test]
fn a_value_that_the_mask_bends_is_reported_in_every_syntax() {
    let (xml_end, gemma_end) = ("\n</parameter>\n</function>\n«</tool_call>»", "«<|\"|>»}«<tool_call|>»");
    let harmony = "«<|channel|>»commentary to=functions.save«<|message|>»{\"n\": 58213}";
    for (family, script, resumes, path, wanted) in [
        (&QWEN, xml("save", &[("n", "58213")]), xml_end, "/n", "58213"),
        (&QWEN, xml("save", &[("n", "None")]), xml_end, "/n", "null"),
        (&QWEN, xml("save", &[("long", "abc")]), xml_end, "/long", "abc"),
        (&QWEN, xml("save", &[("long", "abcdefg h")]), xml_end, "/long", "abcdefg h"),
        (&GEMMA, gemma("save{n:58213}"), "}«<tool_call|>»", "/n", "58213"),
        (&GEMMA, gemma("save{long:'abc'}"), gemma_end, "/long", "abc"),
        (&MISTRAL, "«[TOOL_CALLS]»save«[ARGS]»{\"n\": 58213}".to_owned(), "}", "/n", "58213"),
        (&HARMONY, harmony.to_owned(), "}", "/n", "58213"),
    ] {
        let reply = family.reply(with_tools().max_thinking_tokens(0), &script, resumes);
        let found = Vec::from_iter(reply.overruled.iter().map(|value| (value.call, &*value.path, &*value.wanted)));
        assert_eq!(found, [(Some(0), path, wanted)], "{script}: {reply:?}");
    }
}

/// Tools whose strings and keys have to hold the marks that would end them, or may.
fn hard_tools() -> Vec<Tool> {
    let marks = [
        "a\n</parameter>\n<b",
        "a\n</parameter>",
        "</function>\n</tool_call>",
        "<|\"|>}<tool_call|>",
        "[ARGS]<|call|>\"\\",
    ];
    let sized = json!({"type": "string", "minLength": 2, "maxLength": 30});
    vec![
        tool("marks", json!({"a": {"enum": marks}, "b:c>": {"const": marks[0]}}), &["a", "b:c>"]),
        tool("text", json!({"a": sized, "b": {"type": "string", "pattern": "^x</parameter>\n<[0-9]$"}}), &["a"]),
        tool(
            "text_2",
            json!({"a": {"type": ["string", "null", "integer"], "maxLength": 9, "minimum": 10}, "b": {"type": "boolean"}}),
            &["a"],
        ),
        tool(
            "nested",
            json!({"a": {"type": "array", "maxItems": 2, "uniqueItems": true, "items": {"properties": {"k": sized}, "type": "object"}}}),
            &["a"],
        ),
    ]
}

/// Writes some fragment for as long as the masks allow, and then any token. Now and then it holds the mask to what `advance` takes.
fn walk(family: &Family, mut constraint: Box<dyn Constraint>, dice: &mut StdRng) -> Vec<String> {
    const FRAGMENTS: [&str; 12] = [
        "\n</parameter>\n</function>\n",
        "«<|\"|>»}",
        "\"}",
        "]",
        "}",
        "\n</parameter>\n<parameter=",
        "</parameter>\n<",
        "<|\"|>",
        "null",
        "12",
        ",",
        "x y",
    ];
    let (mut mask, mut fragment) = (vec![0; family.engine.0.tokenizer.vocab().mask_words()], &b""[..]);
    for step in 0..1000 {
        let next = constraint.fill_mask(&mut mask).unwrap();
        if next == Next::End {
            return constraint.output().call_documents;
        }
        if constraint.document().is_some_and(|document| !document.json.text().is_empty()) && dice.random_ratio(1, 300) {
            for token in 0..family.spellings.len() as TokenId {
                let is_taken =
                    matches!(constraint.advance(token), Ok(Advance::Wrote(..))) && constraint.rollback(1).is_ok();
                assert_eq!(is_taken, is_allowed(&mask, token), "{token} after {:?}", constraint.output());
            }
        }
        if fragment.is_empty() {
            fragment = FRAGMENTS[..if step < 60 { 12 } else { 5 }].choose(dice).unwrap().as_bytes();
        }
        let length = |token: &TokenId| family.spellings[*token as usize].len();
        let fitting = tokens_in(&mask)
            .filter(|token| length(token) > 0 && fragment.starts_with(&family.spellings[*token as usize]));
        let token = fitting.max_by_key(length).filter(|_| dice.random_ratio(29, 30));
        fragment = token.map_or(&[], |token| &fragment[length(&token)..]);
        let any = || {
            tokens_in(&mask)
                .filter(|token| !family.spellings[*token as usize].first().is_some_and(u8::is_ascii_whitespace))
                .choose(dice)
        };
        let token = token.or_else(any).or(tokens_in(&mask).next()).unwrap();
        assert!(matches!(constraint.advance(token), Ok(Advance::Wrote(..))));
    }
    panic!("no end after {:?}", constraint.output());
}

#[test]
fn two_hundred_walks_in_each_syntax_give_calls_that_pass_their_schemas() {
    let (tools, mut dice) = (hard_tools(), StdRng::seed_from_u64(1));
    for family in [&QWEN, &GEMMA, &MISTRAL, &HARMONY] {
        assert!(family.engine.call_format().spelling.is_some());
        let request = Request::text("?").tools(tools.clone()).require_tool_call(true).parallel_tool_calls(false);
        let start = Prepared::new(&family.engine, &request.max_thinking_tokens(0)).unwrap().fresh_constraint();
        let mut counts = [0; 4];
        for _ in 0..200 {
            let call: Value = serde_json::from_str(&walk(family, start.fork(), &mut dice)[0]).unwrap();
            let index = tools.iter().position(|tool| call["name"] == tool.name).unwrap();
            assert!(tools[index].schema.door_check().check(&call["arguments"].to_string()).is_ok(), "{call}");
            counts[index] += 1;
        }
        assert!(counts.iter().all(|&count| count > 5), "{counts:?}");
    }
}

#[test]
fn gpt_oss_is_told_the_effort_that_suits_the_limit_on_its_thinking() {
    for (limit, effort) in [(0, "low"), (512, "low"), (2048, "medium"), (8192, "high")] {
        let mut prepared = Prepared::new(&HARMONY.engine, &Request::text("?").max_thinking_tokens(limit)).unwrap();
        let prompt = HARMONY.engine.0.tokenizer.decode_prompt(prepared.first_attempt().unwrap().prompt());
        assert!(prompt.contains(&format!("Reasoning: {effort}\n")), "{prompt}");
    }
}
