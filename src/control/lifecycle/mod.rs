//! What a server does by itself: starting, upkeep, and backups.

pub(crate) mod backup;
pub mod loss;
pub(crate) mod open;
pub(crate) mod startup;
pub mod upkeep;
