//! The gRPC listener's services, and the tower layers in front of them.

pub mod admin;
pub mod apart;
pub mod auth;
pub mod decide;
pub mod frames;
pub mod handshake;
pub mod status;
pub mod streams;

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body};
use tonic_health::pb::health_server::{Health, HealthServer};
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};

use crate::{
    control::Control,
    edges::server::{connection::Handler, traces::Traces},
    model::{
        Error, Result,
        error::Doing,
        pb::{admin_service_server::AdminServiceServer, handshake_service_server::HandshakeServiceServer},
        schema,
    },
};

pub type Request = http::Request<Body>;
pub type Response = http::Response<Body>;
pub type Boxed = BoxCloneSyncService<Request, Response, Infallible>;

/// Health and reflection need no key, so anyone can make the server hold this much for each stream.
const MAX_KEYLESS_BYTES: usize = 4096;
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

/// Sends each call to the service that its path names.
pub struct Router {
    decide: Boxed,
    others: Vec<(&'static str, Boxed)>,
}

impl Router {
    pub fn new(shared: &Arc<Shared>, health: HealthServer<impl Health>) -> Result<Self> {
        let Limits { max_in_flight, decide_timeout, max_bundle_bytes, .. } = shared.limits;
        let keyed = |service: Boxed| Boxed::new(auth::layer(shared).layer(service));
        let apart = |service: Boxed| apart::service(shared, service, Status::into_http);
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(schema::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let admin = AdminServiceServer::new(admin::Admin(shared.clone())).max_decoding_message_size(max_bundle_bytes);
        let handshake = HandshakeServiceServer::new(handshake::Handshake(shared.clone()));
        let others = vec![
            ("/remit.v1.AdminService/", keyed(apart(Boxed::new(admin)))),
            (decide::AWAIT_APPROVAL, keyed(apart(decide::await_approval(shared)))),
            ("/remit.v1.HandshakeService/", keyed(apart(Boxed::new(handshake)))),
            ("/grpc.health.v1.Health/", apart(Boxed::new(health.max_decoding_message_size(MAX_KEYLESS_BYTES)))),
            (
                "/grpc.reflection.v1.",
                apart(Boxed::new(
                    reflection().build_v1().doing("start reflection")?.max_decoding_message_size(MAX_KEYLESS_BYTES),
                )),
            ),
            (
                "/grpc.reflection.v1alpha.",
                apart(Boxed::new(
                    reflection()
                        .build_v1alpha()
                        .doing("start reflection")?
                        .max_decoding_message_size(MAX_KEYLESS_BYTES),
                )),
            ),
        ];
        let for_decide = shared.clone();
        let decide = auth::layer(shared).layer(service_fn(move |request| decide::serve(for_decide.clone(), request)));
        Ok(Self { decide: guarded(decide, max_in_flight, decide_timeout, Status::into_http), others })
    }
}

impl Handler for Router {
    fn handle(&self, request: Request) -> BoxFuture<'static, Result<Response, Infallible>> {
        let path = request.uri().path();
        let service = match path {
            decide::UNARY | decide::STREAM => Some(&self.decide),
            _ => self.others.iter().find(|(prefix, _)| path.starts_with(prefix)).map(|(_, service)| service),
        };
        match service {
            // These services are always ready: they shed load instead of waiting.
            Some(service) => service.clone().call(request),
            None => Box::pin(std::future::ready(Ok(Status::unimplemented("no such method").into_http()))),
        }
    }
}

impl From<Error> for Response {
    fn from(error: Error) -> Self {
        Status::from(error).into_http()
    }
}
