//! Validated types, ids and conditions. Nothing here does I/O.
//!
//! Protobuf messages ([`pb`]) are the one schema. They become the types of this module once, when they
//! are written, and every fault found on the way goes into a [`Report`] with its place.

pub mod amount;
pub mod builtins;
pub mod comparison;
pub mod condition;
pub mod error;
pub mod field;
pub mod folder;
pub mod host;
pub mod ids;
pub mod json;
pub mod keys;
pub mod limit;
pub mod mcp;
pub mod number;
pub mod path;
pub mod pb;
pub mod report;
pub mod resource;
pub mod route;
pub mod rule;
pub mod schema;
pub mod scope;
pub mod text;
pub mod time;
pub mod truth;

pub use error::{Error, ErrorKind, Problem, Result};
pub use report::Report;
