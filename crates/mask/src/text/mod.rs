//! Masks for a regular expression, a choice or a grammar.
//!
//! The `reader` takes one byte at a time, and defines what is allowed. `regions` and `fill` give the same tokens much faster,
//! and `ending` finds a short way to finish.

mod ending;
mod fill;
mod matcher;
mod reader;
mod regions;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use turnstile_schema::{Refusal, RefusalKind};
use turnstile_syntax::Syntax;
use turnstile_syntax::internal::{BitSet, Class, Compiled, Kind, Recognizer, TerminalId};
use turnstile_vocab::internal::ByteSet;
use turnstile_vocab::{TokenId, Vocab};

pub(crate) use matcher::TextMatcher;

use crate::character;
use crate::prepared::Prepared;
use crate::tables::{Columns, Summary, Tables};
use crate::{KeyOrder, Style, Whitespace};

/// The memory for masks that a cache of grammars counts for each. Most use less, and a few up to `Limits::cache_bytes`.
const USUAL_MASK_BYTES: usize = 2 << 20;

pub(crate) struct TextGrammar {
    pub vocab: Vocab,
    syntax: Syntax,
    compiled: Arc<Compiled>,
    tables: Arc<Tables>,
    columns: Arc<Columns>,
    classes: Vec<AboutClass>,
    /// By terminal.
    json: Vec<Option<Json>>,
    /// The control tokens that it has.
    controls: Vec<Control>,
    /// What new matchers start from. Once that is large they start afresh, and it goes with the last of the old ones.
    learned: Mutex<Arc<Mutex<Learned>>>,
}

#[derive(Clone, Copy, Default)]
struct AboutClass {
    first_bytes: ByteSet,
    summary: Summary,
    /// The one that endings are written with.
    example: Option<char>,
}

struct Json {
    prepared: Prepared,
    shortest: OnceLock<Option<Vec<u8>>>,
}

struct Control {
    id: TokenId,
    text: String,
    /// The terminals that it is.
    terminals: Vec<TerminalId>,
    /// Whether a string of the grammar has its text. It may then stand for that text, as a model would write it.
    is_spelled_out: bool,
}

/// The states that a grammar's matchers have met, and their masks.
struct Learned {
    recognizer: Recognizer,
    regions: regions::Regions,
    masks: fill::Masks,
}

impl TextGrammar {
    pub(crate) fn new(syntax: &Syntax, vocab: &Vocab, style: Style) -> Result<Self, Refusal> {
        let (tables, whole) = (Tables::of(vocab), syntax.compiled(&BitSet::default())?);
        let classes = describe_classes(&whole, &tables);
        let unspellable =
            whole.alphabet.all_spans().map(|span| span.1).filter(|&class| classes[class as usize].example.is_none());
        let compiled = syntax.compiled(&unspellable.collect())?;
        let json = compiled.terminals.iter().map(|terminal| {
            let Kind::Json(number) = terminal.kind else { return Ok(None) };
            let Some((schema, json)) = syntax.json(number) else { return Ok(None) };
            let style = if json.has_any_order { style.with_key_order(KeyOrder::Any) } else { style };
            let whitespace = match (json.most_whitespace, style.whitespace) {
                (Some(0), _) => Whitespace::Compact,
                (Some(_), Whitespace::Flexible) => Whitespace::Spaced,
                (_, whitespace) => whitespace,
            };
            Ok(Some(Json {
                prepared: Prepared::new(schema, vocab, style.with_whitespace(whitespace))?,
                shortest: OnceLock::new(),
            }))
        });
        Ok(Self {
            json: json.collect::<Result<_, Refusal>>()?,
            controls: find_controls(syntax, &compiled, vocab)?,
            learned: Mutex::new(Learned::new(&compiled)),
            columns: Arc::clone(tables.columns(vocab)),
            vocab: vocab.clone(),
            syntax: syntax.clone(),
            compiled,
            tables,
            classes,
        })
    }

    pub(crate) fn controls(&self) -> impl Iterator<Item = (&str, TokenId)> {
        self.controls.iter().map(|control| (control.text.as_str(), control.id))
    }

