//! One HTTP request, from the client to the server.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode, header, request::Parts};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{
    budget::{Direction, Unread},
    proxy::{Proxy, Session},
    respond::{self, Response, Route, end_to_end},
    sessions::{NotItsSession, Seal},
};
use crate::{
    engine::decide::reply::unavailable,
    formats::mcp::{
        http::HttpRequest,
        message::{Ask, Envelope, Message, Refused},
    },
    gateway::{
        audience::Audience,
        gate::{Passage, Stop},
        too_large,
    },
    transport::admission::seats::Seat,
    upstream::endpoint::HttpPeer,
};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Behind the mesh hook, a server takes these headers for Remit's word.
const OWN_HEADERS: &str = "x-remit-";
const NOT_WHOLE: &str = "The MCP message is refused: it did not arrive whole.";
const TOO_SLOW: &str = "The MCP message is refused: it did not arrive within a minute, or the gateway held too many \
                        bytes to take it; try again later.";
const NOT_ITS_SESSION: &str = "The MCP session is unknown, or another client's; start a new one.";

/// Why a request is turned away before its message is read.
struct TurnedAway(StatusCode, String);

fn forwarded(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| *name != header::ORIGIN && !name.as_str().starts_with(OWN_HEADERS));
    end_to_end(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
}

pub(crate) async fn answer(proxy: Arc<Proxy>, seat: &Seat, request: Request<Incoming>) -> Response {
    let (mut head, body) = request.into_parts();
    // Remit is not told: a stranger could otherwise fill the decision log in the agent's name.
    let Some(holder) = proxy.access.tokens.admit(&mut head.headers) else { return respond::unauthorized() };
    seat.promote(|| holder.0.to_string().into());
    let seal = proxy.access.seals.of_client(holder, &head.headers);
    match receive(&proxy, &seal, &mut head.headers, body).await {
        Ok(body) => {
            let session = proxy.session(seal.session_key(&head.headers));
            let mut response = pass(proxy, session, head, body).await;
            seal.put_on(response.headers_mut());
            response
        }
        Err(TurnedAway(status, reason)) => {
            let envelope = Envelope::default();
            let stop = proxy.gate.refuse(&envelope, &Ask::connect(), reason).await;
            respond::json(status, stop.denial(&envelope).body)
        }
    }
}

/// Checks where a request comes from and whose session it names, and reads its body.
async fn receive(proxy: &Proxy, seal: &Seal, headers: &mut HeaderMap, body: Incoming) -> Result<Bytes, TurnedAway> {
    proxy.access.guard.check(headers).map_err(|reason| TurnedAway(StatusCode::FORBIDDEN, reason.into()))?;
    // A 404 tells a client to start a new session.
    seal.take_off(headers).map_err(|NotItsSession| TurnedAway(StatusCode::NOT_FOUND, NOT_ITS_SESSION.into()))?;
    match timeout(BODY_TIMEOUT, proxy.budget.read(Direction::Request, body)).await {
        Ok(Ok((bytes, room))) => Ok(room.hold(bytes)),
        Ok(Err(Unread::TooLarge)) => Err(TurnedAway(StatusCode::PAYLOAD_TOO_LARGE, too_large())),
        Ok(Err(Unread::Broken(_))) => Err(TurnedAway(StatusCode::BAD_REQUEST, NOT_WHOLE.into())),
        Err(_) => Err(TurnedAway(StatusCode::SERVICE_UNAVAILABLE, TOO_SLOW.into())),
    }
}

/// Decides a request, and passes it to the server if it is allowed.
async fn pass(proxy: Arc<Proxy>, session: Arc<Session>, head: Parts, body: Bytes) -> Response {
    let path = head.uri.path_and_query().map_or("/", |it| it.as_str());
    let pairs: Vec<_> = head.headers.iter().map(|(name, value)| (name.as_ref(), value.as_bytes())).collect();
    let request = HttpRequest { method: head.method.as_str(), path, headers: &pairs, body: &body };
    let headers = forwarded(&head.headers);
    let exchange = Exchange { session, proxy: proxy.clone(), headers, rejection: Mutex::default() };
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
    let request_id = message.envelope.id.filter(|_| message.envelope.method.is_some()).map(|id| id.get().to_owned());
    // The body is given away, so that its room is free once the server has it.
    drop(message);
    let relayed = match proxy.upstream.send(head.method.clone(), headers, body).await {
        // The server has nothing to say unasked, but the gateway does.
        Ok(reply) if head.method == Method::GET && reply.status() == StatusCode::METHOD_NOT_ALLOWED => {
            Ok(route.own_stream())
        }
        Ok(reply) => route.relay(reply).await,
        Err(fault) => Err(fault),
    };
    relayed.unwrap_or_else(|fault| respond::bad_gateway(request_id.as_deref(), &fault))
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
