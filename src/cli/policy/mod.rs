//! The commands that work on a whole policy: testing, explaining, applying and replaying it.

pub(crate) mod authoring;
pub(crate) mod bundles;
pub(crate) mod check;
pub(crate) mod explain;
pub(crate) mod replay;
