//! Makes a schema a resource inside another, with its own draft and its own base for references.

use serde_json::{Map, Value, json};

pub(crate) struct Resource {
    pub schema: Value,
    /// Its `$schema`, or one that it inherits.
    pub draft: Option<String>,
    /// Its own absolute identifier, or one made for it.
    pub id: String,
}

impl Resource {
    /// `number` tells it from the others in the same schema.
    pub(crate) fn new(schema: Value, inherited_draft: Option<String>, number: usize) -> Self {
        let draft = schema["$schema"].as_str().map(str::to_owned).or(inherited_draft);
        let own = ["$id", "id"].iter().find_map(|keyword| schema[keyword].as_str()).filter(|id| id.contains(':'));
        let id = own.map_or_else(|| Self::made_id(number), |id| id.trim_end_matches('#').to_owned());
        Self { schema, draft, id }
    }

    pub(crate) fn made_id(number: usize) -> String {
        format!("json-schema:///files/{number}/")
    }

    pub(crate) fn is_draft(&self, names: &[&str]) -> bool {
        self.draft.as_ref().is_some_and(|draft| names.iter().any(|name| draft.contains(name)))
    }

    pub(crate) fn definitions_keyword(&self) -> &'static str {
        if self.is_draft(&["draft-04", "draft-06", "draft-07"]) { "definitions" } else { "$defs" }
    }

    /// A schema that means the same inside any other, and allows only `of_type`. It is a resource too, with this `number`.
    pub(crate) fn embedded(self, number: usize, of_type: Option<&str>) -> Value {
        // Draft 4's `id` starts a resource only inside one that names its draft.
        let outer_draft = self.is_draft(&["draft-04"]).then(|| "http://json-schema.org/draft-07/schema#".to_owned());
        let mut outer = Map::from_iter(of_type.map(|name| ("type".to_owned(), name.into())));
        outer.insert("allOf".to_owned(), json!([self.into_schema(true)]));
        Self::new(outer.into(), outer_draft, number).into_schema(true).into()
    }

    /// The schema with its draft, and with its identifier if it `needs_id`.
    pub(crate) fn into_schema(self, needs_id: bool) -> Map<String, Value> {
        let is_older = self.definitions_keyword() == "definitions";
        let id_keyword = if self.is_draft(&["draft-04"]) { "id" } else { "$id" };
        let mut schema = match self.schema {
            Value::Object(schema) => schema,
            other => Map::from_iter([("allOf".to_owned(), json!([other]))]),
        };
        // Up to draft 7 a `$ref` hides the keywords beside it, and would hide the identifier too.
        if is_older && let Some(reference) = schema.shift_remove("$ref") {
            schema.retain(|keyword, _| ["$schema", "$defs", "definitions", "$id", "id"].contains(&keyword.as_str()));
            schema.insert("allOf".to_owned(), json!([{"$ref": reference}]));
        }
        if needs_id {
            schema.insert(id_keyword.to_owned(), self.id.into());
        }
        schema.extend(self.draft.map(|draft| ("$schema".to_owned(), draft.into())));
        schema
    }
}
