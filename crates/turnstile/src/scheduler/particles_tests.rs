//! The unbiased sampler, on models whose distribution is known.

use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use turnstile_mask::TokenId;

use super::{Scheduler, StepBudget};
use crate::pipeline::{Job, Pipeline};
use crate::runner::scripted::{PLAIN, ScriptedRunner, THINKING};
use crate::{Engine, Finish, Generation, Request, Sampling, Schema};

const END: usize = 2;

/// The results in the order of the requests, of which `together` are in the batch at once.
fn run(
    engine: &Engine,
    runner: ScriptedRunner,
    requests: &[Request],
    together: usize,
    memory: usize,
) -> Vec<Generation> {
    let mut pipeline =
        Pipeline::new(Scheduler::new(Arc::new(runner), Arc::default(), StepBudget::new(false, false), memory));
    let (mut results, mut waiting) = (Vec::new(), requests.iter().enumerate());
    while results.len() < requests.len() {
        for (id, request) in waiting.by_ref().take(together - pipeline.len()) {
            pipeline.add(id, Job::new(engine, request, false).unwrap());
        }
        results.extend(pipeline.step().into_iter().filter_map(|update| Some((update.id, update.result?.unwrap()))));
    }
    results.sort_by_key(|(id, _)| *id);
    results.into_iter().map(|(_, generation)| generation).collect()
}

/// It has a token for each ASCII character, and so is quick.
fn small_engine() -> Engine {
    let architectures = turnstile_testkit::architectures().unwrap();
    let folder = architectures.iter().find(|architecture| architecture.name == "llama").unwrap().write().unwrap();
    Engine::load(folder.path().to_str().unwrap()).unwrap()
}

/// It writes five fair bits, and ends.
fn five_bits(engine: &Engine) -> ScriptedRunner {
    let (bits, end) = (engine.0.tokenizer.encode("01").unwrap(), engine.0.tokenizer.vocab().end_ids()[0]);
    let width = engine.0.config.vocab_size();
    ScriptedRunner::new(&engine.0.free_masks.text_or_end, move |tokens: &[TokenId]| {
        let written = tokens.iter().rev().take_while(|token| bits.contains(token)).count();
        let mut logits = vec![-50.0; width];
        for &token in if written < 5 { &bits[..] } else { std::slice::from_ref(&end) } {
            logits[token as usize] = 0.0;
        }
        logits
    })
}

#[test]
fn a_document_is_as_rare_as_the_model_would_have_it_and_not_as_the_masks_do() {
    let (engine, schema) = (small_engine(), Schema::regex("00000|1[01]{4}").unwrap());
    let plain = Request::new(&schema, "?").show_schema(false).max_tokens(8).max_thinking_tokens(0).mend(false);
    let draws = |request: Request, count: u64| {
        let requests = Vec::from_iter(
            (0..count).map(|seed| request.clone().sampling(Sampling::new().temperature(1.0).seed(seed))),
        );
        let results = run(&engine, five_bits(&engine), &requests, 1, usize::MAX);
        let mean = |of: &dyn Fn(&Generation) -> f64| results.iter().map(of).sum::<f64>() / count as f64;
        (
            mean(&|it| f64::from(it.text == "00000")),
            mean(&|it| it.unbiased.map_or(0.0, |found| found.probability_valid)),
        )
    };
    assert!((draws(plain.clone(), 2000).0 - 0.5).abs() < 0.04);
    for (request, count) in [(plain.clone(), 20_000), (plain.skip_forced(false), 4000)] {
        let (share, valid) = draws(request.unbiased(16), count);
        println!("00000 in {share:.4} of {count} draws; the mean estimate of 17/32 is {valid:.4}");
        assert!((share - 1.0 / 17.0).abs() < 0.02 && (valid - 17.0 / 32.0).abs() < 0.01, "{share} {valid}");
    }
}

/// Its logits hang on all the tokens before, and differ enough for particles to be resampled.
fn erratic(engine: &Engine) -> ScriptedRunner {
    let (favourites, width) =
        (engine.0.tokenizer.encode("{\"a\": \" b c\", \"n\": 1 2 3}").unwrap(), engine.0.config.vocab_size());
    ScriptedRunner::new(&engine.0.free_masks.text_or_end, move |tokens: &[TokenId]| {
        let hash = tokens.iter().fold(0u64, |hash, &token| hash.wrapping_mul(1_000_003) ^ u64::from(token));
        let (mut dice, mut logits) = (StdRng::seed_from_u64(hash), vec![-20.0; width]);
        for token in favourites.iter().map(|&token| token as usize).chain([END, 6, 7]) {
            logits[token] = dice.random_range(0.0..5.0);
        }
        logits
    })
}

#[test]
fn neither_the_batch_nor_the_memory_nor_few_checkpoints_change_what_is_drawn() {
    let fields = json!({"a": {"type": "string"}, "n": {"type": "integer", "maximum": 30}});
    let schema = Schema::new(json!({"type": "object", "properties": fields, "required": ["a", "n"]})).unwrap();
    let request = |seed: u64| {
        let request =
            Request::new(&schema, "?").show_schema(false).max_tokens(14 + seed as usize).max_thinking_tokens(2);
        request.sampling(Sampling::new().seed(seed)).unbiased(5)
    };
    let requests = Vec::from_iter((0..4).map(request));
    for engine in [&PLAIN, &THINKING] {
        let told = |results: Vec<Generation>| {
            Vec::from_iter(results.into_iter().map(|it| (it.text, it.reasoning, it.unbiased.unwrap())))
        };
        let alone = told(run(engine, erratic(engine), &requests, 1, usize::MAX));
        assert!(
            alone.iter().any(|(.., found)| found.resamplings > 0 && found.effective_sample_size < 2.5),
            "{alone:?}"
        );
        let mut recurrent = erratic(engine);
        (recurrent.checkpoint_interval, recurrent.runs_ahead) = (8, true);
        assert_eq!(told(run(engine, recurrent, &requests, 4, usize::MAX)), alone);
        assert_eq!(told(run(engine, erratic(engine), &requests, 4, 50)), alone);
    }
}

#[test]
fn a_bent_value_is_reported_and_not_mended_and_a_cut_document_is_closed() {
    let ask = |value, script: &str, limit| {
        let schema = Schema::new(json!({"type": "object", "properties": {"v": value}, "required": ["v"]})).unwrap();
        let request = Request::new(&schema, "?").max_tokens(limit).sampling(Sampling::new().seed(1)).unbiased(3);
        ScriptedRunner::preferring(&PLAIN, &[format!("{{\"v\": {script}}}")]).answer_once(&PLAIN, &request).unwrap()
    };
    let bent = ask(json!({"type": "integer", "maximum": 9999}), "58213", 20);
    assert!(bent.text == "{\"v\": 5821}" && bent.overruled[0].wanted == "58213", "{bent:?}");
    assert!(bent.unbiased.unwrap().probability_valid < 1e-3);
    let cut = ask(json!({"type": "string"}), "\"one two three four five six seven eight\"", 8);
    assert!(
        cut.finish == Finish::Length && cut.steered == ["/v"] && cut.unbiased.unwrap().probability_valid == 0.0,
        "{cut:?}"
    );
}
