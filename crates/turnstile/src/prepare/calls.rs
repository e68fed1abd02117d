//! A request's tools as one schema, and the tokens around a call in a model's format.

use std::collections::BTreeMap;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::{Value, json};
use turnstile_input::internal::{Reach, each_schema, merged, subset};
use turnstile_mask::Grammar;
use turnstile_model::{Dialect, Grouping};
use turnstile_vocab::tokenizer::Tokenizer;

use crate::constraint::{CallSyntax, InputGrammars, NextCall, Spelling};
use crate::scheduler::common_prefix;
use crate::{Context, Error, KeyOrder, Limits, ModelError, Refusal, RefusalKind, Request, Style, Tool, Whitespace};

/// An agent sends the same tools in every turn, so the last few sets are kept compiled.
const CACHED_SETS: usize = 32;
const CACHE_BYTES: u64 = 64 << 20;

/// How one model's calls are written.
pub(crate) struct CallFormat {
    format: turnstile_model::CallFormat,
    /// Whether this is its template's format, and not our plain one.
    pub is_the_templates: bool,
    /// There is none if its calls are JSON.
    pub spelling: Option<Arc<Spelling>>,
    compiled: Cache<Key, Compiled, BySize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// Each tool's name, and the address of its schema.
    tools: Vec<(String, usize)>,
    allows_parallel_calls: bool,
    /// Whether the first call has the white space of the default style, and not any that the model likes.
    is_spaced: bool,
    /// That of the arguments.
    key_order: KeyOrder,
}

#[derive(Clone)]
struct Compiled {
    syntax: Arc<CallSyntax>,
    /// While they are held, no other schema can come to have one of the key's addresses.
    tools: Vec<Tool>,
    bytes: usize,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Compiled> for BySize {
    fn weight(&self, _: &Key, compiled: &Compiled) -> u64 {
        let held: usize =
            compiled.tools.iter().map(|tool| tool.input.as_ref().unwrap_or(&tool.schema).heap_size()).sum();
        ((compiled.bytes + held) as u64).max(CACHE_BYTES / CACHED_SETS as u64)
    }
}

impl CallFormat {
    /// The plain format is `{"tool": ..., "arguments": {...}}`, once for each call.
    pub(crate) fn new(of_template: Option<turnstile_model::CallFormat>, tokenizer: &Tokenizer) -> Self {
        let spelling = of_template.as_ref().and_then(|format| Spelling::new(format.dialect?, tokenizer)).map(Arc::new);
        let of_template = of_template.filter(|format| format.dialect.is_some() == spelling.is_some());
        let plain = || turnstile_model::CallFormat {
            opening: String::new(),
            arguments_key: "arguments".to_owned(),
            grouping: Grouping::Repeated { between: String::new(), closing: String::new() },
            dialect: None,
        };
        Self {
            is_the_templates: of_template.is_some(),
            spelling,
            format: of_template.unwrap_or_else(plain),
            compiled: Cache::with_weighter(CACHED_SETS, CACHE_BYTES, BySize),
        }
    }

    /// The keys of a call's name and of its arguments.
    pub(crate) fn keys(&self) -> (&str, &str) {
        (if self.is_the_templates { "name" } else { "tool" }, &self.format.arguments_key)
    }

    pub(super) fn syntax(&self, request: &Request, tokenizer: &Tokenizer) -> Result<Arc<CallSyntax>, Error> {
        // With its own white space a model writes the tokens that it was trained on, and an indented call is still seen as
        // one. But white space must not decide between a call and a document.
        let key = Key {
            tools: request
                .tools
                .iter()
                .map(|tool| (tool.name.clone(), Arc::as_ptr(&tool.input.as_ref().unwrap_or(&tool.schema).0).addr()))
                .collect(),
            allows_parallel_calls: request.allows_parallel_calls,
            key_order: request.options.key_order.unwrap_or(KeyOrder::Any),
            is_spaced: self.format.opening.is_empty() && (request.requires_call || request.has_masks()),
        };
        Ok(self.compiled.get_or_insert_with(&key, || self.compile(&request.tools, &key, tokenizer))?.syntax)
    }

