//! Each stored thing, compiled, and the [`snapshot`] that holds them all at one revision.

pub(crate) mod claims;
pub(crate) mod compiled;
pub(crate) mod index;
pub(crate) mod reads;
pub(crate) mod records;
pub(crate) mod sieve;
pub(crate) mod snapshot;
pub(crate) mod symbols;
