//! Bent values, mending, confidence and loops, with the real tokens and a script in place of the weights. Each request is
//! streamed, and its pieces have to join to its result.

use serde_json::{Value, json};

use crate::runner::scripted::{PLAIN, ScriptedRunner, TAGGED};
use crate::{
    Context, Error, Escapes, Finish, Generation, OnLimit, OnOverrule, Options, Overruled, Request, Schema,
    SchemaOptions, Tool,
};

fn object(value: &Value) -> Value {
    json!({"type": "object", "properties": {"v": value}, "required": ["v"], "additionalProperties": false})
}

fn request(value: &Value) -> Request {
    let mut context = Context::new();
    if value.get("x-quote-of").is_some() {
        context = context.text("mail", "Please send the blue Kettle by Friday.");
    }
    Request::new(&SchemaOptions::new().context(context).compile(object(value)).unwrap(), "?").max_tokens(60)
}

/// The model wants the first of `values`, and failing that the next.
fn try_answer(request: &Request, values: &[&str]) -> Result<Generation, Error> {
    let scripts = Vec::from_iter(values.iter().map(|value| format!("{{\"v\": {value}}}")));
    ScriptedRunner::preferring(&PLAIN, &scripts).answer(&PLAIN, request)
}

fn answer(request: &Request, values: &[&str]) -> Generation {
    try_answer(request, values).unwrap()
}

fn listed(values: &[Overruled]) -> Vec<(&str, &str)> {
    values.iter().map(|value| (&*value.path, &*value.wanted)).collect()
}

fn order_number() -> Value {
    json!({"type": "integer", "minimum": 1000, "maximum": 9999})
}

fn date() -> Value {
    json!({"type": "string", "format": "date"})
}

fn quote() -> Value {
    json!({"type": ["string", "null"], "x-quote-of": "mail"})
}

