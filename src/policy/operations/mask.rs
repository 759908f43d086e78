//! Field masks.

use prost_reflect::{DynamicMessage, FieldDescriptor, MapKey, MessageDescriptor, ReflectMessage, Value};
use prost_types::FieldMask;
use serde_json::Value as Json;

use crate::model::{
    Error, Result,
    schema::{self, resource::Stored},
};

/// `existing` with the masked fields of `values`. With no mask, those are the fields that `values` sets.
pub(crate) fn merge<T: Stored>(existing: &T, values: &T, mask: Option<&FieldMask>) -> Result<T> {
    let (mut merged, given) = (schema::to_dynamic(existing)?, schema::to_dynamic(values)?);
    let paths = match mask {
        Some(mask) => mask.paths.clone(),
        // Only Remit sets a version, so this is a whole entry that was read, edited and sent back.
        None if values.version() != 0 => paths_of_whole(&merged, &given)?,
        None => paths_of_part(&given),
    };
    // Protobuf cannot tell an empty list from a field left out, and `tools: []` must not silently revoke nothing.
    // An attempt to rename has a refusal of its own.
    let renames = !["", existing.key()].contains(&values.key());
    if mask.is_none() && !renames && paths.iter().all(|path| ["id", T::KEY_FIELD].contains(&path.as_str())) {
        let message = "is needed: the update sets no field, and only a mask can clear one";
        return Err(Error::invalid("update_mask", message));
    }
    for (index, path) in paths.iter().enumerate() {
        copy(&mut merged, &given, path)
            .map_err(|fault| Error::invalid(format!("update_mask.paths[{index}]"), fault))?;
    }
    schema::from_dynamic(&merged)
}

/// Each field that is set, and each key of a map, so that setting one label keeps the others.
fn paths_of_part(given: &DynamicMessage) -> Vec<String> {
    let mut paths = Vec::new();
    for (field, value) in given.fields() {
        match value.as_map() {
            Some(map) => {
                paths.extend(map.keys().filter_map(MapKey::as_str).map(|key| format!("{}.{key}", field.name())))
            }
            None => paths.push(field.name().to_owned()),
        }
    }
    paths
}

/// Each field that is set. One that the caller has emptied would be kept, so that is refused.
fn paths_of_whole(stored: &DynamicMessage, given: &DynamicMessage) -> Result<Vec<String>> {
    let mut emptied = Vec::new();
    for (field, _) in stored.fields() {
        if !given.has_field(&field) && !schema::is_marked(&field, "output_only") {
            emptied.push(field.name().to_owned());
        }
    }
    if !emptied.is_empty() {
        let message = format!(
            "is needed: the update has a version, as a whole entry does, but no {}; name in the mask each field to \
             change or clear, as in {{\"paths\": {emptied:?}}}",
            emptied.join(" or ")
        );
        return Err(Error::invalid("update_mask", message));
    }
    Ok(given.fields().map(|(field, _)| field.name().to_owned()).collect())
}

/// The mask for the JSON body of a PATCH of a `message`: each field that the body gives. A map is merged key by key,
/// and a key whose value is null is removed, so this takes such keys out of `body`.
pub(crate) fn patch_paths(message: &MessageDescriptor, body: &mut serde_json::Map<String, Json>) -> Vec<String> {
    let mut paths = Vec::new();
    for (name, value) in body {
        let is_map = schema::field_named(message, name).is_ok_and(|field| field.is_map());
        match value {
            Json::Object(entries) if is_map && !entries.is_empty() => {
                paths.extend(entries.keys().map(|key| format!("{name}.{key}")));
                entries.retain(|_, value| !value.is_null());
            }
            _ => paths.push(name.clone()),
        }
    }
    paths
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
