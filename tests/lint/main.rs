//! A restriction that cannot do what it reads as doing is refused when it is written.

#[path = "../support/mod.rs"]
mod support;

mod examples;
mod fixtures;
mod names;
mod notation;
mod roles;
mod schemas;
mod stored;
