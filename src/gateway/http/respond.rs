//! One HTTP response, from the server to the client.

use std::{future::pending, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use tokio::sync::watch;

use super::{Proxy, Session};
use crate::{
    formats::mcp::message::Envelope,
    gateway::{
        audience::Audience,
        failure,
        gate::Approved,
        note,
        screen::{Screen, Screened, UNREADABLE},
    },
    model::{Error, Result},
    upstream::{
        endpoint::{JSON, read_text},
        sse::{self, Event, Events},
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
pub type Response = http::Response<Body>;

pub fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in OF_ONE_HOP {
        headers.remove(name);
    }
    headers
}

fn whole(text: String) -> Body {
    Full::from(text).map_err(|never| match never {}).boxed_unsync()
}

fn response(status: StatusCode, headers: HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

pub fn json(status: StatusCode, text: String) -> Response {
    response(status, HeaderMap::from_iter([(header::CONTENT_TYPE, JSON)]), whole(text))
}

/// As with a denial, a request gets a JSON-RPC error, since an HTTP error would end some clients' sessions.
pub fn bad_gateway(envelope: &Envelope<'_>, fault: &Error) -> Response {
    note(fault);
    let id = envelope.id.filter(|_| envelope.method.is_some());
    let (status, id) = id.map_or((StatusCode::BAD_GATEWAY, "null"), |id| (StatusCode::OK, id.get()));
    json(status, failure(id, fault))
}

/// The way back to the client that made one request.
pub struct Route {
    pub proxy: Arc<Proxy>,
    pub session: Arc<Session>,
    pub audience: Audience,
    pub changes: watch::Receiver<Option<Approved>>,
}

impl Route {
    fn screen(&self) -> Screen<'_> {
        Screen { gate: &self.proxy.gate, live: &self.session.live, audience: &self.audience }
    }

    pub async fn relay(self, reply: http::Response<Incoming>) -> Result<Response> {
        let (head, body) = reply.into_parts();
        let mut headers = end_to_end(head.headers);
        if sse::is_event_stream(&headers) {
            return Ok(self.stream(head.status, headers, Some(Events::new(body))));
        }
        let text = read_text(body).await?;
        let text = match self.screen().text(&text).await {
            Screened::Unchanged if head.status.is_success() => {
                // Whatever the server called it, a client must read it as we did.
                headers.insert(header::CONTENT_TYPE, JSON);
                text
            }
            // Error pages, and the "Accepted" of a notification, hold no message.
            Screened::Unreadable if !head.status.is_success() => text,
            Screened::Unreadable if head.status != StatusCode::OK || text.is_empty() => String::new(),
            screened => {
                // Here the request's own id is known, which the answer may not have.
                let is_readable = !matches!(screened, Screened::Unreadable);
                let passed = self.screen().outcome(screened, text).filter(|_| is_readable);
                passed.ok_or_else(|| Error::unavailable(UNREADABLE))?
            }
        };
        Ok(response(head.status, headers, whole(text)))
    }

    /// A stream with only the gateway's announcements on it.
    pub fn own_stream(self) -> Response {
        self.stream(StatusCode::OK, HeaderMap::new(), None)
    }

    fn stream(self, status: StatusCode, mut headers: HeaderMap, events: Option<Events>) -> Response {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(sse::MEDIA_TYPE));
        let chunks = stream::unfold((self, events), |(mut route, mut events)| async move {
            let chunk = route.next_chunk(events.as_mut()).await.inspect_err(|fault| note(fault)).transpose()?;
            Some((chunk, (route, events)))
        });
        response(status, headers, StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync())
    }

    async fn next_chunk(&mut self, events: Option<&mut Events>) -> Result<Option<Bytes>> {
        let from_server = async {
            match events {
                Some(events) => events.read().await,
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
        let Some(Event { fields, data }) = event else { return Ok(None) };
        let data = match data {
            Some(text) if !text.is_empty() => self.screen().outcome(self.screen().text(&text).await, text),
            // An event with no data gives the client an id to resume from.
            data => data,
        };
        Ok(Some(Event { fields, data }.encode()))
    }
}
