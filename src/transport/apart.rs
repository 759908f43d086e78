//! Runs a service on the admin runtime. Connections live on the deciding threads, where decoding a bundle or
//! encoding an export would hold up every decision behind it.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, body::Body};
use tower::{ServiceExt, service_fn};

use super::{Boxed, Request, Response, Shared, guarded, shutting_down};

/// These calls are few and can be large, so they have a limit of their own.
const MAX_CALLS: usize = 1024;

pub fn service(shared: &Arc<Shared>, inner: Boxed, refuse: fn(Status) -> Response) -> Boxed {
    let (shared, timeout) = (shared.clone(), shared.limits.admin_timeout);
    let apart = service_fn(move |request: Request| {
        let (respond, response) = oneshot::channel();
        shared.admin_runtime.spawn(run(shared.clone(), inner.clone(), request, respond));
        async move { Ok::<_, Infallible>(response.await.unwrap_or_else(|_| refuse(Status::internal("the call failed")))) }
    });
    guarded(apart, MAX_CALLS, timeout, refuse)
}

async fn run(shared: Arc<Shared>, inner: Boxed, request: Request, mut respond: oneshot::Sender<Response>) {
    let span = shared.traces.as_ref().and_then(|traces| traces.call(&request));
    let Ok(response) = tokio::select! {
        response = inner.oneshot(request) => response,
        () = respond.closed() => return,
    };
    drop(span);
    // An error is headers alone, and must stay so.
    if http_body::Body::is_end_stream(response.body()) {
        return drop(respond.send(response));
    }
    let ((head, mut body), (frames, receiver)) =
        (response.into_parts(), mpsc::channel::<Result<Frame<Bytes>, Status>>(2));
    let _ = respond.send(Response::from_parts(head, Body::new(StreamBody::new(ReceiverStream::new(receiver)))));
    let mut drained = std::pin::pin!(shared.drained());
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = frames.closed() => None,
            () = &mut drained => {
                let mut trailers = http::HeaderMap::new();
                return drop(frames.send(shutting_down().add_header(&mut trailers).map(|()| Frame::trailers(trailers))).await);
            }
        };
        let Some(frame) = frame else { return };
        if frames.send(frame).await.is_err() {
            return;
        }
    }
}
