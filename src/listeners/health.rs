//! Readiness, and the gRPC health service that reports it.

use std::{sync::Arc, time::Duration};

use tonic_health::{ServingStatus, server::HealthReporter};

use crate::transport::Shared;

const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Why this server should be sent no decisions just now, if it should not.
pub fn why_unready(shared: &Shared) -> Option<&'static str> {
    shared.draining.is_cancelled().then_some("Remit is shutting down.").or(shared.control.outage())
}

/// The server as a whole ("") serves while it can decide. A failing store takes down only `AdminService`,
/// and a failing ledger only `remit.Ledger`, since most calls need neither.
pub async fn report(shared: Arc<Shared>, reporter: HealthReporter) {
    let mut reported = None;
    loop {
        let is_up = !shared.draining.is_cancelled();
        let decides = why_unready(&shared).is_none();
        let writes = is_up && !shared.control.registry.writes_are_failing();
        let remembers = is_up && !shared.control.ledger.is_failing();
        if reported.replace([decides, writes, remembers]) != Some([decides, writes, remembers]) {
            let services = [
                ("", decides),
                ("remit.v1.DecideService", decides),
                ("remit.v1.HandshakeService", is_up),
                ("remit.v1.AdminService", writes),
                ("remit.Ledger", remembers),
            ];
            for (service, serves) in services {
                let status = if serves { ServingStatus::Serving } else { ServingStatus::NotServing };
                reporter.set_service_status(service, status).await;
            }
        }
        if !is_up {
            return;
        }
        shared.draining.run_until_cancelled(tokio::time::sleep(CHECK_EVERY)).await;
    }
}
