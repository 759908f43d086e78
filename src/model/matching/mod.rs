//! Hosts, folders and routes: patterns, and the text that is held against them.

pub mod alphabet;
pub mod folder;
pub mod host;
pub mod pattern;
pub mod route;
