use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use turnstile_mask::{Grammar, Schema, Style};
use turnstile_vocab::tokenizer::Tokenizer;

use super::*;
use crate::Sampling;
use crate::constraint::{FreeMasks, Json, Thinking, ThinkingTokens};
use crate::draft::ForcedTextDrafter;
use crate::runner::scripted::ScriptedRunner;
use crate::scheduler::{Scheduler, StepBudget};
use crate::utf8::complete_text;

/// Tokens that are longer than a byte, each the merge of two others.
const MERGES: [(&str, &str); 6] = [("I", "D"), ("ID", "S"), ("\"", ":"), ("▁", "\""), ("▁\"", "$"), ("N", "O")];
const MARKERS: [&str; 3] = ["<end>", "<think>", "</think>"];

/// The 256 bytes, the space, the merges with their halves, and then the markers.
static PIECES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
    let halves = ["▁", "I", "D", "S", "\"", ":", "$", "N", "O"].into_iter().map(str::to_owned);
    bytes.chain(halves).chain(MERGES.map(|(a, b)| [a, b].concat())).chain(MARKERS.map(str::to_owned)).collect()
});

fn id(piece: &str) -> TokenId {
    PIECES.iter().position(|known| known == piece).unwrap() as TokenId
}

fn tokenizer(has_merges: bool) -> Tokenizer {
    let is_kept = |piece: &str| has_merges || !MERGES.iter().any(|(a, b)| [*a, *b].concat() == piece);
    let vocab = Value::from_iter(PIECES.iter().filter(|piece| is_kept(piece)).map(|piece| (piece.clone(), id(piece))));
    let marker = |text| {
        json!({"id": id(text), "content": text, "special": text == "<end>", "single_word": false, "lstrip": false,
               "rstrip": false, "normalized": false})
    };
    let file = json!({
        "added_tokens": MARKERS.map(marker),
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "model": {"type": "BPE", "byte_fallback": true, "vocab": vocab, "merges": if has_merges { &MERGES[..] } else { &[] }},
    });
    Tokenizer::from_json(file, Path::new("test"), PIECES.len(), &[id("<end>")]).unwrap()
}

struct Run {
    schema: &'static str,
    has_merges: bool,
    prompt: &'static str,
    budget: usize,
    thinking_budget: usize,
    on_limit: OnLimit,
}

struct Outcome {
    finish: Finish,
    pieces: Vec<String>,
    usage: Usage,
    steered: Vec<String>,
    reasoning: Option<(String, bool)>,
    /// The tokens after the prompt, with a bar after each.
    written: String,
}

impl Run {
    fn of(schema: &'static str) -> Self {
        Self { schema, has_merges: false, prompt: "?", budget: 999, thinking_budget: 0, on_limit: OnLimit::Cut }
    }

