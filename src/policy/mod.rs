//! Changing a policy, with no I/O.
//!
//! Every write is a [`transaction`] on a private copy of the snapshot. What it widens ([`widening`]) and the [`scopes`]
//! that it needs are worked out afterwards, from what it changed, so no operation can skip a check.
//!
//! The operations (`entries`, `grants`, `mcp`, `bundle`, `signing`) use `kinds`, which uses `transaction`, which uses
//! `scopes` and `widening`, which read only `change` and the two snapshots.

pub mod api;
pub mod bundle;
pub mod change;
pub mod explain;
mod in_use;
pub mod kinds;
pub mod lint;
pub mod logic;
mod omissions;
pub mod operations;
pub mod scopes;
pub mod transaction;
pub mod warnings;
pub mod widening;
