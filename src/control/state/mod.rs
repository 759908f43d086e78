//! What people do with approvals, marks and budgets.

pub mod announcements;
pub mod approvals;
pub mod marks;
pub mod usage;
