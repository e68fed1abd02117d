//! A GPU's path through the whole engine, on the CPU device with the stock ops.

use std::sync::Mutex;

use tempfile::TempDir;
use turnstile::internal::DeviceUse;
use turnstile::{Device, Dtype, Engine, Generation, LoadOptions, Options, Request, Sampling, Schema};
use turnstile_testkit::{architectures, llama, tensors_made, write_model};

/// One test counts all that the process does, so they take turns.
static TURN: Mutex<()> = Mutex::new(());

const RECORDS: &str = r#"{"type": "array", "minItems": 4, "maxItems": 4, "items": {"type": "object",
    "required": ["kind", "count", "note"], "additionalProperties": false, "properties": {
    "kind": {"enum": ["apple", "apricot", "pear"]}, "count": {"type": "integer", "minimum": 0, "maximum": 99},
    "note": {"type": "string", "pattern": "^[a-z]{1,6}$"}}}}"#;

fn load(folder: &TempDir, options: LoadOptions) -> Engine {
    Engine::load_with(folder.path().to_str().unwrap(), &options.device(Device::Cpu).dtype(Dtype::F32)).unwrap()
}

fn small_llama(layers: usize) -> TempDir {
    let ((config, shapes), folder) = (llama(100, layers, 32, 32, [4, 2, 8]), tempfile::tempdir().unwrap());
    write_model(folder.path(), &config, &shapes).unwrap();
    folder
}

fn request(prompt: &str, sampling: Sampling) -> Request {
    let request = Request::new(&Schema::parse(RECORDS).unwrap(), prompt).show_schema(false);
    request.max_thinking_tokens(0).max_tokens(300).sampling(sampling)
}

fn sampled(seed: usize) -> Sampling {
    Sampling::new().temperature(1.0).seed(seed as u64)
}

fn together(engine: &Engine, requests: &[Request]) -> Vec<Generation> {
    let mut batch = engine.batch();
    requests.iter().for_each(|request| _ = batch.add(request).unwrap());
    let mut results = Vec::from_iter(std::iter::from_fn(|| batch.next_finished()));
    results.sort_by_key(|(id, _)| *id);
    results.into_iter().map(|(_, result)| result.unwrap()).collect()
}

#[test]
fn a_step_of_64_sequences_takes_about_the_operations_of_one_and_little_comes_back() {
    let _turn = TURN.lock();
    let engine = load(&small_llama(8), LoadOptions::new().stock_ops(true));
    let [one, many] = [1, 64].map(|size| {
        let mut batch = engine.batch();
        (0..size).for_each(|seed| _ = batch.add(&request(&"Fruit. ".repeat(1 + seed % 5), sampled(seed))).unwrap());
        (0..8).for_each(|_| _ = batch.step());
        let mut operations = Vec::new();
        for _ in 0..30 {
            let (before, fetched) = (tensors_made().unwrap(), DeviceUse::of(&engine).unwrap().fetched);
            assert!(batch.step().is_empty(), "a sequence has left the batch");
            operations.push(tensors_made().unwrap() - before);
            let now = DeviceUse::of(&engine).unwrap().fetched;
            assert_eq!(now.copies - fetched.copies, 1);
            assert!(now.bytes - fetched.bytes < 1000 * size, "{} bytes", now.bytes - fetched.bytes);
        }
        assert!((0..size).all(|id| batch.cancel(id).unwrap().0.forced_tokens > 10));
        operations.sort_unstable();
        println!("batch {size}: {operations:?}");
        operations
    });
    assert!(many[29] as f64 <= 1.3 * one[0] as f64, "{one:?} and {many:?}");
}

#[test]
fn batches_prefixes_drafts_and_probes_on_the_device_match_plain_stepping_on_the_host() {
    let _turn = TURN.lock();
    let samplings = [
        Sampling::new().repetition_penalty(1.3),
        sampled(1),
        sampled(2).top_k(5).top_p(0.8),
        sampled(3).min_p(0.1).frequency_penalty(0.3).presence_penalty(0.2),
    ];
    let mut options = Options::default();
    (options.top_logprobs, options.confidence, options.logit_bias) = (Some(3), true, vec!["70=1.5".to_owned()]);
    (options.show_schema, options.max_thinking_tokens, options.max_tokens) = (false, Some(3), 90);
    let request = |(index, sampling)| {
        let prompt = format!("The same start, which is longer than two pages. {index}");
        let asks_for_more = |request: Request| request.options(options.clone()).sampling(sampling);
        if index % 2 == 0 {
            asks_for_more(request(&prompt, sampling))
        } else {
            request(&prompt, sampling).max_tokens(200)
        }
    };
    let short = Schema::parse(&RECORDS.replace(": 4", ": 1")).unwrap();
    let requests = Vec::from_iter(samplings.into_iter().enumerate().map(request).map(|request| request.schema(&short)));

    for architecture in architectures().unwrap() {
        let folder = architecture.write().unwrap();
        let found = together(&load(&folder, LoadOptions::new().stock_ops(true)), &requests);
        assert!(found[1..].iter().all(|one| one.usage.cached_tokens > 32));
        for (found, request) in found.iter().zip(&requests) {
            let expected = load(&folder, LoadOptions::new()).generate(request).unwrap();
            assert_eq!((&found.text, &found.warnings), (&expected.text, &expected.warnings), "{}", architecture.name);
            let logprobs = |one: &Generation| Vec::from_iter(one.logprobs.iter().flatten().map(|token| token.logprob));
            assert_eq!(logprobs(found).len(), logprobs(&expected).len());
            assert!(logprobs(found).iter().zip(logprobs(&expected)).all(|(a, b)| (a - b).abs() < 1e-3));
        }
    }
}

#[test]
fn with_a_small_budget_64_long_requests_all_finish_within_it() {
    let _turn = TURN.lock();
    // A token takes 128 bytes, and a request about 300 tokens.
    let (folder, budget) = (small_llama(1), 256 << 10);
    let long = |seed| request(&format!("{seed} {}", "long prompt ".repeat(10)), sampled(seed));
    let requests = Vec::from_iter((0..64).map(long));
    let [tight, roomy] = [LoadOptions::new().cache_memory(budget), LoadOptions::new()].map(|options| {
        let engine = load(&folder, options.stock_ops(true));
        let results = together(&engine, &requests);
        assert!(results.iter().all(|one| one.valid && one.usage.completion_tokens > 150));
        (
            Vec::from_iter(results.into_iter().map(|one| (one.text, one.warnings))),
            DeviceUse::of(&engine).unwrap().pool_bytes,
        )
    });
    assert_eq!(tight.0, roomy.0);
    assert!(tight.1 <= Some(budget) && roomy.1 > Some(8 * budget), "{:?} and {:?}", tight.1, roomy.1);
}

#[test]
fn two_batches_of_one_engine_share_the_budget() {
    let _turn = TURN.lock();
    let budget = 256 << 10;
    let engine = load(&small_llama(1), LoadOptions::new().stock_ops(true).cache_memory(budget));
    let mut batches = [engine.batch(), engine.batch()];
    for seed in 0..24 {
        batches[seed % 2].add(&request(&format!("{seed} {}", "long prompt ".repeat(10)), sampled(seed))).unwrap();
    }
    for _ in 0..60 {
        batches.iter_mut().for_each(|batch| _ = batch.step());
    }
    // Each batch runs its oldest request whatever the others hold.
    assert!(DeviceUse::of(&engine).unwrap().pool_bytes <= Some(budget * 5 / 4));
    assert!(batches.iter().map(turnstile::Batch::waiting).sum::<usize>() > 8);
}
