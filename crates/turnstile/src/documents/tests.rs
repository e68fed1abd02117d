//! Rows and long texts, with the real tokens and a script in place of the weights.

use serde_json::json;

use super::*;
use crate::runner::scripted::{PLAIN, ScriptedRunner};
use crate::source::Source;
use crate::{SchemaOptions, Span};

fn object(fields: Value) -> Value {
    json!({"type": "object", "required": Vec::from_iter(fields.as_object().unwrap().keys()), "properties": fields})
}

fn cells(text: &str) -> Cells {
    Cells::from_iter([("text".to_owned(), text.into())])
}

fn recipe(schema: &Value) -> Recipe {
    let source = Source::Schema(schema.to_string());
    Recipe::new(source, SchemaOptions::new(), None, (&["text".to_owned()], &[]), Request::chat([])).unwrap()
}

/// The model answers each chunk with what `read` makes of it.
fn answer(recipe: Recipe, text: &str, read: impl Fn(&str) -> Value) -> Result<Generation, Error> {
    let document = Arc::new(recipe).document(&PLAIN, cells(text), Options::default())?;
    let of_chunk = |index| {
        let request = document.request(index).unwrap();
        let script = turnstile_model::spaced_json(&read(request.messages[0].text()));
        ScriptedRunner::reciting(&PLAIN, &script).answer_once(&PLAIN, &request).unwrap()
    };
    let answers = (0..document.requests()).map(of_chunk).collect();
    document.finish(answers)
}

fn cut(text: &str, span: &Span) -> String {
    text.chars().take(span.end).skip(span.start).collect()
}

/// The passages between `«` and `»`.
fn planted(text: &str) -> Vec<&str> {
    text.split('«').skip(1).filter_map(|rest| Some(rest.split_once('»')?.0)).collect()
}

#[test]
fn in_ten_times_the_context_every_planted_item_comes_out_once_with_its_span() {
    let names = ["hex bolt", "шайба плоская", "六角ナット", "مفتاح ربط", "🔩 café rivet"];
    let fillers = [
        "The depot stays open late. ",
        "Склад работает. ",
        "倉庫は開いています。",
        "Ask at the desk.\n",
        "No change.\n\n",
    ];
    let (mut text, mut expected) = (String::new(), Vec::new());
    for index in 0..50 {
        text.extend(
            (0..260 + index * 7 % 23).map(|at| fillers[(at * at + index) % if index % 4 == 0 { 3 } else { 5 }]),
        );
        // Some neighbours are equal, and have to stay two.
        let number = if index % 10 == 1 { index - 1 } else { index };
        let name = format!("{} {number}", names[number % names.len()]);
        expected.push((name.clone(), text.chars().count() + 1));
        text += &format!("«{name}» ");
    }
    assert!(PLAIN.0.tokenizer.encode(&text).unwrap().len() > 10 * PLAIN.0.config.context());

    let item = object(json!({"name": {"type": "string", "x-quote-of": "text", "x-whole-words": true}}));
    let schema = object(json!({"items": {"type": "array", "items": item}}));
    let read = |chunk: &str| json!({"items": Vec::from_iter(planted(chunk).iter().map(|name| json!({"name": name})))});
    let merged = answer(recipe(&schema), &text, read).unwrap();
    let spans = merged.spans.as_ref().unwrap();
    let found = Vec::from_iter((0..spans.len()).map(|index| &spans[&format!("/items/{index}/name")]));
    assert_eq!(Vec::from_iter(found.iter().map(|span| (cut(&text, span), span.start))), expected);
    assert_eq!(merged.value, read(&text));
    assert!(merged.conflicts.is_empty() && merged.warnings.is_empty(), "{:?}", merged.warnings);
    let twice = merged.chunks.iter().map(|chunk| planted(&cut(&text, chunk)).len()).sum::<usize>() - expected.len();
    assert!(twice >= 2 && merged.chunks.windows(2).all(|pair| pair[1].start < pair[0].end), "{twice}");
}

fn lines(count: usize) -> String {
    (0..count)
        .map(|index| format!("Line {index} of the list holds «part {}» and little else.\n", index / 2 * 2))
        .collect()
}

