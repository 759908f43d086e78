//! Calls any method of the API with JSON, over any channel. The CLI does this.

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use prost_reflect::{DynamicMessage, MessageDescriptor, MethodDescriptor};
use serde_json::Value;
use tonic::{
    Request, Status,
    body::Body,
    client::{Grpc, GrpcService},
};
use tower::BoxError;

use super::raw_codec::Raw;
use crate::{
    formats::json::write::{self, Style},
    model::schema::POOL,
};

pub fn all() -> impl Iterator<Item = MethodDescriptor> {
    let services = POOL.services().filter(|service| service.package_name() == "remit.v1");
    services.flat_map(|service| service.methods().collect::<Vec<_>>())
}

pub fn path(method: &MethodDescriptor) -> String {
    format!("/{}/{}", method.parent_service().full_name(), method.name())
}

/// The method's replies, still encoded: one, unless it streams.
pub async fn call<C>(
    channel: C,
    method: &MethodDescriptor,
    request: Request<Bytes>,
) -> Result<impl Stream<Item = Result<Bytes, Status>> + Send + Unpin + use<C>, Status>
where
    C: GrpcService<Body, ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static>,
{
    let path = path(method).try_into().map_err(|_| Status::internal("a method's name is no path"))?;
    let mut grpc = Grpc::new(channel).max_decoding_message_size(usize::MAX);
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    Ok(grpc.server_streaming(request, path, Raw).await?.into_inner().boxed())
}

pub fn to_json(descriptor: MessageDescriptor, reply: Bytes) -> Result<Value, Status> {
    let message = DynamicMessage::decode(descriptor, reply).map_err(|error| Status::internal(error.to_string()))?;
    Ok(write::dynamic(&message, Style::Api))
}
