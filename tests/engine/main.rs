//! The rule language and bundle files, in process.

#[path = "../support/mod.rs"]
mod support;

mod bundle_files;
mod combining;
mod naive;
mod operators;
mod places;
mod policy;
mod property;
mod refusals;
