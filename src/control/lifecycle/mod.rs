//! What a server does by itself: starting, upkeep, and backups.

pub mod backup;
pub mod loss;
pub mod open;
pub mod startup;
pub mod upkeep;
