//! Printing, for people and for scripts.

pub mod definitions;
pub mod output;
pub mod plan;
pub mod table;
