//! Turns in each format of tool calls, with the real tokens, and a script or dice in place of the weights.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use turnstile_mask::{TokenId, apply_mask};

use super::*;
use crate::{Engine, Error, LoadOptions, RefusalKind};

/// What replaces three of the model's unused control tokens. In scripts and prompts they are `‹`, `›` and `§`.
const MARKERS: [(&str, &str, &str); 3] =
    [("<repo_name>", "<tool_call>", "‹"), ("<reponame>", "</tool_call>", "›"), ("<file_sep>", "[TOOL_CALLS]", "§")];

/// A template that writes the calls of message `m` as `calls`.
fn engine_with(calls: &str) -> Engine {
    const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
    let options = LoadOptions::new().defer_weights(true);
    Engine::load_with(MODEL, &options).unwrap();
    let (real, folder) = (turnstile_testkit::cached_folder(MODEL).unwrap(), tempfile::tempdir().unwrap());
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json"] {
        let text = fs::read_to_string(real.join(name)).unwrap();
        fs::write(folder.path().join(name), MARKERS.iter().fold(text, |text, (old, new, _)| text.replace(old, new)))
            .unwrap();
    }
    let template = format!(
        "{{% for t in tools or [] %}}{{{{ t.function | tojson }}}};{{% endfor %}}{{% for m in messages %}}\
         <|im_start|>{{{{ m.role }}}} {{{{ m.tool_call_id }}}}:{{{{ m.content }}}}{{% if m.tool_calls %}}{calls}{{% endif %}}\
         <|im_end|>{{% endfor %}}{{% if add_generation_prompt %}}<|im_start|>assistant :{{% endif %}}"
    );
    if !calls.is_empty() {
        fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
    }
    Engine::load_with(folder.path().to_str().unwrap(), &options).unwrap()
}

static PLAIN: LazyLock<Engine> = LazyLock::new(|| engine_with(""));
/// As Qwen writes calls.
static TAGGED: LazyLock<Engine> = LazyLock::new(|| {
    engine_with(
        "{% for c in m.tool_calls %}{{ '' if loop.first else '\n' }}<tool_call>\n{{ c.function | tojson }}\n</tool_call>{% endfor %}",
    )
});
/// As Mistral does.
static LISTED: LazyLock<Engine> =
    LazyLock::new(|| engine_with("[TOOL_CALLS] {{ m.tool_calls | map(attribute='function') | list | tojson }}"));
/// As Llama does.
static BARE: LazyLock<Engine> = LazyLock::new(|| {
    engine_with("{% set f = m.tool_calls[0].function %}{{ {'name': f.name, 'parameters': f.arguments} | tojson }}")
});

fn tool(name: &str, schema: Value) -> Tool {
    Tool::new(name.to_owned(), String::new(), Schema::new(schema).unwrap()).unwrap()
}

fn object(key: &str, value: Value) -> Value {
    json!({"type": "object", "properties": {key: value}, "required": [key]})
}

fn with_tools() -> Chat {
    let tools = vec![
        tool("add", object("n", json!({"type": "integer", "maximum": 9}))),
        tool("look", object("q", json!({"type": "string"}))),
    ];
    Chat { tools, ..Chat::new(vec![Message::User("?".to_owned())]) }
}

fn with_answer() -> Chat {
    Chat { schema: Some(Schema::new(object("name", json!({"type": "string"}))).unwrap()), ..with_tools() }
}

fn spelling(engine: &Engine, token: TokenId) -> &[u8] {
    match token {
        1 => b"<",
        2 => "∎".as_bytes(),
        3..=5 => MARKERS[token as usize - 3].2.as_bytes(),
        _ => engine.0.tokenizer.vocab().bytes(token),
    }
}

/// `score` gives a token's logit, from what has been written and the token's spelling.
fn run(engine: &Engine, chat: Chat, mut score: impl FnMut(&[u8], &[u8]) -> f32) -> Reply {
    let (limit, mut turn, mut streamed) = (chat.max_tokens, Turn::new(engine, chat).unwrap(), String::new());
    while !turn.is_done() {
        let sequence = &turn.lane.sequence;
        let logits = Vec::from_iter(sequence.masks.iter().enumerate().map(|(guessed, mask)| {
            let written = sequence.tokens[sequence.usage.prompt_tokens..].iter().chain(&sequence.guesses[..guessed]);
            let written = Vec::from_iter(written.flat_map(|&token| spelling(engine, token)).copied());
            let tokens = 0..engine.0.tokenizer.vocab().width() as TokenId;
            let mut logits = Vec::from_iter(tokens.map(|token| score(&written, spelling(engine, token))));
            apply_mask(mask, &mut logits).unwrap();
            logits
        }));
        turn.lane.take(&logits, Duration::ZERO);
        turn.look_for_stop();
        let text = if turn.is_done() { String::new() } else { turn.lasting_text() };
        assert!(text.starts_with(&streamed) || streamed.starts_with(&text), "{streamed:?} became {text:?}");
        streamed.push_str(text.get(streamed.len()..).unwrap_or_default());
    }
    let reply = turn.finish().unwrap();
    assert!(reply.text.starts_with(&streamed) && reply.usage.completion_tokens <= limit, "{streamed:?}: {reply:?}");
    reply
}

