//! Each stored thing, compiled, and the [`snapshot`] that holds them all at one revision.

pub mod agent;
pub mod api_key;
pub mod catalog;
pub mod claims;
pub mod delegation;
pub mod destinations;
pub mod grants;
pub mod index;
pub mod input_schema;
pub mod mcp;
pub mod passport;
pub mod reads;
pub mod records;
pub mod session;
pub mod sieve;
pub mod snapshot;
pub mod symbols;
pub mod tool;
