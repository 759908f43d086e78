//! JSON as `google.protobuf.Struct`.

use prost_types::{ListValue, Struct, value::Kind};
use serde_json::Value;

pub fn to_struct(object: &Value) -> Struct {
    let members = object.as_object().into_iter().flatten();
    Struct { fields: members.map(|(name, value)| (name.clone(), to_value(value))).collect() }
}

fn to_value(value: &Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Some(Kind::NullValue(0)),
        Value::Bool(truth) => Some(Kind::BoolValue(*truth)),
        Value::Number(number) => number.as_f64().map(Kind::NumberValue),
        Value::String(text) => Some(Kind::StringValue(text.clone())),
        Value::Array(items) => Some(Kind::ListValue(ListValue { values: items.iter().map(to_value).collect() })),
        Value::Object(_) => Some(Kind::StructValue(to_struct(value))),
    };
    prost_types::Value { kind }
}
