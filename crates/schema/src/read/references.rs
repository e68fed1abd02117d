//! Resolves references within a schema and to the built-in metaschemas. Nothing is ever fetched.
//!
//! Nearly every reference is a pointer into its own resource, and needs no URI. The index of identifiers and anchors is
//! built when the first other kind is met.

use std::borrow::Cow;

use referencing::{SPECIFICATIONS, Uri, uri};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::draft::Draft;
use crate::refusal::{Fault, Place, Result};

/// The base URI of a schema that has no identifier.
const DEFAULT_BASE: &str = "json-schema:///";

/// A position in the list of resources.
pub(super) type ResourceId = usize;

/// A schema with a base URI of its own.
struct Resource<'a> {
    root: &'a Value,
    parent: Option<ResourceId>,
    id: &'a str,
    draft: Draft,
}

/// A subschema and the resource that it lies in.
#[derive(Clone, Copy)]
pub(super) struct Location<'a> {
    pub schema: &'a Value,
    pub resource: ResourceId,
}

pub(super) struct References<'a> {
    resources: Vec<Resource<'a>>,
    by_root: FxHashMap<Place, ResourceId>,
    /// Documents whose identifiers are not in the maps below yet.
    unindexed: Vec<Location<'a>>,
    by_uri: FxHashMap<String, ResourceId>,
    anchors: FxHashMap<(ResourceId, &'a str), &'a Value>,
    dynamic_anchors: FxHashMap<ResourceId, Vec<(&'a str, &'a Value)>>,
    legacy_base: bool,
}

impl<'a> References<'a> {
    pub(super) fn new(root: &'a Value, legacy_base: bool) -> (Self, Location<'a>) {
        let mut references = Self {
            resources: Vec::new(),
            by_root: FxHashMap::default(),
            unindexed: Vec::new(),
            by_uri: FxHashMap::default(),
            anchors: FxHashMap::default(),
            dynamic_anchors: FxHashMap::default(),
            legacy_base,
        };
        let location = references.add_document(root);
        (references, location)
    }

