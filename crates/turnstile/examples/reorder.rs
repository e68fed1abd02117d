//! A reorder decision as a Rust type, with a business rule that no schema can state.
//!
//! `cargo run --release -p turnstile --example reorder [MODEL]`

use schemars::JsonSchema;
use serde::Deserialize;
use turnstile::{DEFAULT_MODEL, Engine, Error, Request, Schema, Typed};

const SHELF_ROOM: u16 = 200;

// Fields are written in this order, so the model gives its reason before it decides.
#[derive(Debug, Deserialize, JsonSchema)]
struct Decision {
    #[schemars(length(min = 20, max = 160))]
    reason: String,
    outcome: Outcome,
    quantity: u16,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Reorder,
    Hold,
    Unknown,
}

fn decide(engine: &Engine) -> Result<Typed<Decision>, Error> {
    let prompt = "Only 12 bolts are left, which is too few, as we sell 40 a week. What should we do, and why?";
    let request =
        Request::new(&Schema::of::<Decision>()?, prompt).rule(|decision: &Decision| match decision.quantity {
            ..=SHELF_ROOM => Ok(()),
            _ => Err(format!("The shelf has room for {SHELF_ROOM}, so the quantity may not be more.")),
        });
    engine.generate_as(&request)
}

fn main() -> Result<(), Error> {
    let engine = Engine::load(std::env::args().nth(1).as_deref().unwrap_or(DEFAULT_MODEL))?;
    let Typed { value: Decision { reason, outcome, quantity }, generation, .. } = decide(&engine)?;
    println!("{outcome:?} {quantity}, in attempt {}: {reason}", generation.attempts);
    Ok(())
}

#[test]
fn the_default_model_gives_a_reason_and_then_a_decision_that_keeps_the_rule() {
    let Typed { value, generation, .. } = decide(&Engine::load(DEFAULT_MODEL).unwrap()).unwrap();
    assert!(generation.text.starts_with(r#"{"reason": ""#) && value.quantity <= SHELF_ROOM, "{generation:?}");
}
