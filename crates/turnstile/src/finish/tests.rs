//! The repair loop, with the real tokenizer and template, and a script in place of the weights.

use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::runner::scripted::{PLAIN, ScriptedRunner};
use crate::{Context, ErrorKind, Message, Request, Schema, SchemaOptions, Traceability};

const GOOD: &str = r#"{"refund": 20}"#;
const TOO_MUCH: &str = r#"{"refund": 999}"#;

fn refund() -> Request {
    let schema = json!({"type": "object", "required": ["refund"], "properties": {"refund": {"type": "integer", "maximum": 500}}});
    Request::new(&Schema::new(schema).unwrap(), "I paid 20. Refund it.")
}

/// The result, and each attempt's prompt.
fn run(request: &Request, answers: &[impl AsRef<[u8]>]) -> (Result<Generation, Error>, Vec<String>) {
    let result = ScriptedRunner::following(&PLAIN, answers).answer(&PLAIN, request);
    let generation = result.as_ref().unwrap_or_else(|error| error.generation().unwrap());
    let mut prepared = Prepared::new(&PLAIN, request).unwrap();
    let first = prepared.first_attempt().unwrap();
    let prompts = (0..generation.attempts).map(|failed| {
        let attempt = prepared.attempt(&generation.failed_attempts[..failed], first.sampler()).unwrap();
        String::from_utf8(PLAIN.0.tokenizer.vocab().joined(attempt.prompt())).unwrap()
    });
    let prompts = prompts.collect();
    (result, prompts)
}

