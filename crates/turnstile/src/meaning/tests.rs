use proptest::prelude::*;
use serde_json::{Value, json};
use turnstile_mask::{Grammar, LeadingSpace, Schema, Style, Vocab};

use super::*;

fn fit(schema: &Value, wanted: &str) -> Option<String> {
    let tokens = Vec::from_iter((0..=255).map(|byte| vec![byte]).chain([Vec::new()]));
    let vocab = Vocab::new(tokens, &[256], LeadingSpace::Kept).unwrap();
    let grammar = Grammar::new(&Schema::new(schema.clone()).unwrap(), &vocab, Style::default()).unwrap();
    Wanted::read(wanted.as_bytes(), true).fit(&mut Trial::new(grammar.matcher(), &vocab)).map(|fit| fit.json)
}

/// Each case is what was wanted, and then the value that means it, if one does.
fn check(schema: Value, cases: &[&str]) {
    for case in cases {
        let (wanted, expected) = case.split_once(" -> ").map_or((*case, None), |(wanted, json)| (wanted, Some(json)));
        assert_eq!(fit(&schema, wanted).as_deref(), expected, "{wanted} under {schema}");
    }
}

fn pattern(pattern: &str) -> Value {
    json!({"type": "string", "pattern": pattern})
}

#[test]
fn a_date_is_mended_only_if_it_has_one_reading() {
    for schema in [json!({"type": "string", "format": "date"}), pattern(r"^\d{4}-\d\d-\d\d$")] {
        let cases = [
            r#""28/11/2024" -> "2024-11-28""#,
            r#""11/28/2024" -> "2024-11-28""#,
            r#""5.5.2024" -> "2024-05-05""#,
            r#""2024/3/4" -> "2024-03-04""#,
            r#""20240304" -> "2024-03-04""#,
            r#""12 March 2024" -> "2024-03-12""#,
            r#""Tuesday, Sept. 3rd, 2024" -> "2024-09-03""#,
            r#""2024-03-12T00:00:00" -> "2024-03-12""#,
            r#""03/04/2024""#,
            r#""28/11/24""#,
            r#""March 2024""#,
            r#""2024-03-12 14:30""#,
            r#""before 28/11/2024""#,
        ];
        check(schema, &cases);
    }
    check(json!({"type": "string", "format": "date"}), &[r#""31/02/2024""#, r#""2024-13-01""#]);
    check(pattern(r"^\d\d/\d\d/\d{4}$"), &[r#""28-11-2024" -> "28/11/2024""#, r#""2024-11-28""#, r#""3 May 2024""#]);
    let times =
        [r#""3:05 PM" -> "15:05""#, r#""12am" -> "00:00""#, r#""9:30:00" -> "09:30""#, r#""25:10""#, r#""9:30:15""#];
    check(pattern(r"^([01]\d|2[0-3]):[0-5]\d$"), &times);
    check(json!({"type": "string", "format": "time"}), &[r#""14:30""#]);
}

#[test]
fn an_amount_keeps_its_value() {
    let cases = [
        "12,480 -> 12480",
        r#""4417" -> 4417"#,
        r##""#4417" -> 4417"##,
        r#""$334.00" -> 334"#,
        r#""1.234.567 EUR" -> 1234567"#,
        r#""-$5" -> -5"#,
        r#""eight" -> 8"#,
        r#""N/A" -> null"#,
        "[7] -> 7",
        "19.99",
        "1.234",
        "1.000",
        r#""3 million""#,
        r#""5k""#,
        r#""<5""#,
        r#""(500)""#,
        r#""10-15""#,
        r#""28/11/2024""#,
        r#""1,23,4""#,
    ];
    check(json!({"type": ["integer", "null"]}), &cases);
    check(json!({"type": "number"}), &[r#""1.234,56 €" -> 1234.56"#, r#""19,99" -> 19.99"#, r#""€1.234""#, r#"".5""#]);
    let cases =
        [r#""$12,480.75" -> "12480.75""#, r#"1999 -> "1999.00""#, r#""12.5" -> "12.50""#, r#""12.345""#, r#""3/40""#];
    check(pattern(r"^\d+\.\d\d$"), &cases);
    check(pattern(r"^\d{4}$"), &[r#""19.99""#, r#""10-15""#, r#""123""#, r#""12345""#]);
    check(pattern(r"^\d{2}$"), &[r#""0012""#, r#""12 kg""#]);
    check(json!({"type": "integer", "minimum": 1000, "maximum": 9999}), &["58213", "12", "null"]);
}

#[test]
fn codes_and_labels_change_only_in_case_and_separators() {
    let cases = [r#""(555) 123 4567" -> "555-123-4567""#, r#""5551234567" -> "555-123-4567""#, r#""123-4567""#];
    check(pattern(r"^\d{3}-\d{3}-\d{4}$"), &cases);
    check(pattern(r"^[A-Z]{2}-\d{4}$"), &[r#""ab 1234" -> "AB-1234""#, r#""ab1234" -> "AB-1234""#, r#""ABC-1234""#]);
    check(pattern(r"^ORD-\d{4}$"), &[r#""4417" -> "ORD-4417""#, r#""INV-4417""#]);
    let labels = json!({"enum": ["card_arrival", "category", "C", "A", "yes"]});
    check(labels, &[r#""Card Arrival" -> "card_arrival""#, r#"true -> "yes""#, r#""cat""#, r#""C++""#, r#""A-""#]);
    check(
        json!({"type": "string", "maxLength": 7}),
        &[r#""New York""#, r#""Caf\u00e9" -> "Café""#, "\"a\nb\" -> \"a\\nb\""],
    );
    check(json!({"type": "string", "format": "uri"}), &[r#""www.x1.com""#]);
    check(json!({"type": "boolean"}), &[r#""No" -> false"#, "True -> true", r#""maybe""#]);
}

#[test]
fn mere_spelling_is_told_from_a_change() {
    for (wanted, written, is_same) in [
        (r#"" Billing""#, json!("billing"), true),
        (r#""12.50""#, json!(12.5), true),
        (r#""red, green""#, json!(["red", "green"]), true),
        (r#""none""#, json!([]), true),
        ("19.99", json!(1999), false),
        ("1.000", json!(1), false),
        ("null", json!(0), false),
        (r#"["a", "b", "c"]"#, json!(["a", "b"]), false),
    ] {
        assert_eq!(Wanted::read(wanted.as_bytes(), true).is_spelled_by(&written), is_same, "{wanted}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn mending_neither_loses_a_digit_nor_makes_one_up(
        text in "[0-9 ,./:$a-cé\\\\-]{0,14}",
        regex in prop::sample::select(vec![r"^\d+$", r"^\d+\.\d\d$", r"^\d{4}-\d\d-\d\d$", r"^[A-C]+(-\d{1,3})+$"]),
    ) {
        let digits = |text: &str| {
            let mut digits = Vec::from_iter(text.bytes().filter(|byte| (b'1'..=b'9').contains(byte)));
            digits.sort_unstable();
            digits
        };
        if let Some(json) = fit(&pattern(regex), &Value::from(&*text).to_string()) {
            prop_assert_eq!(digits(&json), digits(&text));
        }
    }
}
