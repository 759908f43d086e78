//! Serves a call on the admin runtime. Connections live on the deciding threads, where decoding a bundle or
//! encoding an export would hold up every decision behind it.

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, body::Body};

use super::{Response, ServerState, admission::budget::Account, status::shutting_down};

/// HTTP/1 copies each piece that it is given, out of the budget's sight.
const PIECE_BYTES: usize = 64 << 10;

type Answer = Result<Response, Status>;
type Piece = Result<Frame<Bytes>, Status>;

/// What a call does, which settles what becomes of it when its caller goes away, or has no room for the reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It is dropped when its caller goes away.
    Waits,
    /// It goes on elsewhere in any case, so it stays in the budget until it is done.
    Reads,
    /// As for a read, but its reply is never refused, since the change has been made.
    Writes,
}

pub(crate) async fn run(
    state: Arc<ServerState>,
    account: Arc<Account>,
    effect: Effect,
    serving: BoxFuture<'static, Answer>,
) -> Answer {
    let (mut respond, response) = oneshot::channel();
    state.admin_runtime.clone().spawn(async move {
        let answer = tokio::select! {
            answer = serving => answer,
            () = respond.closed(), if effect == Effect::Waits => return,
        };
        match answer {
            Ok(response) if !response.body().is_end_stream() => relay(state, &account, effect, response, respond).await,
            // A gRPC error is headers alone, and must stay so.
            answer => drop(respond.send(answer)),
        }
    });
    response.await.unwrap_or_else(|_| Err(Status::internal("the call failed")))
}

/// Produces the body here, as the connection takes it, until it ends or the server drains.
async fn relay(
    state: Arc<ServerState>,
    account: &Arc<Account>,
    effect: Effect,
    response: Response,
    respond: oneshot::Sender<Answer>,
) {
    let (head, mut body) = response.into_parts();
    // A reply that is ready is counted before its head is sent, so that it can be refused with a status of its own.
    let mut ready = match body.frame().now_or_never().map(|piece| piece.map(|piece| counted(account, effect, piece))) {
        Some(Some(Err(status))) => return drop(respond.send(Err(status))),
        ready => ready,
    };
    let (pieces, receiver) = mpsc::channel(1);
    let _ = respond.send(Ok(Response::from_parts(head, Body::new(StreamBody::new(ReceiverStream::new(receiver))))));
    let mut drained = pin!(state.drained());
    loop {
        let piece = match ready.take() {
            Some(piece) => piece,
            None => tokio::select! {
                biased;
                piece = body.frame() => piece.map(|piece| counted(account, effect, piece)),
                () = pieces.closed() => None,
                () = &mut drained => {
                    let mut trailers = http::HeaderMap::new();
                    let end = shutting_down().add_header(&mut trailers).map(|()| Frame::trailers(trailers));
                    return drop(pieces.send(end).await);
                }
            },
        };
        let Some(piece) = piece else { return };
        if send(&pieces, piece).await.is_err() {
            return;
        }
    }
}

fn counted(account: &Arc<Account>, effect: Effect, piece: Piece) -> Piece {
    match piece?.into_data() {
        Ok(data) => {
            let size = data.len();
            Ok(Frame::data(match effect {
                Effect::Writes => account.count_owed_reply(data, size),
                Effect::Waits | Effect::Reads => account.count_reply(data, size)?,
            }))
        }
        Err(trailers) => Ok(trailers),
    }
}

async fn send(pieces: &mpsc::Sender<Piece>, mut piece: Piece) -> Result<(), mpsc::error::SendError<Piece>> {
    if let Some(data) = piece.as_mut().ok().and_then(Frame::data_mut) {
        while data.len() > PIECE_BYTES {
            pieces.send(Ok(Frame::data(data.split_to(PIECE_BYTES)))).await?;
        }
    }
    pieces.send(piece).await
}
