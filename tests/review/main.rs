//! Changing a policy: test, lint, explain, dry run, shadow, replay and rollback.

#[allow(dead_code)]
#[path = "../engine/policy.rs"]
mod policy;
#[path = "../support/mod.rs"]
mod support;

mod bundle_tests;
mod dice;
mod explain;
mod fixtures;
mod lint;
mod plan;
mod property;
mod replay;
mod rollback;
mod schema;
