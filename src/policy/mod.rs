//! Changing a policy, with no I/O.
//!
//! Every write is a [`transaction`] on a private copy of the snapshot. What it widens ([`widening`]) and the [`scopes`]
//! that it needs are worked out afterwards, from what it changed, so no operation can skip a check.
//!
//! The operations (`entries`, `grants`, `mcp`, `bundle`, `signing`) use `kinds`, which uses `transaction`, which uses
//! `scopes` and `widening`, which read only `change` and the two snapshots.

pub(crate) mod api;
pub mod bundle;
pub(crate) mod change;
pub(crate) mod explain;
mod in_use;
pub(crate) mod kinds;
pub mod lint;
pub(crate) mod logic;
mod omissions;
pub(crate) mod operations;
pub(crate) mod scopes;
pub(crate) mod transaction;
pub(crate) mod warnings;
pub(crate) mod widening;
