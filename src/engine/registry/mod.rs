//! Each stored thing, compiled, and the [`snapshot`] that holds them all at one revision.

pub mod claims;
pub mod compiled;
pub mod index;
pub mod reads;
pub mod records;
pub mod sieve;
pub mod snapshot;
pub mod symbols;
