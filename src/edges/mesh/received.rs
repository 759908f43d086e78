//! The HTTP request inside a `CheckRequest`, and whether all of it is there.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::envoy::{self, CheckRequest};
use crate::{
    edges::mcp::http::HttpRequest,
    engine::claims::Claims,
    model::route::{WORKLOAD_PREFIX, host_spellings},
};

const PARTIAL_HEADER: &str = "x-envoy-auth-partial-body";
const CUT: &str = "The proxy sent only part of the body; raise with_request_body.max_request_bytes, \
                   and set allow_partial_message to false.";
const MISSING: &str = "The proxy sent no body to check; set with_request_body in its ext_authz filter.";
const MANGLED: &str = "The proxy sent the body as text, in which a \"!\" may stand for any byte; \
                       set with_request_body.pack_as_bytes to true.";

pub struct Received {
    pub principal: String,
    pub destination: String,
    /// From the route's context extensions.
    pub mcp_server: Option<String>,
    pub headers: HeaderMap,
    http: envoy::HttpRequest,
}

impl Received {
    pub fn new(request: CheckRequest) -> Self {
        let mut attributes = request.attributes.unwrap_or_default();
        let mut http = attributes.request.and_then(|request| request.http).unwrap_or_default();
        let joined = std::mem::take(&mut http.headers).into_iter().map(|(name, value)| (name, value.into_bytes()));
        let raw = http.header_map.take().into_iter().flat_map(|map| map.headers);
        let raw = raw.map(|it| (it.key, if it.raw_value.is_empty() { it.value.into_bytes() } else { it.raw_value }));
        let headers = joined.chain(raw).filter_map(|(name, value)| {
            // A value that cannot be read must still count as there.
            let value = HeaderValue::try_from(value).unwrap_or(HeaderValue::from_static("(unreadable)"));
            Some((HeaderName::try_from(name).ok()?, value))
        });
        let mut map = HeaderMap::new();
        let all_fit = headers.into_iter().all(|(name, value)| map.try_append(name, value).is_ok());
        Self {
            principal: attributes.source.unwrap_or_default().principal,
            destination: attributes.destination.unwrap_or_default().principal,
            mcp_server: attributes.context_extensions.remove("mcp_server"),
            headers: map,
            // No method matches anything, so a request with headers that we could not keep is denied.
            http: if all_fit { http } else { envoy::HttpRequest::default() },
        }
    }

    pub fn host(&self) -> &str {
        &self.http.host
    }

    /// Who has claimed this request's destination. Its certificate is trusted over the Host header, which the
    /// caller chooses: once a workload's id is claimed, the header counts for nothing there.
    pub fn claimants<'a>(&self, claims: &'a Claims) -> Vec<&'a str> {
        let by_workload: Vec<_> =
            claims.on(&self.destination).filter(|_| self.destination.starts_with(WORKLOAD_PREFIX)).collect();
        if by_workload.is_empty() {
            host_spellings(self.host()).flat_map(|host| claims.on(&host)).collect()
        } else {
            by_workload
        }
    }

    pub fn request(&self) -> HttpRequest<'_> {
        let envoy::HttpRequest { method, path, body, raw_body, .. } = &self.http;
        HttpRequest {
            method,
            path,
            headers: &self.headers,
            body: if raw_body.is_empty() { body.as_bytes() } else { raw_body },
        }
    }

    /// Refuses a body that is not, byte for byte, the one that the server will get.
    pub fn check_whole(&self) -> Result<(), &'static str> {
        let request = self.request();
        let length = request.header("content-length").map(|length| length.trim().parse().unwrap_or(usize::MAX));
        let is_marked = request.header(PARTIAL_HEADER).is_some_and(|partial| partial != "false");
        if request.body.is_empty() {
            let is_expected =
                ["POST", "PUT", "PATCH"].contains(&request.method) || self.headers.contains_key("transfer-encoding");
            let is_missing = length.map_or(is_expected, |length| length > 0) || self.http.size > 0;
            return if is_missing || is_marked { Err(MISSING) } else { Ok(()) };
        }
        request.check_plain()?;
        let size = usize::try_from(self.http.size).unwrap_or(usize::MAX);
        // When a chunk ends exactly at the limit, Envoy says that nothing was cut: only the JSON can tell.
        let ends_early =
            || serde_json::from_slice::<serde::de::IgnoredAny>(request.body).is_err_and(|error| error.is_eof());
        if is_marked
            || size > request.body.len()
            || length.map_or_else(ends_early, |length| length != request.body.len())
        {
            return Err(CUT);
        }
        if self.http.body.contains('!') { Err(MANGLED) } else { Ok(()) }
    }
}