    /// The whole of the user's schema.
    pub(super) fn document(&self) -> &'a Value {
        self.resources[0].root
    }

    fn add_document(&mut self, root: &'a Value) -> Location<'a> {
        let draft = Draft::declared(root).unwrap_or(Draft::Unnamed);
        let id = draft.identifier(root, self.legacy_base).0.unwrap_or("");
        let location = Location { schema: root, resource: self.intern(Resource { root, parent: None, id, draft }) };
        self.unindexed.push(location);
        location
    }

    fn intern(&mut self, resource: Resource<'a>) -> ResourceId {
        *self.by_root.entry(Place::of(resource.root)).or_insert_with(|| {
            self.resources.push(resource);
            self.resources.len() - 1
        })
    }

    pub(super) fn draft(&self, resource: ResourceId) -> Draft {
        self.resources[resource].draft
    }

    /// The location of a subschema met inside `outer`. Its `$schema` counts only if it starts a resource.
    pub(super) fn enter(&mut self, schema: &'a Value, outer: ResourceId) -> Location<'a> {
        let starts = |draft: Draft| Some((draft.identifier(schema, self.legacy_base).0?, draft));
        // With no draft named, draft 4's `id` starts nothing by itself, even beside a `$schema`.
        let counts = |draft: &Draft| *draft != Draft::Four || self.draft(outer) != Draft::Unnamed || self.legacy_base;
        let own = Draft::declared(schema).filter(counts).and_then(starts).or_else(|| starts(self.draft(outer)));
        let resource =
            own.map_or(outer, |(id, draft)| self.intern(Resource { root: schema, parent: Some(outer), id, draft }));
        Location { schema, resource }
    }

    /// Where a reference that stands in `from` leads.
    pub(super) fn resolve(&mut self, reference: &str, from: ResourceId) -> Result<Location<'a>> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let resource = if address.is_empty() { from } else { self.find_resource(address, from)? };
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8().unwrap_or(Cow::Borrowed(fragment));
        let missing = || Fault::invalid(format!("the reference {reference:?} points to nothing in the schema"));
        if fragment.is_empty() || fragment.starts_with('/') {
            return self.follow_pointer(&fragment, resource).ok_or_else(missing);
        }
        self.index();
        let schema = self.anchors.get(&(resource, &*fragment)).ok_or_else(missing)?;
        Ok(Location { schema, resource })
    }

    fn follow_pointer(&mut self, pointer: &str, resource: ResourceId) -> Option<Location<'a>> {
        let mut location = Location { schema: self.resources[resource].root, resource };
        for segment in pointer.split('/').skip(1) {
            let next = match location.schema {
                Value::Array(items) => items.get(referencing::parse_index(segment)?)?,
                other => other.get(&*referencing::unescape_segment(segment))?,
            };
            location = self.enter(next, location.resource);
        }
        Some(location)
    }

    fn find_resource(&mut self, address: &str, from: ResourceId) -> Result<ResourceId> {
        let uri = self.uri(from).and_then(|base| uri::resolve_against(&base.borrow(), address).ok());
        let uri = uri.ok_or_else(|| Fault::invalid(format!("{address:?} cannot be resolved as a URI reference")))?;
        self.index();
        if let Some(&resource) = self.by_uri.get(uri.as_str()) {
            return Ok(resource);
        }
        let built_in = SPECIFICATIONS.resolver(uri).lookup("#").map_err(|_| {
            Fault::unsupported(format!(
                "the reference to {address:?} leads out of the schema. Only a schema that is read from a file may \
                 refer to files, and remote references are never fetched; copy its target into $defs"
            ))
        })?;
        Ok(self.add_document(built_in.contents()).resource)
    }

    fn uri(&self, resource: ResourceId) -> Option<Uri<String>> {
        let Resource { parent, id, .. } = self.resources[resource];
        let base = parent.map_or_else(|| uri::from_str(DEFAULT_BASE).ok(), |parent| self.uri(parent))?;
        if id.is_empty() { Some(base) } else { uri::resolve_against(&base.borrow(), id).ok() }
    }

    /// The `$dynamicAnchor`s of a resource. `$recursiveAnchor` is the one with an empty name.
    pub(super) fn dynamic_anchors(&mut self, resource: ResourceId) -> &[(&'a str, &'a Value)] {
        self.index();
        self.dynamic_anchors.get(&resource).map_or(&[], Vec::as_slice)
    }

    fn index(&mut self) {
        while let Some(Location { schema, resource }) = self.unindexed.pop() {
            let draft = self.draft(resource);
            let text = |keyword, since| schema.get(keyword).and_then(Value::as_str).filter(|_| draft >= since);
            let mut dynamic = text("$dynamicAnchor", Draft::Y2020);
            for name in [draft.identifier(schema, self.legacy_base).1, text("$anchor", Draft::Y2019), dynamic] {
                let Some(name) = name else { continue };
                self.anchors.insert((resource, name), schema);
            }
            if std::ptr::eq(schema, self.resources[resource].root) {
                if let Some(uri) = self.uri(resource) {
                    self.by_uri.entry(uri.into_string()).or_insert(resource);
                }
                if draft == Draft::Y2019 && schema.get("$recursiveAnchor") == Some(&Value::Bool(true)) {
                    dynamic = Some("");
                }
            }
            if let Some(name) = dynamic {
                self.dynamic_anchors.entry(resource).or_default().push((name, schema));
            }
            for child in subschemas(schema) {
                let location = self.enter(child, resource);
                self.unindexed.push(location);
            }
        }
    }
}

/// The values that the standard's keywords make subschemas of. An identifier anywhere else is only data.
fn subschemas(schema: &Value) -> Vec<&Value> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("allOf" | "anyOf" | "oneOf" | "items" | "prefixItems", Value::Array(list)) => found.extend(list),
            (
                "$defs" | "definitions" | "properties" | "patternProperties" | "dependencies" | "dependentSchemas",
                Value::Object(named),
            ) => found.extend(named.values()),
            (
                "not"
                | "if"
                | "then"
                | "else"
                | "items"
                | "additionalItems"
                | "contains"
                | "unevaluatedItems"
                | "additionalProperties"
                | "propertyNames"
                | "unevaluatedProperties"
                | "contentSchema",
                _,
            ) => found.push(value),
            _ => {}
        }
    }
    found
}
