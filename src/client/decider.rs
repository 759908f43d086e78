//! Many concurrent calls over one `DecideStream`.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tonic::{Response, Status};

use super::{
    Client,
    backoff::Backoff,
    identity::{Credentials, Identity},
    stream::{self, Asker, Job, late},
};
use crate::{
    engine::decide::reply::unavailable,
    model::{
        pb::{self, Code},
        text::clip,
    },
    transport::auth::SCOPES_HEADER,
};

/// Enough of an oversized request's names for the log to show whose it was.
const MAX_NAME_BYTES: usize = 512;

/// How a [`Decider`] asks.
#[derive(Clone)]
pub struct Options {
    /// How long a call may take, from waiting for room to its answer. 5 s by default.
    pub timeout: Duration,
    /// How many calls may be unanswered at once; more wait their turn. 1024 by default.
    pub max_in_flight: usize,
    /// A larger request would break the stream for every call on it, so it is blocked unsent. 16 MiB by default,
    /// which every server accepts.
    pub max_request_bytes: usize,
    /// Who asks, in each request that has no passport and names no other agent.
    pub identity: Identity,
}

impl Default for Options {
    fn default() -> Self {
        let timeout = Duration::from_secs(5);
        Self { timeout, max_in_flight: 1024, max_request_bytes: 16 << 20, identity: Identity::default() }
    }
}

/// Asks Remit about calls, and fails closed. It connects when first needed, and again after a break, with backoff.
/// Clones share one stream.
///
/// ```no_run
/// use remit::{
///     client::{Client, Decider, Options},
///     pb::{DecideRequest, Decision},
/// };
///
/// # async fn refund(api_key: &str) -> remit::Result<()> {
/// let decider = Decider::new(Client::new("127.0.0.1:50051", api_key)?, Options::default());
/// let call = DecideRequest {
///     agent: "finance-agent".into(),
///     tool: "refund_customer".into(),
///     arguments_json: r#"{"amount": 40}"#.into(),
///     ..Default::default()
/// };
/// let reply = decider.decide(call).await;
/// match reply.decision() {
///     Decision::Allow => println!("refunding"),
///     _ => println!("not refunding: {}", reply.reason),
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Decider {
    client: Client,
    credentials: Credentials,
    jobs: mpsc::UnboundedSender<Job>,
    room: Arc<Semaphore>,
    timeout: Duration,
    max_request_bytes: usize,
    key_scopes: Arc<Mutex<Option<String>>>,
}

async fn within<T>(timeout: Duration, work: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| Err(late(timeout)))
}

/// The BLOCK that stands in for an answer that did not come.
pub fn fail_closed(fault: &Status) -> pb::DecideResponse {
    unavailable(format!("Remit could not be asked: {}.", fault.message()))
}

