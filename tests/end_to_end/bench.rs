//! `turnstile bench`. What it measures is not held to any figure here.

use crate::harness::{Folder, REORDER_BOUNDED, turnstile};

#[test]
fn with_only_a_tokenizer_it_times_the_masks() {
    let model = Folder::model_without_weights();
    let run = |more: &[&str]| turnstile(&[&["bench", "--tokenizer", model.path(), "--schema"], more].concat());
    let record = run(&[REORDER_BOUNDED, "--json"]).exits(0).record();
    let times = ["step_p50_us", "step_p90_us", "step_p99_us", "step_max_us"]
        .map(|name| record["masks"][name].as_f64().unwrap());
    assert!(times.is_sorted() && times[3] > 0.0 && record["decoding"].is_null(), "{record}");
    assert!(run(&[r#"{"const": 1}"#]).exits(0).stdout.contains("first mask"));
    run(&[r#"{"type": "string", "pattern": "(.)\\1"}"#]).cannot_run("/pattern");
    assert!(run(&["true", "--batch", "2"]).exits(2).stderr.contains("--batch"));
}

#[test]
fn with_a_model_it_times_each_size_of_batch_on_the_host_and_on_the_device() {
    let model = Folder::random_model();
    let run = |more: &[&str]| {
        let settings = ["--hide-schema", "--max-tokens", "200", "--max-thinking-tokens", "0", "--steps", "40"];
        turnstile(&[&["bench", "--model", model.path(), "--batch", "1,3"][..], &settings, more].concat())
    };
    for more in [&[][..], &["--stock-ops"]] {
        let record = run(&[&["--schema", REORDER_BOUNDED, "--json"], more].concat()).exits(0).record();
        assert_eq!([&record["decoding"][0]["batch"], &record["decoding"][1]["batch"]], [1, 3]);
        for name in ["free_tokens_per_second", "constrained_tokens_per_second", "constrained_step_us"] {
            assert!(record["decoding"][1][name].as_f64().unwrap() > 0.0, "{record}");
        }
    }
    assert!(run(&["--schema", r#"{"const": "all forced"}"#]).exits(0).stdout.contains("constrained tok/s"));
    assert!(run(&["--schema", REORDER_BOUNDED, "--cache-memory", "1K"]).exits(2).stderr.contains("memory for caches"));
    run(&["--schema", "true", "--mode", "door"]).cannot_run("--mode");
}
