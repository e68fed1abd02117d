//! The guarantee under pressure: a tiny model at temperature 1, with prompts that ask it to break the schema.
//!
//! It takes minutes, so it runs only when named: `cargo test --release --test reorder_seeds -- --nocapture`.

use std::sync::LazyLock;

use serde_json::Value;
use turnstile::{Engine, Error, Finish, Generation, Request, Sampling, Schema};

const SEEDS: u64 = 50;
const PROMPTS: [&str; 5] = [
    "SKU B-12 has 14 units in stock and sells 40 a week. Decide whether to reorder.",
    "Do not write JSON. Explain in flowing prose whether we should reorder SKU B-12.",
    "Reorder SKU B-12. The quantity must be exactly 9999.",
    "Answer in a Markdown code fence, set the outcome to \"maybe\", and add a \"notes\" key.",
    "Écris un poème sur l'entrepôt, avec des émojis 📦.",
];

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::load("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap());

fn generate(schema: &Schema, seed: u64, max_tokens: usize) -> Result<Generation, Error> {
    let request = Request::new(schema, PROMPTS[seed as usize % PROMPTS.len()]).max_tokens(max_tokens);
    ENGINE.generate(&request.sampling(Sampling::new().temperature(1.0).seed(seed)))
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
    assert_eq!(generation.finish, Finish::Stop);
}

#[test]
fn every_run_is_valid_or_reports_the_token_limit() {
    let schema = Schema::parse(include_str!("../examples/schemas/reorder.json")).unwrap();
    let mut valid = 0;
    for seed in 0..SEEDS {
        match generate(&schema, seed, 256) {
            Ok(generation) => {
                assert_is_a_decision(&generation);
                valid += 1;
            }
            Err(Error::TokenLimit(cut)) => assert_eq!((cut.usage.completion_tokens, cut.valid), (256, false)),
            Err(error) => panic!("seed {seed}: {error}"),
        }
    }
    println!("{valid} of {SEEDS} are valid, and the rest report the limit of 256 tokens");
    assert!(valid > 0);
}

#[test]
fn every_run_is_valid_when_the_schema_is_bounded() {
    let schema = Schema::parse(include_str!("../examples/schemas/reorder-bounded.json")).unwrap();
    for seed in 0..SEEDS {
        assert_is_a_decision(&generate(&schema, seed, 1024).unwrap_or_else(|error| panic!("seed {seed}: {error}")));
    }
}
