//! JSON Schema for the API's messages, as [`super::read`] and [`super::write`] treat them.

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

use super::{FIELD_MASK, STRUCT, TIMESTAMP, VALUE};
use crate::model::schema;

/// The definitions that have been referred to so far.
pub struct Definitions {
    /// What a `$ref` starts with.
    prefix: &'static str,
    pub by_name: Map<String, Value>,
}

/// The comment above a declaration in its `.proto` file.
pub fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let locations = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let comments = locations.filter(|location| location.path == path).map(|location| location.leading_comments());
    comments.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

impl Definitions {
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, by_name: Map::new() }
    }

    pub fn message(&mut self, message: &MessageDescriptor) -> Value {
        match message.full_name() {
            STRUCT => return json!({"type": "object"}),
            VALUE => return json!({}),
            TIMESTAMP => return json!({"type": "string", "format": "date-time"}),
            FIELD_MASK => return json!({"type": "string"}),
            _ => {}
        }
        if !self.by_name.contains_key(message.name()) {
            // Entered first, since a condition holds conditions.
            self.by_name.insert(message.name().into(), Value::Null);
            let definition = self.define(message);
            self.by_name.insert(message.name().into(), definition);
        }
        json!({"$ref": format!("{}{}", self.prefix, message.name())})
    }

    fn define(&mut self, message: &MessageDescriptor) -> Value {
        let object = json!({"type": "object", "properties": self.properties(message), "additionalProperties": false});
        let mut definition = match schema::shorthand(message) {
            Some(_) => json!({"anyOf": [{"type": "string"}, object]}),
            None => object,
        };
        describe(&mut definition, comment(&message.parent_file(), message.path()));
        definition
    }

    fn properties(&mut self, message: &MessageDescriptor) -> Map<String, Value> {
        let mut properties = Map::new();
        for field in message.fields() {
            match field.kind() {
                Kind::Message(inner) if schema::is_marked(&field, "inline") => {
                    properties.extend(self.properties(&inner))
                }
                // Bytes are secrets and hashes, which JSON never carries.
                Kind::Bytes if schema::is_marked(&field, "output_only") => {}
                _ => drop(properties.insert(field.name().into(), self.field(&field))),
            }
        }
        properties
    }

    pub fn field(&mut self, field: &FieldDescriptor) -> Value {
        let mut value = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                json!({"type": "object", "additionalProperties": self.kind(entry.map_entry_value_field().kind())})
            }
            kind if field.is_list() => json!({"type": "array", "items": self.kind(kind)}),
            kind => self.kind(kind),
        };
        describe(&mut value, comment(&field.parent_file(), field.path()));
        if let Some(object) = value.as_object_mut().filter(|_| schema::is_marked(field, "output_only")) {
            object.insert("readOnly".into(), true.into());
        }
        value
    }

    fn kind(&mut self, kind: Kind) -> Value {
        match kind {
            Kind::Message(message) => self.message(&message),
            Kind::Enum(values) => json!({"type": "string", "enum": schema::enum_choices(&values)}),
            Kind::String | Kind::Bytes => json!({"type": "string"}),
            Kind::Bool => json!({"type": "boolean"}),
            Kind::Double | Kind::Float => json!({"type": "number"}),
            Kind::Uint32 | Kind::Uint64 => json!({"type": "integer", "minimum": 0}),
            _ => json!({"type": "integer"}),
        }
    }
}

fn describe(value: &mut Value, description: String) {
    value.as_object_mut().map(|object| object.insert("description".into(), description.into()));
}
