//! What a server does by itself: starting, upkeep, and backups.

pub mod backup;
pub mod open;
pub mod startup;
pub mod upkeep;