#[test]
fn items_without_quotes_lose_only_the_repeats_of_the_overlap() {
    let schema = object(json!({"parts": {"type": "array", "items": {"type": "string"}}}));
    let (text, read) = (lines(30), |chunk: &str| json!({"parts": planted(chunk)}));
    let merged = answer(recipe(&schema).chunk_tokens(Some(120)).unwrap(), &text, read).unwrap();
    let count = |name: &str| merged.value["parts"].as_array().unwrap().iter().filter(|part| *part == name).count();
    assert!(merged.chunks.len() > 3 && planted(&text).iter().all(|name| count(name) == 2), "{}", merged.text);
}

#[test]
fn values_that_conflict_or_break_the_schema_together_are_reported_and_the_document_is_valid() {
    let (text, list) = (format!("Total: 412\n{}", lines(20)), json!({"type": "array", "items": {"type": "string"}}));
    let with = |keyword: &str, value: Value| {
        Value::from_iter(list.as_object().unwrap().clone().into_iter().chain([(keyword.to_owned(), value)]))
    };
    let schema = object(json!({
        "total": {"type": ["integer", "null"]}, "same": {"type": ["string", "null"]},
        "kinds": with("uniqueItems", true.into()), "few": with("maxItems", 3.into()),
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": false},
    }));
    let read = |chunk: &str| {
        let (is_first, part) = (chunk.starts_with("Total"), planted(chunk)[0]);
        let (total, same) = if is_first { (412, None) } else { (999, Some("x")) };
        json!({"total": total, "same": same, "kinds": ["line"], "few": [part], "pair": [part]})
    };
    let merged = answer(recipe(&schema).chunk_tokens(Some(70)).unwrap(), &text, read).unwrap();
    let Generation { value, conflicts, warnings, spans, .. } = &merged;
    assert_eq!((&value["total"], &value["same"], &value["kinds"]), (&json!(412), &json!("x"), &json!(["line"])));
    assert_eq!(Vec::from_iter(conflicts.iter().map(|it| &*it.path)), ["/total", "/few", "/pair"]);
    assert_eq!(conflicts[0].values, [412, 999]);
    assert!(value["few"].as_array().unwrap().len() == 3 && conflicts[1].values[1].as_array().unwrap().len() > 3);
    assert!(warnings.len() == 3 && cut(&text, &spans.as_ref().unwrap()["/total"]) == "412", "{warnings:?}");
}

#[test]
fn chunks_cover_any_text_within_their_size_and_end_at_breaks() {
    let count = |text: &str| Ok(text.chars().count().div_ceil(3));
    for (text, ending) in
        [(lines(60), "\n"), ("One more sentence. ".repeat(200), ". "), ("語".repeat(2000), "語"), ("x".repeat(40), "x")]
    {
        let chunks = split::chunks(&text, 100, count).unwrap();
        assert!(chunks[0].start == 0 && chunks[chunks.len() - 1].end == text.len());
        assert!(
            chunks.windows(2).all(|pair| pair[0].start < pair[1].start && pair[1].start < pair[0].end),
            "{chunks:?}"
        );
        assert!(
            chunks
                .iter()
                .map(|bytes| &text[bytes.clone()])
                .all(|chunk| count(chunk).unwrap() <= 100 && chunk.ends_with(ending))
        );
    }
}