    fn compile(&self, tools: &[Tool], key: &Key, tokenizer: &Tokenizer) -> Result<Compiled, Error> {
        ensure_identifiers_agree(tools)?;
        let (json, context) = (self.joined_schema(tools, key.allows_parallel_calls), joined_context(tools)?);
        let schema = turnstile_mask::Schema::grounded(json, &context, &Limits::default())
            .map_err(|refusal| Refusal::whole(refusal.kind(), format!("the tools together: {}", refusal.message())))?
            .keeping_order_of(&<[&str; 2]>::from(self.keys()));
        let style = Style::default().with_key_order(key.key_order);
        let grammar = |whitespace| Grammar::new(&schema, tokenizer.vocab(), style.with_whitespace(whitespace));
        let later = grammar(Whitespace::Flexible)?;
        let first = if key.is_spaced { grammar(Whitespace::Spaced)? } else { later.clone() };
        let shortest =
            |grammar: &Grammar| grammar.matcher().completion(usize::MAX).map_or(usize::MAX / 2, |all| all.len());

        let encode = |text: &str| tokenizer.prompt_writer([text]).encode(text).map_err(ModelError::Prompt);
        let opening = encode(&self.format.opening)?;
        let least_tokens = opening.len() + shortest(&first).max(shortest(&later));
        let next = match &self.format.grouping {
            Grouping::Repeated { between, closing } if key.allows_parallel_calls => {
                let (gap, rest) = between.split_at(between.len() - between.trim_start().len());
                let gap = tokenizer.encode_after("}", gap).unwrap_or_default();
                let (to_next, to_end) = (encode(rest)?, encode(closing.trim_start())?);
                let (shared, opening) = to_next.split_at(common_prefix(&to_next, &to_end));
                Some(NextCall {
                    separator: [&gap, shared].concat(),
                    gap: gap.len(),
                    opening: opening.to_vec(),
                    grammar: later,
                    end: to_end.get(shared.len()).copied(),
                })
            }
            _ => None,
        };
        let trigger = format!("{}{{\"{}\"", if self.is_list() { "[" } else { "" }, self.keys().0);
        let custom = tools.iter().filter_map(|tool| Some((tool.name.clone(), tool.input.as_ref()?)));
        let custom = custom
            .map(|(name, input)| Ok((name, input.grammar(tokenizer.vocab(), style)?)))
            .collect::<Result<Vec<_>, Refusal>>()?;
        let inputs = (!custom.is_empty()).then(|| Arc::new(InputGrammars::new(custom, self.keys(), tokenizer.vocab())));
        let syntax = Arc::new(CallSyntax {
            opening,
            first,
            trigger,
            next,
            least_tokens,
            inputs,
            spelling: self.spelling.clone(),
        });
        Ok(Compiled { syntax, tools: tools.to_vec(), bytes: schema.heap_size() })
    }

    /// Whether its template is gpt-oss's, which has the variable `reasoning_effort`.
    pub(super) fn takes_an_effort(&self) -> bool {
        self.format.dialect == Some(Dialect::Harmony)
    }

    pub(crate) fn is_list(&self) -> bool {
        self.format.grouping == Grouping::List
    }

    /// The schema of one call, or of a list of them.
    fn joined_schema(&self, tools: &[Tool], allows_parallel_calls: bool) -> Value {
        let (name, arguments) = self.keys();
        let calls = tools.iter().enumerate().map(|(number, tool)| {
            let properties = json!({name: {"const": tool.name}, arguments: tool.embedded_schema(number)});
            json!({"type": "object", "properties": properties, "required": [name, arguments], "additionalProperties": false})
        });
        let call = json!({"anyOf": Value::from_iter(calls)});
        match (self.is_list(), allows_parallel_calls) {
            (false, _) => call,
            (true, true) => json!({"type": "array", "items": call, "minItems": 1}),
            (true, false) => json!({"type": "array", "items": call, "minItems": 1, "maxItems": 1}),
        }
    }
}

fn joined_context(tools: &[Tool]) -> Result<Context, Refusal> {
    tools.iter().try_fold(Context::new(), |joined, tool| {
        let used = subset(&tool.schema.0.context, tool.schema.0.grounds.iter().map(|(_, name)| name.as_str()));
        merged(&joined, &used).map_err(|name| {
            let message = format!(
                "the tool {:?} has other contents for the context {name:?} than another; rename one",
                tool.name
            );
            Refusal::whole(RefusalKind::Unsupported, message)
        })
    })
}

/// Joined in one schema, a reference in one tool could otherwise lead into another.
fn ensure_identifiers_agree(tools: &[Tool]) -> Result<(), Refusal> {
    let (mut claims, mut conflict) = (BTreeMap::new(), None);
    for tool in tools {
        each_schema(tool.schema.json(), Reach::Anywhere, |pointer, schema| {
            let id = ["$id", "id"].into_iter().find_map(|keyword| schema.get(keyword)?.as_str());
            if let Some(id) = id.filter(|id| id.contains(':') && (!pointer.is_empty() || tool.refers_by_identifier()))
                && *claims.entry(id.trim_end_matches('#')).or_insert(schema) != schema
            {
                conflict =
                    Some(format!("the tool {:?} has the $id {id:?} at {pointer:?}, as another schema has", tool.name));
            }
        });
    }
    let conflict = conflict.filter(|_| tools.iter().any(Tool::refers_by_identifier));
    conflict.map_or(Ok(()), |message| Err(Refusal::whole(RefusalKind::Unsupported, message)))
}
