//! `DecideService`, on undecoded messages.
//!
//! A stream is answered inline, when HTTP/2 has room for more answers. A client that does not read
//! therefore stops being read, and costs no more than its flow-control window.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, future::BoxFuture, stream};
use tonic::{Status, Streaming, server::Grpc};
use tower::{Service, service_fn};

use super::{Request, Response, Shared, auth, raw::Raw, shutting_down};
use crate::{
    control::{Caller, require_any},
    edges::server::traces::TRACEPARENT,
    engine::Call,
    model::scope::Scope,
};

pub const UNARY: &str = "/remit.v1.DecideService/Decide";
pub const STREAM: &str = "/remit.v1.DecideService/DecideStream";

/// The most calls that are decided without giving other connections a turn.
const MAX_BATCH: usize = 256;
const USUAL_REPLY_BYTES: usize = 128;

pub fn service(
    shared: &Arc<Shared>,
) -> impl Service<
    Request,
    Response = Response,
    Error = Infallible,
    Future = BoxFuture<'static, Result<Response, Infallible>>,
> + Clone
+ use<> {
    let shared = shared.clone();
    service_fn(move |request: Request| -> BoxFuture<'static, _> {
        let shared = shared.clone();
        let grpc = |codec| Grpc::new(codec).max_decoding_message_size(shared.limits.max_request_bytes);
        if request.uri().path() == UNARY {
            let mut grpc = grpc(Raw::UNARY);
            Box::pin(async move { Ok(grpc.unary(service_fn(|call| unary(&shared, call)), request).await) })
        } else {
            let mut grpc = grpc(Raw::STREAM);
            Box::pin(async move { Ok(grpc.streaming(service_fn(|calls| open(shared.clone(), calls)), request).await) })
        }
    })
}

async fn unary(shared: &Shared, request: tonic::Request<Bytes>) -> Result<tonic::Response<Bytes>, Status> {
    let traceparent = request.metadata().get(TRACEPARENT).cloned();
    let (caller, message) = auth::split(request)?;
    let call = Call::decode(&message).traced(traceparent.as_ref().and_then(|value| value.to_str().ok()));
    let mut reply = Vec::with_capacity(USUAL_REPLY_BYTES);
    shared.control.decide_one(&caller, call, |it| it.encode(&mut reply)).await?;
    Ok(tonic::Response::new(reply.into()))
}

async fn open(
    shared: Arc<Shared>,
    request: tonic::Request<Streaming<Bytes>>,
) -> Result<tonic::Response<impl Stream<Item = Result<Bytes, Status>>>, Status> {
    let (caller, calls) = auth::split(request)?;
    require_any(&caller.key, &[Scope::Decide])?;
    let batches = calls.ready_chunks(MAX_BATCH).take_until(Box::pin(shared.clone().drained()));
    let answers = stream::unfold((shared, caller, batches), |(shared, caller, mut batches)| async move {
        let answers = match batches.next().await {
            Some(batch) => answer(&shared, &caller, batch).await,
            None if batches.take_result().is_some() => vec![Err(shutting_down())],
            None => return None,
        };
        Some((stream::iter(answers), (shared, caller, batches)))
    });
    Ok(tonic::Response::new(answers.flatten()))
}

async fn answer(shared: &Shared, caller: &Caller, calls: Vec<Result<Bytes, Status>>) -> Vec<Result<Bytes, Status>> {
    let mut replies = Vec::with_capacity(calls.len() * USUAL_REPLY_BYTES);
    let sizes = shared.control.decide(caller, calls.len(), |batch| {
        let mut decide = |message: Bytes| {
            let start = replies.len();
            batch.decide(Call::decode(&message), |reply| reply.encode(&mut replies));
            replies.len() - start
        };
        calls.into_iter().map(|call| call.map(&mut decide)).collect::<Vec<_>>()
    });
    let sizes = sizes.await.unwrap_or_else(|error| vec![Err(error.into())]);
    let mut replies = Bytes::from(replies);
    sizes.into_iter().map(|size| size.map(|size| replies.split_to(size))).collect()
}
