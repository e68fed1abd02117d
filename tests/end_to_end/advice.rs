//! `lint`, `diff` and `strict`.

use serde_json::json;

use crate::harness::{Folder, REORDER, REORDER_BOUNDED, turnstile};

#[test]
fn lint_fails_only_on_what_the_turnstile_would_refuse() {
    let run = turnstile(&["lint", REORDER]).exits(0);
    assert!(run.stdout.contains("advice: /properties/reason: the reasoning field") && run.stdout.contains("  fix: "));

    let finding = &turnstile(&["lint", r#"{"pattern": "(a)\\1"}"#, "--json"]).exits(1).record()["findings"][0];
    assert_eq!((&finding["pointer"], &finding["level"]), (&json!("/pattern"), &json!("error")));
    assert_eq!(turnstile(&["lint", r#"{"type": "boolean"}"#]).exits(0).stdout, "no findings\n");
    turnstile(&["lint", "missing.json"]).cannot_run("missing.json");
}

#[test]
fn diff_fails_only_on_a_breaking_change() {
    assert_eq!(turnstile(&["diff", REORDER, REORDER_BOUNDED, "--json"]).exits(0).record()["verdict"], "compatible");
    assert_eq!(turnstile(&["diff", REORDER_BOUNDED, REORDER, "--json"]).exits(0).record()["verdict"], "risk");
    let run = turnstile(&["diff", r#"{"type": "object", "required": ["a"]}"#, r#"{"type": "object"}"#]).exits(1);
    assert_eq!(run.stdout, "breaking: /a: the field is removed\n  example: {}\n");
    turnstile(&["diff", REORDER, r#"{"type": "text"}"#]).cannot_run("NEW: /type");
}

#[test]
fn strict_prints_the_form_or_refuses_a_map() {
    let folder = Folder::new();
    let schema = folder.write("tool.yaml", "name: note\nparameters:\n  properties:\n    text: {type: string}\n");
    let form = turnstile(&["strict", &schema]).exits(0).record();
    assert_eq!(
        (&form["required"], &form["properties"]["text"]["type"]),
        (&json!(["text"]), &json!(["string", "null"]))
    );
    turnstile(&["strict", r#"{"type": "object", "additionalProperties": {"type": "string"}}"#]).cannot_run("is a map");
}
