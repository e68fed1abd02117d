//! Makes a row's prompt from its cells.

use std::borrow::Cow;
use std::collections::BTreeSet;

use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;

use super::Cells;
use crate::Error;

const NAME: &str = "the template";
/// All the cells, for columns whose names are no identifiers.
const ROW: &str = "row";
/// Columns that hold the text, by convention.
const TEXT_COLUMNS: [&str; 2] = ["text", "prompt"];

/// Jinja over the columns of a table.
pub struct Template {
    environment: Environment<'static>,
    source: String,
    columns: Vec<String>,
}

impl Template {
    /// It may name only these `columns`.
    pub fn new(source: &str, columns: &[String]) -> Result<Self, Error> {
        let (environment, names) = Self::parse(source, columns)?;
        if let Some(missing) = names.iter().find(|name| !columns.contains(name)) {
            return Err(Error::Table(format!(
                "the template names the column {missing:?}, and there {}",
                only(columns)
            )));
        }
        let columns = columns.iter().filter(|column| names.contains(*column)).cloned().collect();
        Ok(Self { environment, source: source.to_owned(), columns })
    }

    /// The columns that a template needs, whatever others there are.
    pub fn columns_in(source: &str) -> Result<Vec<String>, Error> {
        Ok(Self::parse(source, &[])?.1.into_iter().collect())
    }

    fn parse(source: &str, columns: &[String]) -> Result<(Environment<'static>, BTreeSet<String>), Error> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        minijinja_contrib::add_to_environment(&mut environment);
        environment.add_template_owned(NAME, source.to_owned()).map_err(fault)?;
        let mut names = BTreeSet::from_iter(environment.get_template(NAME).map_err(fault)?.undeclared_variables(false));
        names.retain(|name| columns.contains(name) || environment.globals().all(|(global, _)| global != name));
        // That search misses a name that is sliced, or that is set from itself.
        let words = tags(source)
            .flat_map(|tag| tag.split(['"', '\'']).step_by(2))
            .flat_map(|code| code.split(|c| !is_in_a_name(c)));
        names.extend(
            words.filter(|word| *word == ROW || columns.iter().any(|column| column == word)).map(str::to_owned),
        );
        if !columns.iter().any(|column| column == ROW) && names.remove(ROW) {
            let keys = keys_of_the_row(source);
            names.extend(keys.unwrap_or_else(|| columns.to_vec()));
        }
        Ok((environment, names))
    }

    /// The one that gives a column as it is.
    pub fn of_column(column: &str) -> Result<Self, Error> {
        let source =
            if column == ROW { "{{ row }}".to_owned() } else { format!("{{{{ row[{}] }}}}", Value::from(column)) };
        let mut environment = Environment::new();
        environment.add_template_owned(NAME, source.clone()).map_err(fault)?;
        Ok(Self { environment, source, columns: vec![column.to_owned()] })
    }

    /// Its text.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Those that it uses.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// A cell that is absent or null is an empty text.
    pub fn render(&self, cells: &Cells) -> Result<String, Error> {
        let cell =
            |column: &String| cells.get(column).filter(|cell| !cell.is_null()).cloned().unwrap_or_else(|| "".into());
        let mut values = Cells::from_iter(self.columns.iter().map(|column| (column.clone(), cell(column))));
        let row = Value::Object(values.clone());
        values.entry(ROW).or_insert(row);
        self.environment.get_template(NAME).and_then(|template| template.render(values)).map_err(fault)
    }
}

/// What is between each `{{` or `{%` and its end.
fn tags(source: &str) -> impl Iterator<Item = &str> {
    source.split('}').filter_map(|part| Some(&part[part.find("{{").or(part.find("{%"))?..]))
}

fn is_in_a_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The columns in `row["Order text"]` and `row.total`. `None` if the row is also used whole.
fn keys_of_the_row(source: &str) -> Option<Vec<String>> {
    let uses =
        tags(source).flat_map(|tag| tag.match_indices(ROW).map(move |(at, _)| (&tag[..at], &tag[at + ROW.len()..])));
    let uses = uses.filter(|(before, after)| !before.ends_with(is_in_a_name) && !after.starts_with(is_in_a_name));
    let key = |(_, after): (&str, &str)| match after.as_bytes() {
        [b'[', quote @ (b'"' | b'\''), ..] => Some(after[2..].split_once(char::from(*quote))?.0.to_owned()),
        [b'.', ..] => {
            let (key, rest) = after[1..].split_at(after[1..].find(|c| !is_in_a_name(c)).unwrap_or(after.len() - 1));
            (!rest.starts_with('(')).then(|| key.to_owned())
        }
        _ => None,
    };
    uses.map(key).collect()
}

fn fault(error: minijinja::Error) -> Error {
    let hint = if error.kind() == minijinja::ErrorKind::SyntaxError {
        r#"; write a name with spaces as row["Order text"]"#
    } else {
        ""
    };
    Error::Table(format!("{error}{hint}"))
}

/// Ends "there ...".
pub(super) fn only(columns: &[String]) -> String {
    let shown = Vec::from_iter(columns.iter().take(30).map(|column| format!("{column:.60?}"))).join(", ");
    format!("{} only {shown}", if columns.len() == 1 { "is" } else { "are" })
}

/// A cell as a context.
pub fn text_of(cell: &Value) -> Cow<'_, str> {
    match cell {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

/// Whether a cell holds nothing but white space.
pub fn is_blank(cell: Option<&Value>) -> bool {
    cell.is_none_or(|cell| text_of(cell).trim().is_empty())
}

/// The column that holds the rows' texts: the one that is `quoted`, or is called so, or alone has sentences in a `sample` of rows.
pub fn text_column<'a>(columns: &'a [String], quoted: &[String], sample: &[Cells]) -> Result<&'a String, Error> {
    let length = |column: &String| {
        let texts = sample.iter().filter_map(|cells| cells.get(column)?.as_str());
        texts
            .filter(|text| text.trim().contains(|c: char| c.is_whitespace() || !c.is_ascii()))
            .map(str::len)
            .sum::<usize>()
    };
    let longest = columns.iter().map(length).max().unwrap_or(0);
    let tests: [&dyn Fn(&String) -> bool; 4] = [
        &|column| quoted.contains(column),
        &|column| TEXT_COLUMNS.iter().any(|name| name.eq_ignore_ascii_case(column)),
        &|column| !column.eq_ignore_ascii_case("id"),
        &|column| 3 * length(column) > longest,
    ];
    let the_one =
        |test: &dyn Fn(&String) -> bool| match columns.iter().filter(|column| test(column)).collect::<Vec<_>>()[..] {
            [column] => Some(column),
            _ => None,
        };
    tests.into_iter().find_map(the_one).ok_or_else(|| {
        let first = columns.iter().max_by_key(|column| length(column)).map_or("text", |column| column);
        let name = if first.chars().all(|c| c.is_ascii_alphabetic() || c == '_') {
            first.to_owned()
        } else {
            format!("row[{first:?}]")
        };
        let all = only(columns).replacen(" only", "", 1);
        Error::Table(format!(
            "it is not clear which column holds the text: there {all}; give a template, such as '{{{{ {name} }}}}'"
        ))
    })
}
