//! What outlives the process: the [`store`] of the registry, the [`ledger`] of state, and the decision [`log`].

pub mod files;
pub mod format;
pub mod layout;
pub mod ledger;
pub mod log;
pub mod priority;
pub mod store;
pub mod tls;
