//! Reflection over the protobuf schema, and the options that it carries.

pub mod json;
pub mod resource;

use std::sync::LazyLock;

use prost::{Message, Name};
use prost_reflect::{DescriptorPool, DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor, Value};

use super::{
    Error, Result,
    text::{quoted, unknown},
};

/// The encoded `FileDescriptorSet` of the API, comments included.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

#[expect(clippy::expect_used, reason = "the build script wrote these bytes")]
pub static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("valid descriptors"));

#[expect(clippy::expect_used, reason = "every generated message is in the pool")]
pub fn descriptor<M: Name>() -> MessageDescriptor {
    POOL.get_message_by_name(&M::full_name()).expect("a message of the API")
}

pub fn to_dynamic<M: Name>(message: &M) -> Result<DynamicMessage> {
    DynamicMessage::decode(descriptor::<M>(), message.encode_to_vec().as_slice()).map_err(unreadable)
}

pub fn from_dynamic<M: Message + Default>(message: &DynamicMessage) -> Result<M> {
    message.transcode_to().map_err(unreadable)
}

fn unreadable(error: prost::DecodeError) -> Error {
    Error::invalid("", format!("nested too deeply, or malformed: {error}"))
}

/// The value of the option `remit.v1.<name>`, if it is set.
pub fn option(options: &DynamicMessage, name: &str) -> Option<Value> {
    options.extensions().find(|(extension, _)| extension.name() == name).map(|(_, value)| value.clone())
}

/// Whether a field has the boolean option `name`: `always`, `output_only`, `inline` or `bound`.
pub fn is_marked(field: &FieldDescriptor, name: &str) -> bool {
    field.field_descriptor_proto().options.is_some() && option(&field.options(), name).is_some()
}

/// The field that a bare string fills, for a message that may be written as one.
pub fn shorthand(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    message.descriptor_proto().options.as_ref()?;
    message.get_field_by_name(option(&message.options(), "shorthand")?.as_str()?)
}

/// Finds a field by its snake_case or camelCase name, or says what was probably meant.
pub fn field_named(message: &MessageDescriptor, name: &str) -> Result<FieldDescriptor, String> {
    message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name)).ok_or_else(|| {
        let known: Vec<_> = message.fields().map(|field| field.name().to_owned()).collect();
        unknown("key", name, known.iter().map(String::as_str))
    })
}

/// A value of a field that is no message, from its text. Enum values match in any letter case.
pub fn scalar_from_text(kind: &Kind, text: &str) -> Result<Value, String> {
    let misfit = |wanted: &str| format!("must be {wanted}, not {}", quoted(text));
    match kind {
        Kind::String => Ok(Value::String(text.to_owned())),
        Kind::Bool => text.to_ascii_lowercase().parse().map(Value::Bool).map_err(|_| misfit("true or false")),
        Kind::Int32 => text.parse().map(Value::I32).map_err(|_| misfit("a whole number within 32 bits")),
        Kind::Uint32 => text.parse().map(Value::U32).map_err(|_| misfit("a whole number from 0, within 32 bits")),
        Kind::Uint64 => text.parse().map(Value::U64).map_err(|_| misfit("a whole number from 0")),
        Kind::Enum(values) => match values.values().find(|value| value.name().eq_ignore_ascii_case(text)) {
            Some(value) => Ok(Value::EnumNumber(value.number())),
            None => Err(unknown("value", text, enum_choices(values).iter().map(String::as_str))),
        },
        _ => Err("cannot be given as text".into()),
    }
}

/// The values of an enum that someone would write.
pub fn enum_choices(values: &EnumDescriptor) -> Vec<String> {
    values.values().map(|value| value.name().to_owned()).filter(|name| !name.ends_with("_UNSPECIFIED")).collect()
}
