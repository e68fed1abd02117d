//! What all the rows of a table have in common, and how each becomes requests.

use std::sync::Arc;

use serde_json::Value;
use turnstile_check::internal::parse_schema;
use turnstile_input::internal::{grounded_uses, key_of, standardise, unwrapped, with_cell};

use super::fields::Field;
use super::template::{Template, is_blank, only, text_column, text_of};
use super::{Cells, Document, Split, Work, split};
use crate::prepare::Prepared;
use crate::source::Source;
use crate::{
    Context, DoorCheck, Engine, Error, Generation, Message, ModelError, Options, Request, Schema, SchemaOptions,
};

/// Small models find more in short chunks, and all that one holds then fits in the default token limit.
const DEFAULT_CHUNK_TOKENS: usize = 1024;
const LEAST_CHUNK_TOKENS: usize = 32;
const MAX_TEXT_BYTES: usize = 16 << 20;
/// No text has more bytes than this for each of its tokens, over a whole context.
const MOST_BYTES_PER_TOKEN: usize = 16;

/// A schema, a template and the rest of a request, for every row of a table.
pub struct Recipe {
    template: Template,
    source: Source,
    schema_options: SchemaOptions,
    /// There is none if each row has its own, because its cells are contexts.
    shared: Option<Schema>,
    /// The schema, less any wrapper. For a notation it is that of any string.
    json: Value,
    /// The columns that `x-quote-of` or `x-one-of` name, each with whether it is quoted.
    grounds: Vec<(String, bool)>,
    /// It has the examples and the rules.
    base: Request,
    chunk_tokens: Option<usize>,
}

impl Recipe {
    /// Without a `template`, a `sample` of the rows tells which of the `columns` holds their texts. `base` has no messages.
    pub fn new(
        source: Source,
        schema_options: SchemaOptions,
        template: Option<&str>,
        (columns, sample): (&[String], &[Cells]),
        base: Request,
    ) -> Result<Self, Error> {
        let json = schema_json(&source, &schema_options)?;
        let mut grounds = Vec::<(String, bool)>::new();
        for used in
            grounded_uses(&json).iter().filter(|used| schema_options.context.names().all(|name| name != used.name))
        {
            if !columns.iter().any(|column| column == used.name) {
                let (pointer, name, only) = (&used.pointer, used.name, only(columns));
                return Err(Error::Table(format!(
                    "the schema's {pointer} names the column or context {name:?}, and there {only}"
                )));
            }
            match grounds.iter_mut().find(|(column, _)| column == used.name) {
                Some((_, is_quoted)) => *is_quoted |= used.is_quote,
                None => grounds.push((used.name.to_owned(), used.is_quote)),
            }
        }
        let quoted =
            Vec::from_iter(grounds.iter().filter(|(_, is_quoted)| *is_quoted).map(|(column, _)| column.clone()));
        let template = match template {
            Some(template) => Template::new(template, columns)?,
            // The quoted texts are then shown before the prompt.
            None if !grounds.is_empty() && columns.iter().any(|column| column == "prompt") => {
                Template::of_column("prompt")?
            }
            None => Template::of_column(text_column(columns, &quoted, sample)?)?,
        };
        if template.columns().is_empty() && grounds.is_empty() {
            let only = only(columns).replacen(" only", "", 1);
            return Err(Error::Table(format!(
                "the template names no column, so every row would be asked the same; there {only}"
            )));
        }
        sample.first().map(|cells| template.render(cells)).transpose()?;
        let shared = grounds.is_empty().then(|| source.compile(&schema_options)).transpose()?;
        let recipe = Self { template, source, schema_options, shared, json, grounds, base, chunk_tokens: None };
        // A fault of the schema's own is the same for every row, and shows whatever the cells hold. That a text
        // has no passage which fits is not one.
        let stand_ins = Cells::from_iter(recipe.grounds.iter().map(|(column, _)| (column.clone(), "x".into())));
        match recipe.schema(&stand_ins) {
            Err(Error::Refused(refusal)) if refusal.to_string().contains("no value fits this schema within") => {
                Ok(recipe)
            }
            compiled => compiled.map(|_| recipe),
        }
    }

    /// Splits every text of more than so many tokens, and not only one that does not fit.
    pub fn chunk_tokens(mut self, tokens: Option<usize>) -> Result<Self, Error> {
        let given = tokens.unwrap_or(usize::MAX);
        Error::require(given >= LEAST_CHUNK_TOKENS, "chunk-tokens", "at least 32", given)?;
        self.chunk_tokens = tokens;
        Ok(self)
    }

