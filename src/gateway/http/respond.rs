//! One HTTP response, from the server to the client.

use std::{future::pending, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use tokio::sync::watch;

use super::{
    budget::{BudgetedEvents, Direction, Unread},
    proxy::{Proxy, Session},
};
use crate::{
    gateway::{
        audience::Audience,
        failure,
        gate::Approved,
        note,
        screen::{Screen, Screened, UNREADABLE},
    },
    model::{Error, Result, error::Doing},
    upstream::{
        self,
        endpoint::JSON,
        sse::{self, Event},
    },
};

/// Headers that describe one connection or one framing of the body.
const OF_ONE_HOP: [&str; 10] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

type Body = UnsyncBoxBody<Bytes, Error>;
pub(crate) type Response = http::Response<Body>;

pub(crate) fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in OF_ONE_HOP {
        headers.remove(name);
    }
    headers
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

fn response(status: StatusCode, headers: HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

pub(crate) fn json(status: StatusCode, text: String) -> Response {
    response(status, HeaderMap::from_iter([(header::CONTENT_TYPE, JSON)]), whole(text.into()))
}

/// As with a denial, a request gets a JSON-RPC error, since an HTTP error would end some clients' sessions.
pub(crate) fn bad_gateway(request_id: Option<&str>, fault: &Error) -> Response {
    note(fault);
    let (status, id) = request_id.map_or((StatusCode::BAD_GATEWAY, "null"), |id| (StatusCode::OK, id));
    json(status, failure(id, fault))
}

pub(crate) fn unauthorized() -> Response {
    let advice = "The Remit gateway needs its token, as `Authorization: Bearer TOKEN` or `X-Remit-Token: TOKEN`. \
                  It names the file that holds the token when it starts.";
    let mut response = json(StatusCode::UNAUTHORIZED, failure("null", advice));
    let headers = response.headers_mut();
    headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(r#"Bearer realm="remit-gateway""#));
    headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

/// The way back to the client that made one request.
pub(crate) struct Route {
    pub proxy: Arc<Proxy>,
    pub session: Arc<Session>,
    pub audience: Audience,
    pub changes: watch::Receiver<Option<Approved>>,
}

impl Route {
    fn screen(&self) -> Screen<'_> {
        Screen { gate: &self.proxy.gate, live: &self.session.live, audience: &self.audience }
    }

    pub(crate) async fn relay(self, reply: http::Response<Incoming>) -> Result<Response> {
        let (head, body) = reply.into_parts();
        let mut headers = end_to_end(head.headers);
        if sse::is_event_stream(&headers) {
            return Ok(self.stream(head.status, headers, Some(BudgetedEvents::new(body))));
        }
        let (bytes, room) = match self.proxy.budget.read(Direction::Reply, body).await {
            Err(Unread::TooLarge) => return Err(upstream::too_large()),
            read => read.doing("read from the MCP server")?,
        };
        let text = String::from_utf8(bytes).unwrap_or_else(|fault| String::from_utf8_lossy(fault.as_bytes()).into());
        let text = match self.screen().text(&text).await {
            Screened::Unchanged if head.status.is_success() => {
                // Whatever the server called it, a client must read it as we did.
                headers.insert(header::CONTENT_TYPE, JSON);
                text
            }
            Screened::Unchanged | Screened::Unreadable if !head.status.is_success() => {
                self.proxy.upstream.without_secrets(&text)
            }
            // The "Accepted" of a notification holds no message.
            Screened::Unreadable if head.status != StatusCode::OK || text.is_empty() => String::new(),
            screened => {
                // Here the request's own id is known, which the answer may not have.
                let is_readable = !matches!(screened, Screened::Unreadable);
                let passed = self.screen().outcome(screened, text).filter(|_| is_readable);
                passed.ok_or_else(|| Error::unavailable(UNREADABLE))?
            }
        };
        Ok(response(head.status, headers, whole(room.hold(text))))
    }

    /// A stream with only the gateway's announcements on it.
    pub(crate) fn own_stream(self) -> Response {
        self.stream(StatusCode::OK, HeaderMap::new(), None)
    }

    fn stream(self, status: StatusCode, mut headers: HeaderMap, events: Option<BudgetedEvents>) -> Response {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(sse::MEDIA_TYPE));
        let chunks = stream::unfold((self, events), |(mut route, mut events)| async move {
            let chunk = route.next_chunk(events.as_mut()).await.inspect_err(|fault| note(fault)).transpose()?;
            Some((chunk, (route, events)))
        });
        response(status, headers, StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync())
    }

    async fn next_chunk(&mut self, events: Option<&mut BudgetedEvents>) -> Result<Option<Bytes>> {
        let from_server = async {
            match events {
                Some(events) => events.read(&self.proxy.budget).await,
                None => pending().await,
            }
        };
        let event = tokio::select! {
            event = from_server => event?,
            Ok(()) = self.changes.changed() => {
                let announcements = self.audience.announcements().into_iter();
                return Ok(Some(announcements.flat_map(|it| Event::message(it).encode()).collect()));
            }
        };
        let Some((Event { fields, data }, room)) = event else { return Ok(None) };
        let data = match data {
            Some(text) if !text.is_empty() => self.screen().outcome(self.screen().text(&text).await, text),
            // An event with no data gives the client an id to resume from.
            data => data,
        };
        Ok(Some(room.hold(Event { fields, data }.encode())))
    }
}
