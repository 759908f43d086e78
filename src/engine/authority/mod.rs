//! Who is calling, and what they hold: by their own grants, in a session, and under delegations.

pub mod chain;
pub mod identity;
pub mod subject;
