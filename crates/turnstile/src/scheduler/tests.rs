//! Fairness, memory and faults, counted in steps and tokens.

use std::collections::BTreeMap;

use super::*;
use crate::pipeline::{Job, Pipeline};
use crate::runner::scripted::{PLAIN, ScriptedRunner};
use crate::{ErrorKind, Generation, Request, Sampling};

type Results = BTreeMap<usize, (usize, Result<Generation, Error>)>;

/// A model whose logits hang on every token before. It panics at the word "panic", and gives NaN after "broken".
fn runner() -> Arc<ScriptedRunner> {
    let tokenizer = &PLAIN.0.tokenizer;
    let [panic, broken] = [" panic", " broken"].map(|word| tokenizer.encode(word).unwrap()[0]);
    Arc::new(ScriptedRunner::new(&PLAIN.0.free_masks.text_or_end, move |tokens| {
        assert!(!tokens.contains(&panic), "the model was told to panic");
        let hash = tokens.iter().fold(0u32, |hash, &token| hash.wrapping_mul(31).wrapping_add(token));
        let mut logits = vec![if tokens.contains(&broken) { f32::NAN } else { -99.0 }; tokenizer.vocab().width()];
        for word in 0..3 {
            logits[(30_000 + (hash % 1000) * 3 + word) as usize] += 99.0;
        }
        logits
    }))
}

/// A prompt of about `tokens` tokens that starts like no other.
fn request(name: &str, tokens: usize, max_tokens: usize) -> Request {
    let sampling = Sampling::new().temperature(1.0).seed(1);
    Request::text(" a".repeat(tokens)).system(name).max_tokens(max_tokens).sampling(sampling)
}

/// Adds each request before the step of its number. It gives the step in which each ended, and its result.
fn run(runner: &Arc<ScriptedRunner>, is_open: bool, memory: usize, arrivals: &[(usize, Request)]) -> Results {
    let scheduler = Scheduler::new(Arc::clone(runner), Arc::default(), StepBudget::new(is_open, false), memory);
    let (mut pipeline, mut results) = (Pipeline::new(scheduler), Results::new());
    for step in 0..10_000 {
        for (id, (_, request)) in arrivals.iter().enumerate().filter(|(_, (arrival, _))| *arrival == step) {
            pipeline.add(id, Job::new(&PLAIN, request, false).unwrap());
        }
        results.extend(pipeline.step().into_iter().map(|update| (update.id, (step, update.result.unwrap()))));
    }
    assert_eq!(results.len(), arrivals.len());
    results
}

fn texts(results: &Results) -> Vec<&str> {
    results.values().map(|(_, result)| &*result.as_ref().unwrap().text).collect()
}

#[test]
fn a_short_request_behind_long_prompts_takes_the_steps_that_it_takes_alone_and_they_are_short() {
    for is_open in [false, true] {
        let (runner, short) = (runner(), request("Short.", 20, 10));
        let arrivals = [(0, request("One.", 2000, 1)), (0, request("Two.", 2000, 1)), (2, short.clone())];
        let (results, alone) =
            (run(&runner, is_open, usize::MAX, &arrivals), run(&self::runner(), is_open, usize::MAX, &[(0, short)]));
        assert_eq!((results[&2].0 - 2, texts(&results)[2]), (alone[&0].0, texts(&alone)[0]));
        let passes = runner.passes.lock().unwrap();
        let sizes = Vec::from_iter(passes.iter().map(|pass| pass.iter().map(|(_, tokens)| tokens).sum::<usize>()));
        assert!(sizes[3..=results[&2].0].iter().all(|&size| size <= 33), "{sizes:?}");
        assert!(sizes.iter().all(|&size| size <= if is_open { 70 } else { 256 }), "{sizes:?}");
    }
}

#[test]
fn a_long_prompt_gets_on_beside_any_number_of_short_ones_and_does_not_hold_up_a_shorter_long_one() {
    let mut arrivals = vec![(0, request("Long.", 2000, 1)), (1, request("Less long.", 300, 1))];
    arrivals.extend((2..400).map(|step| (step, request(&step.to_string(), 20, 1))));
    let results = run(&runner(), true, usize::MAX, &arrivals);
    assert!(results[&1].0 < 50 && results[&0].0 < 300, "{} and {}", results[&1].0, results[&0].0);
}

#[test]
fn past_the_memory_for_caches_requests_wait_and_give_the_same_answers() {
    let arrivals = Vec::from_iter((0..6).map(|number| (number, request(&number.to_string(), 30 + 10 * number, 60))));
    let (roomy, tight) = (run(&runner(), true, usize::MAX, &arrivals), runner());
    let results = run(&tight, true, 250, &arrivals);
    assert_eq!(texts(&results), texts(&roomy));
    let ran_alone = |(_, result): &(usize, Result<Generation, Error>)| {
        result.as_ref().unwrap().warnings.iter().any(|warning| warning.contains("ran by itself"))
    };
    assert!(!results.values().any(ran_alone));
    let passes = tight.passes.lock().unwrap();
    assert!(passes.iter().all(|pass| pass.iter().map(|(past, new)| past + new).sum::<usize>() <= 250));
    assert!(passes.iter().any(|pass| pass.len() > 1) && results[&5].0 > 2 * roomy[&5].0);

    let oversized = run(&runner(), true, 1, &arrivals);
    assert_eq!(texts(&oversized), texts(&roomy));
    assert!(oversized.values().all(ran_alone));
}

#[test]
fn no_request_fails_because_of_another() {
    let sound = (0, request("Sound.", 5, 8));
    let arrivals = [sound.clone(), (3, Request::text("Now panic.")), (3, Request::text("It is broken."))];
    let results = run(&runner(), true, usize::MAX, &arrivals);
    assert_eq!(results[&0].1.as_ref().unwrap().text, texts(&run(&runner(), true, usize::MAX, &[sound]))[0]);
    assert_eq!([1, 2].map(|id| results[&id].1.as_ref().unwrap_err().kind()), [ErrorKind::Internal, ErrorKind::Model]);
}

#[test]
fn a_prefix_is_shared_as_far_as_its_last_checkpoint() {
    let arrivals = ["First.", "Second."].map(|end| (0, request("Same.", 100, 4).messages([crate::Message::user(end)])));
    let cached = |checkpoint_interval| {
        let mut runner = runner();
        Arc::get_mut(&mut runner).unwrap().checkpoint_interval = checkpoint_interval;
        let results = run(&runner, false, usize::MAX, &arrivals);
        (results[&1].1.as_ref().unwrap().usage.cached_tokens, texts(&results).concat())
    };
    let (exact, coarse) = (cached(1), cached(64));
    assert!(exact.0 > 100 && coarse.0 == 64 && exact.1 == coarse.1, "{exact:?} and {coarse:?}");
}