    /// The model wants the longest token that goes on with `script`, then the end, and otherwise the lowest id.
    fn with(&self, script: &str) -> Outcome {
        let tokenizer = Arc::new(tokenizer(self.has_merges));
        let (vocab, mut prompt) = (tokenizer.vocab(), tokenizer.prompt_writer([]).encode(self.prompt).unwrap());
        let (start, masks) = (prompt.len(), FreeMasks::new(vocab));
        let grammar = Grammar::new(&Schema::parse(self.schema).unwrap(), vocab, Style::default()).unwrap();
        let mut constraint: Box<dyn Constraint> = Box::new(Json::new(&grammar, vocab, None));
        match ThinkingTokens::after(&prompt, &tokenizer) {
            Some(tokens) if self.thinking_budget > 0 => {
                constraint = Box::new(Thinking::new(vocab, &masks, tokens, self.thinking_budget, constraint));
            }
            Some(tokens) if tokens.is_open => prompt.extend(tokens.ending),
            _ => {}
        }
        let settings = Settings {
            on_limit: self.on_limit,
            drafter: Some(Arc::new(ForcedTextDrafter::new(Arc::clone(&tokenizer)))),
            ..Settings::plain(self.budget, 9999)
        };

        let (script, model_vocab) = (format!("{script}<end>"), vocab.clone());
        let runner = ScriptedRunner::new(&masks.text_or_end, move |tokens| {
            let read = tokens[start..].iter().flat_map(|&token| spelling(&model_vocab, token)).count();
            let rest = script.as_bytes().get(read..).unwrap_or_default();
            let score = |token| match spelling(&model_vocab, token) {
                bytes if rest.starts_with(bytes) => bytes.len() as f32 + token as f32 / 1e3,
                _ => 0.0,
            };
            (0..model_vocab.width() as TokenId).map(score).collect()
        });
        let mut scheduler = Scheduler::new(Arc::new(runner), Arc::default(), StepBudget::new(false, false), usize::MAX);
        scheduler.add(0, Sequence::new(vocab, prompt, constraint, Sampler::new(Sampling::new()), settings).unwrap());

        let mut pieces = Vec::<String>::new();
        let mut stream = |output: &Output| {
            let text = complete_text(&output.text);
            pieces.extend(text.get(pieces.concat().len()..).filter(|new| !new.is_empty()).map(str::to_owned));
        };
        let sequence = loop {
            if let Some(finished) = scheduler.take_finished() {
                break finished.sequence;
            }
            stream(&scheduler.sequence_mut(0).unwrap().stable_output());
            scheduler.step();
        };
        let output = sequence.output();
        stream(&output);
        assert_eq!(pieces.concat(), complete_text(&output.text));
        assert!(sequence.usage.completion_tokens <= self.budget);
        let written =
            sequence.tokens[start..].iter().map(|&token| String::from_utf8_lossy(spelling(vocab, token)) + "|");
        Outcome {
            finish: sequence.finish().unwrap(),
            pieces,
            usage: sequence.usage,
            written: written.collect(),
            steered: sequence.closing.map(|closing| closing.steered).unwrap_or_default(),
            reasoning: output.reasoning.map(|text| (text, output.reasoning_cut_at.is_some())),
        }
    }
}

fn spelling(vocab: &Vocab, token: TokenId) -> &[u8] {
    match vocab.bytes(token) {
        [] if MARKERS.contains(&&*PIECES[token as usize]) => PIECES[token as usize].as_bytes(),
        bytes => bytes,
    }
}

const STRING: &str = r#"{"type": "string"}"#;
const INTEGER: &str = r#"{"type": "integer"}"#;

