//! Evaluates conditions for one call, and combines the rules that apply into one ruling.

pub mod candidates;
pub mod combine;
pub mod evaluate;
pub mod facts;
pub mod reasons;
