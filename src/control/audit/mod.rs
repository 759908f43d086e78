//! The chain of audit events, and the queries over it and over the decision log.

pub mod chain;
pub mod history;
pub mod integrity;
