//! The calls that another inference engine makes.

use serde_json::json;
use turnstile_mask::{Grammar, GrammarCache, LeadingSpace, MatchError, RefusalKind, Schema, Style, fill_masks};

use crate::support::{BYTES, admits, after, grammar, has, mask_of, single_bytes, vocab_of};

#[test]
fn end_ids_are_allowed_exactly_when_the_document_is_complete_and_control_ids_never() {
    let grammar = grammar(&json!({"type": ["string", "integer"]}), &BYTES, Style::default());
    for (text, complete) in [("", false), ("\"a", false), ("\"a\"", true), ("-", false), ("12", true)] {
        let mut matcher = after(&grammar, text).unwrap();
        let mask = mask_of(&mut matcher, &BYTES);
        assert_eq!(
            [256, 257, 258, 259, 260].map(|id| has(&mask, id)),
            [false, complete, complete, false, false],
            "{text}"
        );
        assert_eq!((matcher.is_complete(), matcher.advance(258).is_ok()), (complete, complete), "{text}");
    }
}

#[test]
fn nothing_but_an_end_id_follows_an_end_id() {
    let mut matcher = after(&grammar(&json!({}), &BYTES, Style::default()), "1").unwrap();
    matcher.advance(257).unwrap();
    assert!(!has(&mask_of(&mut matcher, &BYTES), b'2'.into()) && matcher.advance(b'2'.into()).is_err());
    matcher.rollback(1).unwrap();
    assert_eq!(matcher.advance(b'2'.into()), Ok(()));
}

#[test]
fn a_wrong_call_is_an_error_and_changes_nothing() {
    let mut matcher = after(&grammar(&json!({}), &BYTES, Style::default()), "[").unwrap();
    let before = mask_of(&mut matcher, &BYTES);
    assert_eq!(matcher.advance(b'}'.into()), Err(MatchError::NotAllowed { token: b'}'.into(), offset: 1 }));
    assert!(matcher.advance(u32::MAX).is_err());
    assert_eq!(matcher.rollback(2), Err(MatchError::RollbackTooFar { requested: 2, taken: 1 }));
    assert_eq!(matcher.fill_mask(&mut [0; 3]), Err(MatchError::MaskLength { expected: 9, found: 3 }));
    assert_eq!((mask_of(&mut matcher, &BYTES), matcher.text()), (before, &b"["[..]));
}

#[test]
fn rolling_back_and_cloning_restore_every_earlier_mask() {
    let grammar = grammar(&json!({"additionalProperties": {"uniqueItems": true}}), &BYTES, Style::PERMISSIVE);
    let text = r#"{"a": ["x", {"k": 1}, "xy"], "ab": [1, 12]}"#;
    let mut matcher = after(&grammar, text).unwrap();
    let original = matcher.clone();
    for length in (0..text.len()).rev() {
        matcher.rollback(1).unwrap();
        assert_eq!(
            mask_of(&mut matcher, &BYTES),
            mask_of(&mut after(&grammar, &text[..length]).unwrap(), &BYTES),
            "{matcher:?}"
        );
    }
    assert!(original.is_complete() && original.text() == text.as_bytes());
}

#[test]
fn forced_bytes_are_settled_up_to_where_an_allowed_token_could_reach_past_them() {
    for (token, settled) in [("bc", 4), ("cd", 3), ("abcd\"", 1), ("\"abce", 0), ("cf", 4), ("cdx", 4)] {
        let tokens = (0..=255).map(|byte| vec![byte]).chain([token.into(), Vec::new()]).collect();
        let vocab = turnstile_mask::Vocab::new(tokens, &[257], LeadingSpace::Kept).unwrap();
        let mut matcher = grammar(&json!({"enum": ["abcd", "abce"]}), &vocab, Style::default()).matcher();
        let forced = matcher.forced_bytes();
        assert_eq!(
            (&forced[..], matcher.settled_bytes(&forced), matcher.text()),
            (&b"\"abc"[..], settled, &b""[..]),
            "{token}"
        );
    }
}