    fn learned(&self) -> Arc<Mutex<Learned>> {
        let mut current = lock(&self.learned);
        if lock(&current).recognizer.heap_size() > self.cache_bytes() {
            *current = Learned::new(&self.compiled);
        }
        Arc::clone(&current)
    }

    fn cache_bytes(&self) -> usize {
        self.syntax.limits().cache_bytes
    }

    fn class(&self, character: char) -> Class {
        self.compiled.alphabet.of(character)
    }

    fn first_bytes(&self, classes: &BitSet) -> ByteSet {
        classes.iter().fold(ByteSet::EMPTY, |all, class| all | self.classes[class as usize].first_bytes)
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.syntax.heap_size() + USUAL_MASK_BYTES
    }
}

impl Learned {
    fn new(compiled: &Arc<Compiled>) -> Arc<Mutex<Self>> {
        let recognizer = Recognizer::new(Arc::clone(compiled));
        Arc::new(Mutex::new(Self { recognizer, regions: Default::default(), masks: Default::default() }))
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lower is plainer: letters, digits and the space come before the rest of ASCII, and control characters last.
fn plainness(character: char) -> (u8, char) {
    let kinds = [
        character.is_ascii_lowercase(),
        character.is_ascii_alphanumeric(),
        character == ' ',
        !character.is_control(),
        character == '\n',
    ];
    (kinds.iter().take_while(|is_of_kind| !**is_of_kind).count() as u8, character)
}

fn describe_classes(compiled: &Compiled, tables: &Tables) -> Vec<AboutClass> {
    let mut classes = vec![AboutClass::default(); compiled.alphabet.count()];
    for (codes, class) in compiled.alphabet.all_spans() {
        let (about, first_byte) =
            (&mut classes[class as usize], |code: u32| char::from_u32(code).map_or(0, |one| character::raw(one)[0]));
        about.first_bytes |= (first_byte(*codes.start())..=first_byte(*codes.end()))
            .filter(|byte| !(0x80..0xC2).contains(byte))
            .collect();
        about.summary.0 |= Summary::of_codes(codes.clone()).0;
        if about.example.is_none() || *codes.start() < 128 {
            let spellable = codes.filter_map(char::from_u32).filter(|&character| tables.can_spell(character));
            let mut is_past_ascii = false;
            let candidates =
                spellable.take_while(|character| !std::mem::replace(&mut is_past_ascii, !character.is_ascii()));
            about.example = candidates.chain(about.example).min_by_key(|&character| plainness(character));
        }
    }
    classes
}

fn find_controls(syntax: &Syntax, compiled: &Compiled, vocab: &Vocab) -> Result<Vec<Control>, Refusal> {
    let shortest = vocab.controls().iter().map(|control| control.0.len()).min().unwrap_or(usize::MAX);
    let starts = ByteSet::from_iter(vocab.controls().iter().map(|control| control.0.as_bytes()[0]));
    let mut literals = syntax.literals();
    literals.retain(|literal| literal.len() >= shortest && literal.bytes().any(|byte| starts.contains(byte)));
    let mut controls = Vec::from_iter(vocab.controls().iter().map(|(text, id)| {
        let is_spelled_out = !vocab.end_ids().contains(id) && literals.iter().any(|literal| literal.contains(text));
        Control { id: *id, text: text.clone(), terminals: Vec::new(), is_spelled_out }
    }));
    for (id, terminal) in (0..).zip(&compiled.terminals) {
        let Kind::Control(name, line) = &terminal.kind else { continue };
        let Some(control) = controls.iter_mut().find(|control| control.text == *name) else {
            let place = if *line > 0 { format!("line {line}: ") } else { String::new() };
            let message =
                format!("{place}the model has no control token {name:.60?}; as a string, in quotes, it is text");
            return Err(Refusal::whole(RefusalKind::Unsupported, message));
        };
        control.terminals.push(id);
    }
    controls.retain(|control| control.is_spelled_out || !control.terminals.is_empty());
    Ok(controls)
}
