//! Hosts, folders and routes: patterns, and the text that is held against them.

pub(crate) mod alphabet;
pub(crate) mod folder;
pub(crate) mod host;
pub(crate) mod pattern;
pub mod route;
