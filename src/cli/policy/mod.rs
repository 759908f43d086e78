//! The commands that work on a whole policy: testing, explaining, applying and replaying it.

pub mod authoring;
pub mod bundles;
pub mod check;
pub mod explain;
pub mod replay;
