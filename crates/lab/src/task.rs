//! A task: a schema or a notation, a prompt template, and cases with expected values.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use minijinja::{Environment, UndefinedBehavior};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use turnstile::{Context, DoorCheck, Notation};
use turnstile_input::internal::{Content, with_contents};

use crate::expected::not_text;
use crate::{Arm, Error, Marking, Strings, VERSION, lines, parse};

/// The texts of a task folder's files.
pub struct TaskFiles {
    /// `task.json`.
    pub manifest: String,
    /// `schema.json`, which a task can do without if each case has a schema.
    pub schema: Option<String>,
    /// `grammar.lark` or `grammar.gbnf`, in the schema's place.
    pub grammar: Option<Notation>,
    /// `prompt.txt`.
    pub prompt: String,
    /// `cases.jsonl`.
    pub cases: String,
}

impl TaskFiles {
    /// The file with the name and the settings.
    pub const MANIFEST: &str = "task.json";
    /// The names that the schema's file can have.
    pub const SCHEMAS: [&str; 3] = ["schema.json", "schema.yaml", "schema.yml"];
    /// The names that a grammar's file can have.
    pub const GRAMMARS: [&str; 2] = ["grammar.lark", "grammar.gbnf"];
    /// The file with the template.
    pub const PROMPT: &str = "prompt.txt";
    /// The file with the cases.
    pub const CASES: &str = "cases.jsonl";
}

/// A task that has been read and checked.
pub struct Task {
    pub(crate) manifest: Manifest,
    shape: Option<Shape>,
    pub(crate) marking: Marking,
    pub(crate) cases: Vec<Case>,
    /// The manifest's texts and lists, which every case shares.
    context: Context,
    contents: Contents,
    prompts: Prompts,
    /// Of what the files say, however they were saved.
    pub(crate) hash: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a version and a name")]
pub(crate) struct Manifest {
    #[serde(rename = "version")]
    _version: u32,
    pub name: String,
    pub description: Option<String>,
    /// Where the expected values come from.
    pub labels: Option<String>,
    pub system: Option<String>,
    pub max_tokens: Option<usize>,
    #[serde(default)]
    scored: Vec<String>,
    #[serde(default)]
    strings: Strings,
    #[serde(default)]
    context: BTreeMap<String, Content>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with an id, an input and an expected value")]
struct Line {
    id: Value,
    #[serde(default)]
    input: Map<String, Value>,
    /// Without this, serde would take a missing one for null.
    #[serde(deserialize_with = "Value::deserialize")]
    expected: Value,
    schema: Option<Value>,
    #[serde(default)]
    context: BTreeMap<String, Content>,
}

pub(crate) struct Case {
    pub id: String,
    input: Map<String, Value>,
    pub expected: Value,
    shape: Option<Shape>,
    context: Contents,
}

/// Named texts and lists.
pub(crate) type Contents = Arc<BTreeMap<String, Content>>;

/// The template, and what it can name in every case. A prompt may hold all of that, so it is made when it is needed.
struct Prompts {
    environment: Environment<'static>,
    shared: Variables,
}

/// What an answer has to fit.
pub(crate) enum Shape {
    Schema(Value),
    Text(Notation),
}

impl Shape {
    fn one_of(schema: Option<Value>, notations: impl IntoIterator<Item = Notation>) -> Result<Option<Self>, String> {
        let mut all = schema.map(Self::Schema).into_iter().chain(notations.into_iter().map(Self::Text));
        match (all.next(), all.next()) {
            (only, None) => Ok(only),
            _ => Err("it has more than one of a schema, a regex, a choice and a grammar; keep one".to_owned()),
        }
    }
}

/// Takes the notation out of the manifest or a case.
fn take_notation(object: &mut Value) -> Result<Option<Notation>, String> {
    let Value::Object(members) = object else { return Ok(None) };
    let notation = Notation::among(members)?;
    members.retain(|key, _| !Notation::KEYS.contains(&key.as_str()));
    Ok(notation)
}

impl Task {
    /// Checks every file, and that every prompt can be filled in.
    pub fn new(files: &TaskFiles) -> Result<Self, Error> {
        let in_manifest = |reason| Error::at(TaskFiles::MANIFEST, reason);
        let settings: Value = parse(&files.manifest).map_err(in_manifest)?;
        if settings["version"].as_u64().is_some_and(|version| version != u64::from(VERSION)) {
            return Err(in_manifest(format!(
                "this turnstile reads version {VERSION}, and not {}",
                settings["version"]
            )));
        }
        let mut rest = settings.clone();
        let notation = take_notation(&mut rest).map_err(in_manifest)?;
        let mut manifest = Manifest::deserialize(rest).map_err(|error| in_manifest(error.to_string()))?;
        let marking = Marking { scored: manifest.scored.clone(), strings: manifest.strings };
        if let Some(field) = marking.scored.iter().find(|field| !field.starts_with('/')) {
            return Err(in_manifest(format!("a scored field is a JSON pointer; write \"/{field}\"")));
        }
        let schema =
            files.schema.as_deref().map(parse).transpose().map_err(|reason| Error::at("the schema", reason))?;

        let contents = std::mem::take(&mut manifest.context);
        let (context, shared_input) = (with_contents(Context::new(), &contents), variables(&contents).collect());

        let (source, mut environment) = (files.prompt.replace("\r\n", "\n"), Environment::new());
        let source = source.trim_matches('\n');
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        let added = environment.add_template_owned(TaskFiles::PROMPT, source.to_owned());
        added.map_err(|error| Error::at(TaskFiles::PROMPT, error))?;
        let prompts = Prompts { environment, shared: shared_input };
        let mut hash = Sha256::new_with_prefix(serde_json::json!([settings, schema, source]).to_string());
        if let Some(Notation::Lark(text) | Notation::Gbnf(text)) = &files.grammar {
            hash.update(text.replace("\r\n", "\n").trim());
        }
        let shape = Shape::one_of(schema, notation.into_iter().chain(files.grammar.clone()))
            .map_err(|reason| Error::at("the task", reason))?;
        let (mut cases, mut ids) = (Vec::new(), HashSet::new());
        for (place, text) in lines(TaskFiles::CASES, &files.cases) {
            let case = parse(text).and_then(|line: Value| {
                hash.update(line.to_string());
                Case::new(line, &marking).and_then(|case| prompts.of(&case).map(|_| case))
            });
            match case.map_err(|reason| Error::at(&place, reason))? {
                case if !ids.insert(case.id.clone()) => {
                    return Err(Error::at(place, format!("the id {:?} is taken", case.id)));
                }
                Case { shape: None, .. } if shape.is_none() => {
                    return Err(Error::at(place, "it has no schema, and the task has no schema.json"));
                }
                case => {
                    let fault = match case.shape.as_ref().or(shape.as_ref()) {
                        Some(Shape::Schema(schema)) => marking
                            .hopeless(schema, &case.expected)
                            .map(|reason| format!("{reason}; add it, or name the fields that count under \"scored\"")),
                        _ => not_text(&case.expected),
                    };
                    cases.push(fault.map_or(Ok(case), |reason| Err(Error::at(place, reason)))?);
                }
            }
        }
        if cases.is_empty() {
            return Err(Error::at(TaskFiles::CASES, "it holds no cases"));
        } else if let Some(field) = marking.unmet(cases.iter().map(|case| &case.expected)) {
            return Err(in_manifest(format!("no case has an expected value for the scored field {field}")));
        }
        let hash = format!("sha256:{}", hex::encode(hash.finalize()));
        Ok(Self { manifest, shape, marking, cases, context, contents: contents.into(), prompts, hash })
    }

