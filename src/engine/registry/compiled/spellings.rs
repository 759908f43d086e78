//! How a schema spells each key, at every depth.
//!
//! Some tools read `AMOUNT` as `amount`. A validator takes it for another key, and would not check its value.

use std::collections::HashMap;

use serde_json::Value as Json;
use smallvec::SmallVec;

use crate::{
    engine::document::{Cursor, Value},
    model::text::{quoted, same_but_for_case},
};

/// Keywords whose schemas describe the same value as the one that holds them.
const SAME_VALUE: [&str; 7] = ["allOf", "anyOf", "oneOf", "if", "then", "else", "not"];
const ELEMENTS: [&str; 3] = ["items", "prefixItems", "contains"];

/// The schemas within a schema, the whole one first. They refer to each other by position, since a `$ref` may loop.
#[derive(Debug)]
pub(crate) struct Spellings(Vec<Part>);

#[derive(Debug, Default)]
struct Part {
    properties: Vec<(String, usize)>,
    other_members: Vec<usize>,
    elements: Vec<usize>,
    same_value: Vec<usize>,
}

type Positions = SmallVec<[usize; 4]>;

impl Spellings {
    pub(crate) fn of(whole: &Json) -> Self {
        let mut found = Found { schemas: Vec::new(), positions: HashMap::new() };
        found.position(whole);
        let mut parts = Vec::new();
        while let Some(&schema) = found.schemas.get(parts.len()) {
            let properties = schema.get("properties").and_then(Json::as_object).into_iter().flatten();
            let pointer = schema.get("$ref").and_then(Json::as_str).and_then(|it| it.strip_prefix('#'));
            let mut same_value = found.under(schema, &SAME_VALUE);
            same_value.extend(pointer.and_then(|it| whole.pointer(it)).map(|it| found.position(it)));
            parts.push(Part {
                properties: properties.map(|(name, it)| (name.clone(), found.position(it))).collect(),
                other_members: found.under(schema, &["additionalProperties"]),
                elements: found.under(schema, &ELEMENTS),
                same_value,
            });
        }
        Self(parts)
    }

    /// Refuses a key that differs from one in the schema only by letter case.
    pub(crate) fn check(&self, arguments: Cursor<'_>) -> Result<(), String> {
        self.check_within(arguments, &self.describing([0]))
    }

    fn check_within(&self, value: Cursor<'_>, positions: &[usize]) -> Result<(), String> {
        let parts = || positions.iter().filter_map(|position| self.0.get(*position));
        if positions.is_empty() {
            return Ok(());
        }
        if matches!(value.value(), Value::List) {
            let elements = self.describing(parts().flat_map(|part| part.elements.iter().copied()));
            return value.children().try_for_each(|element| self.check_within(element, &elements));
        }
        let properties = || parts().flat_map(|part| &part.properties);
        for member in value.children() {
            let key = member.key();
            let is_named = properties().any(|(name, _)| name == key);
            if !is_named && let Some((meant, _)) = properties().find(|(name, _)| same_but_for_case(name, key)) {
                return Err(format!("The argument {} must be spelled {}.", quoted(key), quoted(meant)));
            }
            if member.children().next().is_none() {
                continue;
            }
            let inner = if is_named {
                self.describing(properties().filter(|(name, _)| name == key).map(|(_, position)| *position))
            } else {
                self.describing(parts().flat_map(|part| part.other_members.iter().copied()))
            };
            self.check_within(member, &inner)?;
        }
        Ok(())
    }

    /// These parts, and all that describe the same value, each once.
    fn describing(&self, starts: impl IntoIterator<Item = usize>) -> Positions {
        let (mut all, mut waiting) = (Positions::new(), Positions::from_iter(starts));
        while let Some(position) = waiting.pop() {
            if !all.contains(&position) {
                all.push(position);
                waiting.extend(self.0.get(position).into_iter().flat_map(|part| part.same_value.iter().copied()));
            }
        }
        all
    }
}

/// Gives each schema its position, in the order in which they are met.
struct Found<'a> {
    schemas: Vec<&'a Json>,
    positions: HashMap<*const Json, usize>,
}

impl<'a> Found<'a> {
    fn position(&mut self, schema: &'a Json) -> usize {
        *self.positions.entry(schema).or_insert_with(|| {
            self.schemas.push(schema);
            self.schemas.len() - 1
        })
    }

    /// The positions of the schemas under `keywords`, each of which holds one or a list.
    fn under(&mut self, schema: &'a Json, keywords: &[&str]) -> Vec<usize> {
        let held = keywords.iter().filter_map(|keyword| schema.get(keyword));
        let schemas = held.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        schemas.map(|it| self.position(it)).collect()
    }
}
