//! Makes a schema file self-contained, by embedding the files that it refers to.
//!
//! The compiler, the door check and the model then all see the same one document, and neither of the first two ever has
//! to open a file.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use turnstile_check::internal::parse_schema;
use turnstile_input::internal::{DATA, NAMED, rounded_decimals, unwrapped};

use crate::resource::Resource;
use crate::{Error, Limits, Notation};

/// Gives `text`, the schema in the file `path`, as JSON with every file that it refers to by a relative path embedded
/// under `$defs`. A file whose name ends in `.yaml` or `.yml` is read as YAML. JSON that refers to no file comes back as
/// it is. Nothing is read from the network.
///
/// Call it only for schemas that may read your files, as those of [`Schema::from_file`](crate::Schema::from_file) may.
pub fn bundle(text: String, path: &Path) -> Result<String, Error> {
    let text = if is_yaml(path) { parse(&text, path)?.to_string() } else { text };
    // What is wrong with such a text is for whoever compiles it to say.
    let root = if may_refer_to_files(&text) { parse_schema(&text).ok() } else { None };
    let Some(root) = root else { return Ok(text) };
    Ok(embedded(&root, text.len(), path)?.map_or(text, |whole| whole.to_string()))
}

/// The kind of grammar that a file holds, if its name says so.
pub fn notation_in(path: &Path) -> Option<fn(String) -> Notation> {
    match &*path.extension()?.to_str()?.to_ascii_lowercase() {
        "lark" => Some(Notation::Lark),
        "gbnf" => Some(Notation::Gbnf),
        _ => None,
    }
}

/// The schema in the file `path`, with the files that it refers to. `parse_json` reads it, unless it is YAML. It comes with
/// the warnings about its text.
pub(crate) fn load(
    path: &Path,
    parse_json: impl FnOnce(&str) -> Result<Value, Error>,
) -> Result<(Value, Vec<String>), Error> {
    let text = read(path)?;
    let root = if is_yaml(path) { parse(&text, path)? } else { parse_json(&text)? };
    let whole = if may_refer_to_files(&text) { embedded(&root, text.len(), path)? } else { None };
    Ok((whole.unwrap_or(root), rounded_decimals(&text)))
}

fn may_refer_to_files(text: &str) -> bool {
    text.len() <= Limits::default().schema_bytes && text.contains("$ref")
}

/// `root`, which took `bytes` in the file `path`, with the files that it refers to. `None` if there are none.
fn embedded(root: &Value, mut bytes: usize, path: &Path) -> Result<Option<Value>, Error> {
    let (Ok(root), Ok(path)) = (unwrapped(root), path.canonicalize()) else { return Ok(None) };
    let mut files = vec![File::new(path, "", root.into_owned(), None, 0)];
    let (mut next, mut rewritten) = (0, false);
    while let Some(file) = files.get_mut(next) {
        let (mut schema, folder) = (std::mem::take(&mut file.resource.schema), file.path.with_file_name(""));
        let (mut references, mut identifiers) = (Vec::new(), Vec::new());
        collect(&mut schema, &mut references, &mut identifiers);
        for reference in references {
            let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
            let Some(target) = file_at(address, &folder, &identifiers) else { continue };
            let position = files.iter().position(|file| file.path == target).unwrap_or(files.len());
            if position == files.len() {
                let text = read(&target)?;
                bytes += text.len();
                if bytes > Limits::default().schema_bytes {
                    return Err(unreadable(&target, "with this file the schema is larger than its limit of 16 MiB"));
                }
                let (schema, draft) = (parse(&text, &target)?, files[next].resource.draft.clone());
                files.push(File::new(target, address, schema, draft, position));
            }
            files[position].is_referenced = true;
            (*reference, rewritten) = (format!("{}#{fragment}", files[position].resource.id), true);
        }
        files[next].resource.schema = schema;
        next += 1;
    }
    Ok(rewritten.then(|| join(files)))
}

struct File {
    path: PathBuf,
    /// The path as it was first written.
    name: String,
    resource: Resource,
    is_referenced: bool,
}

impl File {
    fn new(path: PathBuf, name: &str, schema: Value, inherited_draft: Option<String>, number: usize) -> Self {
        let resource = Resource::new(schema, inherited_draft, number);
        Self { path, name: name.to_owned(), resource, is_referenced: false }
    }
}

/// The first file, with the others among its definitions.
fn join(mut files: Vec<File>) -> Value {
    let root = files.remove(0);
    let keyword = root.resource.definitions_keyword();
    let mut schema = root.resource.into_schema(root.is_referenced);
    if let Value::Object(definitions) = schema.entry(keyword).or_insert_with(|| json!({})) {
        for file in files {
            let mut name = file.name.clone();
            while definitions.contains_key(&name) {
                name.push('_');
            }
            definitions.insert(name, file.resource.into_schema(true).into());
        }
    }
    schema.into()
}

/// The file that a reference names, unless the reference is absolute or names an identifier of the same document.
fn file_at(address: &str, folder: &Path, identifiers: &[String]) -> Option<PathBuf> {
    let is_own =
        identifiers.iter().any(|id| id.trim_end_matches('#').rsplit('/').next() == Some(address) || id == address);
    let relative = PathBuf::from(percent_encoding::percent_decode_str(address).decode_utf8().ok()?.into_owned());
    let is_candidate = !address.contains(':') && !relative.has_root() && !is_own;
    is_candidate.then(|| folder.join(relative).canonicalize().ok()).flatten().filter(|path| path.is_file())
}

fn collect<'a>(value: &'a mut Value, references: &mut Vec<&'a mut String>, identifiers: &mut Vec<String>) {
    let members = match value {
        Value::Array(items) => {
            for item in items {
                collect(item, references, identifiers);
            }
            return;
        }
        Value::Object(members) => members,
        _ => return,
    };
    for (keyword, member) in members {
        match (keyword.as_str(), member) {
            ("$ref", Value::String(reference)) => references.push(reference),
            ("$id" | "id", Value::String(id)) => identifiers.push(id.clone()),
            (keyword, _) if DATA.contains(&keyword) => {}
            (keyword, named) if NAMED.contains(&keyword) => {
                let Value::Object(named) = named else { continue };
                for schema in named.values_mut() {
                    collect(schema, references, identifiers);
                }
            }
            (_, member) => collect(member, references, identifiers),
        }
    }
}

pub(crate) fn read(path: &Path) -> Result<String, Error> {
    let bytes = fs::read(path).map_err(|error| unreadable(path, error))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => {
            Err(unreadable(path, format!("this is not valid {}; save it as UTF-8", encoding.name())))
        }
    }
}

fn is_yaml(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    [".yaml", ".yml"].iter().any(|extension| name.trim_end_matches(".gz").ends_with(extension))
}

/// Either way a repeated key is an error. In YAML, `no`, `007` and `1_000` stay the strings that they look like.
fn parse(text: &str, path: &Path) -> Result<Value, Error> {
    if !is_yaml(path) {
        return parse_schema(text).map_err(|error| unreadable(path, error));
    }
    if text.len() > Limits::default().schema_bytes {
        return Err(unreadable(path, "the schema is larger than its limit of 16 MiB"));
    }
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        reject_unsupported_tags: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let reason = if error.to_string().contains("from_str_multiple") {
            "it holds several documents".to_owned()
        } else {
            error.to_string()
        };
        unreadable(path, format!("this cannot be read as YAML: {reason}"))
    })
}

fn unreadable(path: &Path, reason: impl ToString) -> Error {
    Error::SchemaFile { path: path.to_owned(), reason: reason.to_string() }
}
