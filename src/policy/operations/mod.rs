//! The writes that callers ask for, other than applying a bundle.

pub mod entries;
pub mod grants;
pub mod mask;
pub mod mcp;
pub mod signing;
pub mod upgrade;
