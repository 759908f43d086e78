//! Knowing what a change will do, and why a call got its answer. All of it runs the one engine, and none of it
//! spends anything.

pub(crate) mod bundle_review;
pub(crate) mod explain;
pub(crate) mod owners;
pub(crate) mod plan;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod rollback;
