//! Regular expressions, choices and grammars in the pipeline, with the real tokens and a script in place of the weights.

use serde_json::json;

use crate::runner::scripted::{BARE, LISTED, PLAIN, ScriptedRunner, TAGGED, THINKING};
use crate::{Engine, Error, Finish, Generation, Mode, OnLimit, OnOverrule, Request, Sampling, Schema, Tool};

const DELETE: &str = r#"start: "DELETE FROM " NAME (" WHERE " NAME " = " (NUMBER | STRING))?
NAME: /[a-z]+/
NUMBER: /[0-9]+/
STRING: /"[^"]*"/"#;

fn answer(engine: &Engine, request: &Request, scripts: &[&str]) -> Result<Generation, Error> {
    ScriptedRunner::preferring(engine, scripts).answer(engine, request)
}

fn delete() -> Schema {
    Schema::lark(DELETE).unwrap()
}

#[test]
fn the_answer_is_the_text_itself_and_forced_text_takes_no_pass() {
    let text = "DELETE FROM t WHERE id = 7";
    let [skipping, asking] =
        [true, false].map(|skips| answer(&PLAIN, &Request::new(&delete(), "?").skip_forced(skips), &[text]).unwrap());
    assert_eq!((&*skipping.text, &skipping.value, &*asking.text), (text, &json!(text), text));
    assert!(skipping.valid && skipping.warnings.is_empty(), "{skipping:?}");
    assert!(skipping.usage.forward_passes < asking.usage.forward_passes);
}

#[test]
fn no_limit_hands_over_a_text_that_the_model_did_not_end() {
    let (text, mut cut) = ("DELETE FROM t WHERE id = 789", 0);
    for limit in 1..20 {
        let request = Request::new(&delete(), "?").max_tokens(limit);
        match answer(&PLAIN, &request, &[text]) {
            Ok(generation) => assert_eq!((&*generation.text, generation.finish), (text, Finish::Stop)),
            Err(Error::TokenLimit(generation)) => {
                assert!(!generation.valid && generation.value.is_null(), "{generation:?}");
                let closed = answer(&PLAIN, &request.on_limit(OnLimit::Close), &[text]);
                match closed {
                    Ok(closed) => {
                        assert!(closed.valid && closed.finish == Finish::Length && closed.steered == [""], "{closed:?}")
                    }
                    Err(error) => assert!(matches!(error, Error::Refused(_)), "{error}"),
                }
                cut += 1;
            }
            Err(error) => assert!(matches!(error, Error::Refused(_)) && cut == 0, "{error}"),
        }
    }
    assert!(cut > 4, "{cut}");
}

#[test]
fn a_bent_text_is_reported_and_one_that_the_model_would_have_put_in_a_sentence_is_not() {
    let (postcode, label) = (Schema::regex("[0-9]{5}").unwrap(), Schema::choice(["billing", "delivery"]).unwrap());
    for (schema, scripts, is_bent) in [
        (&postcode, ["750112", "75011"], true),
        (&postcode, ["4051", "40510"], true),
        (&postcode, ["It is 75011.", "75011"], false),
        (&label, ["refund", "billing"], true),
        (&label, ["Billing", "billing"], false),
        (&label, ["It is not billing.", "billing"], true),
        (&label, ["Nobody in billing.", "billing"], true),
        (&label, ["No, it is **billing**.", "billing"], false),
        (&label, ["billing++", "billing"], true),
        (&label, ["non-billing", "billing"], true),
        (&postcode, ["75011-2210", "75011"], true),
        (&label, ["It is not delivery.", "billing"], true),
        (&postcode, ["Either 69002 or 13001.", "75011"], true),
        (&delete(), ["DELETE FROM t, u", "DELETE FROM t"], true),
        (&delete(), ["DELETE FROM t\nWHERE id = 1", "DELETE FROM t"], true),
        (&delete(), ["DELETE FROM t;", "DELETE FROM t"], false),
        (&delete(), ["```sql\nDELETE FROM t\n```", "DELETE FROM t"], false),
    ] {
        let generation = answer(&PLAIN, &Request::new(schema, "?"), &scripts).unwrap();
        assert_eq!(generation.text, scripts[1]);
        let wanted = Vec::from_iter(generation.overruled.iter().map(|value| &*value.wanted));
        assert_eq!(wanted, Vec::from_iter(is_bent.then_some(scripts[0])));
        let strict = answer(&PLAIN, &Request::new(schema, "?").on_overrule(OnOverrule::Error), &scripts);
        assert_eq!(strict.is_err(), is_bent);
    }
}

