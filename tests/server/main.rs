//! A running server, through gRPC and the command line.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod bundles;
mod catalog;
mod entries;
mod keys;
mod load;
mod log;
mod scopes;
mod settings;
mod streams;
