//! `host_in`: where a URL or `host[:port]` leads, and the patterns that it is held against.
//!
//! Wherever two URL parsers could disagree about the host, the answer is unknown.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
};

use foldhash::{HashMap, HashSet};
use ipnet::{IpNet, Ipv4Net};

use crate::model::{text::quoted, truth::Truth};

/// Longer than any DNS name with a port, even before IDNA shortens it.
const MAX_AUTHORITY_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Domain(String),
    Address(IpAddr),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    scheme: Option<String>,
    pub host: Host,
    port: Option<u16>,
}

impl Destination {
    pub fn parse(text: &str) -> Option<Self> {
        if text.bytes().any(|byte| byte == b'\\' || byte.is_ascii_control()) {
            return None;
        }
        let (scheme, authority) = match split_scheme(text)? {
            (Some(scheme), rest) => (Some(scheme), rest.split(['/', '?', '#']).next()?),
            bare => bare,
        };
        let (host, port) = parse_authority(authority)?;
        Some(Self { scheme, host, port })
    }

    fn effective_port(&self) -> Option<u16> {
        self.port.or_else(|| web_port(self.scheme.as_deref()?))
    }
}

/// The scheme, host and port: all that `host_in` reads, and nothing that could hold a secret.
impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scheme.iter().try_for_each(|scheme| write!(f, "{scheme}://"))?;
        match &self.host {
            Host::Domain(name) => f.write_str(name)?,
            Host::Address(IpAddr::V4(address)) => address.fmt(f)?,
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]")?,
        }
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

fn web_port(scheme: &str) -> Option<u16> {
    match scheme {
        "http" | "ws" => Some(80),
        "https" | "wss" => Some(443),
        _ => None,
    }
}

fn split_scheme(text: &str) -> Option<(Option<String>, &str)> {
    let Some((scheme, rest)) = text.split_once("://") else { return Some((None, text)) };
    let valid = scheme.starts_with(|it: char| it.is_ascii_alphabetic())
        && scheme.len() <= 32
        && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    valid.then(|| (Some(scheme.to_ascii_lowercase()), rest))
}

fn parse_authority(text: &str) -> Option<(Host, Option<u16>)> {
    if text.len() > MAX_AUTHORITY_BYTES || text.contains(['@', '%']) {
        return None;
    }
    let (host, port) = match text.rsplit_once(':') {
        Some((host, _)) if host.contains(':') && !text.starts_with('[') => {
            return Some((Host::Address(text.parse::<Ipv6Addr>().ok()?.to_canonical()), None));
        }
        Some((host, port)) if !text.ends_with(']') => {
            (host, Some(port.parse().ok().filter(|_| !port.starts_with('+'))?))
        }
        _ => (text, None),
    };
    let host = match url::Host::parse(host).ok()? {
        url::Host::Ipv4(address) => Host::Address(address.into()),
        url::Host::Ipv6(address) => Host::Address(address.to_canonical()),
        url::Host::Domain(mut name) => {
            name.truncate(name.strip_suffix('.').map_or(name.len(), str::len));
            let label = |label: &str| {
                !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            };
            name.split('.').all(label).then_some(Host::Domain(name))?
        }
    };
    Some((host, port))
}

/// What a pattern asks for beside the host.
#[derive(Clone, Debug)]
struct Service {
    scheme: Option<String>,
    port: Option<u16>,
}

impl Service {
    fn admits(&self, destination: &Destination) -> Truth {
        let scheme = match (&self.scheme, &destination.scheme) {
            (Some(wanted), Some(given)) => Truth::from(wanted == given),
            (Some(_), None) => Truth::Unknown,
            (None, Some(given)) if web_port(given).is_none() => Truth::Unknown,
            (None, _) => Truth::True,
        };
        let port = self.port.map_or(Some(true), |wanted| Some(destination.effective_port()? == wanted));
        Truth::all([scheme, port.into()])
    }
}

#[derive(Clone, Debug, Default)]
pub struct HostPatterns {
    domains: HashMap<String, Vec<Service>>,
    /// By the domain whose subdomains match.
    subdomains: HashMap<String, Vec<Service>>,
    ranges: Vec<(IpNet, Service)>,
    schemes: HashSet<String>,
}

impl HostPatterns {
    pub fn add(&mut self, pattern: &str) -> Result<(), String> {
        self.try_add(pattern).ok_or_else(|| {
            format!(
                "{} is not a host pattern; write api.shop.test, *.shop.test, either with :port, \
                 an IP address or a CIDR range, with no path",
                quoted(pattern)
            )
        })
    }

    fn try_add(&mut self, pattern: &str) -> Option<()> {
        let (scheme, rest) = split_scheme(pattern)?;
        self.schemes.extend(scheme.clone());
        if let Ok(range) = rest.parse() {
            self.ranges.push((unmapped(range), Service { scheme, port: None }));
            return Some(());
        }
        let parent = rest.strip_prefix("*.");
        let (host, port) = parse_authority(parent.unwrap_or(rest))?;
        let service = Service { scheme, port };
        match (host, parent) {
            (Host::Domain(name), None) => self.domains.entry(name).or_default().push(service),
            (Host::Domain(name), Some(_)) => self.subdomains.entry(name).or_default().push(service),
            (Host::Address(address), None) => self.ranges.push((address.into(), service)),
            (Host::Address(_), Some(_)) => return None,
        }
        Some(())
    }

    pub fn contain(&self, text: &str) -> Truth {
        let Some(destination) = Destination::parse(text) else { return Truth::Unknown };
        if destination.scheme.as_ref().is_some_and(|it| web_port(it).is_none() && !self.schemes.contains(it)) {
            return Truth::Unknown;
        }
        let admits = |service: &Service| service.admits(&destination);
        match &destination.host {
            Host::Address(address) => {
                Truth::any(self.ranges.iter().filter(|(range, _)| range.contains(address)).map(|(_, it)| admits(it)))
            }
            Host::Domain(name) => {
                let parents = name.match_indices('.').filter_map(|(dot, _)| self.subdomains.get(name.get(dot + 1..)?));
                Truth::any(self.domains.get(name).into_iter().chain(parents).flatten().map(admits))
            }
        }
    }
}

/// Destinations such as `::ffff:10.0.0.1` are read as IPv4, so a range of them must be too.
fn unmapped(range: IpNet) -> IpNet {
    match (range, range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpNet::V6(_), IpAddr::V4(address), Some(prefix)) => Ipv4Net::new(address, prefix).map_or(range, IpNet::V4),
        _ => range,
    }
}
