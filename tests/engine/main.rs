//! The rule language and bundle files, in process.

#[path = "../support/mod.rs"]
mod support;

mod ambiguity;
mod bundle_files;
mod combining;
mod exceptions;
mod naive;
mod numbers;
mod operators;
mod places;
mod policy;
mod property;
mod refusals;
mod schemas;
