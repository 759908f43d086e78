//! Reading and writing the registry's entries, for a caller with an API key.

pub mod idempotency;
pub mod listing;
pub mod reads;