    /// Adds a worked example: a row, and its answer. That has to fit the schema, with its quotes in its own cells.
    pub fn add_example(&mut self, cells: &Cells, answer: Value) -> Result<(), Error> {
        if let Some(missing) = self.columns().into_iter().find(|column| !cells.contains_key(*column)) {
            return Err(Error::Table(format!("the example lacks the column {missing:?}")));
        }
        let schema = self.schema(cells)?;
        let text =
            answer.as_str().filter(|_| schema.notation().is_some()).map_or_else(|| answer.to_string(), str::to_owned);
        if let Err(violations) = schema.door_check().check(&text) {
            return Err(Error::Table(format!("the example's answer does not fit the schema: {}", violations[0])));
        }
        let mut prompt = self.template.render(cells)?;
        for (column, _) in
            self.grounds.iter().filter(|(column, is_quoted)| *is_quoted && !self.template.columns().contains(column))
        {
            prompt = format!("The text {column:?}:\n{}\n\n{prompt}", text_of(&cells[column]).trim());
        }
        self.base.examples.push((prompt, answer));
        Ok(())
    }

    /// It has if some of a row's cells are its contexts.
    pub fn has_a_schema_for_each_row(&self) -> bool {
        self.shared.is_none()
    }

    /// The template in use.
    pub fn template(&self) -> &Template {
        &self.template
    }

    /// Each example's prompt, and its answer.
    pub fn examples(&self) -> &[(String, Value)] {
        &self.base.examples
    }

    /// The schema of the answers.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// The columns on which a row's answer depends.
    pub fn columns(&self) -> Vec<&String> {
        let others =
            self.grounds.iter().map(|(column, _)| column).filter(|column| !self.template.columns().contains(column));
        self.template.columns().iter().chain(others).collect()
    }

    /// Those that are shown or quoted.
    fn text_columns(&self) -> impl Iterator<Item = &String> {
        let is_only_listed = |column: &String| self.grounds.contains(&(column.clone(), false));
        self.columns().into_iter().filter(move |column| !is_only_listed(column))
    }

    /// Plans the answer to a row, which has these `options` of its own. It needs no weights.
    pub fn document(self: &Arc<Self>, engine: &Engine, cells: Cells, options: Options) -> Result<Document, Error> {
        let length = |column: &&String| cells.get(*column).and_then(Value::as_str).map_or(0, str::len);
        let Some(column) = self.text_columns().max_by_key(length) else {
            return Ok(self.request(&cells, &options)?.into());
        };
        if self.text_columns().all(|column| is_blank(cells.get(column))) {
            return Ok(Document(Work::Done(Box::new(self.answer_to_nothing(&cells)?))));
        }
        let text = cells.get(column).and_then(Value::as_str).unwrap_or_default();
        Error::require(text.len() <= MAX_TEXT_BYTES, "a text", "at most 16 MiB", format_args!("{} bytes", text.len()))?;

        let (context, tokenizer) = (engine.0.config.context(), &engine.0.tokenizer);
        let count = |text: &str| Ok::<_, Error>(tokenizer.encode(text).map_err(ModelError::Prompt)?.len());
        let head = &text[..text.floor_char_boundary(MOST_BYTES_PER_TOKEN * context)];
        let of_head = if head.len() < text.len() { with_text(&cells, column, head) } else { cells.clone() };
        let request = self.request(&of_head, &options)?;
        let (prompt, room) = (Prepared::whole_prompt(engine, &request)?.len(), room_for_a_prompt(engine, &options));
        let is_short = self.chunk_tokens.is_none_or(|most| count(head).is_ok_and(|tokens| tokens <= most));
        if head.len() == text.len() && ((prompt <= room && is_short) || request.is_of_text()) {
            return Ok(request.into());
        }

        let [with, without] = [head, ""].map(|text| count(&self.template.render(&with_text(&cells, column, text))?));
        let own = if self.template.columns().contains(column) { with?.saturating_sub(without?) } else { count(head)? };
        let most =
            room.saturating_sub(prompt.saturating_sub(own)).min(self.chunk_tokens.unwrap_or(DEFAULT_CHUNK_TOKENS));
        if most < LEAST_CHUNK_TOKENS || request.is_of_text() {
            // It may still fit, with less room for the answer.
            return Ok(self.request(&cells, &options)?.into());
        }
        let chunks = split::chunks(text, most, count)?;
        Ok(Document(Work::Split(Box::new(Split {
            recipe: Arc::clone(self),
            column: column.clone(),
            cells,
            options,
            chunks,
        }))))
    }