    /// The token limit that the task asks for.
    pub fn max_tokens(&self) -> Option<usize> {
        self.manifest.max_tokens
    }

    /// How many cases it has.
    pub fn case_count(&self) -> usize {
        self.cases.len()
    }

    /// The arms of a comparison that names none.
    pub fn default_arms(&self) -> Vec<Arm> {
        let has_text = self.cases.iter().any(|case| matches!(self.shape(case), Shape::Text(_)));
        let names =
            ["sign", "json", "door", "turnstile", "draft"].into_iter().filter(|name| !has_text || *name != "json");
        names.map(|name| name.parse().expect("it is an arm")).collect()
    }

    pub(crate) fn shape<'a>(&'a self, case: &'a Case) -> &'a Shape {
        case.shape.as_ref().or(self.shape.as_ref()).expect("a case with none is refused")
    }

    /// The task's contexts, and in their place the case's own.
    pub(crate) fn context(&self, case: &Case) -> Context {
        with_contents(self.context.clone(), &*case.context)
    }

    /// The same as they were given.
    pub(crate) fn contents(&self, case: &Case) -> [Contents; 2] {
        [Arc::clone(&self.contents), Arc::clone(&case.context)]
    }

    pub(crate) fn prompt(&self, case: &Case) -> Result<String, Error> {
        self.prompts.of(case).map_err(|reason| Error::at(format!("case {:?}", case.id), reason))
    }

    /// It takes no masks.
    pub(crate) fn door(&self, case: &Case) -> Result<DoorCheck, Error> {
        let door = match self.shape(case) {
            Shape::Schema(json) => DoorCheck::grounded(json, &self.context(case)),
            Shape::Text(notation) => DoorCheck::of_notation(notation, &self.context(case)),
        };
        door.map_err(|error| Error::at(self.place_of_shape(case), error))
    }

