//! Values that are written in a notation which their operator does not read. These checks need no registry.

pub(crate) mod folders;
pub(crate) mod literals;
pub(crate) mod patterns;
