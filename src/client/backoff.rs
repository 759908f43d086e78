//! How long to leave a server alone after a failure.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Backoff(Duration);

impl Backoff {
    /// Doubles each time, with jitter so that a restarted server does not meet all its clients at once.
    pub(crate) fn pause(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST, LONGEST);
        self.0.mul_f64(rand::random_range(0.5..1.0))
    }
}
