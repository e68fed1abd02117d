//! Loading tokenizers, and encoding with them, on small files of each kind.
#![cfg(feature = "tokenizer")]

use std::fs;

use base64::Engine;
use serde_json::{Value, json};
use turnstile_vocab::tokenizer::{ModelFiles, Tokenizer, TokenizerError};
use turnstile_vocab::{LeadingSpace, TokenId};

fn added(id: usize, content: &str, special: bool) -> Value {
    json!({"id": id, "content": content, "special": special,
           "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
}

fn numbered(pieces: impl IntoIterator<Item = String>) -> Value {
    Value::Object(pieces.into_iter().zip(0..).map(|(piece, id)| (piece, json!(id))).collect())
}

/// Ids 0 to 255 are the byte alphabet in the order of its characters, then come ` a`, `<|end|>` and `<tool>`.
fn byte_level() -> Value {
    let mut alphabet: Vec<char> = tokenizers::pre_tokenizers::byte_level::ByteLevel::alphabet().into_iter().collect();
    alphabet.sort_unstable();
    json!({
        "added_tokens": [added(257, "<|end|>", true), added(258, "<tool>", false)],
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
        "model": {"type": "BPE", "merges": ["Ġ a"],
                  "vocab": numbered(alphabet.iter().map(char::to_string).chain(["Ġa".to_owned()]))},
    })
}

/// Ids are `<unk>`, `<s>`, `▁`, `a`, `▁a`, then the 256 bytes.
fn sentencepiece(normalizer: Value, pre_tokenizer: Value) -> Value {
    let pieces = ["<unk>", "<s>", "▁", "a", "▁a"].map(str::to_owned);
    json!({
        "added_tokens": [added(1, "<s>", true)],
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "model": {"type": "BPE", "unk_token": "<unk>", "byte_fallback": true, "merges": ["▁ a"],
                  "vocab": numbered(pieces.into_iter().chain((0..256).map(|byte| format!("<0x{byte:02X}>"))))},
    })
}

fn sentencepiece_spellings() -> [Value; 4] {
    let metaspace = |scheme| json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false});
    let normalizer = json!({"type": "Sequence", "normalizers": [
        {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]});
    [
        sentencepiece(normalizer, Value::Null),
        sentencepiece(Value::Null, metaspace("first")),
        sentencepiece(Value::Null, metaspace("always")),
        sentencepiece(Value::Null, json!({"type": "Metaspace", "replacement": "▁", "add_prefix_space": true})),
    ]
}

fn load(file: &Value) -> Result<Tokenizer, TokenizerError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tokenizer.json");
    fs::write(&path, file.to_string()).unwrap();
    Tokenizer::from_json_file(&path)
}

fn load_tiktoken(text: &str, pattern: Option<&str>) -> Result<Tokenizer, TokenizerError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Tokenizer::from_tiktoken_file(file.path(), pattern)
}

fn tiktoken_lines(tokens: &[&[u8]]) -> String {
    let base64 = base64::engine::general_purpose::STANDARD;
    tokens.iter().zip(0..).map(|(token, id)| format!("{} {id}\r\n", base64.encode(token))).collect()
}

fn rejoined(tokenizer: &Tokenizer, tokens: &[TokenId]) -> String {
    assert!(tokens.iter().all(|&token| !tokenizer.vocab().bytes(token).is_empty()), "a control id in {tokens:?}");
    String::from_utf8(tokenizer.vocab().joined(tokens)).unwrap()
}

