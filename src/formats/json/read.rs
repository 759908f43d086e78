//! From JSON to an encoded message.

use prost::{Message, Name};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, Value as Scalar};
use serde_json::{Map, Value};

use super::{FIELD_MASK, STRUCT, TIMESTAMP, VALUE, exact_sibling};
use crate::{
    engine::document::wire::Writer,
    model::{
        Error, Report, Result,
        number::Number,
        report::Placed,
        schema::{self, json},
        text::{clip, printable, quoted},
        time::Millis,
    },
};

pub fn message<M: Message + Name + Default>(value: &Value) -> Result<M> {
    decode(&encode(&schema::descriptor::<M>(), value)?)
}

pub fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|_| Error::invalid("", "is nested too deeply"))
}

pub fn encode(descriptor: &MessageDescriptor, value: &Value) -> Result<Vec<u8>> {
    let mut report = Report::default();
    let bytes = encode_into(descriptor, value, &mut report);
    report.result().map(|()| bytes)
}

/// Encodes what it can, and reports the rest.
pub fn encode_into(descriptor: &MessageDescriptor, value: &Value, report: &mut Report) -> Vec<u8> {
    let mut bytes = Vec::new();
    match (descriptor.full_name(), value) {
        (VALUE, _) => bytes = json::to_proto(value).encode_to_vec(),
        (STRUCT, Value::Object(object)) => bytes = json::to_struct(object).encode_to_vec(),
        (TIMESTAMP, _) => match value.as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok()) {
            Some(time) => bytes = prost_types::Timestamp::from(Millis(time.as_millisecond())).encode_to_vec(),
            None => {
                report.error("", "must be a time with its zone, before the year 9999, such as \"2030-01-31T09:00:00Z\"")
            }
        },
        (FIELD_MASK, Value::String(paths)) => paths.split(',').for_each(|path| Writer(&mut bytes).text(1, path.trim())),
        (_, Value::Object(object)) => fields(descriptor, object, &mut bytes, report),
        _ => match (schema::shorthand(descriptor), value) {
            (Some(field), Value::String(text)) => Writer(&mut bytes).text(field.number(), text),
            _ => report.error("", format!("must be an object, not {}", json::type_name(value))),
        },
    }
    bytes
}

fn fields(descriptor: &MessageDescriptor, object: &Map<String, Value>, out: &mut Vec<u8>, report: &mut Report) {
    for (key, value) in object {
        match schema::field_named(descriptor, key) {
            Ok(field) if key != field.name() && object.contains_key(field.name()) => {
                report.error(key, format!("is given twice, also as {}", field.name()));
            }
            Ok(field) => one_field(&field, value, out, report),
            Err(fault) => report.error(&printable(clip(key, 80)), fault),
        }
    }
}

fn one_field(field: &FieldDescriptor, value: &Value, out: &mut Vec<u8>, report: &mut Report) {
    let kind = field.kind();
    match (value, &kind) {
        // No condition means "always", which must not be what a half-written `when:` comes to.
        (Value::Null, Kind::Message(message)) if message.name() == "Condition" && !field.is_list() => {
            report.error(field.name(), "is empty; write a condition, or leave the key out");
        }
        _ if is_empty(value) && schema::is_marked(field, "bound") => {
            report.error(field.name(), "is empty, which would mean no bound at all; fill it in, or leave the key out");
        }
        (Value::Null, _) => {}
        (Value::Object(entries), Kind::Message(entry)) if field.is_map() => report.at(field.name(), |report| {
            let value_field = entry.map_entry_value_field();
            for (key, value) in entries {
                let mut bytes = Vec::new();
                Writer(&mut bytes).text(1, key);
                report.at(&printable(clip(key, 80)), |report| single(&value_field, value, &mut bytes, report));
                Writer(out).bytes(field.number(), &bytes);
            }
        }),
        _ if field.is_map() => report.error(field.name(), format!("must be an object, not {}", json::type_name(value))),
        (Value::Array(items), _) if field.is_list() => {
            for (index, item) in items.iter().enumerate() {
                report.item(field.name(), index, |report| single(field, item, out, report));
            }
        }
        _ if field.is_list() => {
            report.error(field.name(), format!("must be a list, not {}; put it in [ ]", json::type_name(value)));
        }
        (_, Kind::Message(message)) if [VALUE, STRUCT].contains(&message.full_name()) && !json::fits_doubles(value) => {
            match exact_sibling(field) {
                Some(exact) => Writer(out).text(exact.number(), &value.to_string()),
                None => report.at(field.name(), |report| single(field, value, out, report)),
            }
        }
        _ => report.at(field.name(), |report| single(field, value, out, report)),
    }
}

fn single(field: &FieldDescriptor, value: &Value, out: &mut Vec<u8>, report: &mut Report) {
    let (kind, mut out) = (field.kind(), Writer(out));
    let scalar = match (&kind, value) {
        (Kind::Message(message), _) => return out.bytes(field.number(), &encode_into(message, value, report)),
        (Kind::String, Value::String(text)) => return out.bytes(field.number(), text.as_bytes()),
        (Kind::String, Value::Number(_) | Value::Bool(_)) => {
            Err(format!("must be text; write it in quotes, as {}", quoted(&value.to_string())))
        }
        (_, Value::String(text)) => schema::scalar_from_text(&kind, text),
        // `10.0` is a whole number too.
        (_, Value::Number(number)) => {
            schema::scalar_from_text(&kind, &Number::from_json(number).map_or(number.to_string(), |it| it.to_string()))
        }
        (_, Value::Bool(_)) => schema::scalar_from_text(&kind, &value.to_string()),
        _ => Err(format!("must be a single value, not {}", json::type_name(value))),
    };
    match report.check("", scalar) {
        Some(Scalar::Bool(flag)) => out.present_number(field.number(), flag.into()),
        Some(Scalar::I32(number) | Scalar::EnumNumber(number)) => {
            out.present_number(field.number(), i64::from(number).cast_unsigned());
        }
        Some(Scalar::U32(number)) => out.present_number(field.number(), number.into()),
        Some(Scalar::U64(number)) => out.present_number(field.number(), number),
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}
