//! Drafts from the input, with the real tokens and a script in place of the weights.

use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use turnstile_mask::TokenId;

use crate::pipeline::{Job, Pipeline};
use crate::runner::scripted::{PLAIN, ScriptedRunner, TAGGED, THINKING};
use crate::scheduler::{Scheduler, StepBudget};
use crate::{Context, Engine, Error, Generation, Options, Request, Sampling, Schema, SchemaOptions, Tool};

const ORDER: &str = "Order for Elm Street Bakery:\n- 12 x Greaseproof paper sheets at 4.50\n- 5 x Cake boxes with window at \
                     18.20\n- 30 x Thermal till rolls at 11.70\n- 8 x Brown paper bags with handles at 9.90\nThank you.";
const SENTENCE: &str = "The ferry to the outer islands leaves at dawn unless the harbour master closes the channel";

fn order_schema() -> Schema {
    let fields = json!({"name": {"type": "string"}, "count": {"type": "integer"}, "price": {"type": "number"}});
    let items = json!({"type": "array", "items": {"type": "object", "properties": fields, "required": ["name", "count", "price"]}});
    Schema::new(json!({"type": "object", "properties": {"items": items}, "required": ["items"]})).unwrap()
}

/// The results, and the rows of each pass.
fn run(engine: &Engine, runner: ScriptedRunner, requests: &[Request]) -> (Vec<Result<Generation, Error>>, Vec<usize>) {
    let (runner, mut results) = (Arc::new(runner), Vec::new());
    let scheduler = Scheduler::new(Arc::clone(&runner), Arc::default(), StepBudget::new(false, false), usize::MAX);
    let mut pipeline = Pipeline::new(scheduler);
    for (id, request) in requests.iter().enumerate() {
        pipeline.add(id, Job::new(engine, request, false).unwrap());
    }
    while results.len() < requests.len() {
        results.extend(pipeline.step().into_iter().filter_map(|update| update.result));
    }
    let rows = runner.passes.lock().unwrap().iter().map(|pass| pass.iter().map(|(_, rows)| rows).sum()).collect();
    (results, rows)
}

/// The passes and the rows after the prompt's, with drafts and without, for a model that wants to write `script`.
fn costs(engine: &Engine, request: &Request, script: &str) -> [(usize, usize); 2] {
    [true, false].map(|drafts| {
        let (results, rows) =
            run(engine, ScriptedRunner::following(engine, &[script]), &[request.clone().drafts(drafts)]);
        let generation = results[0].as_ref().unwrap();
        assert!(script.ends_with(&generation.text) && generation.overruled.is_empty(), "{generation:?}");
        (rows.len() - 1, rows[1..].iter().sum())
    })
}

#[test]
fn a_table_is_copied_in_half_the_passes_with_few_rows_wasted() {
    let script = r#"{"items": [{"name": "Greaseproof paper sheets", "count": 12, "price": 4.5}, {"name": "Cake boxes with window", "count": 5, "price": 18.2}, {"name": "Thermal till rolls", "count": 30, "price": 11.7}, {"name": "Brown paper bags with handles", "count": 8, "price": 9.9}]}"#;
    let [(passes, rows), (plain_passes, plain_rows)] =
        costs(&PLAIN, &Request::new(&order_schema(), ORDER).show_schema(false), script);
    assert!(
        2 * passes <= plain_passes && 2 * rows <= 3 * plain_rows,
        "{passes} and {rows}, for {plain_passes} and {plain_rows}"
    );
}

#[test]
fn free_text_and_thinking_are_drafted_from_the_prompt_and_from_themselves() {
    for (engine, prompt, script, saved) in [
        (&PLAIN, SENTENCE, format!("You said: {SENTENCE}"), 10),
        (&PLAIN, "?", format!("{SENTENCE}. Again: {SENTENCE}"), 10),
        (&THINKING, SENTENCE, format!("«So: {SENTENCE}»\n\nYes"), 10),
    ] {
        let [(passes, _), (plain_passes, _)] = costs(engine, &Request::text(prompt), &script);
        assert!(passes + saved <= plain_passes, "{script}: {passes} for {plain_passes}");
    }
}

#[test]
fn a_quote_and_a_list_are_drafted_although_the_prompt_lacks_them() {
    let parts = ["left", "right"].into_iter().flat_map(|side| {
        ["front", "rear"]
            .into_iter()
            .flat_map(move |end| ["disc", "pad"].map(|part| format!("{side} {end} brake {part}")))
    });
    let context = Context::new().text("notice", format!("{SENTENCE}.")).list("parts", parts);
    let cost = |value: Value, script: Value| {
        let schema = json!({"type": "object", "properties": {"v": value}, "required": ["v"]});
        let schema = SchemaOptions::new().context(context.clone()).compile(schema).unwrap();
        costs(&PLAIN, &Request::new(&schema, "?").show_schema(false), &format!("{{\"v\": {script}}}"))
    };
    let [(passes, _), (plain_passes, _)] = cost(json!({"type": "string", "x-quote-of": "notice"}), json!(SENTENCE));
    assert!(2 * passes <= plain_passes, "{passes} for {plain_passes}");
    let [(passes, _), (plain_passes, _)] =
        cost(json!({"type": "string", "x-one-of": "parts"}), json!("right front brake disc"));
    assert!(passes < plain_passes, "{passes} for {plain_passes}");
}

