//! Turns a REST request into a call of its gRPC method, and the replies into JSON.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::{HeaderMap, StatusCode, header::HeaderName};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::Message;
use tokio::{task::block_in_place, time::timeout};
use tonic::{Status, Streaming, body::Body, codec::Codec};

use super::{
    body,
    respond::{self, BACKUP_TYPE, LINES_TYPE},
    routes::Route,
};
use crate::{
    listeners::grpc::operations,
    model::{Result, pb},
    transport::{
        Response, ServerState, admission::weight, connection::Admitted, frames, json_call, raw_codec::Raw,
        traces::TRACEPARENT,
    },
};

pub(crate) async fn forward(
    state: Arc<ServerState>,
    route: &Route,
    Admitted { head, body, ticket }: Admitted,
) -> Result<Response> {
    // This task outlives the call's own timeout.
    let reading = timeout(ticket.message_timeout, body::read(&head.headers, body, &ticket));
    let (body, mut hold) = reading.await.map_err(|_| frames::too_slow(ticket.message_timeout))??.into_parts();
    ticket.make_room(&mut hold, body.len() + weight::of_json(&body))?;
    let message = block_in_place(|| route.request(&head.uri, &body))?;
    drop(body);

    let mut frame = Vec::new();
    frames::push(&mut frame, move |out| out.extend_from_slice(&message));
    let mut request = http::Request::new(Bytes::from(frame));
    *request.uri_mut() = json_call::path(&route.method).parse().unwrap_or_default();
    *request.headers_mut() = trace_of(&head.headers);
    let response = operations::call(state, route.terms, &ticket, request, hold).await?;
    if let Some(refusal) = Status::from_header_map(response.headers()) {
        return Err(refusal.into());
    }
    let replies = Streaming::new_response(Raw.decoder(), response.into_body(), StatusCode::OK, None, Some(usize::MAX));
    if route.method.is_server_streaming() { Ok(streamed(route, replies)) } else { single(route, replies).await }
}

fn trace_of(headers: &HeaderMap) -> HeaderMap {
    let name = HeaderName::from_static(TRACEPARENT);
    headers.get(&name).map(|value| (name, value.clone())).into_iter().collect()
}

async fn single(route: &Route, mut replies: Streaming<Bytes>) -> Result<Response> {
    let reply = replies.next().await.unwrap_or_else(|| Err(Status::internal("there was no reply")))?;
    let status = if route.creates() { StatusCode::CREATED } else { StatusCode::OK };
    block_in_place(|| Ok(respond::json(status, &json_call::to_json(route.method.output(), reply)?)))
}

fn streamed(route: &Route, replies: Streaming<Bytes>) -> Response {
    let (output, is_backup) = (route.method.output(), route.method.name() == "Backup");
    let pieces = replies.and_then(move |reply| {
        std::future::ready(match is_backup {
            true => Ok(pb::BackupChunk::decode(reply).unwrap_or_default().data),
            false => json_call::to_json(output.clone(), reply).map(|line| format!("{line}\n").into_bytes()),
        })
    });
    let body = Body::new(StreamBody::new(pieces.map_ok(|data| Frame::data(Bytes::from(data)))));
    respond::with(StatusCode::OK, if is_backup { BACKUP_TYPE } else { LINES_TYPE }, body)
}
