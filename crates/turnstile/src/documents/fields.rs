//! The outline of a schema: which fields its documents have. It serves for columns, and judges nothing.

use serde_json::{Map, Value};

/// It also ends a cycle of references.
const MOST_DEPTH: usize = 8;
const MOST_SUBSCHEMAS: usize = 10_000;

/// What may stand at one place of a document, under any branch of the schema.
#[derive(Default)]
pub(super) struct Field {
    pub members: Vec<(String, Field)>,
    pub items: Option<Box<Field>>,
    /// Whether some document has had a value here that its members do not hold.
    pub has_been_plain: bool,
    is_nullable: bool,
    is_array: bool,
    is_object: bool,
}

impl Field {
    pub(super) fn of(schema: &Value) -> Self {
        let mut field = Self::default();
        field.add(schema, schema, &mut Vec::new(), &mut { MOST_SUBSCHEMAS });
        field
    }

    /// `open` has the references that are being followed.
    fn add<'a>(&mut self, schema: &'a Value, root: &'a Value, open: &mut Vec<&'a str>, budget: &mut usize) {
        let Some(left) = budget.checked_sub(1) else { return };
        *budget = left;
        let has = |list: &Value, it: &Value| list == it || list.as_array().is_some_and(|all| all.contains(it));
        let has_type = |name: &str| has(&schema["type"], &name.into());
        let is_free = ["type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "properties", "items"]
            .iter()
            .all(|it| schema.get(it).is_none());
        self.is_nullable |=
            is_free || has_type("null") || schema["enum"].as_array().is_some_and(|all| all.contains(&Value::Null));
        self.is_array |= has_type("array") || schema.get("items").is_some();
        self.is_object |= has_type("object") || schema.get("properties").is_some();

        if let Some(reference) = schema["$ref"].as_str().filter(|it| !open.contains(it) && open.len() < MOST_DEPTH)
            && let Some(target) = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer))
        {
            open.push(reference);
            self.add(target, root, open, budget);
            open.pop();
        }
        for (key, member) in schema["properties"].as_object().into_iter().flatten() {
            self.member(key).add(member, root, open, budget);
        }
        if let Some(items) = schema.get("items").filter(|items| items.is_object()) {
            self.items.get_or_insert_default().add(items, root, open, budget);
        }
        for branch in ["allOf", "anyOf", "oneOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten() {
            self.add(branch, root, open, budget);
        }
    }

    pub(super) fn member(&mut self, key: &str) -> &mut Self {
        let place = self.members.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            self.members.push((key.to_owned(), Self::default()));
            self.members.len() - 1
        });
        &mut self.members[place].1
    }

    pub(super) fn may_be_an_array(&self) -> bool {
        self.is_array
    }

    /// The document that says nothing: nulls and empty arrays, without the fields that can be neither.
    pub(super) fn nothing(&self) -> Value {
        if self.is_object {
            let said = self.members.iter().filter(|(_, it)| it.is_nullable || it.is_array || it.is_object);
            let nothing = |field: &Self| if field.is_nullable { Value::Null } else { field.nothing() };
            Map::from_iter(said.map(|(key, field)| (key.clone(), nothing(field)))).into()
        } else if self.is_array && !self.is_nullable {
            Value::Array(Vec::new())
        } else {
            Value::Null
        }
    }
}
