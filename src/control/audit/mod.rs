//! The chain of audit events, and the queries over it and over the decision log.
//!
//! [`chain`] writes and reads events. [`terms`] says which events a query selects, and [`index`] finds those without
//! reading the rest. [`history`] answers the API's lists and tails, and [`integrity`] its verification.

pub mod chain;
pub(crate) mod history;
pub(crate) mod index;
pub(crate) mod integrity;
pub(crate) mod terms;
