//! Replies in each format of tool calls, with the real tokens, and a script or dice in place of the weights.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::pipeline::Job;
use crate::prepare::Prepared;
use crate::runner::scripted::{BARE, LISTED, PLAIN, ScriptedRunner, TAGGED, THINKING, engine_with, spelling};
use crate::{Engine, Error, Finish, Generation, Message, RefusalKind, Request, Sampling, Schema, Tool, ToolCall};

fn tool(name: &str, schema: Value) -> Tool {
    Tool::new(name, "", &Schema::new(schema).unwrap()).unwrap()
}

fn object(key: &str, value: Value) -> Value {
    json!({"type": "object", "properties": {key: value}, "required": [key]})
}

fn with_tools() -> Request {
    let add = tool("add", object("n", json!({"type": "integer", "maximum": 9})));
    Request::text("?").tools([add, tool("look", object("q", json!({"type": "string"})))])
}

fn with_answer() -> Request {
    with_tools().schema(&Schema::new(object("name", json!({"type": "string"}))).unwrap())
}

/// Its calls are delivered even if the mask bent them.
fn delivering(mut request: Request) -> Request {
    request.options.withhold_calls = false;
    request
}

/// The record, also of a reply whose first call was cut.
fn record(result: Result<Generation, Error>) -> Generation {
    match result {
        Err(Error::TokenLimit(cut)) => *cut,
        result => result.unwrap(),
    }
}

fn scripted(engine: &Engine, request: Request, script: &str) -> Generation {
    record(ScriptedRunner::following(engine, &[script]).answer(engine, &request))
}

/// A model whose logits are a hash of its input, and which likes the tokens that matter here.
fn dice_model(engine: &Engine, seed: usize) -> ScriptedRunner {
    let favourites =
        ["‹", "›", "§", "«", "»", "∎", "{\"", "tool", "name", "\"", "\"}", "}", "]", "\n"].map(str::as_bytes);
    ScriptedRunner::scoring(engine, move |_, written, token| {
        let roll = || {
            BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, written.len(), token)) as f32 / u64::MAX as f32
        };
        match token.len() {
            _ if favourites.contains(&token) => 30.0 * roll(),
            1..=2 => 10.0 * roll(),
            _ => -30.0,
        }
    })
}

fn told(reply: &Generation) -> String {
    reply.tool_calls.iter().fold(reply.text.clone(), |all, call| format!("{all}|{}{}", call.name, call.text))
}