impl Decider {
    /// Call this inside a tokio runtime.
    pub fn new(client: Client, Options { timeout, max_in_flight, max_request_bytes, identity }: Options) -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        tokio::spawn(stream::run(client.clone(), queue, timeout));
        let room = Arc::new(Semaphore::new(max_in_flight.clamp(1, Semaphore::MAX_PERMITS)));
        Self {
            client,
            credentials: Credentials::new(identity),
            jobs,
            room,
            timeout,
            max_request_bytes,
            key_scopes: Arc::default(),
        }
    }

    /// Remit's answer, or else `BLOCK` with the code `UNAVAILABLE`. No call is ever sent twice.
    pub async fn decide(&self, request: pb::DecideRequest) -> pb::DecideResponse {
        let request_id = request.request_id.clone();
        self.try_decide(request).await.unwrap_or_else(|fault| pb::DecideResponse { request_id, ..fail_closed(&fault) })
    }

    /// As [`decide`](Self::decide), for a caller that reports faults itself. After an error the call must not run.
    pub async fn try_decide(&self, mut request: pb::DecideRequest) -> Result<pb::DecideResponse, Status> {
        let request_id = request.request_id.clone();
        let stopped = || Status::unavailable("the client's runtime has stopped");
        let asking = async {
            let is_ours = request.agent.is_empty() || request.agent == self.credentials.identity.agent;
            if is_ours && request.passport.is_empty() {
                self.identify(&mut request).await?;
            }
            let _room = self.room.clone().acquire_owned().await.map_err(|_| stopped())?;
            let (answer, answered) = oneshot::channel();
            self.jobs.send((self.within_size(request), Asker { answer, _room })).map_err(|_| stopped())?;
            answered.await.map_err(|_| stopped())?
        };
        let reply = within(self.timeout, asking).await?;
        if matches!(reply.code(), Code::IdentityInvalid | Code::AgentSuspended) {
            self.credentials.doubt();
        }
        Ok(pb::DecideResponse { request_id, ..reply })
    }

    async fn identify(&self, request: &mut pb::DecideRequest) -> Result<(), Status> {
        let Identity { agent, session_id, delegation_id, .. } = &*self.credentials.identity;
        let fields = [&mut request.agent, &mut request.session_id, &mut request.delegation_id];
        for (field, ours) in fields.into_iter().zip([agent, session_id, delegation_id]) {
            if field.is_empty() {
                field.clone_from(ours);
            }
        }
        request.passport = self.credentials.passport(&self.client).await?;
        Ok(())
    }

    /// Puts a refusal in the place of an oversized request, so that it is still logged.
    fn within_size(&self, request: pb::DecideRequest) -> pb::DecideRequest {
        // The stream may lengthen the request's id.
        let size = request.encoded_len();
        if size + MAX_NAME_BYTES <= self.max_request_bytes {
            return request;
        }
        pb::DecideRequest {
            agent: clip(&request.agent, MAX_NAME_BYTES).into(),
            tool: clip(&request.tool, MAX_NAME_BYTES).into(),
            refusal: format!("A request of {size} bytes does not fit in the limit of {}.", self.max_request_bytes),
            request_id: request.request_id,
            ..Default::default()
        }
    }

    /// Waits up to `wait` for a person, and returns whether the approval is settled. Ask about the call again
    /// to learn how.
    pub async fn await_approval(&self, approval_id: &str, wait: Duration) -> Result<bool, Status> {
        let timeout_ms = wait.as_millis().try_into().unwrap_or(u32::MAX);
        let request = pb::AwaitApprovalRequest { approval_id: approval_id.into(), timeout_ms };
        let reply = within(wait.saturating_add(self.timeout), self.client.decisions().await_approval(request)).await?;
        Ok(reply.get_ref().status() != pb::ApprovalStatus::Pending)
    }

    async fn introduction(&self) -> Result<pb::HandshakeRequest, Status> {
        let passport = self.credentials.passport(&self.client).await?;
        Ok(pb::HandshakeRequest { passport, ..self.credentials.identity.request() })
    }

    /// What the agent in [`Options::identity`] holds now.
    pub async fn view(&self) -> Result<pb::HandshakeResponse, Status> {
        let asking = async { self.client.handshakes().handshake(self.introduction().await?).await };
        Ok(self.note_scopes(within(self.timeout, asking).await?))
    }

    /// The API key's scopes, joined by commas, as the latest [`view`](Self::view) or [`watch`](Self::watch) was told.
    pub fn key_scopes(&self) -> Option<String> {
        self.key_scopes.lock().clone()
    }

    fn note_scopes<T>(&self, response: Response<T>) -> T {
        if let Some(scopes) = response.metadata().get(SCOPES_HEADER).and_then(|scopes| scopes.to_str().ok()) {
            *self.key_scopes.lock() = Some(scopes.to_owned());
        }
        response.into_inner()
    }

    /// Tells `see` what the agent holds, now and at each change, and each time that Remit cannot say. Never returns.
    pub async fn watch(&self, mut see: impl FnMut(Result<pb::HandshakeResponse, Status>)) {
        let mut backoff = Backoff::default();
        loop {
            let opening = async { self.client.handshakes().watch(self.introduction().await?).await };
            match within(self.timeout, opening).await.map(|response| self.note_scopes(response)) {
                Ok(mut views) => {
                    backoff = Backoff::default();
                    // A watch outlives its passport, and is then opened again with a new one.
                    let is_proven = |view: &pb::HandshakeResponse| view.refusal() != Code::IdentityInvalid;
                    while let Some(view) = views.message().await.ok().flatten().filter(is_proven) {
                        see(Ok(view));
                    }
                }
                Err(fault) => see(Err(fault)),
            }
            self.credentials.doubt();
            tokio::time::sleep(backoff.pause()).await;
        }
    }
}
