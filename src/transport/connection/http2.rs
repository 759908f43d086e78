//! HTTP/2, where many callers may share a connection through a proxy, and none may end or stall another's calls.
//!
//! This uses h2 without hyper, which opens a stream's window for each frame that it hands over. A stalled stream's
//! frames would then have to stay in h2, which cannot count them, and closes the connection when they are many.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use h2::{
    Ping, PingPong, Reason, RecvStream, SendStream,
    server::{Builder, SendResponse},
};
use http::HeaderMap;
use http_body::Body as _;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{Instant, Interval, MissedTickBehavior},
};
use tonic::{Status, body::Body};

use super::{
    handler::{Admitted, Entrance, Entry, Serving},
    impatient::Patience,
    inbox::{self, Feed, STREAM_WINDOW},
    paced::Paced,
};
use crate::transport::{Response, admission::Place};

const MAX_STREAMS: u32 = 1024;
/// Room for every stream to stall without holding up the others. The budget is what bounds their memory.
const CONNECTION_WINDOW: u32 = MAX_STREAMS * STREAM_WINDOW + STREAM_WINDOW;
const MAX_HEADER_BYTES: u32 = 16 << 10;
const PING_EVERY: Duration = Duration::from_secs(30);

pub(crate) async fn serve(entrance: Entrance, socket: impl AsyncRead + AsyncWrite + Unpin) -> Result<(), h2::Error> {
    let (socket, turn) = Paced::new(socket, entrance.seat.clone());
    let mut ticks = tokio::time::interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut connection = tokio::select! {
        connection = builder().handshake::<_, Bytes>(socket) => connection?,
        _ = ticks.tick() => return Ok(()),
        () = entrance.state.draining.cancelled() => return Ok(()),
    };
    let mut liveness = Liveness { ticks, pings: connection.ping_pong(), state: Heard::NoRequest };
    let mut draining = pin!(entrance.state.draining.cancelled().fuse());
    poll_fn(|context| {
        turn.begin();
        if draining.poll_unpin(context).is_ready() {
            connection.graceful_shutdown();
        }
        if liveness.has_lapsed(context) {
            return Poll::Ready(Ok(()));
        }
        while let Some((request, respond)) = ready!(connection.poll_accept(context)).transpose()? {
            liveness.state = Heard::Enough;
            start(&entrance, request, respond);
        }
        Poll::Ready(Ok(()))
    })
    .await
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEADER_BYTES)
        // Past these two counts h2 closes the connection, with everyone's calls. `Paced` bounds what they guard.
        .max_pending_accept_reset_streams(usize::MAX)
        .max_local_error_reset_streams(None);
    builder
}

/// Finds a connection that was never used, or whose peer has vanished.
struct Liveness {
    ticks: Interval,
    pings: Option<PingPong>,
    state: Heard,
}

#[derive(Clone, Copy)]
enum Heard {
    NoRequest,
    NothingSinceThePing,
    Enough,
}

impl Liveness {
    fn has_lapsed(&mut self, context: &mut Context<'_>) -> bool {
        while self.ticks.poll_tick(context).is_ready() {
            let Some(pings) = &mut self.pings else { return false };
            let is_answered = pings.poll_pong(context).is_ready();
            match self.state {
                Heard::NoRequest => return true,
                Heard::NothingSinceThePing if !is_answered => return true,
                Heard::NothingSinceThePing | Heard::Enough => {}
            }
            // This fails only while the last ping is unanswered, and that one will do.
            let _ = pings.send_ping(Ping::opaque());
            self.state = Heard::NothingSinceThePing;
        }
        false
    }
}

fn start(entrance: &Entrance, request: http::Request<RecvStream>, respond: SendResponse<Bytes>) {
    let (head, incoming) = request.into_parts();
    match entrance.admit(&head) {
        Entry::Admitted(ticket, place) => {
            let (body, feed) = inbox::open(incoming, ticket.account.clone());
            let serving = entrance.handler.clone().serve(Admitted { head, body, ticket });
            tokio::spawn(answer(serving, place, feed, respond, entrance.state.admission.stall_timeout));
        }
        Entry::Refused(response) => refuse(response, respond),
    }
}

