//! Keeps the gRPC health service truthful.

use std::{sync::Arc, time::Duration};

use tonic_health::{ServingStatus, server::HealthReporter};

use crate::edges::grpc::Shared;

const CHECK_EVERY: Duration = Duration::from_millis(100);

/// The server as a whole ("") serves while it can decide. A failing store takes down only `AdminService`.
pub async fn report(shared: Arc<Shared>, reporter: HealthReporter) {
    let mut reported = None;
    loop {
        let is_up = !shared.draining.is_cancelled();
        let decides = is_up && shared.control.outage().is_none();
        let writes = is_up && !shared.control.registry.writes_are_failing();
        if reported.replace((decides, writes)) != Some((decides, writes)) {
            let services = [
                ("", decides),
                ("remit.v1.DecideService", decides),
                ("remit.v1.HandshakeService", is_up),
                ("remit.v1.AdminService", writes),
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
