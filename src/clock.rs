//! The wall clock. The engine never reads it: callers pass it the time.

use std::time::SystemTime;

use crate::model::time::Millis;

/// The time to pass to [`decide`](crate::decide()).
pub fn now() -> Millis {
    SystemTime::now().into()
}
