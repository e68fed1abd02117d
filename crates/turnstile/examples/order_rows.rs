//! Order rows from a sloppy e-mail. Each starts with a quote, so it can be checked against what the customer wrote.
//!
//! `cargo run --release -p turnstile --example order_rows [MODEL]`

use schemars::JsonSchema;
use serde::Deserialize;
use turnstile::{Context, DEFAULT_MODEL, Engine, Error, Request, SchemaOptions};

const EMAIL: &str = "hi, pls send 12 hex bolts\nand a few washers. thx";
/// A small model learns more from this than from descriptions.
const WORKED_EXAMPLE: &str = concat!(
    r#"For "also 3 saws and some glue", the rows are {"rows": ["#,
    r#"{"quote": "3 saws", "product": "saws", "quantity_text": "3", "quantity": 3, "uncertain": []}, "#,
    r#"{"quote": "some glue", "product": "glue", "quantity_text": "some", "quantity": null, "uncertain": ["quantity"]}]}"#,
);

#[derive(Debug, Deserialize, JsonSchema)]
struct Order {
    #[schemars(length(min = 1, max = 3))]
    rows: Vec<Row>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Row {
    #[schemars(extend("x-quote-of" = "email"), length(max = 40))]
    quote: String,
    #[schemars(extend("x-quote-of" = "email"), length(max = 20))]
    product: String,
    #[schemars(extend("x-quote-of" = "email"), length(min = 1, max = 20))]
    quantity_text: String,
    /// Null unless the amount is an exact number.
    quantity: Option<u16>,
    /// The fields that a person should check.
    #[schemars(extend("uniqueItems" = true))]
    uncertain: Vec<Field>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Field {
    Product,
    Quantity,
}

fn rows(engine: &Engine) -> Result<Vec<Row>, Error> {
    let schema = SchemaOptions::new().context(Context::new().text("email", EMAIL)).of::<Order>()?;
    let prompt = format!("{WORKED_EXAMPLE}\n\nGive the rows for \"{EMAIL}\"");
    Ok(engine.generate_as::<Order>(&Request::new(&schema, prompt))?.value.rows)
}

fn main() -> Result<(), Error> {
    let engine = Engine::load(std::env::args().nth(1).as_deref().unwrap_or(DEFAULT_MODEL))?;
    for Row { quote, product, quantity_text, quantity, uncertain } in rows(&engine)? {
        println!("{product:?}: {quantity:?} (written {quantity_text:?}), from {quote:?}; uncertain: {uncertain:?}");
    }
    Ok(())
}

#[test]
fn the_default_model_gives_rows_whose_words_are_all_in_the_email() {
    let rows = rows(&Engine::load(DEFAULT_MODEL).unwrap()).unwrap();
    let mut words = rows.iter().flat_map(|row| [&row.quote, &row.product, &row.quantity_text]);
    assert!(!rows.is_empty() && words.all(|words| EMAIL.contains(words)), "{rows:?}");
    assert_eq!((rows[0].quantity_text.as_str(), rows[0].quantity), ("12", Some(12)));
}