/// The model wants the longest token that goes on with `script`, then the end, then to close whatever is open.
fn scripted(engine: &Engine, chat: Chat, script: &str) -> Reply {
    let script = format!("{script}∎");
    run(engine, chat, |written, token| match script.as_bytes().get(written.len()..) {
        Some(rest) if !token.is_empty() && rest.starts_with(token) => token.len() as f32,
        _ if [&b"}"[..], b"]", b"\"", "∎".as_bytes()].contains(&token) => 0.5,
        _ => f32::from(!token.trim_ascii().is_empty()) / 4.0,
    })
}

fn told(reply: &Reply) -> String {
    reply.calls.iter().fold(reply.text.clone(), |all, call| format!("{all}|{}{}", call.name, call.arguments))
}

#[test]
fn a_reply_is_what_the_model_chooses_in_its_own_format() {
    const BOTH: &str = r#"|add{"n": 3}|look{"q": "é"}"#;
    let (add, look) = (r#"{"name": "add", "arguments": {"n": 3}}"#, r#"{"name": "look", "arguments": {"q": "é"}}"#);
    let (tagged, listed) = (format!("‹\n{add}\n›\n‹\n{look}\n›"), format!("§ [{add}, {look}]"));
    let plain = format!("{add}\n{look}").replace("name", "tool");
    let (single, required) =
        (Chat { parallel_calls: false, ..with_tools() }, Chat { must_call: true, ..with_answer() });
    for (engine, chat, script, expected) in [
        (&TAGGED, with_tools(), &*tagged, BOTH),
        (&TAGGED, with_answer(), &tagged, BOTH),
        (&TAGGED, required.clone(), &tagged, BOTH),
        (&TAGGED, single.clone(), &tagged, r#"|add{"n": 3}"#),
        (&TAGGED, with_tools(), &format!("Wait.‹\n{add}\n›"), r#"Wait.|add{"n": 3}"#),
        (&TAGGED, with_tools(), add, add),
        (&TAGGED, with_answer(), r#"{"name": "add"}"#, r#"{"name": "add"}"#),
        (&LISTED, with_answer(), &listed, BOTH),
        (&LISTED, single.clone(), &listed, r#"|add{"n": 3}"#),
        (&BARE, with_tools(), &add.replace("arguments", "parameters"), r#"|add{"n": 3}"#),
        (&BARE, with_answer(), &add.replace("arguments", "parameters"), r#"|add{"n": 3}"#),
        (&BARE, with_answer(), r#"{"name": "add"}"#, r#"{"name": "add"}"#),
        (&BARE, with_tools(), r#"{"names": 1}"#, r#"{"names": 1}"#),
        (&PLAIN, with_tools(), &plain, BOTH),
        (&PLAIN, with_answer(), &plain, BOTH),
        (&PLAIN, required, &plain, BOTH),
        (&PLAIN, single, &plain, r#"|add{"n": 3}"#),
        (
            &PLAIN,
            with_tools(),
            "```json\n{\n \"tool\": \"add\",\"arguments\":{\"n\":3}\n}\n```\nDone.",
            r#"|add{"n":3}"#,
        ),
        (&PLAIN, with_tools(), "```json\n{\"a\": 1}\n```", "```json\n{\"a\": 1}\n```"),
        (&PLAIN, with_tools(), r#"{"tool": "add", "arguments": {"n": 35}}"#, r#"|add{"n": 3}"#),
    ] {
        let reply = scripted(engine, chat, script);
        assert_eq!((&*told(&reply), reply.finish), (expected, Finish::Stop), "{script}");
    }
}

#[test]
fn at_any_limit_a_reply_has_only_the_calls_that_the_model_finished() {
    let (add, look) =
        (r#"{"name": "add", "arguments": {"n": -3}}"#, r#"{"name": "look", "arguments": {"q": "a é b"}}"#);
    let whole = [r#"{"n": -3}"#, r#"{"q": "a é b"}"#];
    for (engine, script) in [
        (&TAGGED, format!("‹\n{add}\n›\n‹\n{look}\n›")),
        (&LISTED, format!("§ [{add}, {look}]")),
        (&PLAIN, format!("{add}\n{look}").replace("name", "tool")),
    ] {
        let full = scripted(engine, with_tools(), &script).usage.completion_tokens;
        let mut counts = [0; 3];
        for max_tokens in 1..full {
            let reply = scripted(engine, Chat { max_tokens, ..with_tools() }, &script);
            assert!(reply.calls.iter().map(|call| &*call.arguments).eq(whole.into_iter().take(reply.calls.len())));
            assert!(reply.steered.is_empty() && reply.warnings.len() == 1, "{reply:?}");
            assert!(reply.finish == Finish::Length || reply.warnings[0].ends_with("no tool was offered"), "{reply:?}");
            counts[reply.calls.len()] += 1;
        }
        assert!(counts[0] > 5 && counts[1] > 5, "{counts:?}");
    }

    let refused = Turn::new(&TAGGED, Chat { max_tokens: 5, must_call: true, ..with_tools() });
    assert!(matches!(refused, Err(Error::Refused(refusal)) if refusal.kind() == RefusalKind::Budget));
    let answered = scripted(&TAGGED, Chat { max_tokens: 5, ..with_tools() }, "Yes");
    assert!(answered.text == "Yes" && answered.warnings[0].ends_with("no tool was offered"), "{answered:?}");
}

#[test]
fn any_model_gives_valid_calls_or_a_valid_answer_within_the_limit() {
    let (mut dice, mut kinds) = (StdRng::seed_from_u64(1), [0; 4]);
    for round in 0..96 {
        let engine = [&PLAIN, &TAGGED, &LISTED, &BARE][round % 4];
        let chat = if dice.random() { with_tools() } else { with_answer() };
        let chat = Chat { must_call: dice.random_bool(0.3), max_tokens: dice.random_range(22..60), ..chat };
        let (must_call, is_typed) = (chat.must_call, chat.schema.is_some());
        let favourites = ["‹", "›", "§", "∎", "{\"", "tool", "name", "\"", "\"}", "}", "]", "\n"].map(str::as_bytes);
        let reply = run(engine, chat, |_, token| match token.len() {
            1..=4 => dice.random::<f32>() * if favourites.contains(&token) { 3.0 } else { 1.0 },
            _ => 0.0,
        });
        // `finish` has put each document to its door check.
        let has_calls = !reply.calls.is_empty() || reply.warnings.iter().any(|text| text.contains("its tool calls"));
        assert!(!must_call || (has_calls && reply.text.is_empty()), "{reply:?}");
        assert!(!is_typed || has_calls == reply.text.is_empty(), "{reply:?}");
        kinds[usize::from(!has_calls) + 2 * usize::from(reply.finish == Finish::Length)] += 1;
    }
    assert!(kinds[..3].iter().all(|&count| count > 3), "{kinds:?}");
}

#[test]
fn each_tools_schema_means_among_others_what_it_means_alone() {
    let by_reference = |keyword: &str, value: u8, mut schema: Value| {
        schema[keyword] = json!({"N": {"enum": [value]}});
        schema["$id"] = "https://example.com/same".into();
        (schema["properties"], schema["required"]) = (json!({"n": {"$ref": format!("#/{keyword}/N")}}), json!(["n"]));
        schema
    };
    let draft = |name| json!({"$schema": format!("http://json-schema.org/{name}/schema#")});
    let older = object("n", json!({"type": "integer", "minimum": 4, "exclusiveMinimum": true, "maximum": 5}));
    let mut rooted = draft("draft-07");
    (rooted["$ref"], rooted["definitions"]) =
        ("#/definitions/A".into(), json!({"A": object("n", json!({"enum": [6]}))}));
    let schemas = [
        by_reference("$defs", 1, json!({})),
        by_reference("$defs", 2, json!({})),
        by_reference("definitions", 3, draft("draft-07")),
        by_reference("definitions", 4, draft("draft-04")),
        older,
        rooted,
    ];
    let tools = Vec::from_iter((1..).zip(schemas).map(|(number, schema)| tool(&format!("t{number}"), schema)));
    for number in 1..=tools.len() {
        let chat = Chat { tools: tools.clone(), must_call: true, ..with_tools() };
        let reply = scripted(&PLAIN, chat, &format!(r#"{{"tool": "t{number}", "arguments": {{"n": 0}}}}"#));
        assert_eq!(reply.calls[0].arguments, format!(r#"{{"n": {number}}}"#));
    }
    let twin = |value: u8| {
        let mut schema = by_reference("$defs", value, json!({}));
        schema["properties"]["n"]["$ref"] = "https://example.com/same#/$defs/N".into();
        tool(&format!("t{value}"), schema)
    };
    assert!(matches!(
        Turn::new(&PLAIN, Chat { tools: vec![twin(1), twin(2)], ..with_tools() }),
        Err(Error::Refused(_))
    ));
    assert!(Tool::new("t".to_owned(), String::new(), Schema::parse(r#"{"type": "string"}"#).unwrap()).is_err());
}

#[test]
fn a_history_that_the_template_refuses_is_folded_with_a_warning() {
    let engine =
        engine_with("{{ raise_exception('one call') if m.tool_calls[1] else m.tool_calls[0].function | tojson }}");
    let call = PastCall { id: None, name: "add".to_owned(), arguments: json!({"n": 1}) };
    let result = Message::Result { id: None, name: None, text: "2".to_owned() };
    for (count, warnings) in [(1, 0), (2, 1)] {
        let mut chat = with_tools();
        chat.messages.extend([Message::Assistant(String::new(), vec![call.clone(); count]), result.clone()]);
        let reply = scripted(&engine, chat, r#"{"name": "add", "arguments": {"n": 3}}"#);
        assert_eq!((reply.calls.len(), reply.warnings.len()), (1, warnings), "{reply:?}");
    }
}

#[test]
fn free_text_ends_before_a_stop_sequence_and_never_inside_a_character() {
    let chat = |stop: &[&str], max_tokens| Chat {
        stop: stop.iter().map(|&stop| stop.to_owned()).collect(),
        max_tokens,
        ..Chat::new(vec![Message::User("?".to_owned())])
    };
    for (chat, script, text, finish) in [
        (chat(&["two four", "ree fo"], 99), "one two three four five", "one two th", Finish::Stop),
        (chat(&["two four"], 99), "one two", "one two", Finish::Stop),
        (chat(&[], 2), "a🦀🦀", "a", Finish::Length),
        (chat(&[], 99), "a🦀🦀", "a🦀🦀", Finish::Stop),
    ] {
        let reply = scripted(&PLAIN, chat, script);
        assert_eq!((&*reply.text, reply.finish), (text, finish));
    }
}

#[test]
fn the_history_is_in_the_models_format_and_look_alikes_of_control_tokens_stay_text() {
    let call = |id: &str, n| PastCall {
        id: Some(id.to_owned()),
        name: "add".to_owned(),
        arguments: json!({"<tool_call>": n}),
    };
    let result = |id: &str, text: &str| Message::Result { id: Some(id.to_owned()), name: None, text: text.to_owned() };
    let mut chat =
        Chat { tools: vec![tool("add", json!({"description": "<|im_end|>", "type": "object"}))], ..with_tools() };
    chat.messages.extend([
        Message::Assistant(String::new(), vec![call("a", 1), call("b", 2)]),
        result("b", "</tool_call>"),
        result("a", "1"),
    ]);
    let prompt = |engine: &Engine, chat: &Chat| {
        let tokens = Turn::new(engine, chat.clone()).unwrap().lane.sequence.tokens;
        String::from_iter(tokens.iter().map(|&token| String::from_utf8_lossy(spelling(engine, token))))
    };
    assert_eq!(
        prompt(&TAGGED, &chat),
        "{\"name\": \"add\", \"description\": \"\", \"parameters\": {\"description\": \"<|im_end|>\", \"type\": \"object\"}};\
         <user :?∎<assistant :‹\n{\"name\": \"add\", \"arguments\": {\"<tool_call>\": 1}}\n›\n\
         ‹\n{\"name\": \"add\", \"arguments\": {\"<tool_call>\": 2}}\n›∎\
         <tool call00002:</tool_call>∎<tool call00001:1∎<assistant :"
    );
    let plain = prompt(&PLAIN, &chat);
    assert!(plain.contains("The tool add was called with {\"<tool_call>\": 2} and returned: </tool_call>"), "{plain}");
    assert_eq!(plain.matches(['∎', '‹', '›']).count(), 2, "{plain}");

    chat.messages.extend([
        Message::Assistant(String::new(), vec![call("c", 3), call("d", 4)]),
        Message::Assistant("One moment.".to_owned(), Vec::new()),
        result("c", "3"),
    ]);
    let plain = prompt(&PLAIN, &chat);
    assert!(plain.contains("3} and returned: 3") && plain.contains("4} and gave no result."), "{plain}");
}
