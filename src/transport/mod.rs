//! What the listeners and clients share: connections, authentication, admission, framing and traces.

pub mod address;
pub mod apart;
pub mod auth;
pub mod connection;
pub mod frames;
pub mod http_client;
pub mod json_call;
pub mod raw_codec;
pub mod status;
pub mod traces;

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};

use self::traces::Traces;
use crate::{
    control::Control,
    model::{Error, Result, error::Doing},
};

pub type Request = http::Request<Body>;
pub type Response = http::Response<Body>;
pub type Boxed = BoxCloneSyncService<Request, Response, Infallible>;

/// Requests that were on their way when draining began still get their answers.
const DRAIN_GRACE: Duration = Duration::from_millis(250);

/// What every service of a running server shares.
pub struct Shared {
    pub control: Control,
    pub limits: Limits,
    /// Runs everything but decisions, so that no decision waits behind admin work.
    pub admin_runtime: Handle,
    pub draining: CancellationToken,
    pub traces: Option<Traces>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_in_flight: usize,
    pub decide_timeout: Duration,
    pub admin_timeout: Duration,
    pub max_bundle_bytes: usize,
    /// Well above the limit on arguments, so that oversized ones get a BLOCK and not a broken stream.
    pub max_request_bytes: usize,
}

impl Shared {
    /// Finishes when open streams should end.
    pub async fn drained(self: Arc<Self>) {
        self.draining.cancelled().await;
        tokio::time::sleep(DRAIN_GRACE).await;
    }

    /// Runs `work` where it may take its time.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Control) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.clone();
        self.admin_runtime.spawn_blocking(move || work(&shared.control)).await.doing("finish the call")?
    }
}

pub fn shutting_down() -> Status {
    Status::unavailable("Remit is shutting down; connect again")
}

/// Load shedding and a timeout around `service`. A stream is timed and counted only until it opens.
pub fn guarded<S>(service: S, max_in_flight: usize, timeout: Duration, refuse: fn(Status) -> Response) -> Boxed
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + Sync + 'static,
{
    let layers = ServiceBuilder::new().load_shed().concurrency_limit(max_in_flight).timeout(timeout);
    let layered = layers.service(service);
    let to_status = move |error: BoxError| match error.is::<tower::timeout::error::Elapsed>() {
        true => {
            Status::deadline_exceeded(format!("no answer within the limit of {timeout:?}; a write may still finish"))
        }
        false => Status::resource_exhausted(format!("over the limit of {max_in_flight} calls in flight; retry")),
    };
    // Each call readies a copy of its own, so that an idle connection holds no place in the limit.
    Boxed::new(service_fn(move |request| {
        layered.clone().oneshot(request).map(move |result| Ok(result.unwrap_or_else(|error| refuse(to_status(error)))))
    }))
}

impl From<Error> for Response {
    fn from(error: Error) -> Self {
        Status::from(error).into_http()
    }
}
