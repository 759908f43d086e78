//! Reading and writing the registry's entries, for a caller with an API key.

pub(crate) mod idempotency;
pub(crate) mod listing;
pub(crate) mod reads;
