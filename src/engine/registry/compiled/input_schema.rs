//! A tool's `input_schema`, compiled once, for the tools whose calls must fit it.

use jsonschema::Validator;
use serde_json::Value;

use super::spellings::Spellings;
use crate::{
    engine::document::{Cursor, validated::Documents},
    model::{
        pb,
        schema::json,
        text::{clip, printable},
    },
};

const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Debug)]
pub struct InputSchema {
    validator: Validator<Documents>,
    spellings: Spellings,
}

/// Whether the tool's schema is the one in its MCP definition, which is its server's to enforce.
pub(crate) fn is_discovered(tool: &pb::Tool) -> bool {
    let definition = json::parse(&tool.definition).unwrap_or_default();
    let discovered = definition.get("inputSchema").and_then(Value::as_object).map(json::to_struct);
    discovered.is_some() && discovered == tool.input_schema
}

impl InputSchema {
    pub fn compile(schema: &Value) -> Result<Self, String> {
        // Offline, so a `$ref` to anything outside the schema is a fault, and is never fetched.
        let options = jsonschema::options_for::<Documents>().offline().should_validate_formats(true);
        let validator = options.build(schema).map_err(|error| {
            let place = error.instance_path().to_string();
            let at = if place.is_empty() { place } else { format!(" at {place}") };
            short(&format!("is not a JSON Schema that stands by itself{at}: {error}"))
        })?;
        Ok(Self { validator, spellings: Spellings::of(schema) })
    }

    /// The error says what a model must mend. It is logged, so it names keys, and never a value.
    pub fn check(&self, arguments: Cursor<'_>) -> Result<(), String> {
        self.spellings.check(arguments)?;
        if self.validator.is_valid(arguments) {
            return Ok(());
        }
        let cause = self.validator.validate(arguments).err().map(|error| {
            let place = format!("arguments{}", error.instance_path().as_str().replace('/', "."));
            format!(" at {}: {}", short(&place), short(&error.masked_with("the value").to_string()))
        });
        Err(format!("The arguments do not fit the tool's schema{}.", cause.unwrap_or_default()))
    }
}

fn short(text: &str) -> String {
    printable(clip(text, MAX_MESSAGE_BYTES))
}
