//! The stages of a decision, in order, and what comes out of them. Start with [`pipeline`].

pub mod checks;
pub mod pipeline;
pub mod reply;
pub mod stage;
pub mod verdict;
pub mod view;
