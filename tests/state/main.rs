//! Decisions with a memory: limits, approvals, marks, and the ledger under them.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../authority/fixtures.rs"]
mod fixtures;
#[allow(dead_code)]
#[path = "../authority/http.rs"]
mod http;

mod desk;
mod memory;
mod policy;

mod approvals;
mod approvers;
mod budgets;
mod delegated;
mod fields;
mod kills;
mod limits;
mod marks;
mod races;
mod shadows;
mod shares;
mod storage;
mod webhook;
mod whole_call;
mod windows;