/// A refused call has no place in the budget, so nothing is kept for a caller who does not read the refusal.
#[cold]
fn refuse(response: Response, respond: SendResponse<Bytes>) {
    const PATIENCE: Duration = Duration::from_secs(1);
    let mut sending = Box::pin(async move { send(response, &Feed::default(), respond, PATIENCE).await });
    if (&mut sending).now_or_never().is_none() {
        tokio::spawn(tokio::time::timeout(PATIENCE, sending));
    }
}

/// An error means that the stream or its connection is gone, which there is nobody to tell.
async fn answer(
    serving: Serving,
    mut place: Place,
    feed: Feed,
    mut respond: SendResponse<Bytes>,
    stall_timeout: Duration,
) -> Result<(), h2::Error> {
    let response = {
        let mut answering = pin!(place.answer(serving));
        let unless_cancelled = poll_fn(|context| {
            // First, so that a call that was cancelled before its turn came is never decided.
            if let Poll::Ready(reason) = respond.poll_reset(context) {
                return Poll::Ready(Err(h2::Error::from(reason?)));
            }
            feed.fill(context);
            answering.as_mut().poll(context).map(Ok)
        });
        unless_cancelled.await?
    };
    send(response, &feed, respond, stall_timeout).await
}

async fn send(
    response: Response,
    feed: &Feed,
    mut respond: SendResponse<Bytes>,
    stall_timeout: Duration,
) -> Result<(), h2::Error> {
    let (head, body) = response.into_parts();
    let is_grpc = head.headers.get(http::header::CONTENT_TYPE) == Some(&tonic::metadata::GRPC_CONTENT_TYPE);
    let stream = respond.send_response(http::Response::from_parts(head, ()), body.is_end_stream())?;
    if body.is_end_stream() {
        return Ok(());
    }
    let mut outgoing = Outgoing { stream, body, unsent: Bytes::new(), is_grpc, patience: Patience::new(stall_timeout) };
    poll_fn(|context| {
        feed.fill(context);
        outgoing.poll_send(context)
    })
    .await
}

/// A response's body on its way out. More of it is asked for only when the caller has room for what there is.
struct Outgoing {
    stream: SendStream<Bytes>,
    body: Body,
    unsent: Bytes,
    is_grpc: bool,
    patience: Patience,
}

impl Outgoing {
    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        if let Poll::Ready(reason) = self.stream.poll_reset(context) {
            return Poll::Ready(Err(reason?.into()));
        }
        loop {
            ready!(self.poll_flush(context))?;
            let ended = match ready!(Pin::new(&mut self.body).poll_frame(context))
                .map(|frame| frame.map(|it| it.into_data()))
            {
                Some(Ok(Ok(data))) => {
                    self.unsent = data;
                    continue;
                }
                Some(Ok(Err(trailers))) => self.stream.send_trailers(trailers.into_trailers().unwrap_or_default()),
                Some(Err(status)) => self.fail(&status),
                None => self.stream.send_data(Bytes::new(), true),
            };
            return Poll::Ready(ended);
        }
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        while !self.unsent.is_empty() {
            self.stream.reserve_capacity(self.unsent.len());
            match self.stream.capacity() {
                0 => {
                    ready!(self.poll_room(context))?;
                    continue;
                }
                room if room < self.unsent.len() => self.stream.send_data(self.unsent.split_to(room), false)?,
                _ => self.stream.send_data(std::mem::take(&mut self.unsent), false)?,
            }
            self.patience.renew();
        }
        Poll::Ready(Ok(()))
    }

    /// A caller who makes no room in time could not be sent a status either, so its stream is reset.
    fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        if let Poll::Ready(room) = self.stream.poll_capacity(context) {
            return Poll::Ready(room.ok_or(Reason::CANCEL)?.map(drop));
        }
        ready!(self.patience.poll_run_out(context));
        self.stream.send_reset(Reason::CANCEL);
        Poll::Ready(Err(Reason::CANCEL.into()))
    }

    #[cold]
    fn fail(&mut self, status: &Status) -> Result<(), h2::Error> {
        let mut trailers = HeaderMap::new();
        if self.is_grpc && status.add_header(&mut trailers).is_ok() {
            return self.stream.send_trailers(trailers);
        }
        // Any other reader would take a response that ends for a whole one.
        self.stream.send_reset(Reason::INTERNAL_ERROR);
        Ok(())
    }
}
