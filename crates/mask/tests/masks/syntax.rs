//! What each notation means, to the masks and to the door check.

use serde_json::{Value, json};
use turnstile_check::{Context, DoorCheck};
use turnstile_mask::{Grammar, LeadingSpace, Notation, RefusalKind, Style, Syntax, Vocab};

use crate::reference::checked_mask;
use crate::support::{BYTES, O200K, single_bytes};

/// `grammar` is for [`BYTES`].
pub fn admits(grammar: &Grammar, text: &str) -> bool {
    let mut matcher = grammar.matcher();
    text.bytes().all(|byte| matcher.advance(byte.into()).is_ok()) && matcher.is_complete()
}

#[track_caller]
fn grammar(notation: &Notation, vocab: &Vocab) -> Grammar {
    let syntax = Syntax::new(notation).unwrap_or_else(|refusal| panic!("{notation:?}: {refusal}"));
    Grammar::of_syntax(&syntax, vocab, Style::PERMISSIVE).unwrap()
}

#[track_caller]
fn means(notation: &Notation, valid: &[&str], invalid: &[&str]) {
    let (grammar, door) = (grammar(notation, &BYTES), DoorCheck::of_notation(notation, &Context::new()).unwrap());
    for (text, is_valid) in valid.iter().map(|text| (text, true)).chain(invalid.iter().map(|text| (text, false))) {
        assert_eq!(
            (admits(&grammar, text), door.check(text).is_ok()),
            (is_valid, is_valid),
            "{text:?} in {notation:?}"
        );
    }
    for seed in 0..10 {
        let text = grammar.sample(200, seed).unwrap();
        assert_eq!(door.check(&text), Ok(json!(text)), "{text:?} in {notation:?}");
    }
}

