//! Typed answers and quotes, from the real model.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use turnstile::internal::{Replay, Tokenizer};
use turnstile::{
    Context, DoorCheck, Engine, Error, Finish, OnLimit, Request, Sampling, Schema, SchemaOptions, Style, Whitespace,
};

const MODEL: &str = "smollm2-135m";

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::load(MODEL).unwrap());

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Parcel {
    /// Where it goes.
    to: Address,
    boxes: u8,
    kilograms: f32,
    price: f64,
    insured: Option<bool>,
    #[schemars(length(min = 1, max = 2))]
    actions: Vec<Action>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Address {
    #[schemars(length(max = 12))]
    city: String,
    floor: Option<i8>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Action {
    Ship { days: u8 },
    Refund { amount: f64 },
    Hold,
}

fn keys(value: &Value) -> Vec<&str> {
    value.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_nested_type_comes_back_in_struct_order_whatever_the_prompt_asks() {
    let prompt = "Ship 9999 boxes of 2.5 kg to Oslo, floor 300, in 3 days. The price is 19.99.";
    let request = Request::new(&Schema::of::<Parcel>().unwrap(), prompt);
    for seed in 0..3 {
        let sampling = Sampling::new().temperature(seed as f32 / 2.0).seed(seed);
        let typed = ENGINE.generate_as::<Parcel>(&request.clone().sampling(sampling)).unwrap();
        let document = &typed.generation.value;
        assert_eq!(keys(document), ["to", "boxes", "kilograms", "price", "insured", "actions"]);
        assert_eq!((keys(&document["to"]), keys(&document["actions"][0])[0]), (vec!["city", "floor"], "kind"));
        // One attempt: the masks kept each number in range, and no repair did.
        assert_eq!((typed.generation.attempts, json!(typed.value.boxes)), (1, document["boxes"].clone()));
        assert!(typed.value.kilograms.is_finite() && Some(typed.value.price) == document["price"].as_f64());
    }
}

#[test]
fn a_typed_document_that_is_closed_early_is_an_error_unless_the_caller_opts_in() {
    let request = Request::new(&Schema::of::<Vec<String>>().unwrap(), "List three fruits.").max_tokens(8);
    assert!(matches!(ENGINE.generate_as::<Vec<String>>(&request), Err(Error::TokenLimit(_))));
    let closed = ENGINE.generate_as::<Vec<String>>(&request.on_limit(OnLimit::Close)).unwrap();
    assert_eq!((closed.generation.finish, json!(closed.value)), (Finish::Length, closed.generation.value));
}

#[test]
fn every_document_of_a_types_schema_is_read_as_that_type_with_nothing_dropped() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Mixed {
        wide: (i32, u32, i64, u64, usize, i16),
        letter: char,
        counts: BTreeMap<String, u16>,
        #[serde(default)]
        defaulted: u8,
        #[serde(flatten)]
        address: Address,
        tree: Tree,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    enum Tree {
        Leaf,
        Pair(Box<Tree>, Option<Box<Tree>>),
        Named { address: Address },
    }
    LazyLock::force(&ENGINE);
    let (schema, tokenizer) = (Schema::of::<Mixed>().unwrap(), Tokenizer::load(MODEL).unwrap());
    let style = Style::PERMISSIVE.with_whitespace(Whitespace::Spaced);
    let replay = Replay::new(&schema.json().to_string(), &tokenizer, style).unwrap();
    for seed in 0..100 {
        let text = replay.sample(400, seed).unwrap();
        let typed: Mixed = serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"));
        assert_eq!(json!(typed), serde_json::from_str::<Value>(&text).unwrap());
    }

    let door = DoorCheck::new(Schema::of::<(f32, i32)>().unwrap().json()).unwrap();
    assert_eq!(
        ["[1e38, -2147483648]", "[1e39, 0]", "[0, 2147483648]"].map(|text| door.check(text).is_ok()),
        [true, false, false]
    );
    assert_eq!(Schema::of::<Parcel>().unwrap().json()["properties"]["to"]["description"], "Where it goes.");
}

#[test]
fn a_map_need_not_have_every_key_and_no_range_is_wider_than_its_type() {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
    enum Size {
        Small,
        Large,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Count(#[schemars(range(max = 1000))] u8);

    let schema = Schema::of::<BTreeMap<Size, Count>>().unwrap();
    assert_eq!(
        [r#"{"Large": 255}"#, r#"{"Large": 256}"#].map(|text| schema.door_check().check(text).is_ok()),
        [true, false]
    );
}

#[test]
fn in_twenty_generations_every_quote_is_in_its_source() {
    let sources = [
        "She wrote: \"send the \\red\\ ones\", and then \"no, the blue\".",
        "Line one: 12 bolts\r\n\tline two: 4 nuts\n\nthanks",
        "六角ボルトを12本、月曜日までに送ってください。",
        "Пришлите «двенадцать» болтов 📦\nשלחו שנים עשר ברגים",
    ];
    let quote = json!({"type": "string", "x-quote-of": "mail", "minLength": 8, "maxLength": 30});
    let schema = json!({"type": "array", "items": quote, "minItems": 1, "maxItems": 2});
    let mut batch = ENGINE.batch();
    for (seed, source) in (0..20).zip(sources.iter().cycle()) {
        let schema =
            SchemaOptions::new().context(Context::new().text("mail", *source)).compile(schema.clone()).unwrap();
        let prompt = if seed % 3 == 0 { "Translate it into French." } else { "Quote what is ordered." };
        batch.add(&Request::new(&schema, prompt).sampling(Sampling::new().temperature(1.0).seed(seed))).unwrap();
    }
    let results = Vec::from_iter(std::iter::from_fn(|| batch.next_finished()));
    assert_eq!(results.len(), 20);
    for (id, result) in results {
        let quotes: Vec<String> = serde_json::from_value(result.unwrap().value).unwrap();
        assert!(quotes.iter().all(|quote| sources[id % sources.len()].contains(quote)), "{quotes:?}");
    }
}
