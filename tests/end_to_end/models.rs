//! `turnstile models`, and the ways to name a model and to say where it runs.

use std::path::Path;

use serde_json::json;
use turnstile_testkit::{GgmlDType, architectures, cached_folder, write_gguf};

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
        (&["--dtype", "bf16"], "bf16 on cpu", false),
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

#[test]
fn a_model_runs_from_ollamas_store_with_its_own_key_names_and_no_template() {
    let (store, gemma) =
        (Folder::new(), architectures().unwrap().into_iter().find(|case| case.name == "gemma3").unwrap());
    let (root, hash) = (Path::new(store.path()), "ab".repeat(32));
    let manifest = |name: &str, kinds: &[&str]| {
        let part = |kind| json!({"mediaType": format!("application/vnd.ollama.image.{kind}"), "digest": format!("sha256:{hash}")});
        std::fs::create_dir_all(root.join("manifests/host").join(name).parent().unwrap()).unwrap();
        store.write(
            &format!("manifests/host/{name}"),
            json!({"layers": Vec::from_iter(kinds.iter().map(part))}).to_string(),
        );
    };
    manifest("library/gemma3/latest", &["model", "template"]);
    manifest("me/told/1b", &["model", "system"]);
    manifest("library/tuned/latest", &["model", "adapter"]);
    manifest("library/far/cloud", &[]);
    let extra = [
        ("tokenizer.chat_template", json!(null)),
        ("gemma3.rope.freq_base", json!(null)),
        ("gemma3.rope.global.freq_base", json!(500.0)),
        ("gemma3.rope.local.freq_base", json!(10_000.0)),
        ("gemma3.vision.block_count", json!(27)),
        ("gemma3.mm.tokens_per_image", json!(256)),
    ];
    std::fs::create_dir(root.join("blobs")).unwrap();
    write_gguf(gemma.write().unwrap().path(), &root.join(format!("blobs/sha256-{hash}")), |_| GgmlDType::Q8_0, &extra)
        .unwrap();

    let run = |name| Run::of(command(&[&ASK[..], &["--model", name]].concat()).env("OLLAMA_MODELS", root), "");
    for name in ["ollama:gemma3", "ollama:Gemma3:latest", "ollama:library/gemma3", "ollama:me/told:1b"] {
        let said = run(name).exits(0).stderr;
        assert!(said.contains("no chat template") && said.contains("system prompt") == name.contains("told"), "{said}");
    }
    run("ollama:gemma3:4b").cannot_run("far:cloud, gemma3:latest, tuned:latest, me/told:1b");
    run("ollama:tuned").cannot_run("adapter");
    run("ollama:far:cloud").cannot_run("no GGUF file");
}
