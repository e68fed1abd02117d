//! What a row costs when it shares a long list or text with other rows, and has a text of its own. It counts every
//! allocation, so it is a test program of its own, with one test.

use std::alloc::System;

use serde_json::{Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use turnstile_check::DoorCheck;
use turnstile_mask::{Context, Grammar, LeadingSpace, Limits, Schema, Style, Vocab};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const ENTRIES: usize = 50_000;

/// The ways in which a field can use the shared contents. A row's `number` makes its schema its own.
fn fields(number: usize) -> Vec<Value> {
    let listed = json!({"type": "string", "x-one-of": "lines"});
    vec![
        json!({"type": "string", "x-one-of": "codes", "description": format!("Row {number}")}),
        json!({"type": "string", "x-one-of": "array"}),
        json!({"type": ["string", "null"], "x-one-of": "lines"}),
        json!({"anyOf": [listed, {"type": "null"}]}),
        json!({"oneOf": [listed, {"const": "none"}]}),
        json!({"oneOf": [listed, {"type": "string", "x-one-of": "others"}]}),
        json!({"anyOf": [{"type": "string", "x-one-of": "lines", "maxLength": 8}, {"enum": ["none", "other"]}]}),
        json!({"type": "array", "items": listed, "minItems": 2, "uniqueItems": true}),
        json!({"type": "array", "prefixItems": [listed, listed], "items": false, "minItems": 2}),
        json!({"type": "string", "x-one-of": "lines", "maxLength": 40 + number}),
        json!({"type": "string", "x-one-of": "lines", "minLength": 7, "pattern": "1$", "not": {"const": "SKU-101"}}),
        json!({"type": "string", "x-one-of": "lines", "format": "hostname"}),
        json!({"type": "string", "x-one-of": "lines", "enum": ["SKU-0", format!("SKU-{number}")]}),
        json!({"allOf": [listed, {"x-one-of": "codes"}]}),
        json!({"type": "string", "x-quote-of": "lines", "maxLength": 20}),
        json!({"type": "string", "x-quote-of": "lines", "pattern": "^SKU-[0-9]+$"}),
    ]
}

/// The bytes that it takes to compile a row's schema, write a document and check it.
fn bytes_for_row(number: usize, field: &Value, shared: &Context, vocab: &Vocab) -> usize {
    let region = Region::new(ALLOCATOR);
    let context = shared.clone().text("email", format!("Please send {number} hex bolts."));
    let properties = json!({"quote": {"type": "string", "x-quote-of": "email"}, "field": field});
    let json = json!({"type": "object", "properties": properties, "required": ["quote", "field"]});
    let schema = Schema::grounded(json.clone(), &context, &Limits::default()).unwrap();
    let (grammar, door) = (Grammar::new(&schema, vocab, Style::default()), DoorCheck::grounded(&json, &context));
    let (grammar, door) = (grammar.unwrap(), door.unwrap());
    // Some walk of these takes each branch.
    for seed in 0..if number == 0 { 16 } else { 1 } {
        door.check(&grammar.sample(200, seed).unwrap()).unwrap();
    }
    region.change().bytes_allocated
}

#[test]
fn after_the_first_row_no_row_allocates_in_proportion_to_what_they_share() {
    let tokens = (0..=255).map(|byte| vec![byte]).chain([vec![]]).collect();
    let vocab = Vocab::new(tokens, &[256], LeadingSpace::Kept).unwrap();
    let context_of = |entries: usize| {
        let codes = Vec::from_iter((0..entries).map(|number| format!("SKU-{number}")));
        Context::new()
            .text("lines", codes.join("\n"))
            .text("array", json!(codes).to_string())
            .list("others", codes.iter().map(|code| code.to_lowercase()))
            .list("codes", codes)
    };
    let contexts = [context_of(1000), context_of(ENTRIES)];
    for (first, second) in fields(0).iter().zip(fields(1)) {
        let [short, long] = contexts.each_ref().map(|shared| {
            bytes_for_row(0, first, shared, &vocab);
            bytes_for_row(1, &second, shared, &vocab)
        });
        assert!(long < short + ENTRIES, "{second} takes {short} bytes with a short list, and {long} with a long one");
    }
}
