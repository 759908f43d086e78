//! Printing, for people and for scripts.

pub(crate) mod definitions;
pub(crate) mod output;
pub(crate) mod plan;
pub(crate) mod table;