#[test]
fn the_one_code_or_label_in_what_the_model_wanted_is_written_in_the_texts_place() {
    for (schema, scripts, right) in [
        (Schema::regex("[0-9]{5}"), ["12 Rue Amelot, 75011 Paris", "12345"], "75011"),
        (Schema::regex("[0-9]+"), ["There are 42 of them.", "7"], "42"),
        (Schema::choice(["billing", "delivery"]), ["The team is Delivery.", "billing"], "delivery"),
        (Schema::choice(["Rome", "New York"]), ["It is New York.", "Rome"], "New York"),
    ] {
        let request = Request::new(&schema.unwrap(), "?");
        for (engine, start) in [(&*PLAIN, ""), (&*THINKING, "«Hmm.»\n\n")] {
            let whole = scripts.map(|script| format!("{start}{script}"));
            let mended = answer(engine, &request, &[&whole[0], &whole[1]]).unwrap();
            assert_eq!((&*mended.text, &*mended.restated[0].wanted, mended.overruled.len()), (right, scripts[0], 0));
        }
        let bent = answer(&PLAIN, &request.mend(false), &scripts).unwrap();
        assert_eq!((&*bent.text, bent.overruled.len()), (scripts[1], 1));
    }
    let words = Request::new(&Schema::regex("[a-z ]+").unwrap(), "?");
    assert_eq!(answer(&PLAIN, &words, &["3 apples", "three apples"]).unwrap().text, "three apples");
}

#[test]
fn the_door_mode_hands_back_the_place_and_what_was_expected() {
    let request = Request::new(&Schema::regex("[0-9]{5}").unwrap(), "?").mode(Mode::Door);
    let generation = ScriptedRunner::following(&PLAIN, &["750x1", "75011"]).answer(&PLAIN, &request).unwrap();
    assert_eq!((&*generation.text, generation.attempts), ("75011", 2));
    assert!(generation.failed_attempts[0].errors[0].message.contains("column 4"));
}

#[test]
fn a_model_may_think_first_or_call_a_tool_in_place_of_the_text() {
    let request = Request::new(&Schema::choice(["yes", "no"]).unwrap(), "?");
    let thought = answer(&THINKING, &request, &["«Hmm.»\n\nno"]).unwrap();
    assert_eq!((thought.reasoning.as_deref(), &*thought.text), (Some("Hmm."), "no"));

    let request = request.tools([Tool::new("look", "", &Schema::parse(r#"{"type": "object"}"#).unwrap()).unwrap()]);
    let called = answer(&TAGGED, &request, &["‹\n{\"name\": \"look\", \"arguments\": {}}\n›"]).unwrap();
    assert!(called.tool_calls.len() == 1 && called.text.is_empty(), "{called:?}");
    assert_eq!(answer(&TAGGED, &request, &["yes"]).unwrap().text, "yes");
}

#[test]
fn a_grammar_can_have_control_tokens_and_a_schema() {
    let grammar = r#"start: /[a-z ]*/ <tool_call> body </tool_call>
body: %json {"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}}, "required": ["n"]}"#;
    let request = Request::new(&Schema::lark(grammar).unwrap(), "?");
    let generation = answer(&TAGGED, &request, &["sure ‹{\"n\": 4}›"]).unwrap();
    assert_eq!(generation.text, "sure <tool_call>{\"n\": 4}</tool_call>");
}

#[test]
fn a_custom_tools_input_fits_its_grammar_in_every_syntax_and_is_never_closed() {
    let input = "DELETE FROM t WHERE name = \"a\\b\nc é\"";
    let request = Request::chat([crate::Message::user("?")]).tools([Tool::new("sql", "", &delete()).unwrap()]);
    let request = request.require_tool_call(true).parallel_tool_calls(false).on_limit(OnLimit::Close);
    let call = |key: &str| format!("{{\"name\": \"sql\", \"{key}\": {{\"input\": {}}}}}", json!(input));
    for (engine, script) in [
        (&*TAGGED, format!("‹\n{}\n›", call("arguments"))),
        (&*LISTED, format!("§ [{}]", call("arguments"))),
        (&*BARE, call("parameters")),
    ] {
        let mut delivered = 0;
        for limit in 20..60 {
            if let Ok(generation) = answer(engine, &request.clone().max_tokens(limit), &[&script]) {
                assert_eq!(generation.tool_calls[0].arguments, json!({"input": input}));
                delivered += 1;
            }
        }
        assert!((1..40).contains(&delivered), "{delivered} of {script}");
    }
}

#[test]
fn whatever_a_model_prefers_a_custom_tools_input_fits() {
    let schema = Schema::regex(r#"[a-c"\\\n]{2,6}é?"#).unwrap();
    let request = Request::chat([crate::Message::user("?")]).tools([Tool::new("write", "", &schema).unwrap()]);
    let request = request.require_tool_call(true).parallel_tool_calls(false);
    for seed in 0..20 {
        let request = request.clone().sampling(Sampling::new().temperature(1.0).seed(seed));
        let generation = ScriptedRunner::scoring(&TAGGED, |_, _, _| 0.0).answer(&TAGGED, &request).unwrap();
        let input = generation.tool_calls[0].arguments["input"].as_str().unwrap();
        assert_eq!(schema.door_check().check(input), Ok(json!(input)));
    }
}
