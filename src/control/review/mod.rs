//! Knowing what a change will do, and why a call got its answer. All of it runs the one engine, and none of it
//! spends anything.

pub mod bundle_review;
pub mod explain;
pub mod owners;
pub mod plan;
pub mod replay;
pub mod report;
pub mod rollback;
