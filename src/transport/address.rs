//! Where something listens.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

pub(crate) const UNIX_PREFIX: &str = "unix:";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    /// Reads `host:port` or `unix:PATH`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match unix_path(text) {
            Some(path) => (!path.is_empty()).then(|| Self::Unix(path.into())),
            None => text.to_socket_addrs().ok()?.next().map(Self::Tcp),
        }
    }

    /// Whether traffic to it stays on this machine.
    pub(crate) fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }
}

/// The path in `unix:PATH`, or in gRPC's spelling `unix://PATH`.
pub(crate) fn unix_path(text: &str) -> Option<&str> {
    text.strip_prefix(UNIX_PREFIX).map(|path| path.strip_prefix("//").unwrap_or(path))
}

/// Whether a URL's host is this machine by its very name, with no lookup that could lie.
pub(crate) fn is_loopback_host(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "{UNIX_PREFIX}{}", path.display()),
        }
    }
}