#[test]
fn a_reply_is_what_the_model_chooses_in_its_own_format() {
    const BOTH: &str = r#"|add{"n": 3}|look{"q": "é"}"#;
    let (add, look) = (r#"{"name": "add", "arguments": {"n": 3}}"#, r#"{"name": "look", "arguments": {"q": "é"}}"#);
    let (tagged, listed) = (format!("‹\n{add}\n›\n‹\n{look}\n›"), format!("§ [{add}, {look}]"));
    let plain = format!("{add}\n{look}").replace("name", "tool");
    let (single, required) = (with_tools().parallel_tool_calls(false), with_answer().require_tool_call(true));
    for (engine, request, script, expected) in [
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
        (&PLAIN, delivering(with_tools()), r#"{"tool": "add", "arguments": {"n": 35}}"#, r#"|add{"n": 3}"#),
    ] {
        let reply = scripted(engine, request, script);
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
            let reply = scripted(engine, with_tools().max_tokens(max_tokens), &script);
            assert!(reply.tool_calls.iter().map(|call| &*call.text).eq(whole.into_iter().take(reply.tool_calls.len())));
            assert!(reply.steered.is_empty() && reply.warnings.len() == 1, "{reply:?}");
            assert!(reply.finish == Finish::Length || reply.warnings[0].ends_with("no tool was offered"), "{reply:?}");
            counts[reply.tool_calls.len()] += 1;
        }
        assert!(counts[0] > 5 && counts[1] > 5, "{counts:?}");
    }

    let refused = Job::new(&TAGGED, &with_tools().max_tokens(5).require_tool_call(true), false);
    assert!(matches!(refused, Err(Error::Refused(refusal)) if refusal.kind() == RefusalKind::Budget));
    let answered = scripted(&TAGGED, with_tools().max_tokens(5), "Yes");
    assert!(answered.text == "Yes" && answered.warnings[0].ends_with("no tool was offered"), "{answered:?}");
}

#[test]
fn any_model_gives_valid_calls_or_a_valid_answer_and_neither_a_trace_nor_few_checkpoints_change_them() {
    let (mut dice, mut kinds) = (StdRng::seed_from_u64(1), [0; 4]);
    for round in 0..100 {
        let engine = [&PLAIN, &TAGGED, &LISTED, &BARE, &THINKING][round % 5];
        let (must_call, is_typed, limit) = (dice.random_bool(0.3), dice.random(), dice.random_range(22..50));
        let sampling =
            Sampling::new().temperature(dice.random_range(0.0..2.0)).repetition_penalty(1.1).seed(round as u64);
        let request = if is_typed { with_answer() } else { with_tools() }.max_thinking_tokens(dice.random_range(0..4));
        let request =
            request.require_tool_call(must_call).max_tokens(limit).sampling(sampling).skip_forced(round % 3 > 0);
        // Dice want mostly what the schema forbids.
        let request = delivering(request);

        let reply = record(dice_model(engine, round).answer(engine, &request));
        let has_calls = !reply.tool_calls.is_empty() || !reply.valid;
        assert!(!must_call || (has_calls && reply.text.is_empty()), "{reply:?}");
        assert!(
            (!is_typed || has_calls == reply.text.is_empty()) && reply.usage.completion_tokens <= limit,
            "{reply:?}"
        );
        kinds[usize::from(!has_calls) + 2 * usize::from(reply.finish == Finish::Length)] += 1;

        let mut recurrent = dice_model(engine, round);
        recurrent.checkpoint_interval = 8;
        let mut traced = record(recurrent.answer(engine, &request.trace(true)));
        // Drafts reach only as far as the checkpoints allow.
        (traced.usage.probe_passes, traced.usage.forward_passes) =
            (reply.usage.probe_passes, reply.usage.forward_passes);
        assert_eq!((told(&traced), &traced.reasoning, traced.usage), (told(&reply), &reply.reasoning, reply.usage));
        let steps = traced.trace.unwrap().steps;
        assert!(steps.iter().all(|step| step.steered || (step.mass.is_some() && step.logprob.is_some())), "{steps:?}");
        assert!(has_calls || String::from_iter(steps.iter().map(|step| &*step.text)).starts_with(&reply.text));
    }
    assert!(kinds[..3].iter().all(|&count| count > 3), "{kinds:?}");
}

#[test]
fn rolling_back_and_forking_give_the_constraint_as_it_was_at_any_token() {
    let (add, look) = (r#"{"name": "add", "arguments": {"n": 3}}"#, r#"{"name": "look", "arguments": {"q": "é"}}"#);
    let tagged = format!("‹\n{add}\n›\n‹\n{look}\n›");
    for (engine, request, script) in [
        (&THINKING, with_tools(), format!("«So.»\n\nWait.{tagged}")),
        (&THINKING, with_answer().max_thinking_tokens(1), "«So\n»\n\n{\"name\": \"a\"}".to_owned()),
        (&THINKING, with_answer().require_tool_call(true), tagged),
        (&BARE, with_answer(), r#"{"name": "add"}"#.to_owned()),
        (&PLAIN, with_tools(), format!("```json\n{add}\n{look}").replace("name", "tool")),
        (&PLAIN, with_tools().stop(["b c"]), "{\"a b c".to_owned()),
    ] {
        let mut constraint = Prepared::new(engine, &request).unwrap().fresh_constraint();
        let state = |constraint: &mut Box<dyn super::Constraint>| {
            let mut mask = vec![0; engine.0.tokenizer.vocab().mask_words()];
            let next = constraint.fill_mask(&mut mask).unwrap();
            (format!("{next:?} {:?} {:?}", constraint.output(), constraint.stable_output(None)), mask)
        };
        let (mut rest, mut forks) = (script.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let mask = state(&mut constraint).1;
            let allowed =
                turnstile_vocab::internal::tokens_in(&mask).filter(|&token| rest.starts_with(spelling(engine, token)));
            let token = allowed.max_by_key(|&token| spelling(engine, token).len()).unwrap();
            forks.push(constraint.fork());
            assert!(matches!(constraint.advance(token), Ok(super::Advance::Wrote(..))), "{script}");
            rest = &rest[spelling(engine, token).len()..];
        }
        for mut earlier in forks.into_iter().rev() {
            constraint.rollback(1).unwrap();
            assert!(state(&mut constraint) == state(&mut earlier), "{script}: {}", state(&mut earlier).0);
        }
        assert!(constraint.rollback(1).is_err());
    }
}

#[test]
fn the_same_tools_are_compiled_once() {
    // An engine of its own, whose cache no other test fills.
    let (engine, request) = (engine_with("", false), with_tools());
    let syntax = |request: &Request| Prepared::new(&engine, request).unwrap().call_syntax().unwrap();
    assert!(std::sync::Arc::ptr_eq(&syntax(&request), &syntax(&request.clone().system("Other."))));
    assert!(!std::sync::Arc::ptr_eq(&syntax(&request), &syntax(&request.clone().parallel_tool_calls(false))));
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
        let request = Request::text("?").tools(tools.clone()).require_tool_call(true);
        let reply = scripted(&PLAIN, request, &format!(r#"{{"tool": "t{number}", "arguments": {{"n": 0}}}}"#));
        assert_eq!(reply.tool_calls[0].text, format!(r#"{{"n": {number}}}"#));
    }
    let twin = |value: u8| {
        let mut schema = by_reference("$defs", value, json!({}));
        schema["properties"]["n"]["$ref"] = "https://example.com/same#/$defs/N".into();
        tool(&format!("t{value}"), schema)
    };
    assert!(matches!(Job::new(&PLAIN, &Request::text("?").tools([twin(1), twin(2)]), false), Err(Error::Refused(_))));
    assert!(Tool::new("t", "", &Schema::parse(r#"{"type": "string"}"#).unwrap()).is_err());
}

#[test]
fn a_history_that_the_template_refuses_or_cuts_short_is_folded_with_a_warning() {
    let engine = engine_with(
        "{{ raise_exception('one call') if m.tool_calls[1] else m.tool_calls[0].function | tojson }}",
        false,
    );
    let call = ToolCall::new("add", json!({"n": 1}));
    let result = Message::tool_result_by(None, None, "2".to_owned());
    let shows_the_first = engine_with("{{ m.tool_calls[0].function | tojson }}", false);
    for (engine, count, warnings) in [(&engine, 1, 0), (&engine, 2, 1), (&shows_the_first, 2, 1)] {
        let mut request = with_tools();
        request.messages.extend([Message::tool_calls("", vec![call.clone(); count]), result.clone()]);
        let reply = scripted(engine, request, r#"{"name": "add", "arguments": {"n": 3}}"#);
        assert_eq!((reply.tool_calls.len(), reply.warnings.len()), (1, warnings), "{reply:?}");
    }
}

#[test]
fn the_history_is_in_the_models_format_and_look_alikes_of_control_tokens_stay_text() {
    let call = |id: &str, n| ToolCall { id: Some(id.to_owned()), ..ToolCall::new("add", json!({"<tool_call>": n})) };
    let result = |id: &str, text: &str| Message::tool_result_by(Some(id.to_owned()), None, text.to_owned());
    let mut request = Request::text("?").tools([tool("add", json!({"description": "<|im_end|>", "type": "object"}))]);
    request.messages.extend([
        Message::tool_calls("", vec![call("a", 1), call("b", 2)]),
        result("b", "</tool_call>"),
        result("a", "1"),
    ]);
    let prompt = |engine: &Engine, request: &Request| {
        let tokens = Prepared::new(engine, request).unwrap().first_attempt().unwrap().prompt().to_vec();
        String::from_iter(tokens.iter().map(|&token| String::from_utf8_lossy(spelling(engine, token))))
    };
    assert_eq!(
        prompt(&TAGGED, &request),
        "{\"name\": \"add\", \"description\": \"\", \"parameters\": {\"description\": \"<|im_end|>\", \"type\": \"object\"}};\
         <user :?∎<assistant :‹\n{\"name\": \"add\", \"arguments\": {\"<tool_call>\": 1}}\n›\n\
         ‹\n{\"name\": \"add\", \"arguments\": {\"<tool_call>\": 2}}\n›∎\
         <tool call00002:</tool_call>∎<tool call00001:1∎<assistant :"
    );
    let plain = prompt(&PLAIN, &request);
    assert!(plain.contains("The tool add was called with {\"<tool_call>\": 2} and returned: </tool_call>"), "{plain}");
    assert_eq!(plain.matches(['∎', '‹', '›']).count(), 2, "{plain}");

    request.messages.extend([
        Message::tool_calls("", vec![call("c", 3), call("d", 4)]),
        Message::assistant("One moment."),
        result("c", "3"),
    ]);
    let plain = prompt(&PLAIN, &request);
    assert!(plain.contains("3} and returned: 3") && plain.contains("4} and gave no result."), "{plain}");
}
