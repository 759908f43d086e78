//! The task that owns a [`Decider`](super::Decider)'s stream.
//!
//! A call is written at most once. If the stream then breaks it fails, since Remit may already have charged a
//! limit or spent an approval for it.

use std::time::Duration;

use foldhash::HashMap;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::{Instant, timeout, timeout_at},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::{Client, backoff::Backoff};
use crate::model::{pb, text::clip};

const MAX_ID_BYTES: usize = 64;

pub(crate) struct Asker {
    pub answer: oneshot::Sender<Result<pb::DecideResponse, Status>>,
    /// Held until Remit answers, even if the caller has given up.
    pub _room: OwnedSemaphorePermit,
}

pub(crate) type Job = (pb::DecideRequest, Asker);

impl Asker {
    fn tell(self, answer: Result<pb::DecideResponse, Status>) {
        let _ = self.answer.send(answer);
    }
}

/// Opens a stream whenever there is a call and none is open, until every `Decider` is dropped.
pub(crate) async fn run(client: Client, mut jobs: mpsc::UnboundedReceiver<Job>, patience: Duration) {
    let mut backoff = Backoff::default();
    while let Some(first) = jobs.recv().await {
        let (requests, queue) = mpsc::unbounded_channel();
        let opened = timeout(patience, client.decisions().decide_stream(UnboundedReceiverStream::new(queue))).await;
        match opened.unwrap_or_else(|_| Err(late(patience))) {
            Ok(replies) => {
                backoff = Backoff::default();
                let mut open = Open { requests, waiting: HashMap::default(), serial: 0 };
                open.send(first);
                let fault = open.pump(&mut jobs, replies.into_inner()).await;
                open.waiting.into_values().for_each(|asker| asker.tell(Err(fault.clone())));
            }
            Err(fault) => {
                first.1.tell(Err(fault.clone()));
                let retry_at = Instant::now() + backoff.pause();
                while let Ok(Some((_, asker))) = timeout_at(retry_at, jobs.recv()).await {
                    asker.tell(Err(fault.clone()));
                    if Instant::now() >= retry_at {
                        break;
                    }
                }
            }
        }
    }
}

struct Open {
    requests: mpsc::UnboundedSender<pb::DecideRequest>,
    waiting: HashMap<String, Asker>,
    serial: u64,
}

impl Open {
    fn send(&mut self, (mut request, asker): Job) {
        if asker.answer.is_closed() {
            return;
        }
        // The caller's id is kept where it can tell the answer apart, since it reaches the decision log.
        let given = clip(&request.request_id, MAX_ID_BYTES).to_owned();
        request.request_id.clone_from(&given);
        while request.request_id.is_empty() || self.waiting.contains_key(&request.request_id) {
            self.serial += 1;
            request.request_id = format!("{given}#{}", self.serial);
        }
        self.waiting.insert(request.request_id.clone(), asker);
        // If the stream has ended, its replies say why.
        let _ = self.requests.send(request);
    }

    /// Returns why the stream ended.
    async fn pump(
        &mut self,
        jobs: &mut mpsc::UnboundedReceiver<Job>,
        mut replies: tonic::Streaming<pb::DecideResponse>,
    ) -> Status {
        loop {
            tokio::select! {
                // Replies first, so that no call is written to a stream that is known to have ended.
                biased;
                reply = replies.message() => match reply {
                    Ok(Some(reply)) => match self.waiting.remove(&reply.request_id) {
                        Some(asker) => asker.tell(Ok(reply)),
                        None => return Status::internal("the server answered a call that was not made"),
                    },
                    Ok(None) => return Status::unavailable("the server ended the stream"),
                    Err(fault) => return fault,
                },
                job = jobs.recv() => match job {
                    Some(job) => self.send(job),
                    None => return Status::cancelled("the client is gone"),
                },
            }
        }
    }
}

pub(super) fn late(timeout: Duration) -> Status {
    Status::deadline_exceeded(format!("Remit did not answer within {}", humantime::format_duration(timeout)))
}