#[test]
fn forced_bytes_run_up_to_the_next_choice() {
    let schema = json!({"type": "object", "required": ["id", "mood"], "properties": {"id": {"type": "integer"}, "mood": {"enum": ["calm", "cautious"]}}});
    let grammar = grammar(&schema, &BYTES, Style::default());
    for (text, forced) in [
        ("", r#"{"id": "#),
        (r#"{"id": 1"#, ""),
        (r#"{"id": 1,"#, r#" "mood": "ca"#),
        (r#"{"id": 1, "mood": "cal"#, r#"m"}"#),
    ] {
        assert_eq!(after(&grammar, text).unwrap().forced_bytes(), forced.as_bytes(), "{text}");
    }
}

#[test]
fn the_pointer_names_the_value_being_written() {
    let grammar = grammar(&json!({}), &BYTES, Style::PERMISSIVE);
    for (text, pointer) in
        [("", ""), (r#"{"a/"#, ""), (r#"{"a\/~":"#, "/a~1~0"), (r#"{"a":[1,"x"#, "/a/1"), (r#"{"a":[null"#, "/a")]
    {
        assert_eq!(after(&grammar, text).unwrap().pointer(), pointer, "{text}");
    }
}

#[test]
fn a_leading_space_of_the_tokenizer_is_allowed_once_and_is_no_part_of_the_text() {
    let vocab = vocab_of(single_bytes().chain([b" [".to_vec()]), LeadingSpace::Stripped);
    let mut matcher = grammar(&json!({}), &vocab, Style::default()).matcher();
    matcher.advance(256).unwrap();
    assert_eq!(matcher.text(), b"[");
    matcher.rollback(1).unwrap();
    matcher.advance(b' '.into()).unwrap();
    assert!(matcher.advance(256).is_err());
}

#[test]
fn a_character_that_the_vocabulary_cannot_finish_is_never_begun() {
    // "é" is C3 A9.
    let vocab =
        vocab_of(single_bytes().map(|token| if token == [0xA9] { Vec::new() } else { token }), LeadingSpace::Kept);
    for schema in [json!({"const": "é"}), json!({"type": "string", "pattern": "^é$"})] {
        let grammar = grammar(&schema, &vocab, Style::default());
        let mut matcher = grammar.matcher();
        matcher.advance(b'"'.into()).unwrap();
        assert!(!has(&mask_of(&mut matcher, &vocab), 0xC3));
        assert_eq!(grammar.sample(20, 0).unwrap().to_lowercase(), r#""\u00e9""#);
    }
}

#[test]
fn a_vocabulary_that_cannot_write_json_is_refused() {
    let vocab = vocab_of(single_bytes().filter(|token| token != b"}"), LeadingSpace::Kept);
    let refusal = Grammar::new(&Schema::parse("{}").unwrap(), &vocab, Style::default()).unwrap_err();
    assert!(refusal.kind() == RefusalKind::Unsupported && refusal.message().contains("'}'"), "{refusal}");
}

#[test]
fn a_batch_gets_the_same_masks_row_by_row() {
    let rows = [(json!({"type": "null"}), "nu"), (json!({}), "[\"a"), (json!({"maximum": 50}), "4")];
    let mut matchers = rows.map(|(schema, text)| after(&grammar(&schema, &BYTES, Style::default()), text).unwrap());
    let mut masks = vec![u32::MAX; 3 * BYTES.mask_words()];
    assert_eq!(fill_masks(&mut matchers[..2], &mut masks), Err(MatchError::MaskLength { expected: 18, found: 27 }));
    fill_masks(&mut matchers, &mut masks).unwrap();
    assert_eq!(masks, matchers.map(|mut matcher| mask_of(&mut matcher, &BYTES)).concat());
}

#[test]
fn the_cache_tells_schemas_styles_and_vocabularies_apart() {
    let (cache, other) = (GrammarCache::new(1 << 20), vocab_of(single_bytes().skip(1), LeadingSpace::Kept));
    for _ in 0..2 {
        assert!(!admits(&cache.get("{}", &BYTES, Style::default()).unwrap(), "[ ]"));
        assert!(admits(&cache.get("{}", &BYTES, Style::PERMISSIVE).unwrap(), "[ ]"));
        assert!(!admits(&cache.get("{}", &other, Style::PERMISSIVE).unwrap(), "[ ]"));
        assert_eq!(cache.get("false", &BYTES, Style::default()).unwrap_err().kind(), RefusalKind::Unsatisfiable);
    }
    assert_eq!(cache.len(), 3);
}

#[test]
fn the_cache_keeps_to_its_limit_while_threads_share_it() {
    let cache = GrammarCache::new(2_000_000);
    let use_many = |first: usize| {
        for length in (first..first + 300).map(|length| length % 100) {
            let schema = json!({"pattern": "^[a-z]*$", "minLength": length, "maxLength": length});
            let grammar = cache.get(&schema.to_string(), &BYTES, Style::default()).unwrap();
            assert!(admits(&grammar, &json!("a".repeat(length)).to_string()) && cache.bytes() <= 2_000_000);
        }
    };
    std::thread::scope(|scope| {
        [0, 1, 50].map(|first| scope.spawn(move || use_many(first))).map(|thread| thread.join().unwrap())
    });
    assert!((5..100).contains(&cache.len()), "{cache:?}");
}
