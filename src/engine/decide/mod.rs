//! The stages of a decision, in order, and what comes out of them. Start with [`pipeline`].

pub(crate) mod checks;
pub(crate) mod pipeline;
pub mod reply;
pub(crate) mod stage;
pub(crate) mod verdict;
pub(crate) mod view;