#[test]
fn an_empty_text_gives_nulls_where_the_schema_allows_them() {
    let quote = json!({"type": ["string", "null"], "x-quote-of": "text"});
    let schema =
        object(json!({"who": quote, "tags": {"type": "array"}, "at": object(json!({"n": {"enum": [1, null]}}))}));
    let ask = |schema: &Value| answer(recipe(schema), " \n", |_| unreachable!());
    assert_eq!(ask(&schema).unwrap().value, json!({"who": null, "tags": [], "at": {"n": null}}));
    assert!(ask(&object(json!({"n": {"type": "integer"}}))).unwrap_err().to_string().contains("its text is empty"));
    let optional = json!({"at": object(json!({"city": {"type": "string"}})), "tags": {"type": "array", "minItems": 1}, "who": quote});
    assert_eq!(ask(&json!({"type": "object", "properties": optional})).unwrap().value, json!({"who": null}));
    assert!(
        ask(&json!({"anyOf": [object(json!({"n": {"type": "integer"}})), {"type": "null"}]})).unwrap().value.is_null()
    );

    let columns = ["text".to_owned(), "note".to_owned()];
    let source = Source::Schema(object(json!({"who": quote})).to_string());
    let recipe =
        Recipe::new(source, SchemaOptions::new(), Some("{{ note }}"), (&columns, &[]), Request::chat([])).unwrap();
    let request =
        recipe.request(json!({"text": "", "note": "Ask Ada."}).as_object().unwrap(), &Options::default()).unwrap();
    assert_eq!(
        ScriptedRunner::following(&PLAIN, &[r#"{"who": "Ada"}"#]).answer_once(&PLAIN, &request).unwrap().value,
        json!({"who": null})
    );
}

#[test]
fn a_template_names_its_columns_and_a_cell_stays_text() {
    let columns = ["id", "Order text", "row count", "n"].map(String::from);
    let cells = json!({"Order text": "{{ n }} <b>", "n": 2, "id": null});
    let template = Template::new(
        r#"Per row: {{ row["Order text"] }} {{ n + 1 }}{{ row.id }}{% for i in range(1) %}.{% endfor %}"#,
        &columns,
    )
    .unwrap();
    assert_eq!(template.columns(), ["id", "Order text", "n"]);
    assert_eq!(template.render(cells.as_object().unwrap()).unwrap(), "Per row: {{ n }} <b> 3.");
    for (source, expected) in [
        ("{{ row['Order text'][:4] }}", "{{ n"),
        ("{% set n = n + 1 %}{{ n }}{{ id[:2].strip() }}", "3"),
        ("{% for name, cell in row.items() %}{{ name[0] }}{% endfor %}", "iOrn"),
    ] {
        assert_eq!(Template::new(source, &columns).unwrap().render(cells.as_object().unwrap()).unwrap(), expected);
    }
    for (source, words) in
        [("{{ body }}", "column \"body\""), ("{{ row['order'] }}", "column \"order\""), ("{{ Order text }}", "syntax")]
    {
        assert!(Template::new(source, &columns).err().unwrap().to_string().contains(words), "{source}");
    }
}

#[test]
fn a_document_is_flattened_with_a_row_for_each_item_and_its_own_doubts() {
    let item = object(json!({"name": {"type": "string"}, "n": {"type": "integer"}}));
    let mut schema = object(
        json!({"name": {"type": "string"}, "at": {"$ref": "#/$defs/at"}, "items": {"type": "array", "items": item}}),
    );
    schema["$defs"] = json!({"at": {"anyOf": [object(json!({"city": {"type": "string"}})), {"type": "null"}]}});
    let value =
        json!({"name": "A", "at": {"city": "Oslo", "zip": 1}, "items": [{"name": "x", "n": 1}, {"name": "y", "n": 2}]});
    let remarks = serde_json::from_value(json!({"value": value, "overruled": [{"path": "/items/1/n"}]})).unwrap();
    let table = |explode| {
        let mut layout = Layout::new(&schema, explode).unwrap();
        layout.widen(&value);
        (layout.header(&["name".to_owned()]).join(" "), json!(layout.rows(&remarks)))
    };
    let (header, rows) = table(Some("items"));
    assert_eq!(header, "answer.name at.city at.zip items.name items.n _status _doubts _error");
    assert_eq!(
        rows,
        json!([
            ["A", "Oslo", 1, "x", 1, "ok", null, null],
            ["A", "Oslo", 1, "y", 2, "doubtful", "items.n (overruled)", null]
        ])
    );
    assert_eq!(
        table(None).1,
        json!([["A", "Oslo", 1, value["items"].to_string(), "doubtful", "items.1.n (overruled)", null]])
    );
    assert!(Layout::new(&schema, Some("at")).err().unwrap().to_string().contains("only items"));
}
