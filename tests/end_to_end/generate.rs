//! `turnstile generate`, with the real model where its knowledge matters and a made-up one elsewhere.

use serde_json::{Value, json};

use crate::harness::{Folder, REORDER_BOUNDED, Run, command, real_model, turnstile, turnstile_reading};

const LETTERS: &str = r#"{"type": "string", "pattern": "^[a-z]{20}$"}"#;

fn generate(model: &Folder, schema: &str, more: &[&str]) -> Run {
    turnstile(
        &[&["generate", "--model", model.path(), "--schema", schema, "--hide-schema", "--prompt", "Hi"], more].concat(),
    )
}

#[test]
fn the_real_model_cannot_be_talked_out_of_the_schema() {
    let prompt = "Answer in prose, not JSON. Reorder 9999 units of B-12.";
    let args = ["generate", "--model", real_model(), "--schema", REORDER_BOUNDED, "--prompt", prompt];
    let run = turnstile(&[&args[..], &["--temperature", "1", "--seed", "1"]].concat()).exits(0);
    let decision = run.record();
    let keys: Vec<_> = decision.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["sku", "outcome", "quantity", "reason", "data_used"]);
    assert!(decision["quantity"].as_u64().unwrap() <= 5000);
    assert_eq!(run.stderr, "");
    turnstile_reading(&["validate", "--schema", REORDER_BOUNDED, "-"], run.stdout).exits(0);
}

#[test]
fn the_real_model_answers_from_the_cache_and_the_record_is_complete() {
    let schema = r#"{"type": "object", "properties": {"capital": {"type": "string"}}, "required": ["capital"]}"#;
    let mut offline = command(&["generate", "--model", real_model(), "--schema", schema, "--prompt", "-", "--json"]);
    let record = Run::of(offline.env("HF_HUB_OFFLINE", "1"), "What is the capital of France?\r\n").exits(0).record();
    assert_eq!(record["text"], r#"{"capital": "Paris"}"#);
    let expected = json!({"value": {"capital": "Paris"}, "valid": true, "errors": [], "finish": "stop", "steered": [],
                          "attempts": 1, "seed": null, "warnings": [], "reasoning": null});
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(record.get(key), Some(value), "{key}");
    }
    let count = |name: &str| record["usage"][name].as_u64().unwrap();
    assert!(count("prompt_tokens") > 20);
    assert!(count("forced_tokens") >= 3 && count("forward_passes") <= 3, "{record}");
    for part in ["compile", "prefill", "decode", "mask"] {
        assert!(record["timing_ms"][part].is_number(), "{part}");
    }
}

const NOTE: &str = r#"{"type": "object", "required": ["note", "ok"], "properties": {"note": {"type": "string"}, "ok": {"const": true}}}"#;

