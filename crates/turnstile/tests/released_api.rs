//! A program written against release 364b1f7. It uses every public item of `turnstile` and `turnstile-mask`.
//!
//! Never edit this file. If it stops compiling or passing, a user's program has broken too: change the library.
//! It asserts only what that release's documentation promises. Newer items are tested elsewhere.

use std::collections::{BTreeMap, HashSet};
use std::error::Error as StdError;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fs, io, thread};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use turnstile::advice::{self, Change, DiffError, Finding, Level, Verdict};
use turnstile::schemars::JsonSchema;
use turnstile::{
    Attempt, Batch, Context, DEFAULT_MODEL, Device, DoorCheck, Download, Dtype, Engine, Error, Finish, Generation,
    KeyOrder, Limits, LoadOptions, MatchError, Mode, ModelError, OnLimit, Pressure, Refusal, RefusalKind, Request,
    Sampling, Schema, SchemaError, SchemaOptions, Step, Style, Timing, Trace, Traceability, Typed, UndeclaredKeys,
    Usage, Violation, Whitespace,
};
use turnstile_mask::{Grammar, GrammarCache, LeadingSpace, Matcher, TokenId, Vocab, VocabError};

type Outcome = Result<(), Box<dyn StdError>>;

const MODEL: &str = "smollm2-135m";
const BACK_REFERENCE: &str = r#"{"properties": {"code": {"pattern": "(a)\\1"}}}"#;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::load(MODEL).expect("the model loads"));

/// Its one document is `{"unit": "kg", "ok": true}`.
fn fixed() -> Value {
    json!({"type": "object", "properties": {"unit": {"const": "kg"}, "ok": {"const": true}}, "required": ["unit", "ok"]})
}

fn request(schema: Value) -> Request {
    Request::new(&Schema::new(schema).unwrap(), "Answer.").show_schema(false)
}

/// The error of a request that has to fail.
fn failure(request: &Request) -> Error {
    ENGINE.generate(request).unwrap_err()
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(crate = "turnstile::schemars")]
struct Review {
    /// From 1 to 5.
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
    would_buy_again: Option<bool>,
}

