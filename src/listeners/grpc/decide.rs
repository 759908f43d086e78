//! `DecideService`, on undecoded messages.
//!
//! A stream is answered inline, when HTTP/2 has room for more answers. A client that does not read
//! therefore stops being read, and costs no more than its flow-control window.

use std::sync::Arc;

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesUnordered},
};
use tonic::{Status, server::Grpc};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::{
    control::{
        decide::decider::{Batch, Decided, Later},
        state::approvals,
    },
    engine::{Call, decide::reply::Reply},
    transport::{
        Request, Response, ServerState,
        admission::{Ticket, budget::Hold},
        auth,
        connection::Admitted,
        frames::{self, Messages, Piece},
        status::shutting_down,
        traces::TRACEPARENT,
    },
};

pub(crate) const UNARY: &str = "/remit.v1.DecideService/Decide";
pub(crate) const STREAM: &str = "/remit.v1.DecideService/DecideStream";

/// With this many answers waiting for the ledger, a stream is not read.
const MAX_WAITING: usize = 4096;
/// About what each of them takes.
const WAITING_BYTES: usize = 1 << 10;
const USUAL_REQUEST_BYTES: usize = 160;
const USUAL_REPLY_BYTES: usize = 128;

pub(crate) async fn unary(state: &ServerState, Admitted { head, body, ticket }: Admitted) -> Result<Response, Status> {
    let mut calls = Messages::new(&head.headers, body, &ticket);
    let call = Call::decode(calls.only().await?).traced(head.headers.get(TRACEPARENT).and_then(|it| it.to_str().ok()));
    ticket.deadline.check()?;
    let mut reply = Vec::with_capacity(USUAL_REPLY_BYTES);
    state.control.decide_one(ticket.caller()?, call, |it| push(&mut reply, it)).await?;
    Ok(frames::single(frames::counted(&ticket.account, reply)))
}

#[inline]
fn push(replies: &mut Vec<u8>, reply: Reply<'_>) {
    frames::push(replies, |out| reply.encode(out));
}

pub(crate) fn stream(state: Arc<ServerState>, Admitted { head, body, ticket }: Admitted) -> Result<Response, Status> {
    let (calls, drained) = (Messages::new(&head.headers, body, &ticket), state.clone().drained().boxed());
    let waiting = Waiting { answers: FuturesUnordered::new(), hold: ticket.hold() };
    let answers = Box::new(Answers { state, ticket, drained, calls, waiting, end: None });
    Ok(frames::response(stream::unfold(Some(answers), |answers| async {
        let mut answers = answers?;
        let piece = answers.next().await;
        let more = piece.is_ok().then_some(answers);
        Some((piece, more))
    })))
}

/// Answers that wait for the ledger. Later ones overtake them.
struct Waiting {
    answers: FuturesUnordered<Later>,
    hold: Hold,
}

impl Waiting {
    /// Counts these and one more against the budget, and says whether it could. The first few are prepaid, so a
    /// stream that has no room always has an answer to wait for.
    #[inline]
    fn make_room(&mut self) -> bool {
        let count = self.answers.len();
        count < MAX_WAITING && self.hold.resize((count + 1) * WAITING_BYTES).is_ok()
    }
}

/// One open stream.
struct Answers {
    state: Arc<ServerState>,
    ticket: Ticket,
    drained: BoxFuture<'static, ()>,
    calls: Messages,
    waiting: Waiting,
    /// Set once no more will be read. It ends the stream when what waits has been answered.
    end: Option<Status>,
}

impl Answers {
    async fn next(&mut self) -> Piece {
        let mut replies = Vec::new();
        while replies.is_empty() {
            let (is_open, has_room) = (self.end.is_none(), self.waiting.make_room());
            tokio::select! {
                biased;
                Some(first) = self.waiting.answers.next(), if !self.waiting.answers.is_empty() => {
                    let ready = std::iter::from_fn(|| self.waiting.answers.next().now_or_never()?);
                    for answered in [first].into_iter().chain(ready) {
                        push(&mut replies, answered.reply());
                    }
                }
                () = &mut self.drained, if is_open => self.end = Some(shutting_down()),
                filled = self.calls.fill(), if is_open && has_room => self.end = match filled {
                    Ok(true) => self.answer(&mut replies).await.err(),
                    Ok(false) => Some(Status::ok("")),
                    Err(status) => Some(status),
                },
                else => return Err(self.end.take().unwrap_or_else(shutting_down)),
            }
        }
        Ok(frames::counted(&self.ticket.account, replies))
    }

    /// Decides the calls that have arrived, while there is room for their answers to wait. Those behind one that wants
    /// a later revision wait with it, since state is used in stream order.
    async fn answer(&mut self, replies: &mut Vec<u8>) -> Result<(), Status> {
        let Self { state, ticket, calls, waiting, .. } = self;
        ticket.deadline.check()?;
        ticket.account.check_not_overdrawn()?;
        let (expected, mut may_wait) = (1 + calls.buffered_bytes().min(1 << 16) / USUAL_REQUEST_BYTES, true);
        replies.reserve(expected * USUAL_REPLY_BYTES);
        loop {
            let decide = |batch: &mut Batch<'_>| {
                while let Some(message) = calls.peek() {
                    let (call, size) = (Call::decode(message), message.len());
                    if call.min_revision > batch.revision() && may_wait {
                        return Some(call.min_revision);
                    }
                    if let Decided::Later(later, _) = batch.decide(call, |reply| push(replies, reply)) {
                        waiting.answers.push(later);
                        if !waiting.make_room() {
                            calls.skip(size);
                            break;
                        }
                    }
                    calls.skip(size);
                }
                None
            };
            let Some(revision) = state.control.decide(ticket.caller()?, expected, decide).await? else { return Ok(()) };
            may_wait = state.control.reach(revision).await;
        }
    }
}

pub(crate) async fn await_approval(state: &Arc<ServerState>, request: Request) -> Response {
    let state = state.clone();
    let wait = service_fn(move |request| {
        let state = state.clone();
        async move {
            let (caller, request) = auth::split(request)?;
            let waited = state.draining.run_until_cancelled(approvals::wait(&state.control, caller, request)).await;
            Ok(tonic::Response::new(waited.ok_or_else(shutting_down)??))
        }
    });
    Grpc::new(ProstCodec::default()).unary(wait, request).await
}
