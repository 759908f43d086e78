//! Reads a JSON Schema just far enough to say what it holds at a path.

use serde_json::Value;

use crate::model::condition::path::Step;

/// What a schema says of one path.
pub(crate) enum Found<'s> {
    /// It says nothing that can be relied on.
    Open,
    Lacks {
        key: &'s str,
        /// The object that has no such key.
        object: &'s Value,
    },
    /// Something on the way is not what the path takes it for.
    Blocked { is: String, wanted: &'static str },
    /// `optional_at` is the last step that a call may leave out.
    Typed { schema: &'s Value, optional_at: Option<usize> },
}

/// A schema without its `null` alternative, and whether it had one.
pub(crate) fn unwrap_nullable(schema: &Value) -> (&Value, bool) {
    let is_null = |it: &&Value| it.get("type").is_some_and(|it| it == "null");
    let choices = ["anyOf", "oneOf"].iter().find_map(|key| schema.get(key)?.as_array());
    match choices.map(|all| (all.iter().filter(|it| !is_null(it)).collect::<Vec<_>>(), all.len())) {
        Some((others, count)) if others.len() == 1 => (others.first().unwrap_or(&schema), count > 1),
        _ => (schema, types(schema).contains(&"null")),
    }
}

pub(crate) fn types(schema: &Value) -> Vec<&str> {
    let named = schema.get("type").map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    named.into_iter().flatten().filter_map(Value::as_str).collect()
}

pub(crate) fn find<'s>(mut schema: &'s Value, steps: &'s [Step]) -> Found<'s> {
    let mut optional_at = None;
    for (index, step) in steps.iter().enumerate() {
        let wanted = if matches!(step, Step::Key(_)) { "object" } else { "array" };
        let is = types(schema);
        if !is.is_empty() && !is.contains(&wanted) {
            return Found::Blocked { is: is.join(" or "), wanted };
        }
        let (inner, is_required) = match step {
            Step::Key(key) => {
                let properties = schema.get("properties").and_then(Value::as_object);
                let may_have_more =
                    ["allOf", "anyOf", "oneOf", "$ref", "patternProperties"].iter().any(|it| schema.get(it).is_some())
                        || schema.get("additionalProperties").map_or(properties.is_none(), |more| *more != false);
                let mut required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
                match properties.and_then(|it| it.get(key.name.as_str())) {
                    None if !may_have_more => return Found::Lacks { key: &key.name, object: schema },
                    inner => (inner, required.any(|name| name == key.name.as_str())),
                }
            }
            Step::Any | Step::All => (schema.get("items"), true),
        };
        let Some((inner, is_nullable)) = inner.map(unwrap_nullable) else { return Found::Open };
        optional_at = (is_nullable || !is_required).then_some(index).or(optional_at);
        schema = inner;
    }
    Found::Typed { schema, optional_at }
}

/// Each key that an object's schema names, with its own schema.
pub(crate) fn properties(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let properties = object.get("properties").and_then(Value::as_object).into_iter().flatten();
    properties.map(|(key, schema)| (key.as_str(), unwrap_nullable(schema).0))
}
