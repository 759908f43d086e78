//! From a message to JSON, in snake_case.

use base64::{Engine, prelude::BASE64_STANDARD};
use prost::Name;
use prost_reflect::{DynamicMessage, Kind, ReflectMessage, Value as Reflected};
use serde_json::{Map, Value};

use super::{STRUCT, TIMESTAMP, VALUE};
use crate::model::{
    Result,
    schema::{self, json},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// For programs: the same shape every time.
    Api,
    /// For a file that people edit: nothing empty, and shorthands.
    Bundle,
}

pub fn message<M: Name>(message: &M, style: Style) -> Result<Value> {
    Ok(dynamic(&schema::to_dynamic(message)?, style))
}

pub fn dynamic(message: &DynamicMessage, style: Style) -> Value {
    let descriptor = message.descriptor();
    match descriptor.full_name() {
        STRUCT => return json::from_struct(&message.transcode_to().unwrap_or_default()),
        VALUE => return json::from_proto(&message.transcode_to().unwrap_or_default()),
        TIMESTAMP => return message.transcode_to::<prost_types::Timestamp>().unwrap_or_default().to_string().into(),
        _ => {}
    }
    let mut object = Map::new();
    for field in descriptor.fields() {
        if !(message.has_field(&field) || (style == Style::Api && schema::is_marked(&field, "always"))) {
            continue;
        }
        let value = value(&message.get_field(&field), &field.kind(), style);
        let exact = field.name().strip_suffix("_json").filter(|name| descriptor.get_field_by_name(name).is_some());
        // Text with a number that would be rounded stays text.
        let text = value.as_str().filter(|text| exact.is_some() && json::rounded_number(text).is_none());
        match (exact.zip(text.and_then(|text| json::parse(text).ok())), value) {
            (Some((name, parsed)), _) => drop(object.insert(name.into(), parsed)),
            (_, Value::Object(inner)) if schema::is_marked(&field, "inline") => object.extend(inner),
            (_, value) => drop(object.insert(field.name().into(), value)),
        }
    }
    let shorthand = schema::shorthand(&descriptor).filter(|_| style == Style::Bundle && object.len() == 1);
    shorthand.and_then(|field| object.remove(field.name())).unwrap_or(Value::Object(object))
}

fn value(reflected: &Reflected, kind: &Kind, style: Style) -> Value {
    match reflected {
        Reflected::Bool(flag) => (*flag).into(),
        Reflected::I32(number) => (*number).into(),
        Reflected::I64(number) => (*number).into(),
        Reflected::U32(number) => (*number).into(),
        Reflected::U64(number) => (*number).into(),
        Reflected::F32(number) => (*number).into(),
        Reflected::F64(number) => (*number).into(),
        Reflected::String(text) => text.as_str().into(),
        Reflected::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Reflected::EnumNumber(number) => {
            kind.as_enum().and_then(|values| values.get_value(*number)).map_or((*number).into(), |it| it.name().into())
        }
        Reflected::Message(message) => dynamic(message, style),
        Reflected::List(items) => items.iter().map(|item| value(item, kind, style)).collect(),
        Reflected::Map(entries) => {
            let kind = kind.as_message().map_or(Kind::String, |entry| entry.map_entry_value_field().kind());
            let entries =
                entries.iter().filter_map(|(key, item)| Some((key.as_str()?.into(), value(item, &kind, style))));
            let mut object: Map<_, _> = entries.collect();
            object.sort_keys();
            Value::Object(object)
        }
    }
}