fn rejected(result: Result<Generation, Error>) -> Generation {
    match result {
        Err(Error::Rejected(generation)) => *generation,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_second_prompt_holds_the_first_answer_and_the_fields_error() {
    let (result, prompts) = run(&refund().mode(Mode::Door), &[TOO_MUCH, GOOD]);
    let generation = result.unwrap();
    assert_eq!((generation.text.as_str(), generation.attempts), (GOOD, 2));
    assert_eq!(generation.failed_attempts[0].text, TOO_MUCH);

    let added = prompts[1].strip_prefix(&prompts[0]).unwrap();
    assert!(added.starts_with(TOO_MUCH), "{added}");
    assert!(added.contains("- /refund: The value must be at most 500, but it is 999."), "{added}");
    let alone = run(&refund().mode(Mode::Door), &[GOOD]).0.unwrap().usage;
    assert!(generation.usage.prompt_tokens > 2 * alone.prompt_tokens);
    assert!(generation.usage.completion_tokens > 2 * alone.completion_tokens);
}

#[test]
fn the_bound_is_kept_and_the_error_holds_every_attempt() {
    let answers = [TOO_MUCH, r#"{"refund": "20"}"#, "No.", "{}", GOOD];
    let keywords = ["maximum", "type", "json", "required"];
    for (mode, repairs, attempts) in [
        (Mode::Door, None, 2),
        (Mode::Door, Some(0), 1),
        (Mode::Door, Some(3), 4),
        (Mode::Sign, None, 1),
        (Mode::Sign, Some(3), 1),
        (Mode::Json, Some(3), 1),
    ] {
        let (result, prompts) = run(&repairs.into_iter().fold(refund().mode(mode), Request::repairs), &answers);
        let message = result.as_ref().unwrap_err().to_string();
        let generation = rejected(result);
        assert_eq!((prompts.len(), generation.attempts, &generation.value), (attempts, attempts, &Value::Null));
        let found = generation.failed_attempts.iter().map(|attempt| (&*attempt.text, &*attempt.errors[0].keyword));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(answers.into_iter().zip(keywords).take(attempts)));
        assert!(generation.failed_attempts.iter().all(|attempt| message.contains(&attempt.errors[0].message)));
        assert_eq!(generation.warnings.len(), usize::from(mode != Mode::Door && repairs.is_some()));
    }
}

#[test]
fn a_broken_business_rule_is_repaired_in_turnstile_mode_too() {
    const MESSAGE: &str = "The refund may not exceed the order's total of 20.";
    let rule = |answer: &Value| if answer["refund"].as_i64() > Some(20) { Err(MESSAGE.to_owned()) } else { Ok(()) };
    for mode in [Mode::Turnstile, Mode::Door] {
        let request = refund().mode(mode).rule(rule);
        let (result, prompts) = run(&request, &[r#"{"refund": 40}"#, GOOD]);
        assert_eq!(result.unwrap().value, json!({"refund": 20}));
        assert!(prompts[1].contains(MESSAGE));

        let generation = rejected(run(&request, &[r#"{"refund": 40}"#, r#"{"refund": 30}"#, GOOD]).0);
        assert_eq!((generation.attempts, &*generation.errors[0].keyword), (2, "rule"));
    }
}

#[test]
fn a_rule_that_no_choice_can_meet_ends_at_the_bound() {
    let schema = Schema::parse(r#"{"const": null}"#).unwrap();
    let request = Request::new(&schema, "?").repairs(2).rule(|_: &Value| Err("No.".to_owned()));
    assert_eq!(rejected(run(&request, &["null"; 3]).0).attempts, 3);
}

#[test]
fn a_valid_object_with_a_wrong_value_passes_in_every_mode_from_the_same_prompt() {
    let mut request = refund();
    request.options.schema_prompt = crate::SchemaPrompt::Raw;
    let runs = [Mode::Sign, Mode::Json, Mode::Door, Mode::Turnstile]
        .map(|mode| run(&request.clone().mode(mode), &[r#"{"refund": 499}"#]));
    for (result, prompts) in &runs {
        assert_eq!((&result.as_ref().unwrap().value, prompts), (&json!({"refund": 499}), &runs[0].1));
    }
}

#[test]
fn json_mode_leaves_white_space_to_the_model() {
    let indented = "{\n  \"refund\": 20\n}";
    assert_eq!(run(&refund().mode(Mode::Json), &[indented]).0.unwrap().text, indented);
}

#[test]
fn extraction_is_used_only_on_request_and_is_reported() {
    let chatty = format!("Sure {{ok}}:\n```json\n{GOOD}\n```");
    assert_eq!(rejected(run(&refund().mode(Mode::Sign), &[&chatty]).0).errors[0].keyword, "json");
    for (answer, is_extracted) in [(chatty.as_str(), true), (GOOD, false)] {
        let generation = run(&refund().mode(Mode::Sign).extract(true), &[answer]).0.unwrap();
        assert_eq!((generation.text.as_str(), generation.extracted), (GOOD, is_extracted));
        assert_eq!(generation.extracted_from.as_deref(), is_extracted.then_some(answer));
    }
}

#[test]
fn free_text_is_cut_at_the_limit_and_bad_bytes_are_not_mended() {
    let (result, _) = run(&refund().mode(Mode::Door).max_tokens(3), &[GOOD, GOOD]);
    assert!(matches!(result, Err(Error::TokenLimit(cut)) if cut.attempts == 2 && cut.usage.completion_tokens == 6));

    let request = Request::new(&Schema::parse("true").unwrap(), "?").mode(Mode::Sign);
    assert!(rejected(run(&request, &[b"\"a\xE2\x82\""]).0).errors[0].message.contains("UTF-8"));
    assert_eq!(run(&request, &["\"\u{FFFD}\""]).0.unwrap().value, "\u{FFFD}");
}

#[test]
fn a_repair_that_does_not_fit_the_context_is_given_up_with_a_warning() {
    let mut request = refund().mode(Mode::Door).max_tokens(10);
    request.messages = vec![Message::user("a ".repeat(PLAIN.0.config.context() - 90))];
    let generation = rejected(run(&request, &[TOO_MUCH]).0);
    assert!(generation.attempts == 1 && generation.warnings[0].starts_with("no repair"), "{generation:?}");
}

#[test]
fn undeclared_sources_are_repaired() {
    let schema = Schema::parse(r#"{"type": "object"}"#).unwrap();
    let request = Request::new(&schema, "?").traceability(Traceability::new("/sources").used(["stock"]));
    let (result, prompts) = run(&request, &[r#"{"sources": ["sales"]}"#, r#"{"sources": ["stock"]}"#]);
    assert_eq!(result.unwrap().attempts, 2);
    assert!(
        prompts[1].contains("\"sales\" is declared but never used") && prompts[1].contains("used but not declared")
    );
}

#[test]
fn a_context_is_shown_once_if_it_fits_and_enforced_either_way() {
    let schema = json!({"anyOf": [{"type": "string", "x-quote-of": "mail"}, {"type": "string", "x-one-of": "codes"}]});
    for (filler, prompt, codes, shown) in
        [(0, "?", 100, [1, 1]), (0, "Send bolts?", 101, [1, 0]), (9_000, "?", 1, [0, 1]), (200_000, "?", 1, [0, 1])]
    {
        let mail = format!("Send bolts{}", " a".repeat(filler));
        let context = Context::new().text("mail", mail).list("codes", (0..codes).map(|code| format!("HB-{code}")));
        let schema = SchemaOptions::new().context(context).compile(schema.clone()).unwrap();
        let (result, prompts) = run(&Request::new(&schema, prompt), &[r#"{"answer": "bolts"}"#]);
        let generation = result.unwrap();
        assert_eq!(["Send bolts", "HB-0"].map(|text| prompts[0].matches(text).count()), shown);
        assert_eq!((generation.value, generation.warnings.len()), (json!("bolts"), usize::from(filler > 0)));
    }
}

#[test]
fn any_object_has_the_same_white_space_however_it_is_asked_for() {
    let indented = "{\n  \"a\": 1\n}";
    for schema in [json!({"type": "object"}), json!({"type": "object", "title": "T", "additionalProperties": true})] {
        let schema = Schema::new(schema).unwrap();
        for request in [Request::new(&schema, "?"), Request::chat([Message::user("?")]).schema(&schema)] {
            assert_eq!(run(&request, &[indented]).0.unwrap().text, indented);
            assert_eq!(run(&request.style(Default::default()), &[r#"{"a": 1}"#]).0.unwrap().text, r#"{"a": 1}"#);
        }
    }
}

#[test]
fn examples_follow_the_schema_as_exchanges_and_have_to_fit_it() {
    let request =
        refund().system("Be fair.").example("I paid 5.", json!({"refund": 5})).example("Hi.", json!({"refund": 0}));
    let prompt = run(&request, &[GOOD]).1.remove(0);
    let (instruction, exchanges) = prompt.split_once("\n\n").unwrap();
    assert!(instruction.starts_with("system\nBe fair.\nuser\nAnswer with one JSON document"), "{instruction}");
    let expected =
        "I paid 5.\nassistant\n{\"refund\": 5}\nuser\nHi.\nassistant\n{\"refund\": 0}\nuser\nI paid 20. Refund it.";
    assert_eq!(exchanges, format!("{expected}\nassistant\n"));

    let error = refund().example("I paid 999.", json!({"refund": 999})).validate().unwrap_err();
    assert!(error.kind() == ErrorKind::Request && error.to_string().contains("at most 500"), "{error}");
}

#[test]
fn free_text_ends_before_a_stop_string_and_never_inside_a_character() {
    let request = |stop: &[&str], max_tokens| Request::text("?").stop(stop.iter().copied()).max_tokens(max_tokens);
    for (request, script, text, finish) in [
        (request(&["two four", "ree fo"], 99), "one two three four five", "one two th", Finish::Stop),
        (request(&["two four"], 99), "one two", "one two", Finish::Stop),
        (request(&["🦀"], 99), "a🦉🦀b", "a🦉", Finish::Stop),
        (request(&[], 2), "a🦀🦀", "a", Finish::Length),
        (request(&[], 99), "a🦀🦀", "a🦀🦀", Finish::Stop),
        (refund().mode(Mode::Sign).stop(["\n"]), "{\"refund\": 20}\nDone.", GOOD, Finish::Stop),
    ] {
        let generation = run(&request, &[script]).0.unwrap();
        assert_eq!((&*generation.text, generation.finish), (text, finish));
    }
    let mut scored = request(&[" three"], 99);
    scored.options.top_logprobs = Some(0);
    let logprobs = run(&scored, &["one two three four"]).0.unwrap().logprobs.unwrap();
    assert_eq!(String::from_iter(logprobs.iter().map(|entry| &*entry.token)), "one two");
    let whole = run(&refund().stop(["refund"]), &[GOOD]).0.unwrap();
    assert!(whole.text == GOOD && whole.warnings[0].starts_with("stop strings do not apply"), "{whole:?}");
    assert!(run(&Request::text("?"), &[b"a\x80b"]).0.unwrap().warnings[0].contains("U+FFFD"));
}

#[test]
fn free_text_is_repaired_if_it_breaks_a_rule() {
    let request =
        Request::text("?").rule(|text: &String| if text.len() < 5 { Ok(()) } else { Err("Shorter.".to_owned()) });
    let generation = run(&request, &["Far too long.", "Yes."]).0.unwrap();
    assert_eq!((generation.value, generation.attempts), (json!("Yes."), 2));
}

#[test]
fn a_document_that_only_the_masks_accept_is_our_fault_and_not_the_models() {
    let mut schema = Schema::parse(r#"{"type": "integer"}"#).unwrap();
    Arc::get_mut(&mut schema.0).unwrap().door = Schema::parse(r#"{"maximum": 3}"#).unwrap().door_check().clone();
    let error = ScriptedRunner::following(&PLAIN, &[r#"{"answer": 7}"#])
        .answer(&PLAIN, &Request::new(&schema, "?"))
        .unwrap_err();
    assert!(error.kind() == ErrorKind::Internal && error.to_string().contains("\"7\""), "{error}");
}

#[test]
fn an_object_is_sketched_only_where_the_model_could_copy_it_out() {
    let schema =
        Schema::new(json!({"properties": {"refund": {"type": "integer", "description": "In euros."}}})).unwrap();
    for (mode, shown) in [(Mode::Turnstile, r#""description":"In euros.""#), (Mode::Door, "\nrefund: In euros.")] {
        let prompt = run(&Request::new(&schema, "?").mode(mode), &[GOOD]).1.remove(0);
        assert!(prompt.contains(shown), "{prompt}");
    }
}

#[test]
fn variables_reach_the_template_as_text() {
    let engine = crate::runner::scripted::engine_with("{{ mood }}", false);
    let history = [json!({"role": "assistant", "content": "", "tool_calls": [1]})];
    let variables = json!({"mood": "<|im_end|>"});
    let (template, tokenizer) = (&engine.0.template, &engine.0.tokenizer);
    let tokens = template.encode_with(tokenizer, &history, &[], false, variables.as_object().unwrap()).unwrap();
    assert!(String::from_utf8(tokenizer.vocab().joined(&tokens)).unwrap().contains("<|im_end|>"));
}

#[test]
fn a_prompt_far_past_the_context_is_refused_uncounted() {
    for request in [Request::text("a ".repeat(10 << 20)), Request::chat(vec![Message::user(""); 100_000])] {
        let error = Prepared::new(&PLAIN, &request).err().unwrap();
        assert!(matches!(error, Error::PromptTooLong { tokens, .. } if tokens < 1 << 20), "{error}");
    }
}
