//! Schemas that refer to files beside them.

use std::fs;

use serde_json::json;

use crate::harness::{Folder, real_model, turnstile_reading};

/// The exit codes of `validate` and `replay`.
fn verdicts(schema: &str, document: &str) -> [i32; 2] {
    let replay = ["replay", "--tokenizer", real_model(), "--schema", schema, "-"];
    [&["validate", "--schema", schema, "-"][..], &replay].map(|arguments| turnstile_reading(arguments, document).code)
}

#[test]
fn references_reach_other_files_and_back_under_every_draft() {
    let drafts = [
        "http://json-schema.org/draft-04/schema#",
        "http://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2020-12/schema",
    ];
    for (draft, id) in
        drafts.into_iter().map(Some).chain([None]).zip([None, Some("https://example.com/order.json"), None, None])
    {
        let folder = Folder::new();
        fs::create_dir(format!("{}/parts", folder.path())).unwrap();
        let mut order = json!({"$ref": "#/definitions/order", "definitions": {
            "order": {"type": "object", "properties": {"line": {"$ref": "parts/order%20line.json"}}},
        }});
        draft.into_iter().for_each(|draft| order["$schema"] = draft.into());
        id.into_iter().for_each(|id| order["$id"] = id.into());
        let line = json!({"properties": {"count": {"$ref": "./types.json#/definitions/count"}, "parent": {"$ref": "../order.json"}}});
        let types = json!({"definitions": {"count": {"$ref": "#/definitions/small"}, "small": {"maximum": 5}}});
        folder.write("parts/order line.json", line.to_string());
        folder.write("parts/types.json", format!("\u{feff}{types:#}\r\n"));
        let schema = folder.write("order.json", order.to_string());

        assert_eq!(
            verdicts(&schema, r#"{"line": {"count": 5, "parent": {"line": {"count": 1}}}}"#),
            [0, 0],
            "{draft:?}"
        );
        assert_eq!(
            verdicts(&schema, r#"{"line": {"count": 5, "parent": {"line": {"count": 6}}}}"#),
            [1, 1],
            "{draft:?}"
        );
    }
}

#[test]
fn a_file_that_is_missing_or_broken_is_named() {
    let folder = Folder::new();
    folder.write("broken.json", "{");
    for name in ["missing.json", "broken.json"] {
        let schema = folder.write("schema.json", json!({"$ref": name}).to_string());
        turnstile_reading(&["validate", "--schema", &schema, "-"], "1").cannot_run(name);
        turnstile_reading(&["generate", "--schema", &schema, "--prompt", "Hi"], "").cannot_run(name);
    }
}

#[test]
fn inline_schemas_and_absolute_paths_read_no_file() {
    let folder = Folder::new();
    let target = folder.write("target.json", "{}");
    for reference in [target.clone(), format!("file://{target}")] {
        let inline = json!({"$ref": reference}).to_string();
        for schema in [&inline, &folder.write("schema.json", &inline)] {
            turnstile_reading(&["validate", "--schema", schema, "-"], "1").cannot_run("never fetched");
        }
    }
}
