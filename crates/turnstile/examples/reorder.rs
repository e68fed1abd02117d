//! Asks a model for a reorder decision, streams it, and reads a field with no further checks.
//!
//! `cargo run --release -p turnstile --example reorder [MODEL]`

use std::io::Write;
use std::ops::ControlFlow;

use serde_json::json;
use turnstile::{DEFAULT_MODEL, Engine, Request, Schema};

fn main() -> Result<(), turnstile::Error> {
    // Keys are written in this order, so the model gives its reason before it decides.
    let schema = Schema::new(json!({
        "type": "object",
        "properties": {
            "reason": {"type": "string", "maxLength": 200},
            "outcome": {"enum": ["reorder", "hold", "escalate"]},
            "quantity": {"type": "integer", "minimum": 0, "maximum": 5000}
        },
        "required": ["reason", "outcome", "quantity"],
        "additionalProperties": false
    }))?;
    let engine = Engine::load(std::env::args().nth(1).as_deref().unwrap_or(DEFAULT_MODEL))?;

    let request = Request::new(&schema, "We have 12 bolts left and sell 40 a week. Should we reorder, and how many?");
    let decision = engine.generate_streaming(&request, |text| {
        let mut stdout = std::io::stdout();
        match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    })?;

    println!("\nDecision: {} ({} units)", decision.value["outcome"], decision.value["quantity"]);
    Ok(())
}
