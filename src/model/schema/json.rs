//! Open JSON in stored things: protobuf's `Value`, exact JSON text, and the way between them.

use std::fmt;

use prost_types::{ListValue, Struct, value::Kind};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::model::{
    number::{Number, survives_parsing},
    text::{clip, quoted},
};

pub fn from_proto(value: &prost_types::Value) -> Value {
    match &value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(value)) => (*value).into(),
        Some(Kind::StringValue(text)) => text.as_str().into(),
        Some(Kind::NumberValue(value)) => match Number::from_double(*value) {
            Some(Number::Integer(whole)) => whole.into(),
            _ => (*value).into(),
        },
        Some(Kind::ListValue(list)) => list.values.iter().map(from_proto).collect(),
        Some(Kind::StructValue(object)) => from_struct(object),
    }
}

pub fn from_struct(object: &Struct) -> Value {
    Value::Object(object.fields.iter().map(|(key, value)| (key.clone(), from_proto(value))).collect())
}

pub fn to_proto(value: &Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(value) => Kind::BoolValue(*value),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or(f64::NAN)),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(items) => Kind::ListValue(ListValue { values: items.iter().map(to_proto).collect() }),
        Value::Object(object) => Kind::StructValue(to_struct(object)),
    };
    prost_types::Value { kind: Some(kind) }
}

pub fn to_struct(object: &Map<String, Value>) -> Struct {
    Struct { fields: object.iter().map(|(key, value)| (key.clone(), to_proto(value))).collect() }
}

/// Whether [`to_proto`] keeps every integer in `value`.
pub fn fits_doubles(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() || number.as_f64().and_then(Number::from_double).is_some(),
        Value::Array(items) => items.iter().all(fits_doubles),
        Value::Object(object) => object.values().all(fits_doubles),
        _ => true,
    }
}

/// The JSON of a field that may be given as a protobuf value or as exact text, but not as both.
pub fn either(name: &str, value: Option<Value>, text: &str) -> Result<Option<Value>, String> {
    match (value, text) {
        (value, "") => Ok(value),
        (None, text) => parse(text).map(Some).map_err(|error| format!("{name}_json is not JSON: {error}")),
        (Some(_), _) => Err(format!("give {name} or {name}_json, not both")),
    }
}

pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(object) => 1 + object.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

/// The first number in the JSON `text` that [`parse`] would round.
pub fn rounded_number(text: &str) -> Option<&str> {
    let mut rest = text;
    while let Some(start) = rest.find(|it: char| it == '"' || it == '-' || it.is_ascii_digit()) {
        rest = rest.get(start..)?;
        let length = if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<de::IgnoredAny>();
            strings.next()?.ok()?;
            strings.byte_offset()
        } else {
            let length = rest.find(|it: char| !it.is_ascii_digit() && !"+-.eE".contains(it)).unwrap_or(rest.len());
            let number = rest.get(..length)?;
            if !survives_parsing(number) {
                return Some(number);
            }
            length
        };
        rest = rest.get(length..)?;
    }
    None
}

/// Why a file or a request with this number in it is refused.
pub fn would_be_rounded(number: &str) -> String {
    format!(
        "the number {} has more digits than a double holds; give it exactly, in quotes, as value_json, max_json, \
         config_json or arguments_json",
        clip(number, 80)
    )
}

/// Parses JSON in which no object has a key twice.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).map(|Strict(value)| value)
}

/// A JSON value that refuses a repeated key, where `serde_json::Value` would keep the last.
pub struct Strict(pub Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StrictVisitor).map(Self)
    }
}

struct StrictVisitor;

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Strict(value)| value)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if object.contains_key(&key) {
                return Err(de::Error::custom(format!("the key {} appears twice", quoted(&key))));
            }
            object.insert(key, entries.next_value::<Strict>()?.0);
        }
        Ok(Value::Object(object))
    }
}
