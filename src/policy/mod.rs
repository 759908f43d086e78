//! Changing a policy, with no I/O.
//!
//! Every write is a [`transaction`] on a private copy of the snapshot. The [`scopes`] that it needs are worked out
//! afterwards, from what it changed, so no operation can skip a check.

pub mod api;
pub mod bundle;
pub mod change;
pub mod entries;
pub mod explain;
pub mod grants;
pub mod kinds;
pub mod lint;
pub mod logic;
pub mod mask;
pub mod mcp;
pub mod scopes;
pub mod signing;
pub mod transaction;
pub mod warnings;
pub mod widening;