#[test]
fn byte_level_tokens_have_their_exact_bytes() {
    let tokenizer = load(&byte_level()).unwrap();
    let vocab = tokenizer.vocab();
    let mut bytes: Vec<u8> = (0..256).flat_map(|token| vocab.bytes(token)).copied().collect();
    bytes.sort_unstable();
    assert_eq!(bytes, (0..=255).collect::<Vec<u8>>());
    assert_eq!([vocab.bytes(256), vocab.bytes(257), vocab.bytes(258)], [&b" a"[..], b"", b"<tool>"]);
    assert_eq!((vocab.end_ids(), vocab.width()), (&[259][..], 260));

    let reference: tokenizers::Tokenizer = byte_level().to_string().parse().unwrap();
    for character in ('\0'..='\u{17F}').map(String::from) {
        assert_eq!(tokenizer.encode(&character).unwrap(), reference.encode(&*character, false).unwrap().get_ids());
    }
}

#[test]
fn encoding_spells_the_text_whatever_the_pipeline_would_do_to_it() {
    let texts = ["a a a a", "  a", "e\u{301} 😀", "<|end|> <s><unk><tool>", "a▁a", "<0x41>", "\0\r\n"];
    let tokenizer = load(&byte_level()).unwrap();
    for text in texts {
        assert_eq!(rejoined(&tokenizer, &tokenizer.encode(text).unwrap()), text);
    }
    for file in sentencepiece_spellings() {
        let tokenizer = load(&file).unwrap();
        assert!(tokenizer.vocab().leading_space() == LeadingSpace::Stripped);
        assert_eq!(tokenizer.vocab().bytes(0), b"");
        assert_eq!(tokenizer.encode("a a\n").unwrap(), [4, 4, 5 + 0x0A]);
        for text in texts {
            assert_eq!(rejoined(&tokenizer, &tokenizer.encode(text).unwrap()), format!(" {text}"));
        }
    }
}

#[test]
fn a_character_without_a_token_is_an_error_and_is_never_dropped() {
    let mut file = byte_level();
    file["model"]["vocab"].as_object_mut().unwrap().remove("z");
    let tokenizer = load(&file).unwrap();
    let error = tokenizer.encode("a lazy dog").unwrap_err();
    assert_eq!((error.character, error.offset), ('z', 4));
    assert_eq!(tokenizer.prompt_writer([]).encode("<|end|>z").unwrap_err().character, 'z');
}

#[test]
fn a_prompt_has_the_tokens_of_the_files_own_pipeline() {
    let mut trimming = byte_level();
    trimming["truncation"] = Value::Null;
    trimming["added_tokens"][0]["rstrip"] = json!(true);
    for file in sentencepiece_spellings().into_iter().chain([trimming]) {
        let reference: tokenizers::Tokenizer = file.to_string().parse().unwrap();
        let tokenizer = load(&file).unwrap();
        for prompt in ["a<s>a a<s> a", "<s>a<|end|>\n e\u{301}", " a"] {
            let expected = reference.encode(prompt, false).unwrap();
            assert_eq!(tokenizer.prompt_writer([]).encode(prompt).unwrap(), expected.get_ids(), "{prompt:?}");
        }
    }
}

#[test]
fn protected_text_stays_text() {
    let tokenizer = load(&byte_level()).unwrap();
    for text in ["0<|end|>0<|end|><|end|>", "\u{FDD0}\u{FDD1}0\u{FDD0}\u{FDD1}<|end|>\u{FDD1}"] {
        let writer = tokenizer.prompt_writer([text]);
        let tokens = writer.encode(&format!("{}<|end|>", writer.protect(text))).unwrap();
        let (last, before) = tokens.split_last().unwrap();
        assert_eq!((rejoined(&tokenizer, before).as_str(), *last), (text, 257));
    }
}