#[test]
fn the_limit_counts_only_when_the_document_would_go_on() {
    for (schema, script, budget, finish, text) in [
        (STRING, r#""ab""#, 4, Finish::Stop, r#""ab""#),
        (STRING, r#""ab""#, 3, Finish::Length, r#""ab"#),
        (STRING, r#""a€""#, 4, Finish::Length, r#""a"#),
        (INTEGER, "123", 3, Finish::Stop, "123"),
        (INTEGER, "123", 2, Finish::Length, "12"),
        (r#"{"const": "abc"}"#, "", 5, Finish::Stop, r#""abc""#),
        (r#"{"const": "abc"}"#, "", 3, Finish::Length, r#""ab"#),
        (r#"{"type": "integer", "minimum": 0, "maximum": 5000}"#, "9999", 9, Finish::Stop, "999"),
    ] {
        let found = Run { budget, ..Run::of(schema) }.with(script);
        assert_eq!((found.finish, found.pieces.concat().as_str()), (finish, text), "{script} in {budget} tokens");
    }
}

#[test]
fn closing_keeps_what_it_can_and_names_what_it_chose() {
    let schema = r#"{"type": "object", "required": ["a", "b"], "additionalProperties": false,
        "properties": {"a": {"type": "string"}, "b": {"type": "array", "items": {"type": "integer"}}}}"#;
    let script = r#"{"a": "x€z", "b": [10, 20]}"#;
    for (budget, text, steered) in [
        (29, script, &[][..]),
        (28, r#"{"a": "x€z", "b": [10, 2]}"#, &["/b/1", "/b"]),
        (26, r#"{"a": "x€z", "b": [10]}"#, &["/b/0", "/b"]),
        (23, r#"{"a": "x€z", "b": []}"#, &["/b"]),
        (21, r#"{"a": "x", "b": []}"#, &["/a", "/b"]),
    ] {
        let found = Run { budget, on_limit: OnLimit::Close, ..Run::of(schema) }.with(script);
        assert_eq!(found.pieces.concat(), text);
        assert_eq!(found.steered, steered);
        assert_eq!(found.finish == Finish::Stop, steered.is_empty());
    }
}

#[test]
fn nesting_that_parsers_cannot_read_is_closed_like_the_limit() {
    let found = Run { on_limit: OnLimit::Close, ..Run::of("{}") }.with(&"[".repeat(400));
    assert_eq!((found.finish, found.pieces.concat()), (Finish::Length, "[".repeat(127) + &"]".repeat(127)));
    assert_eq!(found.steered.len(), 127);
}

#[test]
fn streaming_never_splits_a_character() {
    assert_eq!(Run::of(STRING).with(r#""é😀""#).pieces, ["\"", "é", "😀", "\""]);
}

#[test]
fn the_model_runs_only_where_there_is_a_choice() {
    let Outcome { finish, pieces, usage, .. } = Run::of(r#"{"type": "boolean"}"#).with("true");
    assert_eq!((finish, pieces.concat().as_str()), (Finish::Stop, "true"));
    assert_eq!((usage.completion_tokens, usage.forced_tokens, usage.forward_passes), (4, 3, 1));
}

#[test]
fn forced_text_gets_its_usual_tokens_and_a_right_draft_saves_a_pass() {
    let field = r#"{"type": "object", "required": ["IDS"], "properties": {"IDS": {"type": "string"}}}"#;
    let choice = r#"{"enum": ["NOID", "NOIDS"]}"#;
    for (schema, script, written, passes) in [
        (field, r#"{"IDS": "a"}"#, r#"{|"|IDS|":| "|a|"|}|"#, 2),
        (field, r#"{"IDS": "$a"}"#, r#"{|"|IDS|":| "$|a|"|}|"#, 3),
        (choice, r#""NOID""#, r#""|NO|ID|"|"#, 1),
        (choice, r#""NOIDS""#, r#""|NO|IDS|"|"#, 1),
    ] {
        let found = Run { has_merges: true, ..Run::of(schema) }.with(script);
        assert_eq!((found.written.as_str(), found.usage.forward_passes), (written, passes));
    }
}

#[test]
fn thinking_is_free_has_its_own_budget_and_is_returned_apart() {
    let (opened, closed) = ("?<think>\n", "?<think></think>\n");
    for (prompt, thinking_budget, script, written, reasoning) in [
        ("?", 9, "<think>a}</think>\n\n7", "<think>a}</think>\n\n7", Some(("a}", false))),
        ("?", 2, "<think>ab</think>\n\n7", "<think>ab</think>\n\n7", Some(("ab", false))),
        ("?", 2, "<think>abc</think>\n\n7", "<think>ab\n</think>\n\n7", Some(("ab", true))),
        ("?", 1, "<think>a<end>.....\n7", "<think>a\n</think>\n\n7", Some(("a", true))),
        ("?", 9, "7", "7", None),
        (opened, 9, "ab</think>\n\n7", "ab</think>\n\n7", Some(("ab", false))),
        (opened, 0, "\n</think>\n\n7", "\n</think>\n\n7", None),
        (closed, 9, "<think>", "0", None),
        ("?", 0, "<think>", "0", None),
    ] {
        let run =
            Run { prompt, thinking_budget, budget: 1, ..Run::of(r#"{"type": "integer", "minimum": 0, "maximum": 7}"#) };
        let found = run.with(script);
        assert_eq!(found.written.replace('|', ""), written, "{script:?}");
        assert_eq!(found.reasoning.as_ref().map(|(text, was_cut)| (text.as_str(), *was_cut)), reasoning, "{script:?}");
        assert_eq!(found.usage.reasoning_tokens, reasoning.map_or(0, |(text, _)| text.len()));
        assert_eq!((found.finish, found.usage.completion_tokens), (Finish::Stop, 1));
    }
}