type Cases<'a> = &'a [(&'a str, &'a [&'a str], &'a [&'a str])];

#[track_caller]
fn all_mean(notation: fn(String) -> Notation, cases: Cases<'_>) {
    cases.iter().for_each(|(source, valid, invalid)| means(&notation((*source).to_owned()), valid, invalid));
}

#[test]
fn a_regular_expression_matches_the_whole_text_as_in_python() {
    all_mean(
        Notation::Regex,
        &[
            ("[0-9]{5}", &["75011"], &["750", "750112", " 75011", "75011\n"]),
            ("^(yes|no)$|^maybe\\Z", &["yes", "maybe"], &["yesno", ""]),
            ("a|ab|", &["a", "ab", ""], &["b"]),
            (r"\w+\s\d", &["José_1\u{1c}7", "語 0"], &["a ٣", "a\u{301} 1"]),
            (r"(?a)\w\D[^\d]", &["a٣٣"], &["éaa"]),
            (r"\D[^\d]", &["aé"], &["٣a", "a٣"]),
            ("(?i)straße(?-i:x)", &["STRAßEx"], &["straßeX"]),
            ("(?x) a b  # [comment \n [ ] c{,2}", &["ab cc", "ab "], &["a b c"]),
            (r"(?s:.).", &["\na"], &["\n\n"]),
            (r"[]a&&[~-]+{x}[\w-.][[:upper:]]\0\101(?#note)", &["]&[~-{x}-Q\0A"], &["b{x}-Q\0A"]),
            (r"(?P<year>\d{4})-\x41\u00e9\/\<.*?", &["2024-Aé/<any"], &[]),
            (r"(?=.*\d)(?!.*x)[a-z0-9]{3}", &["a1b"], &["abc", "a1x"]),
            (r".*\bcat\b.*", &["a cat.", "cat"], &["cats"]),
            (r"\p{Greek}{2}", &["αΩ"], &["ab"]),
        ],
    );
}

#[test]
fn a_choice_is_one_of_its_texts() {
    let choices = ["a", "ab", "", "a.*", "日本", "a", "two\nlines"];
    means(&Notation::Choice(choices.map(String::from).into()), &choices, &["b", "a.", "abb", "日"]);
}

#[test]
fn gbnf_is_read_as_llama_cpp_reads_it() {
    all_mean(
        Notation::grammar,
        &[
            ("# Sums\nroot ::= sum\nsum ::= sum \"+\" n | n # left\nn ::= [0-9]{1,2}", &["1+22+3"], &["1+", "123"]),
            (
                "\u{FEFF}root ::=\r\n  (\"a\" |\r\n \"b\"\r\n )+ x-y?\r\nx-y ::= | \"\\x21\\u00e9\"\r\n",
                &["ab", "b!é"],
                &["", "!é"],
            ),
            (r#"root ::= [^\]\n-] [-a] [a-] . "\"\\"{2,}"#, &["x-a\n\"\\\"\\"], &["]-a.\"\\\"\\", "x-a.\"\\"]),
            ("root ::= \"a\" root \"b\"? | \"\"", &["aab", ""], &["abb"]),
            ("root ::= root root | \"(\" root? \")\"", &["(()())()"], &["(()"]),
            ("root ::= a\na ::= \"old\"\na ::= \"new\"\n  | \"newer\"", &["new", "newer"], &["old"]),
            (r"root ::= [^\uD800-\uDFFF]{0}", &[""], &["a"]),
        ],
    );
}

#[test]
fn lark_is_read_as_published_grammars_use_it() {
    all_mean(
        Notation::grammar,
        &[
            (
                "?start: e\n?e.2: e \"+\" e -> add\n  // note\n  | NUMBER\n%import common (NUMBER, WS)\n%ignore WS",
                &[" 1 + .5e3+2 "],
                &["1 2", "+"],
            ),
            (
                "start: \"select\"i (\"a\"..\"c\")~2..3 N~2 [\"!\"]\n%import common.DIGIT -> N",
                &["SeLectabc12!"],
                &["ſelectab12", "selecta12"],
            ),
            ("start: C+\nC: \"/*\" /(.|\\n)*?/ \"*/\"", &["/* a\n*//***/"], &["/* a */ b */"]),
            ("start: S\n%import common.ESCAPED_STRING -> S", &[r#""a\"b\\""#], &[r#""a"b""#, "\"\n\""]),
            (r#"start: "\"" /.*?(?<!\\)(\\\\)*?/ "\"" | /a.b/s | / x y /x"#, &["a\nb", "xy"], &["x y"]),
            (
                "start: list{\"a\", \",\"} | list{B, \";\"}\nlist{x, by}: x (by x)*\nB: \"b\"\n%extend B: \"c\"",
                &["a,a", "b;c"],
                &["a;a"],
            ),
            (
                "%llguidance {}\nstart: head %json {\"type\": \"integer\"} \">\" x{2}\nhead[lazy]: /.*/ \"<\"\nx[capture]: \"x\"",
                &["a b<12>xx"],
                &["<<1>xx", "<1.5>xx"],
            ),
            ("start: a\na: | b\nb: a \"x\" | never\nnever: never \"y\"", &["", "xx"], &["y"]),
            ("start: W \"\\n\" W\nW: /[a-z]+/\n%ignore /[ \\n]+/", &["a\n b"], &["a \nb"]),
        ],
    );
}

#[test]
fn the_masks_take_the_longest_match_where_a_separator_can_be_written() {
    let sql = "start: \"select\"i NAME [\"as\"i] [NAME] [\"-\" \"-\"] [\"v\" INT]\n%import common (CNAME, INT, WS)\nNAME: CNAME\n%ignore WS\n%ignore \"--\"";
    let sql = grammar(&Notation::Lark(sql.replace("[NAME]", "NAME")), &BYTES);
    for (text, is_admitted) in
        [("select a b", true), ("select ab", false), ("SELECTa b", false), ("select a b - - v1", true)]
    {
        assert_eq!(admits(&sql, text), is_admitted, "{text}");
    }
    means(&Notation::Lark("start: A A \"ab\"\nA: /a+/".into()), &["aaab"], &["aab"]);
}

fn tag(format: Value) -> Notation {
    Notation::StructuralTag(json!({"type": "structural_tag", "format": format}))
}

fn call(name: &str, style: &str) -> Value {
    let schema = json!({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer", "maximum": 5}, "s": {"type": "string"}}});
    json!({"type": "tag", "begin": format!("<call={name}>"), "content": {"type": "json_schema", "json_schema": schema, "style": style}, "end": "</call>"})
}

#[test]
fn structural_tags_are_read_as_xgrammar_reads_them() {
    let tags = json!([call("f", "json"), call("g", "qwen_xml")]);
    let (f, g) =
        (r#"<call=f>{"n": 1}</call>"#, "<call=g><parameter=n>\n2\n</parameter>\n<parameter=s>a < b</parameter></call>");
    let (both, chatty) = (format!("{f}{g}"), format!("Well <c {f} and {f}."));
    let triggered = |more: Value| {
        let mut format =
            json!({"type": "triggered_tags", "triggers": ["<call="], "tags": tags, "excludes": ["<think>"]});
        format.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        tag(format)
    };
    means(
        &triggered(json!({})),
        &["", "Hi.", &both, &chatty],
        &["<call=h>", r#"<call=f>{"n": 6}</call>"#, "a<think>", "<call=g></call>"],
    );
    means(&triggered(json!({"at_least_one": true, "stop_after_first": true})), &[f], &["", &both, &chatty]);
    means(
        &tag(json!({"type": "tags_with_separator", "tags": tags, "separator": "", "at_least_one": true})),
        &[&both],
        &["", &chatty],
    );

    let thinking = json!({"type": "tag", "begin": "", "content": {"type": "any_text"}, "end": ["</think>", "DONE"]});
    let answer = json!({"type": "or", "elements": [{"type": "regex", "pattern": "[0-9]+"}, {"type": "grammar", "grammar": "root ::= \"no\""}]});
    let repeated = json!({"type": "repeat", "min": 1, "max": 2, "content": {"type": "const_string", "value": "!"}});
    means(
        &tag(json!({"type": "sequence", "elements": [thinking, answer, repeated]})),
        &["Hm.</think>12!", "DONEno!!"],
        &["</think>a</think>1!"],
    );

    let older =
        json!({"structures": [{"begin": "<f>", "schema": {"type": "string"}, "end": "</f>"}], "triggers": ["<f"]});
    means(&Notation::StructuralTag(older), &["a<f>\"</f>\"</f>b"], &["<f>1</f>"]);
}

#[test]
fn masks_are_right_where_json_and_text_meet_in_one_token() {
    let lark = r#"start: "f(" %json {"items": {"type": ["string", "object"]}} ");\n" %json {"type": "string"} ", " %json {"type": "number"} "%""#;
    let (notation, text) = (Notation::Lark(lark.into()), "f([\"a]\", {\"k\": {}}]);\n\"b\", 1.5%");
    let mut matcher = grammar(&notation, &O200K).matcher();
    for token in O200K.spell(text.as_bytes()).unwrap() {
        assert!(checked_mask(&mut matcher, &O200K, &String::new).contains(&token));
        matcher.advance(token).unwrap();
    }
    assert!(matcher.is_complete());
}

#[test]
fn a_control_token_is_a_terminal_or_stands_for_its_text() {
    let controls = vec![("<think>".to_owned(), 256), ("</think>".to_owned(), 257), ("<end>".to_owned(), 258)];
    let vocab =
        Vocab::with_controls(single_bytes().chain(vec![Vec::new(); 3]).collect(), &[258], LeadingSpace::Kept, controls)
            .unwrap();
    let allowed = |matcher: &mut _| {
        Vec::from_iter(checked_mask(matcher, &vocab, &String::new).into_iter().filter(|&token| token > 255))
    };
    for notation in [
        Notation::Lark("start: <think> /.*/ </think> \"!\"".into()),
        Notation::Gbnf("root ::= <think> !</think>* </think> \"!\"".into()),
    ] {
        let mut matcher = grammar(&notation, &vocab).matcher();
        assert_eq!(checked_mask(&mut matcher, &vocab, &String::new), [256]);
        assert_eq!(matcher.completion(9).unwrap(), [256, 257, b'!'.into()]);
        [256, 97].into_iter().for_each(|token| matcher.advance(token).unwrap());
        assert_eq!(allowed(&mut matcher), [257]);
        matcher.advance(257).unwrap();
        assert_eq!((matcher.forced_bytes(), matcher.text()), (b"!".to_vec(), &b"<think>a</think>"[..]));
    }
    let mut matcher = grammar(&Notation::Regex("a<think><end>".into()), &vocab).matcher();
    assert_eq!(matcher.forced_bytes(), b"a");
    matcher.advance(97).unwrap();
    assert_eq!(allowed(&mut matcher), [256]);
    matcher.advance(256).unwrap();
    assert_eq!(matcher.forced_bytes(), b"<end>");

    let syntax = Syntax::new(&Notation::Lark("start: \"a\"\n | <|other|>".into())).unwrap();
    assert!(
        Grammar::of_syntax(&syntax, &vocab, Style::default())
            .unwrap_err()
            .message()
            .starts_with("line 2: the model has no control token")
    );
}

#[test]
fn closing_keeps_what_it_can_and_says_so() {
    let sql = Notation::Lark(
        "start: \"DELETE\" \"FROM\" CNAME [\"WHERE\" CNAME \"=\" INT]\n%import common (CNAME, INT, WS)\n%ignore WS"
            .into(),
    );
    let (sql, text) = (grammar(&sql, &BYTES), b"DELETE FROM t WHERE");
    for (limit, closed) in [(30, "DELETE FROM t WHERE a=0"), (19, "DELETE FROM t ")] {
        let mut matcher = sql.matcher();
        text.iter().for_each(|&byte| matcher.advance(byte.into()).unwrap());
        assert_eq!((matcher.close_within(limit).unwrap(), matcher.text()), (vec![String::new()], closed.as_bytes()));
    }
    assert_eq!(sql.check_budget(12).unwrap_err().kind(), RefusalKind::Budget);
}

#[test]
fn a_fault_is_one_message_with_its_line() {
    use RefusalKind::{Invalid, Limit, Unsatisfiable, Unsupported};
    let doubling = String::from_iter((0..40).map(|level| format!("T{level}: T{0} T{0}\n", level + 1)));
    for (source, kind, words) in [
        ("start: a\n\na: (\"x\"\nb: \"y\"", Invalid, "line 3: a `(` is not closed"),
        ("start: a\na: \"x\" b", Invalid, "line 2: the rule b is not defined"),
        ("start: \"x\"\nunused: WS", Invalid, "line 2: the terminal WS is not defined; add `%import common.WS`"),
        ("begin: \"x\"", Invalid, "line 1: there is no rule named start"),
        ("start: \"x\"\nstart: \"y\"", Invalid, "line 2: start is already defined on line 1"),
        ("start: A\nA: /[z-a]/", Invalid, "line 2: this is not a regular expression"),
        ("start: A\nA: \"a\" A", Invalid, "line 2: the terminal A refers to itself"),
        (
            "start: \"x\" a\n\na: \"(\" a \")\"",
            Unsatisfiable,
            "line 3: no text matches a: each way through it needs itself",
        ),
        ("start: \"x\"\n%declare _INDENT _DEDENT", Unsupported, "line 2: %declare"),
        ("start: A\n\nA: /a(?!b)/", Unsupported, "line 3: a look-around in a terminal"),
        ("start: a\na[max_tokens=5]: /.*/", Unsupported, "line 2: the attribute max_tokens"),
        ("start: \"a\"\n  | %json {\"pattern\": \"(a)\\\\1\"}", Unsupported, "line 2: in a JSON Schema: /pattern"),
        ("start: \"a\"~1..99999999\n%ignore \" \"", Limit, "more than"),
        ("start: A\nA: /(a|b)*a(a|b){30}/", Limit, "line 2: enforcing this takes an automaton"),
        (&format!("start: T0\n{doubling}T40: \"a\""), Limit, "pieces"),
        ("start: f{\"a\"}\nf{x}: x | f{g{x}}\ng{x}: x", Limit, "line 2"),
        (&format!("start: {}", "(".repeat(5000)), Limit, "line 1: this nests"),
        ("root ::= a\n\nb ::= \"x\"", Invalid, "line 1: the rule a is not defined"),
        ("root ::= a\na ::= \"x\n", Invalid, "line 2: this string is not closed"),
        ("root ::= a\na ::= \"\\q\"", Invalid, "line 2: expected an escape"),
        ("root ::= a\na ::= a \"x\"", Unsatisfiable, "line 2: no text matches a"),
        ("root ::= \"a\"\n\"b\"", Invalid, "line 2: expected the name of a rule"),
        ("root ::= <[12]>", Unsupported, "line 1: <[12]> gives a token by its id"),
    ] {
        let refusal = Syntax::new(&Notation::grammar(source)).expect_err(source);
        assert!(refusal.kind() == kind && refusal.message().contains(words), "{source}: {refusal:?}");
    }
    for (source, kind) in [
        (r"(a)\1", Unsupported),
        ("a*+", Unsupported),
        ("(a", Invalid),
        ("a**", Invalid),
        (r"[^\s\S]", Unsatisfiable),
        ("a{99999999}", Limit),
    ] {
        assert_eq!(Syntax::new(&Notation::Regex(source.into())).expect_err(source).kind(), kind, "{source}");
    }
}

#[test]
fn the_door_check_names_the_place_and_what_it_expected() {
    let lark = "start: \"let\" CNAME \"=\" (INT | ESCAPED_STRING | %json {\"type\": \"array\", \"maxItems\": 1})\n%import common (CNAME, INT, WS, ESCAPED_STRING)\n%ignore WS";
    let (lark, choice) = (Notation::Lark(lark.into()), Notation::Choice(vec!["yes".into(), "no".into()]));
    for (notation, text, message) in [
        (&lark, "let x\n  + 1", r#"At line 2, column 3 the text has "+ 1", where "=" is expected."#),
        (&lark, "let x = \"open", "At line 1, column 14 the text ends, where the rest of ESCAPED_STRING is expected."),
        (&lark, "let x = 1 2", r#"At line 1, column 11 the text has "2", where the end is expected."#),
        (&lark, "let x = [1, 2]", "The JSON at line 1, column 9 does not fit its schema."),
        (&choice, "Yes\u{1b}", r#"The text must be exactly "yes" or "no", but it is "Yes\u{1b}"."#),
    ] {
        let found = &DoorCheck::of_notation(notation, &Context::new()).unwrap().check(text).unwrap_err()[0].message;
        assert!(found.starts_with(message), "{found}");
    }
}

#[test]
fn a_long_text_under_right_recursion_is_read_by_both() {
    let notation = Notation::Gbnf("root ::= item (\",\" root)?\nitem ::= \"(\" root \")\" | \"x\"".into());
    means(&notation, &[&["(x)"; 30_000].join(",")], &[]);
}

#[test]
fn a_long_text_under_an_ambiguous_repetition_is_read_by_both() {
    let text = "hello world ".repeat(4000);
    for grammar in [
        "start: W+\nW: /[a-z ]+/",
        "start: (TEXT | bold)+\nbold: \"**\" TEXT \"**\"\nTEXT: /[^*]+/",
        "root ::= line+\nline ::= [a-z ]+ \"\\n\"?",
        "root ::= (text | \"*\" root \"*\")*\ntext ::= [a-z ]+",
        "root ::= word root?\nword ::= [a-z ]+",
    ] {
        means(&Notation::grammar(grammar), &[&text], &[&format!("{text}*")]);
    }
}

#[test]
fn the_door_check_explains_a_literal_and_a_grammar_with_no_terminal() {
    for (notation, words) in
        [(Notation::Regex("hello".into()), "\"hello\""), (Notation::Gbnf("root ::= ()".into()), "the end")]
    {
        let faults = DoorCheck::of_notation(&notation, &Context::new()).unwrap().check("help").unwrap_err();
        assert!(faults[0].message.contains(words), "{faults:?}");
    }
}