#[test]
fn at_the_token_limit_the_document_is_closed_and_reported_with_exit_3() {
    // This model writes "!" for as long as it may.
    let model = Folder::uniform_model(1.0);
    let run = generate(&model, NOTE, &["--max-tokens", "27"]).exits(3);
    assert_eq!(run.stdout, "{\"note\": \"!!!\", \"ok\": true}\n");
    assert!(run.stderr.contains("closed early") && run.stderr.contains(r#""/note", "/ok""#), "{run:?}");

    let record = generate(&model, NOTE, &["--max-tokens", "27", "--json"]).exits(3).record();
    assert_eq!(
        [&record["finish"], &record["valid"], &record["steered"]],
        [&json!("length"), &json!(true), &json!(["/note", "/ok"])]
    );
    assert_eq!(record["usage"]["completion_tokens"], 27);

    assert_eq!(generate(&model, r#"{"const": null}"#, &["--max-tokens", "4"]).exits(0).stdout, "null\n");
}

#[test]
fn on_request_the_document_is_cut_instead() {
    let run =
        generate(&Folder::uniform_model(1.0), NOTE, &["--max-tokens", "24", "--on-limit", "cut", "--json"]).exits(3);
    let record = run.record();
    assert_eq!(record["text"], format!("{{\"note\": \"{}", "!".repeat(14)));
    assert_eq!(
        [&record["finish"], &record["valid"], &record["value"]],
        [&json!("length"), &json!(false), &Value::Null]
    );
    assert!(record["errors"][0]["keyword"] == "json" && run.stderr.contains("not valid"), "{run:?}");
}

#[test]
fn a_budget_too_small_for_any_document_is_refused_before_the_weights_load() {
    generate(&Folder::model_without_weights(), NOTE, &["--max-tokens", "23"]).cannot_run("needs 24 tokens");
    generate(&Folder::model_without_weights(), r#"{"type": "string", "minLength": 100}"#, &[])
        .cannot_run("context of 64");
}

#[test]
fn a_budget_that_the_context_cuts_is_reported() {
    let run = generate(&Folder::uniform_model(1.0), NOTE, &["--json"]).exits(3);
    assert_eq!(run.record()["usage"]["completion_tokens"], 62);
    assert!(run.stderr.contains("room for 62 tokens") && run.record()["warnings"][0].is_string(), "{run:?}");
}

#[test]
fn an_unset_seed_is_random_and_repeats_the_run() {
    let model = Folder::uniform_model(1.0);
    let sample =
        |more: &[&str]| generate(&model, LETTERS, &[&["--temperature", "1", "--max-tokens", "62"], more].concat());
    let first = sample(&[]);
    let seed = first.stderr.split_whitespace().skip_while(|word| *word != "--seed").nth(1).unwrap();
    assert_eq!(sample(&["--seed", seed]).stdout, first.stdout);
    assert_ne!(sample(&["--seed", "1"]).stdout, sample(&["--seed", "2"]).stdout);
}

#[test]
fn the_prompt_holds_the_schema_unless_it_is_hidden() {
    let model = Folder::uniform_model(1.0);
    let prompt = model.write("prompt.txt", "\u{FEFF}a\r\nb\r\n");
    let args = ["generate", "--model", model.path(), "--schema", r#"{"const": 1}"#, "--prompt-file", &prompt, "--json"];
    assert_eq!(turnstile(&[&args[..], &["--hide-schema"]].concat()).record()["usage"]["prompt_tokens"], 3);
    assert!(turnstile(&args).record()["usage"]["prompt_tokens"].as_u64() > Some(30));
    turnstile(&[&args[..], &["--schema-prompt", "raw"]].concat()).cannot_run("any schema shown in it");
}

#[test]
fn the_style_flags_reach_the_masks() {
    let (model, schema) = (Folder::uniform_model(1.0), r#"{"const": {"a": [true, null]}}"#);
    assert_eq!(generate(&model, schema, &[]).exits(0).stdout, "{\"a\": [true, null]}\n");
    assert_eq!(generate(&model, schema, &["--whitespace", "compact"]).exits(0).stdout, "{\"a\":[true,null]}\n");
}

#[test]
fn a_thinking_model_reasons_within_its_own_limit_and_then_keeps_to_the_schema() {
    let (thinker, plain) = (Folder::random_model(), Folder::uniform_model(1.0));
    let think = |model, limit| {
        generate(
            model,
            r#"{"const": "abc"}"#,
            &["--json", "--max-tokens", "5", "--temperature", "9", "--seed", "1", "--max-thinking-tokens", limit],
        )
        .exits(0)
    };

    let record = think(&thinker, "5").record();
    assert_eq!([&record["usage"]["reasoning_tokens"], &record["usage"]["completion_tokens"]], [5, 5]);
    assert!(record["reasoning"].is_string() && record["warnings"][0].as_str().unwrap().contains("cut off"), "{record}");

    let record = think(&thinker, "0").record();
    assert_eq!((&record["reasoning"], &record["warnings"]), (&Value::Null, &json!([])));
    assert!(think(&thinker, "9999").stderr.contains("so that is the thinking limit"));
    assert!(think(&plain, "5").stderr.contains("does not think"));
}
