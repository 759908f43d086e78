//! The HTTP request inside a `CheckRequest`, and whether all of it is there.
//!
//! Reading one with 15 headers in place takes 7,300 instructions, against 20,400 with prost's decoder.

use super::fields::{attributes, check_request, header_map, header_value, http, peer, request};
use crate::{
    engine::{
        document::wire::{self, Wire},
        registry::claims::Claims,
    },
    formats::mcp::http::{HttpRequest, PlainRequest},
    model::matching::route::{WORKLOAD_PREFIX, host_spellings},
};

const USUAL_HEADERS: usize = 32;
/// Envoy passes on 100 unless it is told otherwise.
pub(crate) const MAX_HEADERS: usize = 10_000;
const PARTIAL_HEADER: &str = "x-envoy-auth-partial-body";
const CUT: &str = "The proxy sent only part of the body; raise with_request_body.max_request_bytes, \
                   and set allow_partial_message to false.";
const MISSING: &str = "The proxy sent no body to check; set with_request_body in its ext_authz filter.";
const MANGLED: &str = "The proxy sent the body as text, in which a \"!\" may stand for any byte; \
                       set with_request_body.pack_as_bytes to true.";

#[derive(Default)]
pub(crate) struct Received<'a> {
    pub principal: &'a str,
    pub destination: &'a str,
    /// From the route's context extensions.
    pub mcp_server: Option<&'a str>,
    pub mcp_path: Option<&'a str>,
    pub host: &'a str,
    method: &'a str,
    path: &'a str,
    headers: Vec<(&'a [u8], &'a [u8])>,
    /// Negative if Envoy does not know it.
    size: i64,
    text_body: &'a str,
    raw_body: &'a [u8],
}

/// Calls `read` on each field of a message.
#[inline]
fn each<'a>(message: Wire<'a>, mut read: impl FnMut(u32, Wire<'a>) -> Option<()>) -> Option<()> {
    wire::fields(message.bytes()?).try_for_each(|field| field.and_then(|(number, value)| read(number, value)))
}

/// Calls `read` on each field with this number.
fn within<'a>(message: Wire<'a>, wanted: u32, mut read: impl FnMut(Wire<'a>) -> Option<()>) -> Option<()> {
    each(message, |number, value| if number == wanted { read(value) } else { Some(()) })
}

/// A map's entry, or a `HeaderValue`, whose first two fields have the same numbers.
#[inline]
fn pair(message: Wire<'_>) -> Option<(&[u8], &[u8])> {
    let mut pair: (&[u8], &[u8]) = (&[], &[]);
    each(message, |number, value| {
        match number {
            header_value::KEY => pair.0 = value.bytes()?,
            header_value::VALUE | header_value::RAW_VALUE => pair.1 = value.bytes()?,
            _ => {}
        }
        Some(())
    })?;
    Some(pair)
}

impl<'a> Received<'a> {
    /// Reads an encoded `CheckRequest` in place.
    pub(crate) fn decode(message: &'a [u8]) -> Option<Self> {
        let mut received = Self { headers: Vec::with_capacity(USUAL_HEADERS), ..Self::default() };
        within(Wire::Bytes(message), check_request::ATTRIBUTES, |attributes| {
            each(attributes, |number, value| received.set_attribute(number, value))
        })?;
        Some(received)
    }

    fn set_attribute(&mut self, number: u32, value: Wire<'a>) -> Option<()> {
        match number {
            attributes::SOURCE => {
                within(value, peer::PRINCIPAL, |principal| principal.text().map(|it| self.principal = it))?
            }
            attributes::DESTINATION => {
                within(value, peer::PRINCIPAL, |principal| principal.text().map(|it| self.destination = it))?
            }
            attributes::REQUEST => {
                within(value, request::HTTP, |http| each(http, |number, value| self.set_http(number, value)))?
            }
            attributes::CONTEXT_EXTENSIONS => match pair(value)? {
                (b"mcp_server", name) => self.mcp_server = Some(str::from_utf8(name).ok()?),
                (b"mcp_path", path) => self.mcp_path = Some(str::from_utf8(path).ok()?),
                _ => {}
            },
            _ => {}
        }
        Some(())
    }

    #[inline]
    fn set_http(&mut self, number: u32, value: Wire<'a>) -> Option<()> {
        match (number, value) {
            (http::METHOD, _) => self.method = value.text()?,
            (http::HEADERS, _) => self.add_header(value)?,
            (http::PATH, _) => self.path = value.text()?,
            (http::HOST, _) => self.host = value.text()?,
            (http::SIZE, Wire::Varint(size)) => self.size = size.cast_signed(),
            (http::SIZE, _) => return None,
            (http::BODY, _) => self.text_body = value.text()?,
            (http::RAW_BODY, _) => self.raw_body = value.bytes()?,
            (http::HEADER_MAP, _) => within(value, header_map::HEADERS, |header| self.add_header(header))?,
            _ => {}
        }
        Some(())
    }

    #[inline]
    fn add_header(&mut self, header: Wire<'a>) -> Option<()> {
        self.headers.push(pair(header)?);
        (self.headers.len() <= MAX_HEADERS).then_some(())
    }

    /// Who has claimed this request's destination. Its certificate is trusted over the Host header, which the
    /// caller chooses: once a workload's id is claimed, the header counts for nothing there.
    pub(crate) fn claimants<'c>(&self, claims: &'c Claims) -> Vec<&'c str> {
        let by_workload: Vec<_> =
            claims.on(self.destination).filter(|_| self.destination.starts_with(WORKLOAD_PREFIX)).collect();
        if by_workload.is_empty() {
            host_spellings(self.host).flat_map(|host| claims.on(&host)).collect()
        } else {
            by_workload
        }
    }

    pub(crate) fn request(&self) -> HttpRequest<'_> {
        let body = if self.raw_body.is_empty() { self.text_body.as_bytes() } else { self.raw_body };
        HttpRequest { method: self.method, path: self.path, headers: &self.headers, body }
    }

    /// The request, if its body is byte for byte the one that the server will get.
    pub(crate) fn whole(&self) -> Result<PlainRequest<'_>, &'static str> {
        let request = self.request();
        let length = request.header("content-length").map(|length| length.trim().parse().unwrap_or(usize::MAX));
        let is_marked_cut = request.header(PARTIAL_HEADER).is_some_and(|partial| partial != "false");
        if request.body.is_empty() {
            let is_announced = length.map_or_else(|| request.has("transfer-encoding"), |length| length > 0);
            return if is_announced || self.size > 0 || is_marked_cut { Err(MISSING) } else { request.check_plain() };
        }
        let plain = request.check_plain()?;
        let size = usize::try_from(self.size).unwrap_or(usize::MAX);
        // When a chunk ends exactly at the limit, Envoy says that nothing was cut: only the JSON can tell.
        let ends_early =
            || serde_json::from_slice::<serde::de::IgnoredAny>(request.body).is_err_and(|error| error.is_eof());
        let is_short = length.map_or_else(ends_early, |length| length != request.body.len());
        if is_marked_cut || size > request.body.len() || is_short {
            return Err(CUT);
        }
        if self.text_body.contains('!') { Err(MANGLED) } else { Ok(plain) }
    }

    /// Envoy describes a POST with no body and no length exactly as it does a chunked one whose body it was not
    /// set up to send.
    pub(crate) fn may_hide_a_body(&self) -> bool {
        let request = self.request();
        request.body.is_empty()
            && ["POST", "PUT", "PATCH"].contains(&request.method)
            && !request.has("content-length")
            && !request.has(PARTIAL_HEADER)
    }
}
