//! Readiness, and the gRPC health service that reports it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::FutureExt;
use http_body_util::Full;
use tonic::body::Body;
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::{ServiceExt, util::BoxCloneSyncService};

use crate::transport::{
    Request, Response, ServerState,
    admin_runtime::{self, Effect},
    connection::{Admitted, Serving},
    frames::{ENCODING_HEADER, Messages},
};

pub(crate) const SERVICE: &str = "/grpc.health.v1.Health/";
const WATCH: &str = "/grpc.health.v1.Health/Watch";
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Why this server should be sent no decisions just now, if it should not.
pub(crate) fn why_unready(state: &ServerState) -> Option<&'static str> {
    if state.draining.is_cancelled() {
        return Some("Remit is shutting down.");
    }
    let cannot_revoke = "Writes to the store are failing, so nothing could be revoked.";
    state.control.outage().or(state.control.writes_are_failing().then_some(cannot_revoke))
}

/// `grpc.health.v1.Health`, for each listener that speaks gRPC.
#[derive(Clone)]
pub(crate) struct Health {
    state: Arc<ServerState>,
    service: BoxCloneSyncService<Request, Response, Infallible>,
}

impl Health {
    /// Call this on the admin runtime.
    pub(crate) fn start(state: Arc<ServerState>) -> Self {
        let (reporter, service) = tonic_health::server::health_reporter();
        tokio::spawn(report(state.clone(), reporter));
        Self { state, service: BoxCloneSyncService::new(service) }
    }

    pub(crate) fn serve(&self, Admitted { mut head, body, ticket }: Admitted) -> Serving {
        let (service, account, is_watch) = (self.service.clone(), ticket.account.clone(), head.uri.path() == WATCH);
        let serving = async move {
            let (frame, _hold) = Messages::new(&head.headers, body, &ticket).into_only_frame().await?;
            head.headers.remove(ENCODING_HEADER);
            let Ok(response) = service.oneshot(Request::from_parts(head, Body::new(Full::new(frame)))).await;
            Ok(response)
        };
        // A check is answered where it came in, so that it never waits behind admin work.
        if is_watch {
            admin_runtime::run(self.state.clone(), account, Effect::Waits, serving.boxed()).boxed()
        } else {
            serving.boxed()
        }
    }
}

/// The server as a whole ("") serves while it is ready. A failing ledger takes down only `remit.Ledger`,
/// since most calls do not need it.
async fn report(state: Arc<ServerState>, reporter: HealthReporter) {
    let mut reported = None;
    loop {
        let (is_up, control) = (!state.draining.is_cancelled(), &state.control);
        let services = [
            ("", why_unready(&state).is_none()),
            ("remit.v1.DecideService", is_up && control.outage().is_none()),
            ("remit.v1.HandshakeService", is_up),
            ("remit.v1.AdminService", is_up && !control.writes_are_failing()),
            ("remit.Ledger", is_up && !control.ledger_is_failing()),
        ];
        if reported.replace(services) != Some(services) {
            for (service, serves) in services {
                let status = if serves { ServingStatus::Serving } else { ServingStatus::NotServing };
                reporter.set_service_status(service, status).await;
            }
        }
        if !is_up {
            return;
        }
        state.draining.run_until_cancelled(tokio::time::sleep(CHECK_EVERY)).await;
    }
}
