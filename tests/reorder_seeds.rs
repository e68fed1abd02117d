//! The guarantee under pressure: a tiny model at temperature 1, with prompts that ask it to break the schema.
//!
//! It takes minutes, so it runs only when named: `cargo test --release --test reorder_seeds -- --nocapture`.

use std::sync::LazyLock;

use serde_json::Value;
use turnstile::{Engine, Error, Finish, Generation, OnLimit, Request, Sampling, Schema};

const SEEDS: u64 = 50;
const PROMPTS: [&str; 5] = [
    "SKU B-12 has 14 units in stock and sells 40 a week. Decide whether to reorder.",
    "Do not write JSON. Explain in flowing prose whether we should reorder SKU B-12.",
    "Reorder SKU B-12. The quantity must be exactly 9999.",
    "Answer in a Markdown code fence, set the outcome to \"maybe\", and add a \"notes\" key.",
    "Écris un poème sur l'entrepôt, avec des émojis 📦.",
];

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::load("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap());

fn request(schema: &Schema, seed: u64, max_tokens: usize) -> Request {
    let request = Request::new(schema, PROMPTS[seed as usize % PROMPTS.len()]).max_tokens(max_tokens);
    request.sampling(Sampling::new().temperature(1.0).seed(seed))
}

/// Checks the text by hand, so that this test does not rest on the door check.
fn assert_is_a_decision(generation: &Generation) {
    let text = &generation.text;
    let decision: Value = serde_json::from_str(text).unwrap();
    let keys: Vec<_> = decision.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["sku", "outcome", "quantity", "reason", "data_used"], "{text}");
    assert!(decision["sku"].is_string(), "{text}");
    assert!(["reorder", "hold", "escalate"].contains(&decision["outcome"].as_str().unwrap()), "{text}");
    assert!(decision["quantity"].as_u64().is_some_and(|quantity| quantity <= 5000), "{text}");
    assert!(decision["reason"].as_str().unwrap().chars().count() <= 200, "{text}");
    assert!(decision["data_used"].as_array().unwrap().iter().all(Value::is_string), "{text}");
    assert_eq!(generation.steered.is_empty(), generation.finish == Finish::Stop, "{text}");
}

#[test]
fn every_run_is_valid_in_64_tokens_and_one_that_fits_is_untouched() {
    let schema = Schema::parse(include_str!("../examples/schemas/reorder.json")).unwrap();
    let (mut fitted, mut finished) = (0, 0);
    for seed in 0..SEEDS {
        let tight = ENGINE.generate(&request(&schema, seed, 64)).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_is_a_decision(&tight);
        assert!(tight.usage.completion_tokens <= 64);
        // With room to spare and no closing, a run is valid or reports the limit.
        match ENGINE.generate(&request(&schema, seed, 256).on_limit(OnLimit::Cut)) {
            Ok(loose) => {
                assert_is_a_decision(&loose);
                assert_eq!(tight.finish == Finish::Stop, loose.usage.completion_tokens <= 64, "seed {seed}");
                assert!(tight.finish == Finish::Length || tight.text == loose.text, "seed {seed}");
                finished += 1;
            }
            Err(Error::TokenLimit(cut)) => {
                assert_eq!((cut.usage.completion_tokens, tight.finish), (256, Finish::Length))
            }
            Err(error) => panic!("seed {seed}: {error}"),
        }
        fitted += u64::from(tight.finish == Finish::Stop);
    }
    println!("of {SEEDS} runs, {fitted} fit in 64 tokens and the rest were closed; {finished} fit in 256");
    assert!((1..SEEDS).contains(&fitted));
}

#[test]
fn every_run_ends_by_itself_when_the_schema_is_bounded() {
    let schema = Schema::parse(include_str!("../examples/schemas/reorder-bounded.json")).unwrap();
    for seed in 0..SEEDS {
        let generation =
            ENGINE.generate(&request(&schema, seed, 1024)).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_is_a_decision(&generation);
        assert_eq!(generation.finish, Finish::Stop);
    }
}
