//! The HTTP request inside a `CheckRequest`, and whether all of it is there.

use crate::{
    engine::{
        document::wire::{self, Wire},
        registry::claims::Claims,
    },
    formats::mcp::http::HttpRequest,
    model::matching::route::{WORKLOAD_PREFIX, host_spellings},
};

const USUAL_HEADERS: usize = 32;
/// Envoy passes on 100 unless it is told otherwise.
pub const MAX_HEADERS: usize = 10_000;
const PARTIAL_HEADER: &str = "x-envoy-auth-partial-body";
const CUT: &str = "The proxy sent only part of the body; raise with_request_body.max_request_bytes, \
                   and set allow_partial_message to false.";
const MISSING: &str = "The proxy sent no body to check; set with_request_body in its ext_authz filter.";
const MANGLED: &str = "The proxy sent the body as text, in which a \"!\" may stand for any byte; \
                       set with_request_body.pack_as_bytes to true.";

#[derive(Default)]
pub struct Received<'a> {
    pub principal: &'a str,
    pub destination: &'a str,
    /// From the route's context extensions.
    pub mcp_server: Option<&'a str>,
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

/// A map's entry, or a `HeaderValue`, whose value is in field 2 or 3.
#[inline]
fn pair(message: Wire<'_>) -> Option<(&[u8], &[u8])> {
    let mut pair: (&[u8], &[u8]) = (&[], &[]);
    each(message, |number, value| {
        match number {
            1 => pair.0 = value.bytes()?,
            2 | 3 => pair.1 = value.bytes()?,
            _ => {}
        }
        Some(())
    })?;
    Some(pair)
}

impl<'a> Received<'a> {
    /// Reads an encoded `CheckRequest` in place. The numbers are those in `proto/envoy`.
    pub fn decode(message: &'a [u8]) -> Option<Self> {
        let mut received = Self { headers: Vec::with_capacity(USUAL_HEADERS), ..Self::default() };
        within(Wire::Bytes(message), 1, |attributes| {
            each(attributes, |number, value| received.set_attribute(number, value))
        })?;
        Some(received)
    }

    fn set_attribute(&mut self, number: u32, value: Wire<'a>) -> Option<()> {
        match number {
            1 => within(value, 4, |principal| principal.text().map(|it| self.principal = it))?,
            2 => within(value, 4, |principal| principal.text().map(|it| self.destination = it))?,
            4 => within(value, 2, |http| each(http, |number, value| self.set_http(number, value)))?,
            10 => {
                if let (b"mcp_server", name) = pair(value)? {
                    self.mcp_server = Some(str::from_utf8(name).ok()?);
                }
            }
            _ => {}
        }
        Some(())
    }

    #[inline]
    fn set_http(&mut self, number: u32, value: Wire<'a>) -> Option<()> {
        match (number, value) {
            (2, _) => self.method = value.text()?,
            (3, _) => self.add_header(value)?,
            (4, _) => self.path = value.text()?,
            (5, _) => self.host = value.text()?,
            (9, Wire::Varint(size)) => self.size = size.cast_signed(),
            (9, _) => return None,
            (11, _) => self.text_body = value.text()?,
            (12, _) => self.raw_body = value.bytes()?,
            (13, _) => within(value, 1, |header| self.add_header(header))?,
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
    pub fn claimants<'c>(&self, claims: &'c Claims) -> Vec<&'c str> {
        let by_workload: Vec<_> =
            claims.on(self.destination).filter(|_| self.destination.starts_with(WORKLOAD_PREFIX)).collect();
        if by_workload.is_empty() {
            host_spellings(self.host).flat_map(|host| claims.on(&host)).collect()
        } else {
            by_workload
        }
    }

    pub fn request(&self) -> HttpRequest<'_> {
        let body = if self.raw_body.is_empty() { self.text_body.as_bytes() } else { self.raw_body };
        HttpRequest { method: self.method, path: self.path, headers: &self.headers, body }
    }

    /// Refuses a body that is not, byte for byte, the one that the server will get.
    pub fn check_whole(&self) -> Result<(), &'static str> {
        let request = self.request();
        let length = request.header("content-length").map(|length| length.trim().parse().unwrap_or(usize::MAX));
        let is_marked = request.header(PARTIAL_HEADER).is_some_and(|partial| partial != "false");
        if request.body.is_empty() {
            let is_expected = ["POST", "PUT", "PATCH"].contains(&request.method) || request.has("transfer-encoding");
            let is_missing = length.map_or(is_expected, |length| length > 0) || self.size > 0;
            return if is_missing || is_marked { Err(MISSING) } else { Ok(()) };
        }
        request.check_plain()?;
        let size = usize::try_from(self.size).unwrap_or(usize::MAX);
        // When a chunk ends exactly at the limit, Envoy says that nothing was cut: only the JSON can tell.
        let ends_early =
            || serde_json::from_slice::<serde::de::IgnoredAny>(request.body).is_err_and(|error| error.is_eof());
        if is_marked
            || size > request.body.len()
            || length.map_or_else(ends_early, |length| length != request.body.len())
        {
            return Err(CUT);
        }
        if self.text_body.contains('!') { Err(MANGLED) } else { Ok(()) }
    }
}
