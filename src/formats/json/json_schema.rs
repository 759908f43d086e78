//! JSON Schema for the API's messages, as [`super::read`] and [`super::write`] treat them.

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

use super::{FIELD_MASK, STRUCT, TIMESTAMP, VALUE};
use crate::model::{
    condition::{GROUPS, comparison::Operator, field},
    pb, schema,
};

/// The definitions that have been referred to so far.
pub(crate) struct Definitions {
    /// What a `$ref` starts with.
    prefix: &'static str,
    pub by_name: Map<String, Value>,
}

/// The comment above a declaration in its `.proto` file.
pub(crate) fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let locations = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let comments = locations.filter(|location| location.path == path).map(|location| location.leading_comments());
    comments.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// The schema of a bundle file, for editors.
pub(crate) fn bundle() -> Value {
    let mut definitions = Definitions::new("#/$defs/");
    definitions.message(&schema::descriptor::<pb::Bundle>());
    let mut document = json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Remit bundle", "$defs": definitions.by_name});
    let mut set = |pointer: &str, key: &str, value: Value| {
        document.pointer_mut(pointer).and_then(Value::as_object_mut).map(|object| object.insert(key.into(), value));
    };
    set("", "$ref", "#/$defs/Bundle".into());
    set("/$defs/Bundle", "patternProperties", json!({"^(x-.*|\\$schema)$": {}}));
    set("/$defs/Condition/properties/operator", "enum", GROUPS.into_iter().chain(Operator::names()).collect());
    set("/$defs/Condition/properties/kind", "enum", json!(["condition", "group"]));
    set("/$defs/Condition/properties/field", "examples", field::examples().collect());
    for (name, required) in REQUIRED {
        set(&format!("/$defs/{name}"), "required", (*required).into());
    }
    accept_lower_case(&mut document);
    document
}

/// Protobuf has no required fields, so these are named here.
const REQUIRED: [(&str, &[&str]); 8] = [
    ("Capability", &["id"]),
    ("Tool", &["key"]),
    ("Agent", &["name"]),
    ("McpServer", &["name"]),
    ("Rule", &["id", "then"]),
    ("Effect", &["decision"]),
    ("Condition", &["operator"]),
    ("Limit", &["id", "window"]),
];

fn accept_lower_case(schema: &mut Value) {
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match value.as_array_mut().filter(|_| key == "enum") {
            Some(choices) => {
                let lower: Vec<Value> = choices
                    .iter()
                    .filter_map(|it| Some(it.as_str()?.to_lowercase().into()))
                    .filter(|it| !choices.contains(it))
                    .collect();
                choices.extend(lower);
            }
            None => accept_lower_case(value),
        }
    }
}

impl Definitions {
    pub(crate) fn new(prefix: &'static str) -> Self {
        Self { prefix, by_name: Map::new() }
    }

    pub(crate) fn message(&mut self, message: &MessageDescriptor) -> Value {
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

    pub(crate) fn field(&mut self, field: &FieldDescriptor) -> Value {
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
