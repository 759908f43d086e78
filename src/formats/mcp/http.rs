//! Reads a request of MCP's Streamable HTTP transport. It is decided by its body, whatever its content type
//! claims, and headers that say something else get it refused.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::message::{Message, Refused};

pub(crate) const SESSION_HEADER: &str = "mcp-session-id";
const OLD_TRANSPORT: &str = "The old HTTP+SSE transport of MCP is not supported; use Streamable HTTP.";

/// An HTTP request, wherever it came from.
#[derive(Clone, Copy)]
pub(crate) struct HttpRequest<'a> {
    pub method: &'a str,
    /// With its query.
    pub path: &'a str,
    /// Names and values.
    pub headers: &'a [(&'a [u8], &'a [u8])],
    pub body: &'a [u8],
}

/// A request that has passed [`HttpRequest::check_plain`].
#[derive(Clone, Copy)]
pub(crate) struct PlainRequest<'a>(HttpRequest<'a>);

impl<'a> PlainRequest<'a> {
    pub(crate) fn request(self) -> HttpRequest<'a> {
        self.0
    }

    pub(crate) fn read_mcp(self) -> Result<Message<'a>, Refused<'a>> {
        self.0.read_plain_mcp()
    }
}

impl<'a> HttpRequest<'a> {
    #[inline]
    fn values(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.headers.iter().filter(|(it, _)| it.eq_ignore_ascii_case(name.as_bytes())).map(|(_, value)| *value)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    /// Every value of a header, as Envoy joins them.
    pub(crate) fn header(&self, name: &str) -> Option<Cow<'a, str>> {
        self.values(name)
            .map(String::from_utf8_lossy)
            .reduce(|joined, value| (joined.into_owned() + "," + &value).into())
    }

    pub(crate) fn path_and_query(&self) -> (&'a str, &'a str) {
        self.path.split_once('?').unwrap_or((self.path, ""))
    }

    /// Refuses a request whose server would see other bytes than we do.
    pub(crate) fn check_plain(&self) -> Result<PlainRequest<'a>, &'static str> {
        let content_type =
            self.header("content-type").unwrap_or_default().to_ascii_lowercase().replace(['"', ' ', '\t'], "");
        let mut charsets = content_type.split([';', ',']).filter(|parameter| parameter.starts_with("charset"));
        if self.header("content-encoding").is_some_and(|it| !it.trim().eq_ignore_ascii_case("identity")) {
            Err("The body is compressed, so it cannot be checked; send it with no Content-Encoding.")
        } else if charsets.any(|charset| !["charset=utf-8", "charset=utf8"].contains(&charset)) {
            Err("The body must be UTF-8, and its Content-Type names another charset.")
        } else if self.has("upgrade") || self.has("sec-websocket-version") {
            Err("A connection that is upgraded could not be checked any more.")
        } else {
            Ok(PlainRequest(*self))
        }
    }

    pub(crate) fn read_mcp(&self) -> Result<Message<'a>, Refused<'a>> {
        self.check_plain().map_err(|reason| Refused::new(self.body, reason))?.read_mcp()
    }

    fn read_plain_mcp(&self) -> Result<Message<'a>, Refused<'a>> {
        let refuse = |reason: &str| Refused::new(self.body, reason);
        let (path, query) = self.path_and_query();
        let has_session = self.has(SESSION_HEADER);
        let is_new = || has_session || self.has("mcp-protocol-version");
        let is_old = match self.method {
            "GET" => !is_new() && path.trim_end_matches('/').ends_with("/sse"),
            _ => query.split('&').any(|pair| pair.starts_with("session_id=") || pair.starts_with("sessionId=")),
        };
        let opens_stream = || self.header("accept").is_some_and(|accept| accept.contains("text/event-stream"));
        match self.method {
            _ if is_old => Err(refuse(OLD_TRANSPORT)),
            // Of two, servers use either, so nobody could tell whose session this is.
            _ if self.header(SESSION_HEADER).is_some_and(|id| id.contains(',')) => {
                Err(refuse("Send one Mcp-Session-Id header, with no comma in it."))
            }
            "POST" => {
                let message = Message::read(self.body)?;
                self.check_mirrors(&message).map_err(refuse)?;
                Ok(message)
            }
            "GET" if self.body.is_empty() && opens_stream() => Ok(Message::plumbing()),
            "DELETE" if self.body.is_empty() && has_session => Ok(Message::plumbing()),
            _ => Err(refuse("This is no MCP request: POST a message, GET an event stream, or DELETE a session.")),
        }
    }

    /// Some servers act on these headers and others on the body, so the two must agree.
    fn check_mirrors(&self, message: &Message<'_>) -> Result<(), &'static str> {
        if self.header("mcp-method").is_some_and(|method| Some(&*method) != message.envelope.method.as_deref()) {
            return Err("The Mcp-Method header differs from the message's method.");
        }
        let Some((header, name)) = self.header("mcp-name").zip(message.name.as_ref()) else { return Ok(()) };
        let encoded = header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
        match encoded.map(|encoded| BASE64_STANDARD.decode(encoded)) {
            None if header == *name => Ok(()),
            Some(Ok(decoded)) if decoded == name.as_bytes() => Ok(()),
            _ => Err("The Mcp-Name header differs from the name in the message."),
        }
    }
}
