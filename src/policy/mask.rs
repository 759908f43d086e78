//! Field masks.

use prost_reflect::{DynamicMessage, FieldDescriptor, MapKey, ReflectMessage, Value};
use prost_types::FieldMask;

use crate::model::{
    Error, Result,
    schema::{self, resource::Stored},
};

/// `existing` with the masked fields of `values`. With no mask, those are the fields that `values` sets.
pub fn merge<T: Stored>(existing: &T, values: &T, mask: Option<&FieldMask>) -> Result<T> {
    let renames = !["", existing.key()].contains(&values.key());
    let (mut merged, values) = (schema::to_dynamic(existing)?, schema::to_dynamic(values)?);
    let paths = match mask {
        Some(mask) if !mask.paths.is_empty() => mask.paths.clone(),
        _ => values.fields().map(|(field, _)| field.name().to_owned()).collect(),
    };
    // Protobuf cannot tell an empty list from a field left out, and `tools: []` must not silently revoke nothing.
    if mask.is_none_or(|mask| mask.paths.is_empty())
        && !renames
        && paths.iter().all(|path| ["id", T::KEY_FIELD].contains(&path.as_str()))
    {
        return Err(Error::invalid(
            "update_mask",
            "is needed: the update sets no field, and only a mask can clear one",
        ));
    }
    for (index, path) in paths.iter().enumerate() {
        copy(&mut merged, &values, path)
            .map_err(|fault| Error::invalid(format!("update_mask.paths[{index}]"), fault))?;
    }
    schema::from_dynamic(&merged)
}

fn copy(to: &mut DynamicMessage, from: &DynamicMessage, path: &str) -> Result<(), String> {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let field: FieldDescriptor = schema::field_named(&to.descriptor(), name)?;
    if schema::is_marked(&field, "output_only") {
        return Ok(());
    }
    let value = from.get_field(&field);
    let Some(rest) = rest else {
        if from.has_field(&field) {
            to.set_field(&field, value.into_owned())
        } else {
            to.clear_field(&field)
        }
        return Ok(());
    };
    match (to.get_field_mut(&field), &*value) {
        (Value::Message(to), Value::Message(from)) => copy(to, from, rest),
        (Value::Map(to), Value::Map(from)) => {
            let key = MapKey::String(rest.to_owned());
            to.remove(&key);
            to.extend(from.get(&key).map(|value| (key, value.clone())));
            Ok(())
        }
        _ => Err(format!("{name} has no parts to name; replace it whole")),
    }
}
