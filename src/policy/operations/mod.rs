//! The writes that callers ask for, other than applying a bundle.

pub mod entries;
pub(crate) mod grants;
pub(crate) mod mask;
pub(crate) mod mcp;
pub(crate) mod signing;
pub(crate) mod upgrade;
