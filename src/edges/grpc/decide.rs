//! `DecideService`, on undecoded messages.
//!
//! A stream is answered inline, when HTTP/2 has room for more answers. A client that does not read
//! therefore stops being read, and costs no more than its flow-control window.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::{self, BoxStream, FuturesUnordered},
};
use prost::Message;
use tonic::{Status, Streaming, server::Grpc};
use tonic_prost::ProstCodec;
use tower::{Service, service_fn};

use super::{Boxed, Request, Response, Shared, auth, raw::Raw, shutting_down};
use crate::{
    control::{
        Caller, approvals,
        decider::{Decided, Later},
        require_any,
    },
    edges::server::traces::TRACEPARENT,
    engine::Call,
    model::scope::Scope,
};

pub const UNARY: &str = "/remit.v1.DecideService/Decide";
pub const AWAIT_APPROVAL: &str = "/remit.v1.DecideService/AwaitApproval";
pub const STREAM: &str = "/remit.v1.DecideService/DecideStream";

/// The most calls that are decided without giving other connections a turn.
const MAX_BATCH: usize = 256;
/// With this many answers waiting for the ledger, a stream is not read.
const MAX_WAITING: usize = 4096;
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
    let calls = Some(calls.ready_chunks(MAX_BATCH).boxed());
    let answers = Answers {
        drained: shared.clone().drained().boxed(),
        shared,
        caller,
        calls,
        waiting: FuturesUnordered::new(),
        last: None,
    };
    let answers =
        stream::unfold(answers, |mut answers| async move { Some((stream::iter(answers.next().await?), answers)) });
    Ok(tonic::Response::new(answers.flatten()))
}

type Messages = Vec<Result<Bytes, Status>>;

/// One open stream.
struct Answers {
    shared: Arc<Shared>,
    caller: Caller,
    drained: BoxFuture<'static, ()>,
    /// `None` once no more will be read.
    calls: Option<BoxStream<'static, Messages>>,
    /// Answers that wait for the ledger. Later ones overtake them.
    waiting: FuturesUnordered<Later>,
    /// The error that ends the stream, once what waits has been answered.
    last: Option<Status>,
}

impl Answers {
    async fn next(&mut self) -> Option<Messages> {
        loop {
            let (is_open, has_room) = (self.calls.is_some(), self.waiting.len() < MAX_WAITING);
            tokio::select! {
                biased;
                Some(first) = self.waiting.next(), if !self.waiting.is_empty() => {
                    let ready = std::iter::from_fn(|| self.waiting.next().now_or_never()?);
                    return Some([first].into_iter().chain(ready).map(|it| Ok(it.response.encode_to_vec().into())).collect());
                }
                () = &mut self.drained, if is_open => self.end(Some(shutting_down())),
                Some(calls) = OptionFuture::from(self.calls.as_mut().map(StreamExt::next)), if has_room => match calls {
                    Some(calls) => return Some(self.answer(calls).await),
                    None => self.end(None),
                },
                else => return Some(vec![Err(self.last.take()?)]),
            }
        }
    }

    fn end(&mut self, status: Option<Status>) {
        (self.calls, self.last) = (None, status);
    }

    async fn answer(&mut self, calls: Messages) -> Messages {
        let (mut replies, mut sizes) =
            (Vec::with_capacity(calls.len() * USUAL_REPLY_BYTES), Vec::with_capacity(calls.len()));
        let (mut calls, mut gave_up) = (calls.into_iter().peekable(), false);
        loop {
            // Stops at a call that wants a later revision. The rest wait with it, since state is used in stream order.
            let decided = self.shared.control.decide(&self.caller, calls.len(), |batch| {
                while let Some(message) = calls.peek() {
                    let (call, start) = (Call::decode(message.as_ref().map_err(Status::clone)?), replies.len());
                    if call.min_revision > batch.revision() && !gave_up {
                        return Ok(Some(call.min_revision));
                    }
                    match batch.decide(call, |reply| reply.encode(&mut replies)) {
                        Decided::Now(()) => sizes.push(replies.len() - start),
                        Decided::Later(later, _) => self.waiting.push(later),
                    }
                    calls.next();
                }
                Ok(None)
            });
            match decided.await.unwrap_or_else(|error| Err(error.into())) {
                Ok(Some(revision)) => gave_up = !self.shared.control.registry.reach(revision).await,
                Ok(None) => break,
                Err(status) => break self.end(Some(status)),
            }
        }
        let mut replies = Bytes::from(replies);
        sizes.into_iter().map(|size| Ok(replies.split_to(size))).collect()
    }
}

pub fn await_approval(shared: &Arc<Shared>) -> Boxed {
    let shared = shared.clone();
    Boxed::new(service_fn(move |request: Request| {
        let shared = shared.clone();
        let wait = service_fn(move |request| {
            let shared = shared.clone();
            async move {
                let (caller, request) = auth::split(request)?;
                let waited =
                    shared.draining.run_until_cancelled(approvals::wait(&shared.control, caller, request)).await;
                Ok(tonic::Response::new(waited.ok_or_else(shutting_down)??))
            }
        });
        async move { Ok(Grpc::new(ProstCodec::default()).unary(wait, request).await) }
    }))
}
