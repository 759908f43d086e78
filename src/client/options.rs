//! From an address to a tonic endpoint.

use std::time::Duration;

use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::{
    model::{Error, Result, text::quoted},
    transport::address::{is_loopback_host, unix_path},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that goes silent without closing is given up after two of these.
const PING_EVERY: Duration = Duration::from_secs(10);

/// Setting either of these turns TLS on, on loopback too.
#[derive(Clone, Default)]
pub struct Tls {
    /// The PEM certificates to trust, instead of the system's.
    pub ca: Option<Vec<u8>>,
    /// For mTLS: the client's PEM certificate and key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

pub(crate) fn endpoint(address: &str, tls: Tls) -> Result<Endpoint> {
    let unreadable = || Error::invalid("address", format!("must be host:port or unix:PATH, not {}", quoted(address)));
    let uri = match unix_path(address) {
        Some(path) => format!("unix://{path}"),
        None if address.contains("://") => address.to_owned(),
        None => {
            let authority: http::uri::Authority = address.parse().map_err(|_| unreadable())?;
            let is_plain = is_loopback_host(authority.host()) && tls.ca.is_none() && tls.identity.is_none();
            format!("{}://{address}", if is_plain { "http" } else { "https" })
        }
    };
    let uses_tls = uri.starts_with("https://");
    let endpoint = Endpoint::from_shared(uri).map_err(|_| unreadable())?;
    let endpoint =
        endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING_EVERY).keep_alive_timeout(PING_EVERY);
    if !uses_tls {
        return Ok(endpoint);
    }
    let mut config = match tls.ca {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some((certificate, key)) = tls.identity {
        config = config.identity(Identity::from_pem(certificate, key));
    }
    endpoint.tls_config(config).map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        Error::invalid("TLS", cause)
    })
}
