//! What widens access: who is told, and who may do it.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod edits;
mod omissions;
mod property;
mod reports;
mod world;
