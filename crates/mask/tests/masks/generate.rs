//! Seeded random schemas and values. Both draw on a few names and numbers, so that they often bear on each other.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use serde_json::{Map, Value, json};

const KEYS: [&str; 6] = ["a", "b", "ab", "x-1", "é\"", ""];
const STRINGS: [&str; 12] = ["", "a", "b", "ab", "abc", "ba", "x-1", "é\"", "🐲", "a b\n", "1.2.3.4", "2024-02-29"];
const NUMBERS: [&str; 12] = ["-3", "-1.5", "-1", "0", "0.25", "0.5", "1", "2", "3", "4.5", "10", "120"];
const PATTERNS: [&str; 15] = [
    "^[^é🐲]*b",
    "^a",
    "b$",
    "^[ab]*$",
    "^[ab]{2}$",
    "^.+$",
    "^x-",
    "\\d",
    "^(?!ab)",
    "\\bb",
    "^[^a]{0,2}$",
    "^(a|b|é\")$",
    "^\\S+$",
    "^[a-z]{1,3}$",
    "^(ab)*$",
];
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const DRAFTS: [&str; 3] = [
    "http://json-schema.org/draft-04/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
];

pub struct Random(pub StdRng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    fn count(&mut self, most: usize) -> usize {
        self.0.random_range(0..=most)
    }

    /// Between one and `most` distinct choices, in any order.
    fn some<T: Copy>(&mut self, choices: &[T], most: usize) -> Vec<T> {
        let mut all = choices.to_vec();
        all.shuffle(&mut self.0);
        all.truncate(1 + self.count(most - 1));
        all
    }

    fn number(&mut self) -> Value {
        self.pick(&NUMBERS).parse().unwrap()
    }

    pub fn value(&mut self, depth: u32) -> Value {
        match self.count(if depth == 0 { 5 } else { 11 }) {
            0 => Value::Null,
            1 => self.0.random::<bool>().into(),
            2 | 3 => self.number(),
            4 | 5 => self.pick(&STRINGS).into(),
            6..=8 => (0..self.count(3)).map(|_| self.value(depth - 1)).collect(),
            _ => (0..self.count(3)).map(|_| (self.pick(&KEYS), self.value(depth - 1))).collect(),
        }
    }

    /// A value with one part replaced, removed or repeated.
    pub fn mutated(&mut self, value: &Value) -> Value {
        let mut value = value.clone();
        match &mut value {
            Value::Array(items) if !items.is_empty() => match (self.count(items.len() - 1), self.count(3)) {
                (index, 0) => drop(items.remove(index)),
                (index, 1) => items.push(items[index].clone()),
                (index, _) => items[index] = self.mutated(&items[index]),
            },
            Value::Object(members) => match (self.pick(&KEYS), self.count(3)) {
                (key, 0) => drop(members.shift_remove(key)),
                (key, _) => {
                    drop(members.insert(key.to_owned(), self.mutated(members.get(key).unwrap_or(&Value::Null))))
                }
            },
            _ => return self.value(1),
        }
        value
    }

    pub fn schema(&mut self) -> Value {
        let draft = self.0.random_bool(0.3).then(|| self.pick(&DRAFTS));
        let mut schema = self.object(3, draft, false);
        if let Some(draft) = draft {
            schema["$schema"] = draft.into();
        }
        schema
    }

    /// `inside` says that a value has been entered, so that a reference to the root makes progress.
    fn subschema(&mut self, depth: u32, draft: Option<&str>, inside: bool) -> Value {
        match self.count(19) {
            0 | 1 if draft != Some(DRAFTS[0]) => self.0.random::<bool>().into(),
            2 if inside => json!({"$ref": "#"}),
            _ => self.object(depth, draft, inside),
        }
    }

    fn object(&mut self, depth: u32, draft: Option<&str>, inside: bool) -> Value {
        // The keywords of one schema mostly concern one type, as they do in real ones.
        let theme = self.pick(if depth == 0 {
            &TYPES[..5]
        } else {
            &["number", "string", "array", "array", "object", "object", "object"]
        });
        let mut schema = Map::new();
        if self.0.random_bool(0.6) {
            schema.insert(
                "type".into(),
                if self.0.random_bool(0.8) { theme.into() } else { self.some(&TYPES, 3).into() },
            );
        }
        for _ in 0..=self.count(3) {
            let (keyword, value) = match theme {
                _ if depth > 0 && self.0.random_bool(0.3) => self.combinator(depth - 1, draft, inside),
                _ if self.0.random_bool(0.04) => ("const", self.value(1)),
                _ if self.0.random_bool(0.06) => ("enum", (0..=self.count(4)).map(|_| self.value(1)).collect()),
                "array" => self.array_keyword(depth - 1, draft),
                "object" => self.object_keyword(depth - 1, draft),
                "string" => self.string_keyword(),
                _ => self.number_keyword(draft),
            };
            schema.insert(keyword.into(), value);
        }
        if schema.contains_key("if") {
            self.some(&["then", "else"], 2)
                .into_iter()
                .for_each(|branch| drop(schema.insert(branch.into(), self.subschema(depth - 1, draft, inside))));
        }
        schema.into()
    }

    fn combinator(&mut self, depth: u32, draft: Option<&str>, inside: bool) -> (&'static str, Value) {
        match self.pick(&["allOf", "anyOf", "oneOf", "oneOf", "not", "if"]) {
            single @ ("not" | "if") => (single, self.subschema(depth, draft, inside)),
            list => (list, (0..2 + self.count(1)).map(|_| self.subschema(depth, draft, inside)).collect()),
        }
    }

    fn number_keyword(&mut self, draft: Option<&str>) -> (&'static str, Value) {
        let bounds = ["minimum", "maximum", "multipleOf", "exclusiveMinimum", "exclusiveMaximum"];
        match self.pick(if draft == Some(DRAFTS[0]) { &bounds[..3] } else { &bounds }) {
            "multipleOf" => ("multipleOf", self.pick(&[0.25, 0.5, 1.0, 1.5, 2.0, 3.0]).into()),
            bound => (bound, self.number()),
        }
    }

    fn string_keyword(&mut self) -> (&'static str, Value) {
        match self.pick(&["minLength", "maxLength", "pattern", "pattern", "format", "enum"]) {
            "pattern" => ("pattern", self.pick(&PATTERNS).into()),
            "format" => ("format", self.pick(&["ipv4", "date", "unknown"]).into()),
            "enum" => ("enum", self.some(&STRINGS, 4).into()),
            length => (length, self.count(4).into()),
        }
    }

    fn array_keyword(&mut self, depth: u32, draft: Option<&str>) -> (&'static str, Value) {
        let keywords = [
            "items",
            "items",
            "tuple",
            "contains",
            "unevaluatedItems",
            "uniqueItems",
            "minItems",
            "maxItems",
            "minContains",
            "maxContains",
        ];
        match self.pick(&keywords) {
            "tuple" => (
                draft.map_or("prefixItems", |_| "items"),
                (0..=self.count(1)).map(|_| self.subschema(depth, draft, true)).collect(),
            ),
            "uniqueItems" => ("uniqueItems", true.into()),
            count if count.starts_with('m') => (count, self.count(3).into()),
            applicator => (applicator, self.subschema(depth, draft, true)),
        }
    }

    fn object_keyword(&mut self, depth: u32, draft: Option<&str>) -> (&'static str, Value) {
        let keywords = [
            "properties",
            "properties",
            "properties",
            "required",
            "required",
            "additionalProperties",
            "patternProperties",
            "propertyNames",
            "minProperties",
            "maxProperties",
            "dependencies",
            "unevaluatedProperties",
        ];
        let keyword = self.pick(&keywords);
        let value = match keyword {
            "properties" => {
                self.some(&KEYS, 3).into_iter().map(|key| (key, self.subschema(depth, draft, true))).collect()
            }
            "patternProperties" => {
                self.some(&PATTERNS, 2).into_iter().map(|key| (key, self.subschema(depth, draft, true))).collect()
            }
            "required" => self.some(&KEYS, 2).into(),
            "propertyNames" => [self.string_keyword()].into_iter().collect(),
            "minProperties" | "maxProperties" => self.count(3).into(),
            "dependencies" if self.0.random() => json!({self.pick(&KEYS): self.some(&KEYS, 2)}),
            "dependencies" => json!({self.pick(&KEYS): self.object(depth, draft, false)}),
            _ if self.0.random() => false.into(),
            _ => self.subschema(depth, draft, true),
        };
        (keyword, value)
    }
}

/// How many seeds a property test runs. `TURNSTILE_TEST_SCALE` multiplies it, for a longer search.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("TURNSTILE_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}