/// Compiles only if each type has the traits.
macro_rules! implement {
    ($bounds:tt: $($type:ty),+) => { $(implement!(@one $bounds $type);)+ };
    (@one [$($bounds:tt)+] $type:ty) => {
        const _: fn() = || {
            fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

implement!([Debug + Send + Sync + Unpin + 'static]:
    Attempt, Batch, Change, Context, Device, DiffError, DoorCheck, Download<'static>, Dtype, Engine, Error, Finding,
    Finish, Generation, Grammar, GrammarCache, KeyOrder, LeadingSpace, Level, Limits, LoadOptions, MatchError, Matcher,
    Mode, ModelError, OnLimit, Pressure, Refusal, RefusalKind, Request, Sampling, Schema, SchemaError, SchemaOptions,
    Step, Style, Timing, Trace, Traceability, Typed<Review>, UndeclaredKeys, Usage, Verdict, Violation, Vocab,
    VocabError, Whitespace, turnstile_mask::Schema);
implement!([Clone]:
    Attempt, Change, Context, DiffError, DoorCheck, Engine, Finding, Generation, Grammar, Limits, LoadOptions,
    MatchError, Matcher, Refusal, Request, Schema, SchemaError, SchemaOptions, Step, Trace, Traceability, Typed<Review>,
    Violation, Vocab, turnstile_mask::Schema);
implement!([Copy]:
    Device, Download<'static>, Dtype, Finish, KeyOrder, LeadingSpace, Level, Mode, OnLimit, Pressure, RefusalKind,
    Sampling, Style, Timing, UndeclaredKeys, Usage, Verdict, Whitespace);
implement!([Default]:
    Context, Device, Dtype, KeyOrder, Limits, LoadOptions, Mode, OnLimit, Pressure, Sampling, SchemaOptions, Step,
    Style, Timing, UndeclaredKeys, Usage, Whitespace);
implement!([PartialEq]: Pressure, Sampling, Step);
implement!([Eq]:
    Attempt, Change, Device, DiffError, Dtype, Finding, Finish, LeadingSpace, Limits, MatchError, Mode, OnLimit, Refusal,
    SchemaError, Usage);
implement!([Eq + Hash]: KeyOrder, RefusalKind, Style, UndeclaredKeys, Violation, Whitespace);
implement!([Ord]: Level, Verdict);
implement!([Display]: Device, Finding, Level, Verdict, Violation);
implement!([StdError]: DiffError, Error, MatchError, ModelError, Refusal, SchemaError, VocabError);
implement!([Serialize]: Attempt, Change, Finding, Finish, Generation, Level, Timing, Usage, Violation);
implement!([Serialize + DeserializeOwned]: Pressure, Step, Trace);
implement!([From<MatchError> + From<ModelError> + From<Refusal> + From<SchemaError>]: Error);

// The two crates share these types.
const _: fn(turnstile_mask::Context) -> Context = |same| same;
const _: fn(turnstile_mask::KeyOrder) -> KeyOrder = |same| same;
const _: fn(turnstile_mask::Limits) -> Limits = |same| same;
const _: fn(turnstile_mask::MatchError) -> MatchError = |same| same;
const _: fn(turnstile_mask::Refusal) -> Refusal = |same| same;
const _: fn(turnstile_mask::RefusalKind) -> RefusalKind = |same| same;
const _: fn(turnstile_mask::Style) -> Style = |same| same;
const _: fn(turnstile_mask::UndeclaredKeys) -> UndeclaredKeys = |same| same;
const _: fn(turnstile_mask::Whitespace) -> Whitespace = |same| same;
const _: fn(TokenId) -> u32 = |same| same;

#[test]
fn the_defaults_are_as_documented() {
    assert_eq!(DEFAULT_MODEL, "HuggingFaceTB/SmolLM2-360M-Instruct");
    let limits: [usize; 3] =
        [Request::DEFAULT_MAX_TOKENS, Request::DEFAULT_MAX_THINKING_TOKENS, Request::DEFAULT_REPAIRS];
    assert_eq!(limits, [1024, 2048, 1]);
    assert_eq!((Mode::default(), OnLimit::default()), (Mode::Turnstile, OnLimit::Close));
    assert_eq!((Device::default(), Dtype::default()), (Device::Auto, Dtype::Auto));
    assert_eq!(Sampling::default(), Sampling::new().temperature(0.0));

    let Limits { schema_bytes, nesting, alternatives, automaton_states, steps, cache_bytes, .. } = Limits::default();
    let limits: [usize; 6] = [schema_bytes, nesting, alternatives, automaton_states, steps, cache_bytes];
    assert_eq!(limits, [16 << 20, 127, 4096, 50_000, 30_000_000, 64 << 20]);
}

#[test]
fn styles_are_built_from_one_another() {
    let Style { key_order, whitespace, undeclared_keys, .. } = Style::default();
    assert_eq!(
        (key_order, whitespace, undeclared_keys),
        (KeyOrder::Declared, Whitespace::Spaced, UndeclaredKeys::Omit)
    );
    assert_eq!((key_order, whitespace, undeclared_keys), Default::default());

    const NARROW: Style = Style::PERMISSIVE
        .with_key_order(KeyOrder::Declared)
        .with_whitespace(Whitespace::Compact)
        .with_undeclared_keys(UndeclaredKeys::Omit);
    let mut style = NARROW;
    (style.key_order, style.whitespace) = (KeyOrder::Any, Whitespace::Flexible);
    style.undeclared_keys = UndeclaredKeys::Allow;
    assert_eq!(style, Style::PERMISSIVE);
    assert_eq!(HashSet::from([NARROW, style, Style::PERMISSIVE]).len(), 2);

    assert_eq!(Mode::Turnstile.default_style(), Style::default());
    assert_eq!(Mode::Json.default_style().whitespace, Whitespace::Flexible);
}

#[test]
fn a_schema_comes_from_text_a_value_a_file_or_a_type() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (file, yaml) = (folder.path().join("schema.json"), folder.path().join("schema.yaml"));
    fs::write(&file, r#"{"$ref": "schema.yaml"}"#)?;
    fs::write(&yaml, "enum: [no, 2]\n")?;
    let (json, options) = (json!({"enum": ["no", 2]}), SchemaOptions::new());
    let wrapped = json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": json}});
    for schema in [
        Schema::parse(&json.to_string())?,
        Schema::new(json.clone())?,
        Schema::new(wrapped)?,
        Schema::from_file(&yaml)?,
        options.parse(&json.to_string())?,
        options.compile(json.clone())?,
        options.read(yaml.to_str().unwrap())?,
    ] {
        let warnings: &[String] = schema.warnings();
        assert_eq!((schema.json(), warnings.len()), (&json, 0));
    }
    let referring = Schema::from_file(file)?;
    let door: &DoorCheck = referring.door_check();
    assert!(door.check("2").is_ok() && door.check("3").is_err());

    for schema in [Schema::of::<Review>()?, options.of::<Review>()?] {
        assert!(schema.door_check().check(r#"{"stars": 5, "would_buy_again": null}"#).is_ok());
        for document in [
            r#"{"stars": 5}"#,
            r#"{"stars": 6, "would_buy_again": true}"#,
            r#"{"stars": 5, "would_buy_again": true, "x": 1}"#,
        ] {
            assert!(schema.door_check().check(document).is_err(), "{document}");
        }
    }
    assert!(!Schema::parse(r#"{"type": "string", "maxlength": 3}"#)?.warnings().is_empty());

    let Err(Error::SchemaFile { path, reason }) = Schema::from_file(folder.path().join("absent.json")) else {
        panic!("a missing file is not a SchemaFile error");
    };
    let (path, reason): (PathBuf, String) = (path, reason);
    assert!(path.ends_with("absent.json") && !reason.is_empty());
    Ok(())
}

#[test]
fn a_refusal_has_a_kind_and_a_place() -> Outcome {
    let refusal = |result: Result<Schema, Error>| match result {
        Err(Error::Refused(refusal)) => refusal,
        other => panic!("{other:?} is no refusal"),
    };
    let unsupported: Refusal = refusal(Schema::parse(BACK_REFERENCE));
    assert_eq!((unsupported.kind(), unsupported.pointer()), (RefusalKind::Unsupported, "/properties/code/pattern"));
    assert!(!unsupported.message().is_empty() && unsupported.to_string().contains(unsupported.pointer()));
    assert!(matches!(Error::from(unsupported), Error::Refused(_)));

    let impossible = Schema::parse(r#"{"type": "integer", "minimum": 2, "maximum": 1}"#);
    assert_eq!(refusal(impossible).kind(), RefusalKind::Unsatisfiable);
    let mut limits = Limits::default();
    limits.schema_bytes = 10;
    assert_eq!(refusal(SchemaOptions::new().limits(limits).parse(r#"{"type": "string"}"#)).kind(), RefusalKind::Limit);
    for invalid in ["{", r#"{"type": "text"}"#, r#"{"type": "integer", "type": "string"}"#] {
        assert!(matches!(Schema::parse(invalid), Err(Error::Refused(_) | Error::InvalidSchema(_))), "{invalid}");
    }

    let deferred = SchemaOptions::new().defer_refusal(true).parse(BACK_REFERENCE)?;
    assert!(deferred.door_check().check(r#"{"code": "aa"}"#).is_ok());
    assert!(matches!(failure(&Request::new(&deferred, "?")), Error::Refused(_)));
    assert!(
        matches!(failure(&request(fixed()).max_tokens(1)), Error::Refused(why) if why.kind() == RefusalKind::Budget)
    );

    use RefusalKind::{Budget, Invalid, Limit, Unsatisfiable, Unsupported};
    let names: [&'static str; 5] = [Invalid, Unsupported, Unsatisfiable, Limit, Budget].map(RefusalKind::as_str);
    assert_eq!(names, ["invalid", "unsupported", "unsatisfiable", "limit", "budget"]);
    Ok(())
}

#[test]
fn the_door_check_names_each_violation() -> Outcome {
    let door = DoorCheck::parse(r#"{"type": "object", "properties": {"n": {"maximum": 5}}}"#)?;
    assert_eq!(door.check(r#"{"n": 5}"#), Ok(json!({"n": 5})));
    let violations: Vec<Violation> = door.check(r#"{"n": 6}"#).unwrap_err();
    let Violation { path, keyword, message, .. } = violations[0].clone();
    assert_eq!((path.as_str(), keyword.as_str(), violations.len()), ("/n", "maximum", 1));
    assert_eq!(Violation::new(path, &keyword, message.as_str()), violations[0]);
    assert!(violations[0].to_string().contains(&message));
    let record = serde_json::to_value(&violations[0])?;
    assert_eq!([&record["path"], &record["keyword"], &record["message"]], ["/n", "maximum", &message]);
    assert_eq!(door.check("Sure!").unwrap_err()[0].keyword, "json");

    let answer = r#"Sure! {"n": 1} Anything else?"#;
    let (range, verdict): (Option<Range<usize>>, Result<Value, Vec<Violation>>) = door.extract(answer);
    assert_eq!((&answer[range.unwrap()], verdict), (r#"{"n": 1}"#, Ok(json!({"n": 1}))));
    assert_eq!(door.extract("{}"), (None, Ok(json!({}))));

    let error: SchemaError = DoorCheck::new(&json!({"properties": {"n": {"maximum": "five"}}})).unwrap_err();
    assert!(error.pointer().starts_with("/properties/n") && !error.message().is_empty());
    assert!(matches!(Error::from(error.clone()), Error::InvalidSchema(inner) if inner == error));
    Ok(())
}

#[test]
fn contexts_ground_fields() -> Outcome {
    const MAIL: &str = "Send 12 bolts.";
    let context = Context::new().text("mail", MAIL).list("codes", ["HB-8", "HB-10"]);
    assert_eq!(Vec::from_iter(context.names()), ["codes", "mail"]);
    let owned = Context::default().text(String::from("a"), Arc::<str>::from("x")).text("b", String::from("y"));
    assert_eq!(owned.list(String::from("a"), vec![String::from("z")]).names().count(), 2);

    let properties =
        json!({"quote": {"type": "string", "x-quote-of": "mail"}, "code": {"type": "string", "x-one-of": "codes"}});
    let json = json!({"type": "object", "properties": properties, "required": ["quote", "code"]});
    let door = DoorCheck::grounded(&json, &context)?;
    assert!(door.check(r#"{"quote": "12 BOLTS", "code": "HB-8"}"#).is_ok());
    assert_eq!(door.check(r#"{"quote": "13 nuts", "code": "HB-9"}"#).unwrap_err().len(), 2);
    assert!(Schema::new(json.clone()).is_err());

    let schema = SchemaOptions::default().context(context).compile(json)?;
    let value = ENGINE.generate(&Request::new(&schema, "What is ordered?"))?.value;
    assert!(MAIL.contains(value["quote"].as_str().unwrap()) && (value["code"] == "HB-8" || value["code"] == "HB-10"));
    Ok(())
}

#[test]
fn traceability_compares_declared_sources_with_used_ones() {
    let answer = json!({"sources": ["stock", "forecast"], "claims": [{"source": "stock"}]});
    let check = Traceability::new("/sources").used_at(String::from("/claims/*/source"));
    let violations: Vec<Violation> = check.check(&answer);
    assert_eq!((&*violations[0].path, &*violations[0].keyword, violations.len()), ("/sources/1", "sources", 1));
    assert_eq!(check.clone().used(["forecast"]).check(&answer), []);
    assert_eq!(check.clone().used(vec![json!("forecast"), json!(7)]).check(&answer).len(), 1);

    let error = failure(&request(json!({"const": answer})).traceability(check).repairs(0));
    assert!(matches!(error, Error::Rejected(generation) if generation.errors == violations));
}

#[test]
fn advice_needs_no_model() -> Outcome {
    let findings: Vec<Finding> = advice::lint(&json!({"type": "string", "maxlength": 20}), &Context::new());
    let Finding { pointer, rule, level, reason, fix, .. } = findings[0].clone();
    let (rule, texts): (&'static str, [String; 3]) = (rule, [reason, fix, findings[0].to_string()]);
    assert_eq!((pointer.as_str(), rule, level), ("/maxlength", "misspelt-keyword", Level::Warning));
    assert!(texts.iter().all(|text| !text.is_empty()) && findings.is_sorted_by_key(|finding| finding.level));
    assert_eq!(serde_json::to_value(&findings[0])?["level"], "warning");
    assert_eq!(advice::lint(&serde_json::from_str(BACK_REFERENCE)?, &Context::new())[0].level, Level::Error);
    assert!([Level::Error, Level::Warning, Level::Advice].is_sorted());

    let (old, new) = (json!({"enum": ["yes", "no"]}), json!({"enum": ["yes", "no", "maybe"]}));
    let changes: Vec<Change> = advice::diff(&old, &new, &Context::new())?;
    let Change { path, verdict, message, example, .. } = changes[0].clone();
    assert_eq!((path.as_str(), verdict, example.as_deref()), ("", Verdict::Risk, Some(r#""maybe""#)));
    assert_eq!(serde_json::to_value(&changes[0])?["message"], message);
    assert!([Verdict::Compatible, Verdict::Risk, Verdict::Unknown, Verdict::Breaking].is_sorted());
    for (old, new, side) in [(&json!(false), &new, "old"), (&old, &json!(false), "new")] {
        let (found, refusal): (&str, Refusal) = match advice::diff(old, new, &Context::new()).unwrap_err() {
            DiffError::Old(refusal) => ("old", refusal),
            DiffError::New(refusal) => ("new", refusal),
        };
        assert_eq!((found, refusal.kind()), (side, RefusalKind::Unsatisfiable));
    }

    let strict: Value = advice::strict(&json!({"type": "object", "properties": {"note": {"type": "string"}}}))?;
    let properties = json!({"note": {"type": ["string", "null"]}});
    assert_eq!(
        strict,
        json!({"type": "object", "properties": properties, "required": ["note"], "additionalProperties": false})
    );
    let refusal: Refusal = advice::strict(&json!({"type": "string"})).unwrap_err();
    assert!(!refusal.message().is_empty());
    Ok(())
}

#[test]
fn a_generation_is_a_valid_document_with_its_record() -> Outcome {
    let generation =
        ENGINE.generate(&Request::new(&Schema::new(fixed())?, String::from("Answer.")).system("Be brief."))?;
    let record = serde_json::to_value(&generation)?;
    let Generation { text, value, reasoning, valid, errors, finish, steered, attempts, .. } = generation.clone();
    let Generation { failed_attempts, extracted, extracted_from, seed, warnings, usage, timing, trace, .. } =
        generation;
    assert_eq!((text.as_str(), &value), (r#"{"unit": "kg", "ok": true}"#, &json!({"unit": "kg", "ok": true})));
    assert_eq!((valid, finish, attempts, extracted), (true, Finish::Stop, 1_usize, false));
    assert_eq!((errors, failed_attempts), (Vec::<Violation>::new(), Vec::<Attempt>::new()));
    assert_eq!([steered, warnings], [Vec::<String>::new(), Vec::new()]);
    assert_eq!(([reasoning, extracted_from], seed), ([None::<String>, None], None::<u64>));
    assert!(trace.is_none());

    let Usage { prompt_tokens, cached_tokens, reasoning_tokens, completion_tokens, .. } = usage;
    assert!(prompt_tokens > 0 && cached_tokens <= prompt_tokens);
    assert!((1..=completion_tokens).contains(&usage.forced_tokens));
    assert_eq!([reasoning_tokens, usage.discarded_tokens], [0_usize; 2]);
    let passes: usize = usage.forward_passes;
    assert_eq!([&record["usage"]["forward_passes"], &record["usage"]["prompt_tokens"]], [passes, prompt_tokens]);

    let Timing { compile, prefill, decode, mask, .. } = timing;
    let times: [(&str, Duration); 4] = [("compile", compile), ("prefill", prefill), ("decode", decode), ("mask", mask)];
    for (name, time) in times {
        assert!((record["timing_ms"][name].as_f64().unwrap() - time.as_secs_f64() * 1000.0).abs() < 1.0, "{name}");
    }
    assert_eq!([&record["text"], &record["value"], &record["finish"]], [&json!(text), &value, &json!("stop")]);
    Ok(())
}

#[test]
fn the_prompt_and_the_style_follow_the_request() -> Outcome {
    let hidden = request(fixed()).max_thinking_tokens(0);
    let length = |request: Request| ENGINE.generate(&request).unwrap().usage.prompt_tokens;
    assert!(length(hidden.clone().show_schema(true)) > length(hidden.clone()));
    assert!(length(hidden.clone().system("Be brief. ".repeat(20))) > length(hidden.clone()));
    let compact = hidden.style(Style::default().with_whitespace(Whitespace::Compact)).extract(true);
    let generation = ENGINE.generate(&compact)?;
    assert_eq!((generation.text.as_str(), generation.extracted), (r#"{"unit":"kg","ok":true}"#, false));

    let misspelt = Schema::parse(r#"{"type": "boolean", "descripton": "Yes or no."}"#)?;
    let warnings = ENGINE.generate(&Request::new(&misspelt, "?").show_schema(false))?.warnings;
    assert!(!warnings.is_empty() && misspelt.warnings().iter().all(|warning| warnings.contains(warning)));

    let Error::PromptTooLong { tokens, context } = failure(&Request::new(&misspelt, "a ".repeat(9000))) else {
        panic!("a prompt of 9,000 tokens is not too long");
    };
    assert_eq!((tokens > context, context), (true, 8192_usize));
    Ok(())
}

#[test]
fn a_seed_repeats_a_generation() -> Outcome {
    let sampling = Sampling::new().temperature(1.5).top_k(50).top_p(0.95).min_p(0.01).repetition_penalty(1.1);
    let word = request(json!({"type": "string", "maxLength": 12}));
    let first = ENGINE.generate(&word.clone().sampling(sampling))?;
    let again = ENGINE.generate(&word.sampling(sampling.seed(first.seed.unwrap())))?;
    assert_eq!((again.text, again.seed), (first.text, first.seed));
    Ok(())
}

#[test]
fn a_setting_out_of_range_is_an_error_without_a_model() {
    let (good, warm) = (request(fixed()), Sampling::new().temperature(1.0));
    assert!(good.validate().is_ok());
    let samplings =
        [warm.temperature(-1.0), warm.top_k(0), warm.top_p(0.0), warm.min_p(1.5), warm.repetition_penalty(0.0)];
    let bad = samplings.map(|sampling| good.clone().sampling(sampling));
    for request in bad.iter().chain([&good.max_tokens(0)]) {
        let Err(Error::Parameter { name, expected, value }) = request.validate() else { panic!("{request:?} passes") };
        let (name, expected, value): (&'static str, &'static str, String) = (name, expected, value);
        assert!(!name.is_empty() && !expected.is_empty() && !value.is_empty());
        assert!(matches!(failure(request), Error::Parameter { .. }));
    }
}

#[test]
fn each_mode_makes_its_attempts() {
    let refused = request(fixed()).max_tokens(16).rule(|_: &Value| Err(String::from("No answer will do.")));
    for (mode, attempts) in [(Mode::Sign, 1), (Mode::Json, 1), (Mode::Door, 2), (Mode::Turnstile, 2)] {
        let error = failure(&refused.clone().mode(mode));
        assert!(matches!(error, Error::Rejected(_) | Error::TokenLimit(_)), "{error:?}");
        let generation: &Generation = error.generation().unwrap();
        assert_eq!((generation.attempts, generation.failed_attempts.len()), (attempts, attempts), "{mode:?}");
        assert!(!generation.valid && generation.value.is_null() && !generation.errors.is_empty());
    }

    let Error::Rejected(generation) = failure(&refused.repairs(2)) else { panic!("a broken rule is no rejection") };
    let generation: Box<Generation> = generation;
    let Attempt { text, errors, finish, .. } = generation.failed_attempts[2].clone();
    assert_eq!((text, &errors, finish), (generation.text, &generation.errors, Finish::Stop));
    assert_eq!((&*errors[0].keyword, &*errors[0].message), ("rule", "No answer will do."));
}

#[test]
fn the_token_limit_closes_or_cuts() -> Outcome {
    // At this temperature the allowed tokens are about equally likely, and very few of them end a string.
    let long = json!({"type": "array", "prefixItems": [{"type": "string", "minLength": 1}], "minItems": 1});
    let open = Request::new(&Schema::new(long)?, "Tell a long story.").show_schema(false);
    let sampled = open.sampling(Sampling::new().temperature(100.0).seed(1)).max_tokens(24);

    let closed = ENGINE.generate(&sampled.clone().on_limit(OnLimit::Close))?;
    assert!(closed.valid && closed.finish == Finish::Length && closed.usage.completion_tokens <= 24);
    assert!(!closed.steered.is_empty());
    let Error::TokenLimit(cut) = failure(&sampled.clone().on_limit(OnLimit::Cut)) else { panic!("it was not cut") };
    let cut: Box<Generation> = cut;
    assert!(!cut.valid && cut.finish == Finish::Length && cut.text.starts_with("[\""));

    assert!(matches!(ENGINE.generate_as::<Value>(&sampled), Err(Error::TokenLimit(_))));
    assert!(ENGINE.generate_as::<Value>(&sampled.on_limit(OnLimit::Close))?.value.is_array());
    Ok(())
}

#[test]
fn an_answer_can_be_a_rust_type() -> Outcome {
    let review: Review = ENGINE.ask("Rate this review: \"Works well.\"")?;
    assert!((1..=5).contains(&review.stars));

    let seen = Arc::new(AtomicUsize::new(0));
    let stars = Arc::clone(&seen);
    let rated = Request::new(&Schema::of::<Review>()?, "Rate it.").show_schema(false).rule(move |review: &Review| {
        stars.store(review.stars.into(), Ordering::SeqCst);
        Ok(())
    });
    let Typed { value, generation, .. } = ENGINE.generate_as::<Review>(&rated)?;
    assert_eq!(seen.load(Ordering::SeqCst), usize::from(value.stars));
    assert_eq!(generation.value, json!({"stars": value.stars, "would_buy_again": value.would_buy_again}));

    let error = ENGINE.generate_as::<u8>(&request(json!({"const": 300}))).unwrap_err();
    assert!(matches!(error, Error::Rejected(record) if record.attempts == 2 && record.errors[0].keyword == "rust"));
    Ok(())
}

#[test]
fn a_stream_joins_to_the_document_and_can_be_cancelled() -> Outcome {
    let word = request(json!({"type": "string", "minLength": 5, "maxLength": 12}));
    let mut pieces = Vec::new();
    let generation = ENGINE.generate_streaming(&word, |piece: &str| {
        pieces.push(piece.to_owned());
        ControlFlow::Continue(())
    })?;
    assert_eq!(pieces.concat(), generation.text);

    pieces.clear();
    let checked = ENGINE.generate_streaming(&word.clone().rule(|_: &String| Ok(())), |piece| {
        pieces.push(piece.to_owned());
        ControlFlow::Continue(())
    })?;
    assert_eq!(pieces, [checked.text]);

    let error = ENGINE.generate_streaming(&word, |_| ControlFlow::Break(())).unwrap_err();
    assert!(matches!(error, Error::Cancelled) && error.generation().is_none());
    Ok(())
}

#[test]
fn a_batch_numbers_its_requests_and_threads_share_an_engine() -> Outcome {
    let mut batch: Batch = ENGINE.batch();
    assert!(batch.is_empty() && batch.next_finished().is_none());
    assert_eq!(batch.add(&request(json!({"enum": [10, 11]})))?, 0_usize);
    assert!(batch.add(&request(fixed()).max_tokens(0)).is_err());
    assert_eq!((batch.add(&request(json!({"enum": [20, 21]})))?, batch.len()), (1, 2));

    let first: (usize, Result<Generation, Error>) = batch.next_finished().unwrap();
    assert_eq!(batch.add(&request(json!({"enum": [30, 31]})))?, 2);
    let mut tens = BTreeMap::new();
    for (id, result) in [first].into_iter().chain(std::iter::from_fn(|| batch.next_finished())) {
        tens.insert(id, result?.value.as_u64().unwrap() / 10);
    }
    assert_eq!((tens, batch.len()), (BTreeMap::from([(0, 1), (1, 2), (2, 3)]), 0));

    let (engine, question) = (Engine::clone(&ENGINE), request(json!({"type": "boolean"})));
    assert!(thread::spawn(move || engine.generate(&question)).join().unwrap()?.value.is_boolean());
    Ok(())
}

#[test]
fn a_trace_has_the_steps_of_the_answer() -> Outcome {
    let schema = json!({"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]});
    let generation = ENGINE.generate(&request(schema).trace(true))?;
    let trace: Trace = generation.trace.unwrap();
    assert_eq!(serde_json::from_str::<Trace>(&serde_json::to_string(&trace)?)?.steps, trace.steps);
    let Trace { prompt, steps, document, fields, .. } = trace;
    let (prompt, steps, fields): (String, Vec<Step>, BTreeMap<String, Pressure>) = (prompt, steps, fields);
    assert!(prompt.contains("Answer.") && fields["/n"].steps > 0);
    assert_eq!(String::from_iter(steps.iter().map(|step| step.text.as_str())), generation.text);

    for (index, step) in steps.iter().enumerate() {
        let Step { text, token, field, allowed, mass, wanted, steered, end, .. } = step.clone();
        let (token, allowed, mass): (Option<u32>, Option<usize>, Option<f32>) = (token, allowed, mass);
        let (field, wanted): (Option<String>, Option<String>) = (field, wanted);
        assert!(!steered && (end || token.is_some()));
        assert!(!end || (text.is_empty() && index == steps.len() - 1));
        assert!(allowed != Some(0) && mass.is_none_or(|mass| (0.0..=1.001).contains(&mass)));
        assert!(field.is_none_or(|field| fields.contains_key(&field)));
        assert!(wanted.is_none() || step.overruled);
    }
    let count = |test: fn(&Step) -> bool| steps.iter().filter(|step| test(step)).count();
    let Pressure { steps: all, overruled, forced, steered, nats, .. } = document;
    assert_eq!(
        [all, overruled, forced, steered],
        [steps.len(), count(|step| step.overruled), count(|step| step.forced), 0]
    );
    assert!(forced > 0 && nats >= 0.0_f64);

    let mut sum = Pressure::default();
    sum += document;
    assert_eq!(sum, document);
    Ok(())
}

#[test]
fn load_options_choose_the_format_and_the_device() -> Outcome {
    assert!(!ENGINE.revision()?.is_empty());
    let reports = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&reports);
    let options = LoadOptions::new().device(Device::Cpu).on_download(move |download: Download<'_>| {
        let Download { file, received, total, finished, .. } = download;
        let _: (&str, u64, u64, bool) = (file, received, total, finished);
        counter.fetch_add(1, Ordering::SeqCst);
    });
    turnstile::fetch(MODEL, &options)?;
    let engine = Engine::load_with(MODEL, &options.clone().dtype(Dtype::Q4_0).stock_ops(true).defer_weights(true))?;
    let description: String = engine.describe()?;
    assert!(description.contains("q4_0") && description.contains("cpu"), "{description}");
    for dtype in [Dtype::Auto, Dtype::F32, Dtype::F16, Dtype::Bf16, Dtype::Q8_0] {
        let engine = Engine::load_with(MODEL, &options.clone().dtype(dtype).defer_weights(true))?;
        assert_eq!(engine.revision()?, ENGINE.revision()?);
    }
    assert_eq!(reports.load(Ordering::SeqCst), 0, "the files were downloaded before");

    // No machine has both.
    let opened = [Device::Cuda, Device::Metal].map(|device| {
        match Engine::load_with(MODEL, &LoadOptions::default().device(device).defer_weights(true)) {
            Err(Error::Model(ModelError::Device { device: absent, cause })) => {
                assert!(absent == device && !cause.is_empty());
                false
            }
            other => other.map(|_| true).unwrap(),
        }
    });
    assert!(opened.contains(&false));
    Ok(())
}

#[test]
fn a_model_that_cannot_be_loaded_is_a_model_error() -> Outcome {
    assert!(matches!(Engine::load("nothing"), Err(Error::Model(ModelError::NotFound(name))) if name == "nothing"));
    assert!(matches!(turnstile::fetch("nothing", &LoadOptions::new()), Err(Error::Model(ModelError::NotFound(_)))));

    let folder = tempfile::tempdir()?;
    let load = || match Engine::load(folder.path().to_str().unwrap()) {
        Err(Error::Model(error)) => error,
        other => panic!("{other:?} is no model error"),
    };
    assert!(matches!(load(), ModelError::MissingFile { .. } | ModelError::Unsupported { .. }));
    fs::write(folder.path().join("config.json"), "{")?;
    assert!(matches!(load(), ModelError::Damaged { path, .. } if path.ends_with("config.json")));
    fs::write(folder.path().join("config.json"), r#"{"model_type": "no-such-architecture"}"#)?;
    assert!(matches!(load(), ModelError::Unsupported { .. }));
    Ok(())
}

/// A caller can build these variants, and so they cannot gain fields.
#[test]
fn errors_can_be_built_and_shown() {
    let (text, path) = (|| String::from("marker"), || Path::new("marker").to_owned());
    let of_models = [
        ModelError::NotFound(text()),
        ModelError::MissingFile { model: text(), file: text() },
        ModelError::Hub { model: text(), file: text(), cause: text() },
        ModelError::Read { path: path(), cause: io::Error::other("marker") },
        ModelError::Damaged { path: path(), cause: text() },
        ModelError::Unsupported { model: text(), reason: text() },
        ModelError::Device { device: Device::Cuda, cause: text() },
        ModelError::Template(text()),
        ModelError::Compute(text()),
    ];
    let others = [
        Error::SchemaFile { path: path(), reason: text() },
        Error::Parameter { name: "marker", expected: "marker", value: text() },
        Error::PromptTooLong { tokens: 2, context: 1 },
        Error::BadLogits,
        Error::Matcher(MatchError::TooLong { limit: 1_usize }),
        Error::DeadEnd { pointer: text() },
        Error::Cancelled,
    ];
    for error in of_models.map(Error::from).into_iter().chain(others) {
        assert!(!error.to_string().is_empty() && error.generation().is_none());
        assert!(!matches!(error, Error::Model(ModelError::Tokenizer(_) | ModelError::Prompt(_))));
    }
}

const END: TokenId = 256;
const NULL: TokenId = 257;

/// Each byte, an end id, and `null`.
fn vocab(leading_space: LeadingSpace) -> Vocab {
    let tokens = (0..=255).map(|byte| vec![byte]).chain([b"<end>".to_vec(), b"null".to_vec()]);
    Vocab::new(tokens.collect(), &[END], leading_space).unwrap()
}

fn grammar(schema: Value) -> Grammar {
    Grammar::new(&turnstile_mask::Schema::new(schema).unwrap(), &vocab(LeadingSpace::Kept), Style::default()).unwrap()
}

fn write(matcher: &mut Matcher, text: &str) {
    for byte in text.bytes() {
        matcher.advance(byte.into()).unwrap();
    }
}

fn allowed(mask: &[u32]) -> Vec<TokenId> {
    Vec::from_iter((0..32 * mask.len() as u32).filter(|token| mask[*token as usize / 32] >> (token % 32) & 1 == 1))
}

#[test]
fn a_vocabulary_holds_the_bytes_of_its_tokens() {
    for leading_space in [LeadingSpace::Kept, LeadingSpace::Stripped] {
        let vocab = vocab(leading_space);
        turnstile_mask::prepare(&vocab);
        assert_eq!((vocab.width(), vocab.mask_words(), vocab.end_ids()), (258_usize, 9_usize, &[END][..]));
        assert_eq!((vocab.bytes(NULL), vocab.bytes(END)), (&b"null"[..], &b""[..]));
        assert_eq!(vocab.spell(b"[null"), Some(vec![91, NULL]));

        let schema = turnstile_mask::Schema::parse(r#"{"type": "null"}"#).unwrap();
        let mut matcher = Grammar::new(&schema, &vocab, Style::default()).unwrap().matcher();
        let takes_space = match vocab.leading_space() {
            LeadingSpace::Kept => false,
            LeadingSpace::Stripped => true,
        };
        assert_eq!((matcher.advance(32).is_ok(), matcher.text()), (takes_space, &b""[..]));
    }

    let build = |token: Vec<u8>, ends: &[TokenId]| Vocab::new(vec![token, Vec::new()], ends, LeadingSpace::Kept);
    assert!(matches!(build(vec![b'a'], &[]), Err(VocabError::NoEndId)));
    assert!(matches!(build(vec![b'a'], &[2]), Err(VocabError::EndIdOutOfRange { id: 2_u32, width: 2_usize })));
    assert!(matches!(build(vec![b'a'; 2049], &[1]), Err(VocabError::TokenTooLong { id: 0_u32, length: 2049_usize })));
    let narrow = build(vec![b'a'], &[1]).unwrap();
    assert_eq!(narrow.spell(b"b"), None);
    assert!(Grammar::new(&turnstile_mask::Schema::parse("true").unwrap(), &narrow, Style::default()).is_err());
}

#[test]
fn the_masks_have_a_schema_of_their_own() -> Outcome {
    use turnstile_mask::Schema;

    let (json, mut limits) = (json!({"type": "string", "x-one-of": "codes"}), Limits::default());
    limits.alternatives = 100;
    let grounded = Schema::grounded(json.clone(), &Context::new().list("codes", ["HB-8"]), &limits)?;
    assert_eq!((grounded.json(), grounded.limits()), (&json, &limits));
    let grammar = Grammar::new(&grounded, &vocab(LeadingSpace::Kept), Style::PERMISSIVE)?;
    assert_eq!(serde_json::from_str::<Value>(&grammar.sample(200, 1)?)?, "HB-8");

    assert_eq!(Schema::parse("true")?.limits(), &Limits::default());
    assert_eq!(Schema::new_within(json!({"type": "null"}), &limits)?.limits(), &limits);
    assert_eq!(Schema::new(json!({"type": "text"})).unwrap_err().kind(), RefusalKind::Invalid);
    assert_eq!(Schema::parse(BACK_REFERENCE).unwrap_err().pointer(), "/properties/code/pattern");
    limits.schema_bytes = 10;
    assert_eq!(Schema::parse_within(r#"{"type": "string"}"#, &limits).unwrap_err().kind(), RefusalKind::Limit);
    Ok(())
}

#[test]
fn a_matcher_follows_a_document_and_rolls_back() -> Outcome {
    let schema = json!({"type": "object", "properties": {"n": {"enum": [7, null]}}, "required": ["n"]});
    let (mut matcher, mut mask) = (grammar(schema).matcher(), vec![u32::MAX; 9]);
    assert_eq!(matcher.forced_bytes(), br#"{"n": "#);
    write(&mut matcher, r#"{"n": "#);
    matcher.fill_mask(&mut mask)?;
    assert_eq!(allowed(&mask), [b'7'.into(), b'n'.into(), NULL]);
    assert_eq!(matcher.advance(END), Err(MatchError::NotAllowed { token: END, offset: 6 }));
    assert_eq!(matcher.fill_mask(&mut [0; 8]), Err(MatchError::MaskLength { expected: 9, found: 8 }));
    assert_eq!(matcher.rollback(7), Err(MatchError::RollbackTooFar { requested: 7, taken: 6 }));

    let mut fork = matcher.clone();
    write(&mut fork, "nu");
    assert_eq!((fork.pointer(), fork.is_complete()), (String::from("/n"), false));
    matcher.advance(NULL)?;
    write(&mut matcher, "}");
    matcher.fill_mask(&mut mask)?;
    assert_eq!((allowed(&mask), matcher.is_complete()), (vec![END], true));
    matcher.advance(END)?;
    assert_eq!((matcher.text(), matcher.token_count()), (&br#"{"n": null}"#[..], 9_usize));
    matcher.rollback(3)?;
    assert_eq!(matcher.text(), br#"{"n": "#);

    let (mut rows, mut both) = (vec![0; 18], [matcher, fork]);
    turnstile_mask::fill_masks(&mut both, &mut rows)?;
    assert_eq!((allowed(&rows[..9]).len(), allowed(&rows[9..])), (3, vec![b'l'.into()]));
    turnstile_mask::fill_masks(&mut [&mut both[1]], &mut mask)?;
    assert_eq!(mask, rows[9..]);
    assert!(turnstile_mask::fill_masks(&mut both, &mut mask).is_err());

    let mut logits = [0.5, 1.5, 2.5];
    turnstile_mask::apply_mask(&[0b101], &mut logits)?;
    assert_eq!(logits, [0.5, f32::NEG_INFINITY, 2.5]);
    assert_eq!(turnstile_mask::apply_mask(&[0, 0], &mut logits), Err(MatchError::MaskLength { expected: 1, found: 2 }));
    Ok(())
}

#[test]
fn a_document_can_be_closed_within_a_budget() -> Outcome {
    let schema = json!({"type": "object", "properties": {"s": {"type": "string"}}, "required": ["s"]});
    let (door, strings) = (DoorCheck::new(&schema)?, grammar(schema));
    strings.check_budget(9)?;
    assert_eq!(strings.check_budget(8).unwrap_err().kind(), RefusalKind::Budget);
    let sample: String = strings.sample(30, 4_u64)?;
    assert!(door.check(&sample).is_ok() && sample == strings.sample(30, 4)? && strings.sample(8, 4).is_err());

    let mut matcher = strings.matcher();
    write(&mut matcher, r#"{"s": "abcdef"#);
    assert_eq!((matcher.completion(1), matcher.completion(2)), (None, Some(vec![b'"'.into(), b'}'.into()])));
    assert_eq!(matcher.close_within(8).unwrap_err().kind(), RefusalKind::Budget);
    let steered: Vec<String> = matcher.close_within(12)?;
    assert_eq!((steered, matcher.text()), (vec![String::from("/s")], &br#"{"s": "abc"}"#[..]));

    let mut nested = grammar(json!(true)).matcher();
    write(&mut nested, &"[".repeat(127));
    assert!(!nested.is_too_deep());
    write(&mut nested, "[");
    assert!(nested.is_too_deep() && nested.completion(1000).is_none());
    Ok(())
}

#[test]
fn a_cache_keeps_grammars_within_its_size() -> Outcome {
    let (cache, vocab) = (GrammarCache::new(256 << 20), vocab(LeadingSpace::Kept));
    assert!(cache.is_empty());
    for style in [Style::default(), Style::PERMISSIVE, Style::default()] {
        cache.get(r#"{"type": "null"}"#, &vocab, style)?.matcher().advance(NULL)?;
    }
    assert!(cache.get(BACK_REFERENCE, &vocab, Style::default()).is_err());
    assert!(cache.len() == 2 && (1..=256_usize << 20).contains(&cache.bytes()));

    let mut limits = Limits::default();
    limits.schema_bytes = 10;
    let refusal = GrammarCache::within(1 << 20, limits).get(r#"{"type": "null"}"#, &vocab, Style::default());
    assert_eq!(refusal.unwrap_err().kind(), RefusalKind::Limit);
    Ok(())
}
