//! The API's messages as JSON, derived from the protobuf schema.
//!
//! This is protobuf's JSON mapping with what people need on top: every fault reported with its place, enum
//! values in any letter case, a bare string for a grant, and integers that stay exact. A field `x` with a
//! sibling `x_json` is one field in JSON, and moves to the sibling when a double would change it.

pub(crate) mod json_schema;
pub mod read;
pub(crate) mod request;
pub mod write;

use prost_reflect::FieldDescriptor;

const STRUCT: &str = "google.protobuf.Struct";
const VALUE: &str = "google.protobuf.Value";
const TIMESTAMP: &str = "google.protobuf.Timestamp";
const FIELD_MASK: &str = "google.protobuf.FieldMask";

fn exact_sibling(field: &FieldDescriptor) -> Option<FieldDescriptor> {
    field.parent_message().get_field_by_name(&format!("{}_json", field.name()))
}
