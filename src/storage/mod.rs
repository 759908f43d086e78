//! What outlives the process: the [`store`] of the registry, the [`ledger`] of state, and the decision [`log`].

pub(crate) mod files;
pub(crate) mod format;
pub(crate) mod layout;
pub(crate) mod ledger;
pub(crate) mod log;
pub(crate) mod priority;
pub(crate) mod store;
pub(crate) mod tls;
