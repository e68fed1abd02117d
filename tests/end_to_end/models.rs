//! `turnstile models`, and the ways to name a model and to say where it runs.

use std::path::Path;

use serde_json::json;
use turnstile_testkit::{GgmlDType, cached_folder, write_gguf};

use crate::harness::{Folder, REORDER_BOUNDED, Run, command, real_model, turnstile, turnstile_reading};

pub const ASK: [&str; 8] =
    ["generate", "--schema", r#"{"type": "boolean"}"#, "--prompt", "Hi", "--hide-schema", "--max-thinking-tokens", "0"];

#[test]
fn the_list_says_how_each_model_was_checked_and_whether_it_is_here() {
    let id = real_model();
    let records = turnstile(&["models", "--json"]).exits(0).records();
    let entry = |id: &str| records.iter().find(|record| record["hub_id"] == id).unwrap();
    assert_eq!([&entry(id)["checked"], &entry(id)["fetched"]], [&json!("real_weights"), &json!(true)]);
    assert_eq!(entry("Qwen/Qwen3-4B")["checked"], "random_weights");

    let empty = Folder::new();
    let table = Run::of(command(&["models", "list"]).env("HF_HUB_CACHE", empty.path()), "").exits(0).stdout;
    assert!(table.contains("default") && !table.contains("fetched"), "{table}");
    turnstile(&["models", "fetch", "SmolLM2-135M"]).exits(0);
    turnstile(&["models", "fetch", "smol"]).cannot_run("turnstile models");
}

#[test]
fn a_gguf_copy_of_the_real_model_generates_valid_documents_and_serves_as_a_tokenizer() {
    let folder = Folder::new();
    let file = folder.write("model.gguf", "");
    write_gguf(&cached_folder(real_model()).unwrap(), Path::new(&file), |_| GgmlDType::Q8_0, &[]).unwrap();
    let document =
        turnstile(&["generate", "--model", &file, "--schema", REORDER_BOUNDED, "--prompt", "B-12: 3 left. Reorder?"]);
    let document = document.exits(0).stdout;
    turnstile_reading(&["validate", "--schema", REORDER_BOUNDED, "-"], &document).exits(0);
    turnstile_reading(&["replay", "--tokenizer", &file, "--schema", REORDER_BOUNDED, "-"], &document).exits(0);
    turnstile(&[&ASK[..], &["--model", folder.path()]].concat()).cannot_run("FILE.gguf");
}

#[test]
fn the_dtype_and_the_ops_are_the_ones_asked_for() {
    let model = Folder::random_model();
    let run = |more: &[&str]| turnstile(&[&ASK[..], &["--model", model.path(), "--verbose"], more].concat());
    for (more, words, is_stock) in [
        (&[][..], "q8_0 on cpu", false),
        (&["--dtype", "f32"], "f32 on cpu", false),
        (&["--dtype", "Q4_0"], "q4_0 on cpu", false),
        (&["--dtype", "bf16"], "bf16 on cpu", true),
        (&["--dtype", "q4_0", "--stock-ops"], "q4_0 on cpu", true),
    ] {
        let said = run(&[more, &["--device", "cpu"]].concat()).exits(0).stderr;
        assert!(said.contains(words) && said.contains("stock ops") == is_stock, "{said}");
    }
    for (device, is_built) in [("cuda", cfg!(feature = "cuda")), ("metal", cfg!(feature = "metal"))] {
        match run(&["--device", device]) {
            run if is_built => {
                assert!(run.stderr.contains(&format!("on {device}")) || run.stderr.contains("cannot be used"))
            }
            run => run.cannot_run(&format!("build with --features {device}")),
        }
    }
}
