//! The stages of a decision, in order, and what comes out of them. Start with [`pipeline`].

pub mod pipeline;
pub mod reply;
pub mod verdict;
pub mod view;
