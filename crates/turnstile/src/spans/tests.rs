use serde_json::json;

use super::*;

/// Each pointer with the text from the start of its span's line, up to the span's end.
fn found(text: &str, value: Value, quoted: &[&str]) -> Vec<(String, String)> {
    let quotes = leaves(&value).into_iter().filter(|(pointer, _)| quoted.iter().any(|key| pointer.ends_with(key)));
    let quotes = Vec::from_iter(quotes.map(|(pointer, _)| (pointer, "t".to_owned())));
    let shown = |(pointer, Span { start, end, .. })| {
        let [before, own] =
            [0..start, start..end].map(|range| String::from_iter(text.chars().take(range.end).skip(range.start)));
        (pointer, format!("{}«{own}»", before.rsplit('\n').next().unwrap()))
    };
    find(&value, &quotes, &[("t", text)]).into_iter().map(shown).collect()
}

fn assert_found(found: Vec<(String, String)>, expected: &[(&str, &str)]) {
    assert_eq!(Vec::from_iter(found.iter().map(|(pointer, text)| (&**pointer, &**text))), expected);
}

#[test]
fn a_quote_that_stands_twice_gets_the_place_of_its_item_and_counts_code_points() {
    let text = "🙂 Bolts, scattered\nШайба: cat, 5 kg\nNuts: 5 kg\nNuts: 7 kg";
    let value = json!({"pet": "cat", "items": [
        {"unit": "kg", "name": "Шайба", "n": 5}, {"unit": "kg", "name": "Nuts", "n": 5}, {"unit": "kg", "name": "Nuts", "n": 7}]});
    let found = found(text, value, &["pet", "unit", "name"]);
    assert_found(
        found[..3].to_vec(),
        &[("/items/0/n", "Шайба: cat, «5»"), ("/items/0/name", "«Шайба»"), ("/items/0/unit", "Шайба: cat, 5 «kg»")],
    );
    assert_eq!(found[5].1, "Nuts: 5 «kg»");
    assert_eq!(found[8].1, "Nuts: 7 «kg»");
    assert_eq!(found[9].1, "Шайба: «cat»");
}

#[test]
fn a_quote_from_an_answer_without_masks_is_found_in_any_case_and_spacing() {
    assert_found(
        found("In der GROSSEN\n  Straße.", json!({"q": "großen strasse"}), &["q"]),
        &[("/q", "In der «GROSSEN\n  Straße»")],
    );
}

#[test]
fn a_number_or_a_date_has_a_span_only_where_that_is_certain() {
    for (text, value, expected) in [
        ("Pay $1,250.00 now", json!(1250), Some("Pay $«1,250.00»")),
        ("Summe: 1.250,5 EUR", json!(1250.5), Some("Summe: «1.250,5»")),
        ("It weighs 1.234 kg", json!(1.234), Some("It weighs «1.234»")),
        ("Down to -7 today", json!(-7), Some("Down to «-7»")),
        ("Down to -7 today", json!(7), None),
        ("Order INV-1041", json!(1041), Some("Order INV-«1041»")),
        ("12 bolts and 12 nuts", json!(12), None),
        ("120 or 3.12 or A12 or 12:30", json!(12), None),
        ("On 12 May 2026, 12 bolts", json!(12), Some("On 12 May 2026, «12»")),
        ("数量は12個", json!(12), Some("数量は«12»")),
        ("Due 14th of April, 2026.", json!("2026-04-14"), Some("Due «14th of April, 2026»")),
        ("Due Apr. 4, 2026.", json!("2026-04-04"), Some("Due «Apr. 4, 2026»")),
        ("Due 04/04/2026.", json!("2026-04-04"), Some("Due «04/04/2026»")),
        ("Due 28.11.2024", json!("2024-11-28"), Some("Due «28.11.2024»")),
        ("Sent 2024-11-28, due 28 Nov 2024", json!("2024-11-28"), None),
        ("Due tomorrow", json!("2024-11-28"), None),
    ] {
        assert_eq!(found(text, value, &[]).first().map(|(_, text)| &**text), expected, "{text}");
    }
}

#[test]
fn a_number_on_another_items_line_or_in_two_chunks_has_no_span() {
    let value = json!({"items": [{"name": "ties", "n": 32}, {"name": "gloves", "n": 32}]});
    let found = found("ties: 32\ngloves: 29", value, &["name"]);
    assert_found(found, &[("/items/0/n", "ties: «32»"), ("/items/0/name", "«ties»"), ("/items/1/name", "«gloves»")]);

    let (first, value) =
        ("Page 7, for 3 days.\nbolts 5\n", json!({"n": 7, "days": 3, "items": [{"name": "bolts", "n": 5}]}));
    let quotes = [("/items/0/name".to_owned(), "t".to_owned())];
    let mut spans = find(&value, &quotes, &[("t", first)]);
    keep_certain(&mut spans, &value, &quotes, ("t", &format!("{first}We ordered 7 nuts and 5 pins.")));
    assert_eq!(Vec::from_iter(spans.into_keys()), ["/days", "/items/0/n", "/items/0/name"]);
}
