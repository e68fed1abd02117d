//! Generated grammars: their masks against the byte-by-byte reference, and their texts against the door check.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use turnstile_check::{Context, DoorCheck};
use turnstile_mask::{Grammar, LeadingSpace, Notation, RefusalKind, Style, Syntax, Vocab};

use crate::reference::checked_mask;
use crate::support::{BYTES, O200K, single_bytes, vocab_of};
use crate::syntax::admits;

const STRINGS: [&str; 10] =
    [r#""a""#, r#""b""#, r#""ab""#, r#""ba""#, r#""(""#, r#"")""#, r#""é""#, r#"" ""#, r#""""#, r#""1""#];
const CLASSES: [&str; 7] = ["[a-z]", "[ab]", "[^)]", "[^a]", "[0-9a-j]", "[a-zà-ÿ]", "[ (]"];
const PATTERNS: [&str; 10] = [
    "/[a-z]+/",
    r"/\w{1,3}/",
    "/[a-z][a-z0-9]*/",
    r"/\(.*?\)/",
    "/[^)]*/",
    "/a+b?/",
    "/[a-k]{2,5}/",
    r#""AB"i"#,
    "/ +a/",
    r#"%json {"type": ["integer", "string", "array"], "maxLength": 2, "items": {"const": 1}}"#,
];
const IGNORED: [&str; 6] =
    ["", "", "%ignore \" \"\n", "%ignore / +/\n", "%ignore /\\s+|1[^)]*/\n", "%ignore /\\)a*/\n%ignore \" \"\n"];
const PIECES: [&str; 14] = ["a", "b", "a", "c", "z", "1", " ", " ", "(", ")", "é", "語", "\"", "]"];

fn expression(rng: &mut StdRng, leaves: &[&str], depth: usize) -> String {
    let parts =
        |rng: &mut StdRng| Vec::from_iter((0..rng.random_range(2..4)).map(|_| expression(rng, leaves, depth - 1)));
    match rng.random_range(0..if depth == 0 { 4 } else { 10 }) {
        0 | 1 => (*STRINGS.choose(rng).unwrap()).to_owned(),
        2 => (*leaves.choose(rng).unwrap()).to_owned(),
        3 => format!("r{}", rng.random_range(0..3)),
        4..7 => format!("({})", parts(rng).join(" ")),
        7 => format!("({})", parts(rng).join(" | ")),
        _ => {
            format!("({}){}", expression(rng, leaves, depth - 1), ["*", "+", "?", "{2}", "{1,4}"].choose(rng).unwrap())
        }
    }
}

fn generated(rng: &mut StdRng) -> Notation {
    let rules =
        |rng: &mut StdRng, leaves, sign| {
            String::from_iter((0..3).map(|rule| {
                format!("r{rule} {sign} {} | {}\n", expression(rng, leaves, 2), expression(rng, leaves, 1))
            }))
        };
    match rng.random_range(0..5) {
        0 | 1 => Notation::Gbnf(format!("root ::= r0\n{}", rules(rng, &CLASSES, "::="))),
        2 | 3 => Notation::Lark(format!("start: r0\n{}{}", rules(rng, &PATTERNS, ":"), IGNORED.choose(rng).unwrap())),
        _ => Notation::Regex(
            expression(rng, &CLASSES, 3).replace('"', "").replace("r0", r"\w").replace("r1", ".").replace("r2", r"\s"),
        ),
    }
}

/// Short tokens that cross every kind of boundary, some of them inside a character.
fn random_vocab(rng: &mut StdRng) -> Vocab {
    let mut tokens = Vec::from_iter(single_bytes());
    if rng.random_ratio(1, 4) {
        tokens.retain(|token| token[0] < 0x80 || token[0] % 3 == 0);
    }
    for _ in 0..1500 {
        let (head, kinds) = (rng.random_range(0..PIECES.len()), rng.random_range(3..=PIECES.len()));
        let tail = (0..rng.random_range(0..7)).map(|_| PIECES[rng.random_range(0..kinds)]);
        let bytes = String::from_iter([PIECES[if head < 4 { 6 } else { head }]].into_iter().chain(tail)).into_bytes();
        let (start, cut) = (usize::from(rng.random_ratio(1, 8)), usize::from(rng.random_ratio(1, 8)));
        tokens.extend(bytes.get(start..bytes.len() - cut).map(<[u8]>::to_vec));
    }
    vocab_of(tokens, if rng.random_ratio(1, 3) { LeadingSpace::Stripped } else { LeadingSpace::Kept })
}

/// Checks each mask of a random walk, and that the text can be finished as one that the door check accepts.
fn walk(notation: &Notation, syntax: &Syntax, vocab: &Vocab, steps: usize, rng: &mut StdRng) {
    let grammar = match Grammar::of_syntax(syntax, vocab, Style::PERMISSIVE) {
        Err(refusal) if refusal.message().contains("this vocabulary") => return,
        grammar => grammar.unwrap(),
    };
    let (door, mut matcher) = (DoorCheck::of_notation(notation, &Context::new()).unwrap(), grammar.matcher());
    for _ in 0..steps {
        let allowed = checked_mask(&mut matcher, vocab, &|| format!("{notation:?}"));
        let mut ended = matcher.clone();
        let ending =
            ended.completion(usize::MAX).unwrap_or_else(|| panic!("no ending after {matcher:?} in {notation:?}"));
        ending.iter().for_each(|&token| ended.advance(token).unwrap_or_else(|_| panic!("{ended:?} in {notation:?}")));
        let text = str::from_utf8(ended.text()).unwrap();
        assert!(ended.is_complete() && door.check(text).is_ok(), "{text:?} in {notation:?}: {:?}", door.check(text));

        let forced = matcher.forced_bytes();
        assert!(
            ended.text()[matcher.text().len()..].starts_with(&forced),
            "{forced:?} after {matcher:?} in {notation:?}"
        );
        let texts = Vec::from_iter(allowed.into_iter().filter(|&token| !vocab.bytes(token).is_empty()));
        let Some(&token) = texts.choose(rng) else { return };
        matcher.advance(token).unwrap();
    }
}

fn compiled(count: usize, seed: u64) -> impl Iterator<Item = (Notation, Syntax, StdRng)> {
    let count = count * std::env::var("TURNSTILE_WALKS").map_or(1, |walks| walks.parse().unwrap());
    let all = (seed << 32..).filter_map(|seed| {
        let mut rng = StdRng::seed_from_u64(seed);
        let notation = generated(&mut rng);
        match Syntax::new(&notation) {
            Err(refusal) if refusal.kind() == RefusalKind::Unsatisfiable || matches!(notation, Notation::Regex(_)) => {
                None
            }
            syntax => Some((notation.clone(), syntax.unwrap_or_else(|refusal| panic!("{refusal}: {notation:?}")), rng)),
        }
    });
    all.take(count)
}

#[test]
fn the_masks_of_generated_grammars_are_the_references() {
    let vocabs = Vec::from_iter((0..12).map(|seed| random_vocab(&mut StdRng::seed_from_u64(seed))));
    for (notation, syntax, mut rng) in compiled(400, 0) {
        walk(&notation, &syntax, vocabs.choose(&mut rng).unwrap(), 6, &mut rng);
    }
}

#[test]
fn they_are_with_a_real_vocabulary_too() {
    for (notation, syntax, mut rng) in compiled(16, 1) {
        walk(&notation, &syntax, &O200K, 3, &mut rng);
    }
}

#[test]
fn where_nothing_is_ignored_the_masks_admit_exactly_what_the_door_check_accepts() {
    let mut verdicts = [0, 0];
    for (notation, syntax, mut rng) in compiled(300, 2) {
        let grammar = Grammar::of_syntax(&syntax, &BYTES, Style::PERMISSIVE).unwrap();
        let door = DoorCheck::of_notation(&notation, &Context::new()).unwrap();
        let is_exact = !format!("{notation:?}").contains('%');
        for seed in 0..40 {
            let mut text = Vec::from_iter(grammar.sample(30, seed).unwrap_or_default().chars().map(String::from));
            for _ in 0..seed % 3 {
                let at = rng.random_range(0..=text.len());
                text.splice(
                    at..text.len().min(at + rng.random_range(0..2)),
                    PIECES.choose(&mut rng).map(|&piece| piece.to_owned()),
                );
            }
            let text = text.concat();
            let (is_admitted, is_accepted) = (admits(&grammar, &text), door.check(&text).is_ok());
            assert!(
                is_admitted == is_accepted || (is_accepted && !is_exact),
                "{text:?} in {notation:?}: {:?}",
                door.check(&text)
            );
            verdicts[usize::from(is_admitted)] += 1;
        }
    }
    assert!(verdicts.iter().all(|&count| count > 2000), "{verdicts:?}");
}
