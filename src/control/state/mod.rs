//! What people do with approvals, marks and budgets.

pub(crate) mod announcements;
pub(crate) mod approvals;
pub(crate) mod marks;
pub(crate) mod usage;
