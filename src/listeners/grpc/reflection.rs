//! gRPC reflection, in both of its versions.

use std::convert::Infallible;

use tonic_reflection::server::Builder;
use tower::{ServiceExt, util::BoxCloneSyncService};

use crate::{
    model::{Result, error::Doing, schema},
    transport::{
        Request, Response,
        connection::Admitted,
        frames::{ENCODING_HEADER, Messages},
    },
};

pub(crate) const SERVICES: &str = "/grpc.reflection.v1";
const ALPHA: &str = "/grpc.reflection.v1alpha.";

type Service = BoxCloneSyncService<Request, Response, Infallible>;

pub(crate) struct Reflection {
    current: Service,
    alpha: Service,
}

impl Reflection {
    pub(crate) fn new() -> Result<Self> {
        let builder = || {
            Builder::configure()
                .register_encoded_file_descriptor_set(schema::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let current = Service::new(builder().build_v1().doing("start reflection")?);
        Ok(Self { current, alpha: Service::new(builder().build_v1alpha().doing("start reflection")?) })
    }

    pub(crate) async fn serve(&self, Admitted { mut head, body, ticket }: Admitted) -> Response {
        // tonic queues replies before they are encoded, where they cannot be counted, so the largest are paid for now.
        let mut queued = ticket.hold();
        if let Err(no_room) = queued.resize(2 * schema::DESCRIPTORS.len()) {
            return tonic::Status::from(no_room).into_http();
        }
        let body = Messages::new(&head.headers, body, &ticket).into_plain_body();
        head.headers.remove(ENCODING_HEADER);
        let service = if head.uri.path().starts_with(ALPHA) { &self.alpha } else { &self.current };
        let Ok(response) = service.clone().oneshot(Request::from_parts(head, body)).await;
        response.map(|body| queued.keep_with(body))
    }
}
