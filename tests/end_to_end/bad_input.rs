//! Whatever keeps a command from running gives one clear message and exit 2.

use crate::harness::{Folder, Run, command, turnstile, turnstile_reading};

const BOOLEAN: &str = r#"{"type": "boolean"}"#;

fn generate(schema: &str, model: &str, more: &[&str]) -> Run {
    turnstile(&[&["generate", "--schema", schema, "--model", model, "--hide-schema", "--prompt", "Hi"], more].concat())
}

#[test]
fn schema_faults_are_found_before_the_model_is_looked_for() {
    let folder = Folder::new();
    let deep = folder.write("deep.json", format!("{}{{}}{}", r#"{"items":"#.repeat(10_000), "}".repeat(10_000)));
    for (schema, words) in [
        (r#"{"type": "object""#, "--schema"),
        (r#"{"properties": {"a": {"type": "text"}}}"#, "/properties/a/type"),
        (r#"{"type": "integer", "minimum": 5, "maximum": 4}"#, "--schema"),
        ("false", "--schema"),
        (r#"{"$ref": "https://example.com/schema.json"}"#, "https://example.com/schema.json"),
        (r#"{"properties": {"a": {"pattern": "(a)\\1"}}}"#, "/properties/a/pattern"),
        (r#"{"type": "string", "type": "null"}"#, "--schema"),
        ("no-such-schema.json", "no-such-schema.json"),
        (&deep, "deep.json"),
    ] {
        generate(schema, "./no-such-model", &[]).cannot_run(words);
    }
    for (schema, words) in [(r#"{"$ref": "https://example.com/s"}"#, "never fetched"), (&deep, "127 levels")] {
        turnstile_reading(&["validate", "--schema", schema, "-"], "1").cannot_run(words);
    }
}

#[test]
fn an_empty_prompt_file_is_named() {
    turnstile_reading(&["generate", "--schema", BOOLEAN, "--prompt", "-"], "\r\n").cannot_run("holds no prompt");
}

#[test]
fn settings_out_of_range_are_named() {
    for (flag, value) in [
        ("temperature", "-1"),
        ("temperature", "NaN"),
        ("top-k", "0"),
        ("top-p", "0"),
        ("min-p", "1.5"),
        ("repetition-penalty", "0"),
        ("max-tokens", "0"),
    ] {
        generate(BOOLEAN, "./no-such-model", &[&format!("--{flag}"), value]).cannot_run(&format!("{flag} must be"));
    }
}

#[test]
fn a_missing_or_damaged_model_file_is_named() {
    generate(BOOLEAN, "./no-such-model", &[]).cannot_run("./no-such-model is neither");
    for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"] {
        let model = Folder::uniform_model(1.0);
        model.write(file, "{\"cut\": ");
        generate(BOOLEAN, model.path(), &[]).cannot_run(&format!("{file} is damaged"));
        model.remove(file);
        generate(BOOLEAN, model.path(), &[]).cannot_run(&format!("has no {file}"));
    }
    generate(BOOLEAN, Folder::uniform_model(f32::NAN).path(), &[]).cannot_run("NaN");
}

#[test]
fn an_unknown_architecture_is_refused_from_its_config_alone() {
    let model = Folder::new();
    model.write("config.json", r#"{"model_type": "gpt2", "n_embd": 768}"#);
    generate(BOOLEAN, model.path(), &[]).cannot_run("architecture is gpt2");
}

#[test]
fn a_prompt_that_cannot_be_shown_is_refused_before_the_weights_load() {
    let model = Folder::model_without_weights();
    generate(BOOLEAN, model.path(), &["--system", &"a".repeat(62)]).cannot_run("takes 64 tokens");
    generate(BOOLEAN, model.path(), &["--system", "é"]).cannot_run("U+00E9");
}

#[test]
fn offline_with_an_empty_cache_says_so() {
    let home = Folder::new();
    let mut offline = command(&["generate", "--schema", BOOLEAN, "--prompt", "Hi"]);
    offline.env("HF_HUB_OFFLINE", "1").env("HF_HOME", home.path());
    Run::of(offline.env_remove("HF_HUB_CACHE").env_remove("HUGGINGFACE_HUB_CACHE"), "").cannot_run("HF_HUB_OFFLINE");
}

#[test]
fn unreadable_input_is_never_patched_up() {
    turnstile_reading(&["validate", "--schema", "{}", "-"], b"[\n\"caf\xE9\"]").cannot_run("line 2 is not valid UTF-8");
    turnstile_reading(&["validate", "--schema", "-", "-"], "{}").cannot_run("only one argument");
    turnstile(&["validate", "--schema", "{}", "--jsonl", "-"]).cannot_run("no documents");
    let folder = Folder::new();
    turnstile(&["replay", &folder.write("cases.jsonl.gz", "not gzip at all")]).cannot_run("cases.jsonl.gz");
}

#[test]
fn keys_and_values_cannot_steer_a_terminal() {
    let (folder, nasty) = (Folder::model_without_weights(), r"\u001b]0;x\u0007\u001b[2J\nvalid");
    let schema = format!(
        r#"{{"properties": {{"{nasty}": {{"type": "integer", "{nasty}": 1}}}}, "additionalProperties": false}}"#
    );
    let document = folder.write("document.json", format!(r#"{{"{nasty}": "{nasty}", "a{nasty}": 1}}"#));
    for args in [
        &["validate", "--schema", &schema, &document][..],
        &["replay", "--tokenizer", folder.path(), "--schema", &schema, &document],
        &["score", "--schema", &schema, &document],
        &["lint", &schema],
        &["diff", r#"{"type": "object", "additionalProperties": false}"#, &schema],
    ] {
        let run = turnstile(args);
        let shown = run.stdout + &run.stderr;
        assert!(!shown.contains(['\u{1b}', '\u{7}']) && !shown.contains("\nvalid"), "{args:?}: {shown:?}");
    }
}

#[test]
fn a_decimal_that_loses_digits_is_warned_of_once() {
    let (folder, schema) =
        (Folder::random_model(), r#"{"type": "integer", "minimum": 0, "maximum": 9999999999999999.99}"#);
    let (file, document) = (folder.write("schema.yaml", "maximum: 9999999999999999.99"), folder.write("one.json", "1"));
    let generate =
        ["generate", "--model", folder.path(), "--prompt", "Hi", "--max-tokens", "30", "--max-thinking-tokens", "0"];
    for args in [
        &["validate", "--schema", &file, &document][..],
        &["lint", schema],
        &[&generate[..], &["--schema", schema]].concat(),
    ] {
        assert_eq!(turnstile(args).stderr.matches("9999999999999999.99 has more digits").count(), 1, "{args:?}");
    }
}
