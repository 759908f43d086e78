//! Values that are written in a notation which their operator does not read. These checks need no registry.

pub mod folders;
pub mod literals;
pub mod patterns;
