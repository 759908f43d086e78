//! Evaluates conditions for one call, and combines the rules that apply into one ruling.

pub(crate) mod candidates;
pub(crate) mod combine;
pub(crate) mod evaluate;
pub(crate) mod facts;
pub(crate) mod reasons;
