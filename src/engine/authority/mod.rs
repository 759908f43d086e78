//! Who is calling, and what they hold: by their own grants, in a session, and under delegations.

pub(crate) mod chain;
pub(crate) mod identity;
pub(crate) mod subject;
