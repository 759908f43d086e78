//! The time after which a caller no longer wants its answer.

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use tokio::time::Instant;
use tonic::Status;

const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// Most calls have none, and cost no reading of the clock.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    #[inline]
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let timeout = headers.get(GRPC_TIMEOUT).and_then(|value| parse(value.to_str().ok()?));
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    /// Call this before deciding, so that no limit is charged for an answer that nobody will use.
    #[inline]
    pub(crate) fn check(self) -> Result<(), Status> {
        if self.0.is_some_and(|deadline| deadline <= Instant::now()) { Err(passed()) } else { Ok(()) }
    }

    /// Waits for this deadline, or for the server's own `limit` if that is sooner, and says which has passed.
    pub(crate) async fn expiry(self, limit: Duration) -> Status {
        let own = Instant::now() + limit;
        let callers = self.0.filter(|deadline| *deadline < own);
        tokio::time::sleep_until(callers.unwrap_or(own)).await;
        match callers {
            Some(_) => passed(),
            None => {
                Status::deadline_exceeded(format!("no answer within the limit of {limit:?}; a write may still finish"))
            }
        }
    }
}

fn passed() -> Status {
    Status::deadline_exceeded("the call's deadline has passed; a write may still finish")
}

fn parse(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

#[test]
fn timeouts_are_read_as_grpc_writes_them() {
    assert_eq!(["2M", "250m", "0n"].map(parse), [120_000, 250, 0].map(|millis| Some(Duration::from_millis(millis))));
    assert_eq!(["", "m", "5", "-1S", "1é"].map(parse), [None; 5]);
}
