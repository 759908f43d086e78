//! JSON Schema ignores a keyword that it does not know, so a misspelt one checks nothing.

use serde_json::Value;

use crate::{model::text::quoted, policy::lint::near::Words};

/// Keywords that hold a schema, or a list of them.
const HOLDING_SCHEMAS: &[&str] = &[
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Keywords that hold schemas by name.
const NAMING_SCHEMAS: &[&str] =
    &["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// The other keywords that can refuse a value.
const ASSERTING: &[&str] = &[
    "const",
    "dependentRequired",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxContains",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minContains",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "pattern",
    "required",
    "type",
    "uniqueItems",
];

/// What other validators call them.
const FOREIGN: [(&str, &str); 7] = [
    ("additionalProperty", "additionalProperties"),
    ("choices", "enum"),
    ("max", "maximum"),
    ("min", "minimum"),
    ("property", "properties"),
    ("ref", "$ref"),
    ("regex", "pattern"),
];

/// What to fix, for each misspelt keyword in `schema`.
pub(crate) fn misspelt(schema: &Value) -> Vec<String> {
    let mut found = Vec::new();
    let mut pending = vec![schema];
    while let Some(schema) = pending.pop() {
        pending.extend(schema.as_array().into_iter().flatten());
        for (key, value) in schema.as_object().into_iter().flatten() {
            if HOLDING_SCHEMAS.contains(&key.as_str()) {
                pending.push(value);
            } else if NAMING_SCHEMAS.contains(&key.as_str()) {
                pending.extend(value.as_object().into_iter().flat_map(|named| named.values()));
            } else if let Some(meant) = meant_by(key) {
                found.push(format!("{} is no keyword, and so checks nothing; did you mean {meant:?}?", quoted(key)));
            }
        }
    }
    found
}

fn meant_by(key: &str) -> Option<&'static str> {
    if ASSERTING.contains(&key) || ["description", "title", "default"].contains(&key) {
        return None;
    }
    let words = Words::of(key);
    let mut keywords = [HOLDING_SCHEMAS, NAMING_SCHEMAS, ASSERTING].into_iter().flatten().copied();
    let foreign = FOREIGN.iter().find(|(foreign, _)| *foreign == key).map(|(_, keyword)| *keyword);
    // A `note` is no slip for `not`.
    foreign.or_else(|| keywords.find(|keyword| keyword.len() > 3 && words.is_near(&Words::of(keyword))))
}
