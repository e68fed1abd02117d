//! Checks `x-quote-of` and `x-one-of` against the texts and lists that they name.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use jsonschema::{Draft, Keyword, ValidationError, ValidationOptions};
use serde_json::Value;
use turnstile_input::Context;
use turnstile_input::internal::{self as input, ONE_OF, Packed, QUOTE_OF, Reach, WHOLE_WORDS};

use crate::dialect::declared_draft;
use crate::error::SchemaError;
use crate::wording::{counted, quoted};

thread_local! {
    /// While [`quotes_met`] runs, the address of each value that has passed as a quote, and its context.
    static QUOTES: RefCell<Option<HashMap<usize, String>>> = const { RefCell::new(None) };
}

/// The pointers of the values in `root` that pass as quotes while `check` runs, in their order, each with its context.
///
/// The validator says nothing of what passed, and only it knows which subschemas apply to a value.
pub(crate) fn quotes_met(root: &Value, check: impl FnOnce()) -> Vec<(String, String)> {
    QUOTES.set(Some(HashMap::new()));
    check();
    let mut met = QUOTES.take().unwrap_or_default();
    let of_leaf = |(pointer, leaf): (String, &Value)| Some((pointer, met.remove(&std::ptr::from_ref(leaf).addr())?));
    input::leaves(root).into_iter().filter_map(of_leaf).collect()
}

/// What a schema's grounded keywords name, ready to be searched. Each text and list is prepared once for all the clones
/// of its context.
#[derive(Default)]
pub(crate) struct Grounds {
    texts: HashMap<String, Arc<Folded>>,
    lists: HashMap<String, Arc<List>>,
}

impl Grounds {
    pub(crate) fn of(root: &Value, context: &Context) -> Result<Arc<Self>, SchemaError> {
        let (mut uses, mut has_older_draft) = (Vec::new(), false);
        input::each_schema(root, Reach::Anywhere, |pointer, schema| {
            has_older_draft |= matches!(declared_draft(schema), Some(Draft::Draft4 | Draft::Draft6 | Draft::Draft7));
            let present = [QUOTE_OF, ONE_OF, WHOLE_WORDS].into_iter().filter(|keyword| schema.contains_key(*keyword));
            uses.extend(present.map(|keyword| (format!("{pointer}/{keyword}"), keyword, schema)));
        });
        let mut grounds = Self::default();
        for (pointer, keyword, schema) in uses {
            let added = if has_older_draft && schema.contains_key("$ref") {
                Err(format!(
                    "up to draft 7 a $ref hides the keywords beside it, {keyword} too; move the $ref into an allOf"
                ))
            } else if keyword == WHOLE_WORDS {
                input::has_whole_words(schema).map(drop)
            } else {
                input::context_name(keyword, schema, root).and_then(|name| grounds.add(keyword, name, context))
            };
            added.map_err(|message| SchemaError { pointer, message })?;
        }
        Ok(Arc::new(grounds))
    }

    fn add(&mut self, keyword: &str, name: &str, context: &Context) -> Result<(), String> {
        if keyword == QUOTE_OF {
            self.texts.insert(name.to_owned(), input::from_text(context, name, |text| Folded(folded(&evened(text))))?);
        } else {
            self.lists.insert(name.to_owned(), input::from_list(context, name, List::new)?);
        }
        Ok(())
    }

    pub(crate) fn add_keywords(self: &Arc<Self>, options: ValidationOptions<'static>) -> ValidationOptions<'static> {
        [QUOTE_OF, ONE_OF].into_iter().fold(options, |options, keyword| {
            let grounds = Arc::clone(self);
            options.with_keyword(keyword, move |schema, value, _| {
                let floor = (keyword == QUOTE_OF).then(|| input::quote_floor(schema.get("minLength")));
                let name = value.as_str().unwrap_or_default().to_owned();
                let has_whole_words = input::has_whole_words(schema).unwrap_or_default();
                Ok(Box::new(Grounded { grounds: Arc::clone(&grounds), name, floor, has_whole_words }))
            })
        })
    }
}

/// A text evened out, and in one case.
struct Folded(String);

/// The entries of a list, to be searched by hash.
struct List {
    entries: Arc<Packed>,
    /// Each entry's hash and its position, by hash.
    index: Vec<(u64, usize)>,
    hasher: RandomState,
}

impl List {
    fn new(entries: &Arc<Packed>) -> Self {
        let hasher = RandomState::new();
        let mut index = Vec::from_iter(entries.iter().map(|entry| hasher.hash_one(entry)).zip(0..));
        index.sort_unstable_by_key(|entry| entry.0);
        Self { entries: Arc::clone(entries), index, hasher }
    }

    fn contains(&self, string: &str) -> bool {
        let hash = self.hasher.hash_one(string);
        let from = &self.index[self.index.partition_point(|entry| entry.0 < hash)..];
        from.iter().take_while(|entry| entry.0 == hash).any(|&(_, position)| self.entries.get(position) == string)
    }
}

/// One space for each run of white space, and none at the ends.
fn evened(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// By way of upper case, so that `ß` meets `SS`, and `ς` meets `σ`.
fn folded(text: &str) -> String {
    text.to_uppercase().chars().flat_map(char::to_lowercase).collect()
}

struct Grounded {
    grounds: Arc<Grounds>,
    name: String,
    /// A quote has one, and an entry of a list has none.
    floor: Option<usize>,
    has_whole_words: bool,
}

impl Grounded {
    fn is_a_passage(&self, folded: &str) -> bool {
        self.grounds.texts.get(&self.name).is_some_and(|all| {
            let mut places = input::occurrences(&all.0, folded);
            places.any(|bytes| !self.has_whole_words || input::is_of_whole_words(&all.0, &bytes))
        })
    }

    fn fault(&self, value: &Value) -> Option<String> {
        let (text, name) = (value.as_str()?, &self.name);
        let wanted = match self.floor.map(|floor| (floor, evened(text))) {
            None if self.grounds.lists.get(name).is_some_and(|list| list.contains(text)) => return None,
            None => format!("be an entry of the list {}", quoted(name)),
            Some((floor, even)) if even.chars().count() < floor => {
                format!("quote at least {} of the text {}", counted(floor as u64, "character"), quoted(name))
            }
            Some((_, even)) if self.is_a_passage(&folded(&even)) => {
                QUOTES.with_borrow_mut(|met| {
                    if let Some(met) = met {
                        met.entry(std::ptr::from_ref(value).addr()).or_insert_with(|| name.clone());
                    }
                });
                return None;
            }
            Some(_) if self.has_whole_words => format!("be copied, in whole words, from the text {}", quoted(name)),
            Some(_) => format!("be copied word for word from the text {}", quoted(name)),
        };
        Some(format!("The value must {wanted}, but it is {}.", quoted(text)))
    }
}

impl<'i> Keyword<'i> for Grounded {
    fn is_valid(&self, value: &'i Value) -> bool {
        self.fault(value).is_none()
    }

    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        self.fault(value).map_or(Ok(()), |message| Err(ValidationError::custom(message)))
    }
}
