//! Triage of a support ticket, streamed. The order number can only be one of the customer's own.
//!
//! `cargo run --release -p turnstile --example triage [MODEL]`

use std::io::Write;
use std::ops::ControlFlow;

use serde_json::json;
use turnstile::{Context, DEFAULT_MODEL, Engine, Error, Generation, Request, SchemaOptions};

const TICKET: &str = "I was charged twice for order 4417. Please refund one of the payments.";
const ORDERS: [&str; 3] = ["ORD-3980", "ORD-4417", "ORD-4502"];

fn triage(engine: &Engine, on_text: impl FnMut(&str) -> ControlFlow<()>) -> Result<Generation, Error> {
    let schema = SchemaOptions::new().context(Context::new().list("orders", ORDERS)).compile(json!({
        "type": "object",
        "properties": {
            "summary": {"type": "string", "maxLength": 120},
            "category": {"enum": ["billing", "delivery", "technical", "other"]},
            "order": {"type": ["string", "null"], "x-one-of": "orders"},
            "wants_refund": {"type": "boolean"}
        },
        "required": ["summary", "category", "order", "wants_refund"],
        "additionalProperties": false
    }))?;
    engine.generate_streaming(&Request::new(&schema, format!("Triage this ticket: {TICKET}")), on_text)
}

fn main() -> Result<(), Error> {
    let engine = Engine::load(std::env::args().nth(1).as_deref().unwrap_or(DEFAULT_MODEL))?;
    let ticket = triage(&engine, |text| {
        let mut stdout = std::io::stdout();
        match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    })?;
    println!("\nSend order {} to the {} queue.", ticket.value["order"], ticket.value["category"]);
    Ok(())
}

#[test]
fn the_default_model_names_the_order_as_the_list_spells_it() {
    let mut streamed = String::new();
    let ticket = triage(&Engine::load(DEFAULT_MODEL).unwrap(), |text| {
        streamed.push_str(text);
        ControlFlow::Continue(())
    });
    let Generation { text, value, .. } = ticket.unwrap();
    assert_eq!((&value["order"], &streamed), (&json!("ORD-4417"), &text));
}