#[test]
fn end_ids_come_from_every_config_and_the_width_from_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, content: Value| {
        let path = folder.path().join(name);
        fs::write(&path, format!("\u{FEFF}{content}")).unwrap();
        path
    };
    let mut files = ModelFiles::new(write("tokenizer.json", byte_level()));
    files.config = Some(write("config.json", json!({"vocab_size": 300, "eos_token_id": 290})));
    files.generation_config = Some(write("generation_config.json", json!({"eos_token_id": [290, 258]})));
    files.tokenizer_config = Some(write("tokenizer_config.json", json!({"eos_token": {"content": "<|end|>"}})));
    let tokenizer = Tokenizer::from_model_files(&files).unwrap();
    assert_eq!((tokenizer.vocab().end_ids(), tokenizer.vocab().width()), (&[257, 258, 290][..], 300));
    assert_eq!(rejoined(&tokenizer, &tokenizer.encode("<tool>").unwrap()), "<tool>");

    write("config.json", json!({"vocab_size": 100}));
    assert!(Tokenizer::from_model_files(&files).unwrap_err().to_string().contains("room for 100"));
}

#[test]
fn other_kinds_and_damaged_files_are_named() {
    let mut no_fallback = sentencepiece_spellings()[0].clone();
    no_fallback["model"]["byte_fallback"] = json!(false);
    let mut bad_merge = byte_level();
    bad_merge["model"]["merges"] = json!(["no such"]);
    for (file, words) in [
        (json!({"model": {"type": "WordPiece", "vocab": {}}}), "WordPiece tokenizer is not supported"),
        (no_fallback, "cannot spell bytes"),
        (bad_merge, "is damaged"),
        (json!({}), "is damaged"),
        (json!([]), "is damaged"),
    ] {
        let message = load(&file).unwrap_err().to_string();
        assert!(message.contains(words) && message.contains("tokenizer.json"), "{message}");
    }
}

#[test]
fn a_tiktoken_file_gets_an_end_id_and_a_split_pattern() {
    let lines = tiktoken_lines(&[b"a", b"1", b"a1", b"\xC3", b"\xA9"]);
    let tokenizer = load_tiktoken(&lines, None).unwrap();
    assert_eq!((tokenizer.vocab().end_ids(), tokenizer.vocab().bytes(3)), (&[5][..], &b"\xC3"[..]));
    assert_eq!(tokenizer.encode("a1é").unwrap(), [0, 1, 3, 4]);
    assert_eq!(tokenizer.encode("a?").unwrap_err().character, '?');
    assert_eq!(load_tiktoken(&lines, Some(r"\w+")).unwrap().encode("a1").unwrap(), [2]);
    assert_eq!(load_tiktoken(&lines, Some("a*")).unwrap().encode("1").unwrap(), [1]);
    assert!(matches!(load_tiktoken(&lines, Some("(")), Err(TokenizerError::SplitPattern(_))));

    for (text, words) in [("YQ== 0\nYg== 0", "line 2 repeats"), ("YQ== 0\n\n? 1", "line 3 is not"), ("", "no tokens")] {
        let message = load_tiktoken(text, None).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

/// The spellings are those that `tokenizers` 1.0.1 saves.
#[test]
fn a_file_of_version_2_gives_what_version_1_does() {
    let words =
        json!({"Regex": {"pattern": r" ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+", "syntax": "fancy_regex"}});
    let metaspace =
        json!({"type": "Metaspace", "prepend": "first", "replacement": "▁", "whitespace_match": "only_space"});
    for (old, pre_tokenizer, piece_normalizer) in [
        (byte_level(), json!({"type": "Split", "pattern": words}), Value::Null),
        (sentencepiece_spellings()[1].clone(), Value::Null, metaspace),
    ] {
        let mut new = old.clone();
        new["model"]["byte_level"] = json!(piece_normalizer.is_null());
        (new["version"], new["role_to_token"]) = (json!("2.0"), Value::Null);
        (new["pre_tokenizer"], new["piece_normalizer"]) = (pre_tokenizer, piece_normalizer);
        for text in ["a a  a", " é😀<s>\n"] {
            assert_eq!(load(&new).unwrap().encode(text).unwrap(), load(&old).unwrap().encode(text).unwrap());
        }
        new["version"] = json!("3.0");
        assert!(load(&new).unwrap_err().to_string().contains("version 3.0"));
    }
}
