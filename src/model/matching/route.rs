//! The plain HTTP requests that stand for a tool.

use percent_encoding::percent_decode_str;

use crate::model::{Report, pb, text::quoted};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Rest,
    One,
    Literal(String),
}

#[derive(Clone, Debug)]
pub struct Route {
    methods: Vec<String>,
    segments: Vec<Segment>,
}

pub const WORKLOAD_PREFIX: &str = "spiffe://";

/// A Host header or a `hosts` entry, in the one spelling that they are compared in.
pub fn normal_host(host: &str) -> String {
    if host.contains("://") {
        host.to_owned()
    } else {
        host.to_ascii_lowercase().replace(".:", ":").trim_end_matches('.').to_owned()
    }
}

/// The entries that a Host header matches: itself, and itself without its port.
pub fn host_spellings(header: &str) -> impl Iterator<Item = String> {
    // A caller chooses this header, so it must never pass for a workload's id.
    let host = Some(normal_host(header)).filter(|host| !host.contains('/'));
    let bare = host.as_ref().and_then(|host| host.rsplit_once(':')).filter(|(_, port)| port.parse::<u16>().is_ok());
    let bare = bare.map(|(bare, _)| bare.to_owned());
    host.into_iter().chain(bare)
}

pub fn check_host(host: &str) -> Result<(), String> {
    let is_host =
        host.starts_with(WORKLOAD_PREFIX) || host.parse::<http::uri::Authority>().is_ok() && !host.contains(['*', '@']);
    is_host.then_some(()).ok_or_else(|| {
        format!("{} must be a host or host:port with no scheme or wildcard, or a SPIFFE id", quoted(host))
    })
}

/// A request's path as decoded segments. `None` if servers could disagree about where it leads.
pub fn path_segments(path: &str) -> Option<Vec<String>> {
    let segments: Vec<_> = path.strip_prefix('/')?.split('/').collect();
    let decoded = segments.iter().enumerate().map(|(index, segment)| {
        let text = percent_decode_str(segment).decode_utf8().ok()?;
        let is_odd = matches!(&*text, "." | "..")
            || (text.is_empty() && index + 1 < segments.len())
            || text.contains(|it: char| matches!(it, '/' | '\\' | ';' | '%' | '#' | '?') || it.is_control());
        (!is_odd).then(|| text.into_owned())
    });
    decoded.collect()
}

impl Route {
    pub fn parse(route: &pb::HttpRoute, report: &mut Report) -> Option<Self> {
        report.check("host", check_host(&route.host));
        let methods =
            report.each("methods", &route.methods, |method| match method.bytes().all(|it| it.is_ascii_alphabetic()) {
                true if !method.is_empty() => Ok(method.to_ascii_uppercase()),
                _ => Err(format!("{} is not an HTTP method", quoted(method))),
            });
        let segment = |text: String| match text.as_str() {
            "**" => Some(Segment::Rest),
            _ if text == "*" || (text.starts_with('{') && text.ends_with('}')) => Some(Segment::One),
            _ => (!text.contains(['*', '{', '}'])).then_some(Segment::Literal(text)),
        };
        let segments: Option<Vec<_>> = path_segments(&route.path).and_then(|it| it.into_iter().map(segment).collect());
        let segments = segments.filter(|it| !it.iter().rev().skip(1).any(|segment| *segment == Segment::Rest));
        let fault = || "must start with /, with {name} or * for a whole segment, and ** only at the end".to_owned();
        Some(Self { methods, segments: report.check("path", segments.ok_or_else(fault))? })
    }

    pub fn matches(&self, method: &str, path: &[String]) -> bool {
        self.takes(method) && fits(&self.segments, path, |a, b| a == b)
    }

    /// Whether a server that ignores letter case and a trailing slash would take the request for this route.
    pub fn resembles(&self, method: &str, path: &[String]) -> bool {
        let pattern = self.segments.strip_suffix(&[Segment::Literal(String::new())]).unwrap_or(&self.segments);
        let path = path.strip_suffix(&[String::new()]).unwrap_or(path);
        self.takes(&method.to_ascii_uppercase()) && fits(pattern, path, crate::model::text::same_but_for_case)
    }

    fn takes(&self, method: &str) -> bool {
        self.methods.is_empty() || self.methods.iter().any(|it| it == method)
    }

    /// Of two routes that match, the greater wins.
    pub fn precision(&self) -> (Vec<u8>, bool) {
        let rank = |segment: &Segment| match segment {
            Segment::Rest => 0,
            Segment::One => 1,
            Segment::Literal(_) => 2,
        };
        // The end of a pattern pins down more than a `**` in its place.
        (self.segments.iter().map(rank).chain([1]).collect(), !self.methods.is_empty())
    }
}

fn fits(pattern: &[Segment], path: &[String], same: fn(&str, &str) -> bool) -> bool {
    let (fixed, is_open) = pattern.strip_suffix(&[Segment::Rest]).map_or((pattern, false), |fixed| (fixed, true));
    (path.len() == fixed.len() || (is_open && path.len() > fixed.len()))
        && fixed.iter().zip(path).all(|(wanted, given)| match wanted {
            Segment::Literal(text) => same(text, given),
            _ => !given.is_empty(),
        })
}
