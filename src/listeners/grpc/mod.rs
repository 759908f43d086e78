//! The gRPC listener's services, and the tower layers in front of them.

pub mod admin;
pub mod decide;
pub mod handshake;
pub mod streams;

use std::{convert::Infallible, sync::Arc};

use futures_util::future::BoxFuture;
use tonic::Status;
use tonic_health::pb::health_server::{Health, HealthServer};
use tower::{Layer, Service, service_fn};

use crate::{
    model::{
        Result,
        error::Doing,
        pb::{admin_service_server::AdminServiceServer, handshake_service_server::HandshakeServiceServer},
        schema,
    },
    transport::connection::Handler,
    transport::{Boxed, Limits, Request, Response, Shared, apart, auth, guarded},
};

/// Health and reflection need no key, so anyone can make the server hold this much for each stream.
const MAX_KEYLESS_BYTES: usize = 4096;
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
