//! Validated types, ids and conditions. Nothing here does I/O.
//!
//! Protobuf messages ([`pb`]) are the one schema. They become the types of this module once, when they
//! are written, and every fault found on the way goes into a [`Report`] with its place.

pub(crate) mod condition;
pub(crate) mod error;
pub mod keys;
pub(crate) mod limit;
pub(crate) mod matching;
pub(crate) mod names;
pub(crate) mod number;
pub mod pb;
pub(crate) mod report;
pub(crate) mod rule;
pub mod schema;
pub(crate) mod secret;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod truth;

pub use error::{Error, ErrorKind, Problem, Result};
pub use report::Report;