#[test]
fn drafts_that_keep_failing_stop() {
    // Each phrase is a repeat, and never goes on as it did.
    let words =
        SENTENCE.split(' ').chain(ORDER.split(' ')).filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()));
    let script = String::from_iter(
        words.enumerate().map(|(index, word)| format!("{word} so {} ", ('a'..='z').cycle().nth(index).unwrap())),
    );
    let [(passes, rows), (plain_passes, plain_rows)] = costs(&PLAIN, &Request::text("?"), script.trim());
    assert!(passes <= plain_passes && 10 * rows <= 11 * plain_rows, "{rows} rows for {plain_rows}");
}

#[test]
fn a_large_batch_has_no_rows_to_spare() {
    let requests = vec![Request::text(SENTENCE).max_tokens(8); 12];
    let (_, rows) = run(&PLAIN, ScriptedRunner::following(&PLAIN, &[SENTENCE]), &requests);
    assert!(rows[2..].iter().all(|&rows| rows <= requests.len()), "{rows:?}");
}

/// It mostly goes on as the text did after its last token, and otherwise wants a token that hangs on all before it.
fn copier(engine: &Engine, seed: u64) -> ScriptedRunner {
    let (tokenizer, width) = (Arc::clone(&engine.0.tokenizer), engine.0.config.vocab_size());
    let favourites = tokenizer.encode(&format!("{ORDER} \", \"}}, {{\"]}} 1 2 3")).unwrap();
    ScriptedRunner::new(&engine.0.free_masks.text_or_end, move |tokens: &[TokenId]| {
        let hash = tokens.iter().fold(seed, |hash, &token| hash.wrapping_mul(1_000_003) ^ u64::from(token));
        let (mut dice, mut logits) = (StdRng::seed_from_u64(hash), vec![-20.0; width]);
        for &token in favourites.iter().chain(&[2, 3, 4, 6, 7]) {
            logits[token as usize] = dice.random_range(0.0..4.0);
        }
        let repeat = tokens[..tokens.len() - 1].iter().position(|token| Some(token) == tokens.last());
        if let Some(at) = repeat.filter(|_| dice.random_bool(0.85)) {
            logits[tokens[at + 1] as usize] = 9.0;
        }
        logits
    })
}

#[test]
fn drafts_change_nothing_but_the_passes() {
    let (mut dice, mut passes) = (StdRng::seed_from_u64(1), [0, 0]);
    let tools = [Tool::new("order", "", &order_schema()).unwrap()];
    for round in 0..60 {
        let mut options = Options { max_tokens: dice.random_range(24..60), repairs: Some(0), ..Options::default() };
        (options.trace, options.confidence) = (dice.random_bool(0.2), round % 5 < 2 && dice.random_bool(0.2));
        let (engine, request) = match round % 5 {
            0 => (&PLAIN, Request::new(&order_schema(), ORDER)),
            1 => (&THINKING, Request::new(&order_schema(), ORDER)),
            2 => (&TAGGED, Request::text(ORDER).tools(tools.clone()).require_tool_call(true)),
            3 => (&PLAIN, Request::new(&Schema::regex("( [a-z]+)+ at [0-9]").unwrap(), ORDER)),
            _ => {
                (options.stop, options.min_tokens) = (vec!["till r".to_owned()], dice.random_range(0..20));
                (&THINKING, Request::text(ORDER))
            }
        };
        let sampling =
            Sampling::new().temperature([0.0, 1.0][round % 2]).seed(7).repetition_penalty([1.0, 1.0, 1.2][round % 3]);
        let request = request.options(options).sampling(sampling).max_thinking_tokens(dice.random_range(0..12));
        let [with, without] = [0, 1].map(|arm| {
            let mut runner = copier(engine, round as u64);
            (runner.checkpoint_interval, runner.runs_ahead) = (if round % 7 == 0 { 4 } else { 1 }, round % 4 == 0);
            let (mut results, rows) = run(engine, runner, &[request.clone().drafts(arm == 0)]);
            passes[arm] += rows.len();
            let mut record = match results.remove(0) {
                Ok(generation) => json!(generation),
                Err(error) => json!({"error": error.to_string(), "generation": error.generation()}),
            };
            forget_costs(&mut record);
            record
        });
        assert_eq!(with, without, "round {round}");
    }
    assert!(10 * passes[0] < 9 * passes[1], "{passes:?}");
}

fn forget_costs(record: &mut Value) {
    if let Value::Object(fields) = record {
        fields.retain(|name, _| name != "timing_ms" && name != "forward_passes");
        fields.values_mut().for_each(forget_costs);
    }
}