#[test]
fn a_bent_value_is_reported_with_what_the_model_wanted() {
    for (schema, json, wanted) in [
        (order_number(), "58213", "58213"),
        (order_number(), "12", "12"),
        (json!({"type": "integer"}), "19.99", "19.99"),
        (json!({"type": "integer", "minimum": 0}), "-7", "-7"),
        (json!({"type": "number", "maximum": 5000}), "12,480", "12,480"),
        (json!({"type": "string", "maxLength": 5}), r#""Okonkwo""#, "Okonkwo"),
        (json!({"type": "string", "pattern": "^[0-9]{5}$"}), r#""4051""#, "4051"),
        (json!({"type": "array", "maxItems": 2}), "[1, 2, 3]", "[1, 2, 3]"),
        (json!({"type": "array", "items": {"type": "string"}, "maxItems": 1}), r#"["a", "b"]"#, r#"["a", "b"]"#),
        (json!({"type": "array", "items": {"type": "object"}, "maxItems": 1}), "[{}, {}]", "[{}, {}]"),
        (json!({"type": "string", "pattern": "^[a-z,]*$"}), r#""ab3""#, "ab3"),
        (json!({"type": "array", "minItems": 2}), "[1]", "[1]"),
        (json!({"type": "array", "minItems": 3}), "[1, 2]", "[1, 2]"),
        (json!({"enum": ["USD", "EUR"]}), r#""JPY""#, "JPY"),
        (json!({"type": "number"}), "null", "null"),
        (date(), r#""03/04/2024""#, "03/04/2024"),
    ] {
        for request in [request(&schema), request(&schema).mend(false), request(&schema).skip_forced(false)] {
            let generation = answer(&request, &[json]);
            assert_eq!(listed(&generation.overruled), [("/v", wanted)], "{json} became {}", generation.text);
            assert!(generation.restated.is_empty() && generation.finish == Finish::Stop, "{generation:?}");
            let quoted = json!(wanted).to_string();
            assert!(generation.warnings.iter().any(|warning| warning.contains("/v") && warning.contains(&quoted)));
        }
    }
}

#[test]
fn spelling_is_no_alarm() {
    for (schema, wanted, written) in [
        (order_number(), "4417", "4417"),
        (order_number(), " 4417", "4417"),
        (order_number(), r#""4417""#, "4417"),
        (json!({"type": "string"}), "4417", r#""4417""#),
        (json!({"type": "integer"}), "20.0", "20"),
        (json!({"enum": ["billing", "other"]}), r#""Billing""#, r#""billing""#),
    ] {
        let generation = answer(&request(&schema), &[wanted, written]);
        assert_eq!(generation.text, format!("{{\"v\": {written}}}"));
        assert!(generation.overruled.is_empty() && generation.warnings.is_empty(), "{generation:?}");
    }
}

#[test]
fn a_value_in_another_form_is_restated_unless_mending_is_off() {
    for (schema, json, right) in [
        (date(), r#""28/11/2024""#, json!("2024-11-28")),
        (json!({"type": "integer"}), "1,204,600", json!(1204600)),
        (json!({"type": ["number", "null"]}), r#""$334.50""#, json!(334.5)),
        (json!({"type": "string", "pattern": r"^\d+\.\d\d$"}), r#""$12,480.75""#, json!("12480.75")),
        (quote(), r#""Blue kettle""#, json!("blue Kettle")),
    ] {
        let mended = answer(&request(&schema), &[json]);
        assert_eq!((&mended.value["v"], listed(&mended.restated)), (&right, vec![("/v", json.trim_matches('"'))]));
        assert!(mended.overruled.is_empty() && mended.warnings.is_empty(), "{mended:?}");
        let bent = answer(&request(&schema).mend(false), &[json]);
        assert!(bent.value["v"] != right && bent.overruled.len() == 1 && bent.restated.is_empty(), "{bent:?}");
    }
}

#[test]
fn a_quote_that_the_model_made_up_becomes_null_and_is_reported() {
    let made_up = answer(&request(&quote()), &[r#""Monday morning""#]);
    assert_eq!((&made_up.value["v"], listed(&made_up.overruled)), (&Value::Null, vec![("/v", "Monday morning")]));
    // One that has a word of the text is only reported, and so is any without mending.
    for (request, wanted) in
        [(request(&quote()), r#""blue teapot""#), (request(&quote()).mend(false), r#""Monday morning""#)]
    {
        let kept = answer(&request, &[wanted]);
        assert!(kept.value["v"].is_string() && kept.overruled.len() == 1, "{kept:?}");
    }
}

#[test]
fn a_bent_value_can_be_made_null_or_an_error() {
    let nullable = json!({"anyOf": [order_number(), {"type": "null"}]});
    assert_eq!(answer(&request(&nullable), &["58213"]).value["v"], 5821);
    let nulled = answer(&request(&nullable).on_overrule(OnOverrule::Null), &["58213"]);
    assert_eq!((&nulled.value["v"], listed(&nulled.overruled)), (&Value::Null, vec![("/v", "58213")]));
    let kept = answer(&request(&order_number()).on_overrule(OnOverrule::Null), &["58213"]);
    assert_eq!((&kept.value["v"], kept.overruled.len()), (&json!(5821), 1));

    let strict = request(&order_number()).on_overrule(OnOverrule::Error);
    let Err(Error::Rejected(rejected)) = try_answer(&strict, &["58213"]) else { panic!() };
    assert_eq!((rejected.attempts, &*rejected.errors[0].path, &*rejected.errors[0].keyword), (2, "/v", "overruled"));
    assert_eq!(answer(&strict, &["4417"]).attempts, 1);
}

#[test]
fn a_bare_scalar_is_written_in_an_object_and_unwrapped() {
    for (schema, json, text, overruled) in [
        (json!({"type": "boolean"}), "false", "false", vec![]),
        (json!({"enum": ["a}", "b"]}), r#""a}""#, r#""a}""#, vec![]),
        (json!({"type": "integer"}), "8", "8", vec![]),
        (order_number(), "58213", "5821", vec![("", "58213")]),
        (date(), r#""28/11/2024""#, r#""2024-11-28""#, vec![]),
    ] {
        let request = Request::new(&Schema::new(schema).unwrap(), "?");
        let runner = ScriptedRunner::preferring(&PLAIN, &[format!("{{\"answer\": {json}}}")]);
        let generation = runner.answer(&PLAIN, &request).unwrap();
        assert_eq!((&*generation.text, listed(&generation.overruled)), (text, overruled));
    }
}

fn call(schema: &Value, json: &str, change: impl Fn(&mut Options)) -> Result<Generation, Error> {
    let mut options = Options::default();
    change(&mut options);
    let tool = Tool::new("pay", "", &Schema::new(object(schema)).unwrap()).unwrap();
    let script = format!("‹\n{{\"name\": \"pay\", \"arguments\": {{\"v\": {json}}}}}\n›");
    let request = Request::text("?").tools([tool]).parallel_tool_calls(false).options(options);
    ScriptedRunner::preferring(&TAGGED, &[script]).answer(&TAGGED, &request)
}

#[test]
fn a_call_with_a_bent_number_or_text_is_withheld_and_never_nulled() {
    let amount = json!({"type": ["integer", "null"], "maximum": 5000});
    for on_overrule in [OnOverrule::Warn, OnOverrule::Null] {
        for (schema, json) in [(&amount, "12480"), (&json!({"type": "string", "maxLength": 5}), r#""/srv/app/old""#)] {
            let error = call(schema, json, |options| options.on_overrule = on_overrule).unwrap_err();
            let record = error.generation().unwrap();
            assert!(record.tool_calls.is_empty() && record.attempts == 2, "{record:?}");
            assert!(error.to_string().contains("withheld") && error.to_string().contains(json.trim_matches('"')));
        }
    }
    let delivered = call(&amount, "12480", |options| options.withhold_calls = false).unwrap();
    assert_eq!((&delivered.tool_calls[0].arguments["v"], delivered.overruled[0].call), (&json!(1248), Some(0)));
}

#[test]
fn a_call_is_mended_and_a_forced_choice_in_it_is_only_reported() {
    let mended = call(&date(), r#""28/11/2024""#, |_| {}).unwrap();
    assert_eq!((&mended.tool_calls[0].arguments["v"], mended.restated.len()), (&json!("2024-11-28"), 1));
    let chosen = call(&json!({"enum": ["USD", "EUR"]}), r#""JPY""#, |_| {}).unwrap();
    assert_eq!((chosen.tool_calls.len(), listed(&chosen.overruled)), (1, vec![("/v", "JPY")]));
}

#[test]
fn only_the_escapes_that_json_needs_are_written() {
    let (text, scripts) = (json!({"type": "string"}), [r#""\u0030é\u0001\n""#, r#""0é\u0001\n""#]);
    let needed = answer(&request(&text), &scripts);
    assert_eq!((&*needed.text, needed.overruled.len()), (r#"{"v": "0é\u0001\n"}"#, 0));
    let any = request(&text).options(Options { escapes: Escapes::Any, ..Options::default() });
    assert_eq!(answer(&any, &scripts).text, r#"{"v": "\u0030é\u0001\n"}"#);
}

#[test]
fn confidence_is_the_models_probability_and_changes_nothing() {
    let model = || {
        ScriptedRunner::scoring(&PLAIN, |_, written, token| match (written, token) {
            ([.., b':'], b" \"") => 40.0,
            ([.., b' ', b'"'], b"red") => 40.0,
            ([.., b' ', b'"'], b"blue") => 40.0 - 3f32.ln(),
            _ => 0.0,
        })
    };
    let colour = request(&json!({"enum": ["red", "blue", "green"]}));
    let (plain, scored) = (model().answer(&PLAIN, &colour), model().answer(&PLAIN, &colour.confidence(true)));
    let (plain, scored) = (plain.unwrap(), scored.unwrap());
    assert_eq!((&plain.text, plain.confidence), (&scored.text, None));
    let runner_up = &scored.runners_up.as_ref().unwrap()["/v"][0];
    assert!((scored.confidence.as_ref().unwrap()["/v"] - 0.75).abs() < 0.01, "{scored:?}");
    assert!(runner_up.value == "blue" && (runner_up.probability - 0.25).abs() < 0.01, "{scored:?}");

    let bent = answer(&request(&order_number()).confidence(true), &["58213"]);
    assert!(bent.confidence.unwrap()["/v"] < 0.01);
}

fn zeros(count: usize) -> String {
    format!("[{}]", vec!["0"; count].join(", "))
}

#[test]
fn a_loop_that_would_run_to_the_limit_is_ended_early() {
    let (endless, list) = (zeros(400), request(&json!({"type": "array"})).max_tokens(200));
    let stopped = answer(&list, &[&endless]);
    assert!(stopped.finish == Finish::Length && stopped.usage.completion_tokens < 70, "{stopped:?}");
    assert!(stopped.usage.forward_passes < 70 && stopped.warnings[0].contains("loop"), "{stopped:?}");
    assert!(matches!(try_answer(&list.clone().on_limit(OnLimit::Cut), &[&endless]), Err(Error::TokenLimit(_))));

    let unwatched =
        answer(&list.options(Options { max_tokens: 200, stop_loops: false, ..Options::default() }), &[&endless]);
    assert!(unwatched.usage.completion_tokens > 190 && unwatched.warnings.is_empty(), "{unwatched:?}");
}

#[test]
fn repetition_that_ends_is_left_alone() {
    let lines = format!("[{}]", [r#"{"item": "bolt", "price": 2}"#; 12].join(", "));
    for (schema, json) in [
        (json!({"type": "array"}), zeros(50)),
        (json!({"type": "array"}), lines),
        (json!({"type": "array", "minItems": 60, "maxItems": 60}), zeros(60)),
    ] {
        let generation = answer(&request(&schema).max_tokens(250), &[&json]);
        assert_eq!((generation.text, generation.finish), (format!("{{\"v\": {json}}}"), Finish::Stop));
    }
}

#[test]
fn a_call_is_never_closed_for_a_loop() {
    let error = call(&json!({"type": "array"}), &zeros(400), |options| options.max_tokens = 200).unwrap_err();
    assert!(matches!(&error, Error::TokenLimit(record) if record.tool_calls.is_empty()), "{error:?}");
}

#[test]
fn a_bare_array_is_unwrapped_with_its_pointers_at_any_limit() {
    let schema = Schema::new(json!({"type": "array", "items": object(&order_number())})).unwrap();
    let script = [r#"{"answer": [{"v": 4417}, {"v": 58213}]}"#];
    let run = |request: Request| ScriptedRunner::preferring(&PLAIN, &script).answer(&PLAIN, &request).unwrap();
    let whole = run(Request::new(&schema, "?").confidence(true));
    assert_eq!((&*whole.text, whole.finish), (r#"[{"v": 4417}, {"v": 5821}]"#, Finish::Stop));
    assert_eq!(listed(&whole.overruled), [("/1/v", "58213")]);
    assert_eq!(Vec::from_iter(whole.confidence.unwrap().into_keys()), ["/0/v", "/1/v"]);
    for limit in 14..whole.usage.completion_tokens {
        let closed = run(Request::new(&schema, "?").max_tokens(limit).trace(true));
        assert!(closed.finish == Finish::Length && closed.usage.completion_tokens <= limit, "{closed:?}");
        assert!(closed.steered.iter().all(|pointer| closed.value.pointer(pointer).is_some()), "{closed:?}");
        assert_eq!(String::from_iter(closed.trace.unwrap().steps.iter().map(|step| &*step.text)), closed.text);
    }
}

#[test]
fn a_copy_of_the_schema_is_no_alarm_and_hides_no_bent_value() {
    let echo = r#"{"type": "integer"}"#;
    assert_eq!(answer(&request(&order_number()), &[echo, "4417"]).overruled, []);
    assert_eq!(listed(&answer(&request(&order_number()), &[echo, "58213"]).overruled), [("/v", "58213")]);
}

#[test]
fn nothing_is_mended_into_a_value_that_may_mean_something_else() {
    let tags = json!({"type": "array", "items": {"type": "string"}, "uniqueItems": true});
    let digits = json!({"type": "string", "pattern": "^[0-9]{8}$"});
    for (schema, json, expected) in
        [(tags, r#"["red", "red"]"#, ("/v/1", "red")), (digits, r#""28/11/2024""#, ("/v", "28/11/2024"))]
    {
        let generation = answer(&request(&schema), &[json]);
        assert!(listed(&generation.overruled).contains(&expected) && generation.restated.is_empty(), "{generation:?}");
    }
}

#[test]
fn a_null_in_an_array_leaves_the_other_items_and_has_a_low_confidence() {
    let orders = json!({"type": "array", "items": {"anyOf": [order_number(), {"type": "null"}]}});
    let request = request(&orders).on_overrule(OnOverrule::Null).confidence(true);
    let scripts = ["[4417, 58213, 2210, 77777]", "[4417, 5821, 2210, 77777]", "[4417, 5821, 2210, 7777]"];
    let generation = answer(&request, &scripts);
    assert_eq!(generation.value["v"], json!([4417, null, 2210, null]));
    assert_eq!(listed(&generation.overruled), [("/v/1", "58213"), ("/v/3", "77777")]);
    assert_eq!(Vec::from_iter(generation.confidence.unwrap().values().map(|&p| p > 0.5)), [true, false, true, false]);
}