    pub(super) fn request(&self, cells: &Cells, options: &Options) -> Result<Request, Error> {
        let mut request = self.base.clone().schema(&self.schema(cells)?).options(options.clone());
        request.messages = vec![Message::user(self.template.render(cells)?)];
        request.sources = context_of(Context::new(), self.text_columns(), cells);
        Ok(request)
    }

    fn schema(&self, cells: &Cells) -> Result<Schema, Error> {
        self.shared
            .clone()
            .map_or_else(|| self.source.compile(&self.schema_options.clone().context(self.context(cells))), Ok)
    }

    fn context(&self, cells: &Cells) -> Context {
        context_of(self.schema_options.context.clone(), self.grounds.iter().map(|(column, _)| column), cells)
    }

    /// What a merged document has to pass. It needs no masks, which would take long for a long text.
    pub(super) fn checks(&self, cells: &Cells) -> Result<(DoorCheck, &Request), Error> {
        let door = match &self.shared {
            Some(schema) => schema.door_check().clone(),
            None => DoorCheck::grounded(&self.json, &self.context(cells))?,
        };
        Ok((door, &self.base))
    }

    /// A model that is asked about no text makes something up.
    fn answer_to_nothing(&self, cells: &Cells) -> Result<Generation, Error> {
        let (door, _) = self.checks(cells)?;
        let mut value = if door.is_of_text() { "".into() } else { Field::of(&self.json).nothing() };
        let check = |value: &Value| door.check(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        let Some(first) = check(&value).err() else { return Ok(without_the_model(value)) };
        // What cannot be empty may be optional, or within something that is.
        while let Err(violations) = check(&value) {
            if value.is_null() {
                return Err(Error::Table(format!(
                    "its text is empty, and the schema has no empty answer: {}",
                    first[0]
                )));
            }
            remove_nearest(&mut value, &violations[0].path);
        }
        Ok(without_the_model(value))
    }
}

/// Takes out the member at `pointer`, or else the nearest around it. The whole becomes null.
fn remove_nearest(value: &mut Value, mut pointer: &str) {
    while let Some((parent, key)) = pointer.rsplit_once('/') {
        let members = value.pointer_mut(parent).and_then(Value::as_object_mut);
        if members.and_then(|members| members.shift_remove(&key_of(key))).is_some() {
            return;
        }
        pointer = parent;
    }
    *value = Value::Null;
}

fn without_the_model(value: Value) -> Generation {
    let mut generation = Generation::of(value);
    if generation.value.is_string() {
        generation.text.clear();
    }
    (generation.warnings, generation.warnings_about_text) =
        (vec!["its text is empty, so the model was not asked".to_owned()], 1);
    generation
}

fn schema_json(source: &Source, options: &SchemaOptions) -> Result<Value, Error> {
    let Source::Schema(text) = source else { return Ok(serde_json::json!({"type": "string"})) };
    let given = parse_schema(text)?;
    let mut json = unwrapped(&given).map_or_else(|_| given.clone(), std::borrow::Cow::into_owned);
    if options.lenient {
        standardise(&mut json);
    }
    Ok(json)
}

fn context_of<'a>(context: Context, columns: impl Iterator<Item = &'a String>, cells: &Cells) -> Context {
    columns.fold(context, |context, column| {
        with_cell(context, column, &cells.get(column).map(text_of).unwrap_or_default())
    })
}

pub(super) fn with_text(cells: &Cells, column: &str, text: &str) -> Cells {
    let others = cells.iter().filter(|(name, _)| *name != column).map(|(name, cell)| (name.clone(), cell.clone()));
    others.chain([(column.to_owned(), text.into())]).collect()
}

/// The most tokens in a prompt that leaves the answer and any reasoning their limits, or a fair part of the context.
fn room_for_a_prompt(engine: &Engine, options: &Options) -> usize {
    const MARKUP: usize = 16;
    let context = engine.0.config.context();
    let thinking = engine
        .0
        .tokenizer
        .thinking_ids()
        .map(|_| options.max_thinking_tokens.unwrap_or(Request::DEFAULT_MAX_THINKING_TOKENS));
    context.saturating_sub(options.max_tokens.min(context / 3) + thinking.unwrap_or(0).min(context / 6) + MARKUP)
}
