//! The client's side of MCP's Streamable HTTP transport.

use std::{error::Error as _, iter};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;

use super::{
    MAX_REPLY_BYTES,
    environment::{Environment, HandedOut},
    peer::{Interim, Peer},
    sse::{Events, is_event_stream},
};
use crate::{
    formats::mcp::http::SESSION_HEADER,
    model::{Error, Result, error::Doing, secret, text::quoted},
    transport::{
        address::is_loopback_host,
        http_client::{self, HttpClient},
    },
};

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A server's URL.
#[derive(Clone)]
pub(crate) struct Endpoint {
    client: HttpClient,
    url: Uri,
    in_url: HandedOut,
}

impl Endpoint {
    /// `url` may refer to variables.
    pub(crate) fn new(flag: &str, url: &str, environment: &mut Environment) -> Result<Self> {
        let url = environment.expand(flag, url)?;
        let is_web = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|it| !it.as_str().contains('@'))
        };
        let fault = || Error::invalid(flag, "must be an http or https URL, with no user name or password in it");
        let url = url.parse().ok().filter(is_web).ok_or_else(fault)?;
        Ok(Self { url, client: http_client::new(), in_url: environment.handed_out().clone() })
    }

    pub(crate) fn is_plaintext_beyond_loopback(&self) -> bool {
        self.url.scheme_str() != Some("https") && !self.url.host().is_some_and(is_loopback_host)
    }

    /// An error page without the URL's secrets, since many quote the URL that was asked for.
    pub(crate) fn without_secrets(&self, page: &str) -> String {
        let mut page = self.in_url.hide(page);
        // The gateway's URL is not stored, so it may spell a secret out.
        for spelled_out in secret::all_in(&self.url.to_string()) {
            page = page.replace(spelled_out, secret::REDACTED);
        }
        page
    }

    /// The reply is neither compressed nor a redirect, which would lead a client around the gateway.
    pub(crate) async fn send(&self, method: Method, mut headers: HeaderMap, body: Bytes) -> Result<Response<Incoming>> {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if !body.is_empty() {
            headers.insert(CONTENT_TYPE, JSON);
        }
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, self.url.clone(), headers);
        let response = self.client.request(request).await.map_err(|error| {
            let cause = iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(&error);
            let host = self.url.authority().map_or("", |it| it.as_str());
            Error::unavailable(format!("cannot reach the MCP server at {host}: {cause}"))
        })?;
        if response.status().is_redirection() {
            return Err(Error::unavailable("the MCP server answered with a redirect; give the URL that it leads to"));
        }
        if response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Error::unavailable("the MCP server compressed its answer, though asked not to"));
        }
        Ok(response)
    }
}

pub async fn read_text(body: Incoming) -> Result<String> {
    match Limited::new(body, MAX_REPLY_BYTES).collect().await {
        Err(error) if error.is::<LengthLimitError>() => Err(super::too_large()),
        read => Ok(String::from_utf8_lossy(&read.doing("read from the MCP server")?.to_bytes()).into_owned()),
    }
}

pub(crate) struct HttpPeer {
    endpoint: Endpoint,
    headers: HeaderMap,
    /// The head of the latest reply that was an HTTP error.
    pub rejection: Option<(StatusCode, HeaderMap)>,
}

impl HttpPeer {
    pub(crate) fn new(endpoint: Endpoint, mut headers: HeaderMap) -> Self {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        Self { endpoint, headers, rejection: None }
    }

    /// Ends the session, if there is one. A server need not allow that.
    pub(crate) async fn close(self) {
        if self.headers.contains_key(SESSION_HEADER) {
            let _ = self.endpoint.send(Method::DELETE, self.headers, Bytes::new()).await;
        }
    }

    async fn post(&mut self, headers: HeaderMap, message: String) -> Result<Response<Incoming>> {
        let response = self.endpoint.send(Method::POST, headers, message.into()).await?;
        let status = response.status();
        if !status.is_success() {
            self.rejection = Some((status, response.headers().clone()));
            let said = self.endpoint.without_secrets(&read_text(response.into_body()).await.unwrap_or_default());
            return Err(Error::unavailable(format!("the MCP server answered {status}: {}", quoted(&said))));
        }
        if let Some(session) = response.headers().get(SESSION_HEADER) {
            self.headers.insert(SESSION_HEADER, session.clone());
        }
        Ok(response)
    }
}

impl Peer for HttpPeer {
    fn agree(&mut self, version: &str) {
        HeaderValue::from_str(version).ok().map(|version| self.headers.insert("mcp-protocol-version", version));
    }

    async fn notify(&mut self, message: String) -> Result<()> {
        self.post(self.headers.clone(), message).await.map(drop)
    }

    async fn request(&mut self, id: &str, method: &str, message: String) -> Result<String> {
        let mut headers = self.headers.clone();
        headers.insert("mcp-method", HeaderValue::from_str(method).doing("name the method")?);
        let response = self.post(headers, message).await?;
        if !is_event_stream(response.headers()) {
            return read_text(response.into_body()).await;
        }
        let mut events = Events::new(response.into_body());
        while let Some(event) = events.read().await? {
            let text = event.data.unwrap_or_default();
            match Interim::read(&text, id) {
                Interim::Answer => return Ok(text),
                Interim::Question { answer } => self.notify(answer).await?,
                Interim::Other => {}
            }
        }
        Err(Error::unavailable("the MCP server ended its stream before it answered"))
    }
}