    pub(crate) fn place_of_shape(&self, case: &Case) -> String {
        let kind = if matches!(self.shape(case), Shape::Text(_)) { "the grammar" } else { "the schema" };
        if case.is_plain() { kind.to_owned() } else { format!("{kind} of case {:?}", case.id) }
    }
}

/// What a template can name. Clones of a value share its storage.
type Variables = BTreeMap<String, minijinja::Value>;

fn variables<'a, T: Serialize + 'a>(
    named: impl IntoIterator<Item = (&'a String, &'a T)>,
) -> impl Iterator<Item = (String, minijinja::Value)> {
    named.into_iter().map(|(name, value)| (name.clone(), minijinja::Value::from_serialize(value)))
}

/// A number and its digits name the same case.
pub(crate) fn case_id(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

impl Case {
    fn new(mut line: Value, marking: &Marking) -> Result<Self, String> {
        let notation = take_notation(&mut line)?;
        let Line { id, input, expected, schema, context } =
            Line::deserialize(line).map_err(|error| error.to_string())?;
        marking.check(&expected)?;
        let (id, shape) = (case_id(&id), Shape::one_of(schema, notation)?);
        Ok(Self { id, input, expected, shape, context: context.into() })
    }

    /// Whether it has the task's schema and contexts.
    pub(crate) fn is_plain(&self) -> bool {
        self.shape.is_none() && self.context.is_empty()
    }
}

impl Prompts {
    fn of(&self, case: &Case) -> Result<String, String> {
        let template = self.environment.get_template(TaskFiles::PROMPT).map_err(|error| error.to_string())?;
        let mut input = self.shared.clone();
        input.extend(variables(&*case.context).chain(variables(&case.input)));
        let prompt = template.render(&input).map_err(|error| {
            let lacking =
                template.undeclared_variables(false).into_iter().filter(|name| !input.contains_key(name)).min();
            match lacking.filter(|_| error.kind() == minijinja::ErrorKind::UndefinedError) {
                Some(name) => format!("its input lacks {name:?}, which {} uses", TaskFiles::PROMPT),
                None => format!("{} fails on it: {error}", TaskFiles::PROMPT),
            }
        })?;
        if prompt.trim().is_empty() {
            return Err(format!("{} gives it an empty prompt", TaskFiles::PROMPT));
        }
        Ok(prompt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = r#"{"version": 1, "name": "t"}"#;
    const CASE: &str = r#"{"id": 1, "input": {"q": "<b> & {{ 7 * 7 }}"}, "expected": null}"#;

    fn task(manifest: &str, prompt: &str, cases: &str) -> Result<Task, Error> {
        Task::new(&TaskFiles {
            manifest: manifest.into(),
            schema: Some("{}".into()),
            grammar: None,
            prompt: prompt.into(),
            cases: cases.into(),
        })
    }

    #[test]
    fn the_hash_follows_what_the_files_say_and_not_how_they_were_saved() {
        let clean = task(MANIFEST, "Say:\n{{ q }}", CASE).unwrap();
        assert_eq!(clean.prompt(&clean.cases[0]).unwrap(), "Say:\n<b> & {{ 7 * 7 }}");
        let saved =
            task(&MANIFEST.replace(", ", ",\r\n  "), "Say:\r\n{{ q }}\r\n\r\n", &format!("\r\n{CASE}\r\n \r\n"));
        assert_eq!(saved.unwrap().hash, clean.hash);
        for changed in [
            task(&MANIFEST.replace("\"t\"", "\"u\""), "Say:\n{{ q }}", CASE),
            task(MANIFEST, "Say: {{ q }}", CASE),
            task(MANIFEST, "Say:\n{{ q }}", &CASE.replace("null", "0")),
        ] {
            assert_ne!(changed.unwrap().hash, clean.hash);
        }
    }

    #[test]
    fn cases_share_the_tasks_lists_and_a_prompt_prefers_the_input_then_the_cases_context() {
        let manifest = MANIFEST.replace('}', r#", "context": {"a": "task", "b": "task", "codes": ["x", "y"]}}"#);
        let case = r#"{"id": 1, "input": {"a": "input"}, "context": {"a": "case", "b": "case"}, "expected": null}"#;
        let task = task(&manifest, "{{ a }} {{ b }} {{ codes | join }}", case).unwrap();
        assert_eq!(task.prompt(&task.cases[0]).unwrap(), "input case xy");
        let mut builds = 0;
        for _ in 0..2 {
            turnstile_input::internal::from_list(&task.context(&task.cases[0]), "codes", |_| builds += 1).unwrap();
        }
        assert_eq!(builds, 1);
    }

    #[test]
    fn a_faulty_task_is_refused_with_the_place_and_the_cause() {
        let with = |more: &str| MANIFEST.replace('}', &format!(", {more}}}"));
        for (task, words) in [
            (task(r#"{"version": 2, "new": 0}"#, "?", CASE), "task.json: this turnstile reads version 1"),
            (task(&with(r#""scores": []"#), "?", CASE), "task.json: unknown field `scores`"),
            (task(&with(r#""scored": ["a"]"#), "?", CASE), "write \"/a\""),
            (task(&with(r#""scored": ["/a", "/b"]"#), "?", &CASE.replace("null", r#"{"a": 1}"#)), "scored field /b"),
            (task(MANIFEST, "{{ question }}", CASE), "cases.jsonl: line 1: its input lacks \"question\""),
            (task(MANIFEST, "{{ q", CASE), "prompt.txt: syntax error"),
            (task(MANIFEST, "?", &format!("{CASE}\n\n{CASE}")), "line 3: the id \"1\" is taken"),
            (task(MANIFEST, "?", r#"{"id": 1}"#), "missing field `expected`"),
            (task(MANIFEST, "?", "\n"), "no cases"),
        ] {
            let message = task.err().unwrap().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
