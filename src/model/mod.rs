//! Validated types, ids and conditions. Nothing here does I/O.
//!
//! Protobuf messages ([`pb`]) are the one schema. They become the types of this module once, when they
//! are written, and every fault found on the way goes into a [`Report`] with its place.

pub mod condition;
pub mod error;
pub mod keys;
pub mod limit;
pub mod matching;
pub mod names;
pub mod number;
pub mod pb;
pub mod report;
pub mod rule;
pub mod schema;
pub mod secret;
pub mod text;
pub mod time;
pub mod truth;

pub use error::{Error, ErrorKind, Problem, Result};
pub use report::Report;
