//! One HTTP request, from the client to the server.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use super::{
    Proxy, Session,
    respond::{self, Response, Route, end_to_end},
};
use crate::{
    engine::decide::reply::unavailable,
    formats::mcp::{
        http::HttpRequest,
        message::{Ask, Envelope, Message, Refused},
    },
    gateway::{
        MAX_MESSAGE_BYTES,
        audience::Audience,
        gate::{Passage, Stop},
        too_large,
    },
    upstream::endpoint::HttpPeer,
};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Behind the mesh hook, a server takes these headers for Remit's word.
const OWN_HEADERS: &str = "x-remit-";
const NO_ROOM: &str = "The MCP message is refused: the gateway holds too many bytes of requests; try again later.";

/// Takes room as bytes arrive. It never waits for room, since requests that each hold some would wait for each other.
async fn read_body(mut body: Incoming, room: &Semaphore) -> Result<(Bytes, SemaphorePermit<'_>), (StatusCode, String)> {
    let cut_short = || (StatusCode::BAD_REQUEST, "The MCP message is refused: it did not arrive whole.".to_owned());
    let take = |bytes: usize| {
        room.try_acquire_many(bytes as u32).map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, NO_ROOM.to_owned()))
    };
    let (mut bytes, mut taken, deadline) = (Vec::new(), take(0)?, Instant::now() + BODY_TIMEOUT);
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| cut_short())? {
        let data = frame.map_err(|_| cut_short())?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > MAX_MESSAGE_BYTES {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, too_large()));
        }
        taken.merge(take(data.len())?);
        bytes.extend_from_slice(&data);
    }
    Ok((bytes.into(), taken))
}

fn forwarded(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| *name != header::ORIGIN && !name.as_str().starts_with(OWN_HEADERS));
    end_to_end(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
}

pub async fn answer(proxy: Arc<Proxy>, request: Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let admitted = proxy.guard.check(&head.headers).map_err(|reason| (StatusCode::FORBIDDEN, reason.to_owned()));
    let (body, _room) = match async { admitted.map(|()| read_body(body, &proxy.room))?.await }.await {
        Ok(body) => body,
        Err((status, reason)) => {
            let envelope = Envelope::default();
            let stop = proxy.gate.refuse(&envelope, &Ask::connect(), reason).await;
            return respond::json(status, stop.denial(&envelope).body);
        }
    };
    let path = head.uri.path_and_query().map_or("/", |it| it.as_str());
    let pairs: Vec<_> = head.headers.iter().map(|(name, value)| (name.as_ref(), value.as_bytes())).collect();
    let request = HttpRequest { method: head.method.as_str(), path, headers: &pairs, body: &body };
    let headers = forwarded(&head.headers);
    let exchange =
        Exchange { session: proxy.session(&headers), proxy: proxy.clone(), headers, rejection: Mutex::default() };
    let mut message = match request.read_mcp() {
        Ok(message) => message,
        Err(Refused { envelope, reason }) => {
            let stop = exchange.proxy.gate.refuse(&envelope, &Ask::connect(), reason).await;
            return exchange.deny(&envelope, &stop).await;
        }
    };
    message.traceparent = message.traceparent.or_else(|| request.header("traceparent").map(Into::into));
    if let Err(stop) = exchange.decide(&message, &body).await {
        return exchange.deny(&message.envelope, &stop).await;
    }
    let audience = if head.method == Method::GET { Audience::of_session() } else { Audience::default() };
    audience.client_said(message.envelope.method.as_deref(), &body);
    let Exchange { session, headers, .. } = exchange;
    let route = Route { changes: proxy.gate.changes(), proxy: proxy.clone(), session, audience };
    let relayed = match proxy.upstream.send(head.method.clone(), headers, body.clone()).await {
        // The server has nothing to say unasked, but the gateway does.
        Ok(reply) if head.method == Method::GET && reply.status() == StatusCode::METHOD_NOT_ALLOWED => {
            Ok(route.own_stream())
        }
        Ok(reply) => route.relay(reply).await,
        Err(fault) => Err(fault),
    };
    relayed.unwrap_or_else(|fault| respond::bad_gateway(&message.envelope, &fault))
}

struct Exchange {
    proxy: Arc<Proxy>,
    session: Arc<Session>,
    /// As the server gets them.
    headers: HeaderMap,
    /// How the server turned down the gateway's own request, if it did.
    rejection: Mutex<Option<(StatusCode, HeaderMap)>>,
}

impl Exchange {
    async fn decide(&self, message: &Message<'_>, body: &[u8]) -> Passage {
        let (gate, cancelled) = (&self.proxy.gate, self.session.undecided.arrive(&message.envelope, body));
        let fingerprint = || self.fingerprint(message, body);
        let passage = match gate.decide(message, &fingerprint().await?).await {
            Err(stop) if stop.needs_person() => {
                cancelled.run_until_cancelled(gate.hold(message, stop, fingerprint)).await
            }
            passage => Some(passage),
        };
        let passage = passage.filter(|_| !cancelled.is_cancelled());
        passage.unwrap_or_else(|| Err(Stop::new(unavailable("The request was cancelled, and has not run."))))
    }

    async fn fingerprint(&self, message: &Message<'_>, body: &[u8]) -> Result<String, Box<Stop>> {
        if let Some(fingerprint) = self.session.live.known(message) {
            return Ok(fingerprint);
        }
        // These mirror the call's body, and would not match a listing's.
        let is_mirror = |name: &str| name == "mcp-name" || name == "mcp-method" || name.starts_with("mcp-param-");
        let headers = self.headers.iter().filter(|(name, _)| !is_mirror(name.as_str()));
        let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
        let mut server = HttpPeer::new(self.proxy.upstream.clone(), headers);
        let found = self.session.live.fingerprint(&self.proxy.gate, (message, body), &mut server).await;
        *self.rejection.lock() = server.rejection;
        found
    }

    async fn deny(&self, envelope: &Envelope<'_>, stop: &Stop) -> Response {
        if let Some(answer) = stop.answer_to_server(envelope) {
            let _ = self.proxy.upstream.send(Method::POST, self.headers.clone(), answer.into()).await;
        }
        let denial = stop.denial(envelope);
        let mut response = respond::json(denial.status, denial.body);
        // These tell a client to log in again, or to start a new session.
        if let Some((status @ (StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND), headers)) =
            self.rejection.lock().take()
        {
            *response.status_mut() = status;
            for challenge in headers.get_all(header::WWW_AUTHENTICATE) {
                response.headers_mut().append(header::WWW_AUTHENTICATE, challenge.clone());
            }
        }
        response
    }
}
