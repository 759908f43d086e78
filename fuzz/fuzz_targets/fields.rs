//! The short texts of a rule or a tool. The first line is a pattern, and the rest is held against it.

#![no_main]

use std::path::{Component, PathBuf};

use remit::{
    internals::model::{Destination, Field, Folders, Host, HostPatterns, Path, Report, Route, Truth, route},
    pb,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (pattern, subject) = text.split_once('\n').unwrap_or((text, text));
    field(text);
    destination(subject);
    hosts(pattern, subject);
    folders(pattern, subject);
    routes(pattern, subject);
});

fn field(text: &str) {
    match Field::parse(text) {
        Ok(field) => assert_eq!(Field::parse(&field.to_string()), Ok(field)),
        Err(fault) => assert!(!fault.contains(char::is_control), "{fault:?}"),
    }
    if let Ok(path) = Path::parse(text) {
        assert_eq!(Path::parse_steps(&path.to_string()), Ok(path));
    }
}

fn destination(text: &str) {
    let Some(destination) = Destination::parse(text) else { return };
    let written = destination.to_string();
    assert_eq!(Destination::parse(&written).as_ref(), Some(&destination));

    let mut itself = HostPatterns::default();
    itself.add(&written).unwrap();
    assert_eq!(itself.contain(text), Truth::True);

    // A client that follows the WHATWG standard must go to the same host.
    let web = url::Url::parse(text).ok().filter(|url| text.contains("://") && matches!(url.scheme(), "http" | "https"));
    let host = match web.as_ref().and_then(url::Url::host) {
        Some(url::Host::Domain(name)) => Host::Domain(name.strip_suffix('.').unwrap_or(name).into()),
        Some(url::Host::Ipv4(address)) => Host::Address(address.into()),
        Some(url::Host::Ipv6(address)) => Host::Address(address.to_canonical()),
        None => return,
    };
    assert_eq!(destination.host, host);
}

/// The log keeps a destination as it is displayed, and a replay must get the same answer from that.
fn hosts(pattern: &str, subject: &str) {
    let mut patterns = HostPatterns::default();
    if patterns.add(pattern).is_ok() {
        let logged = Destination::parse(subject).map_or(Truth::Unknown, |it| patterns.contain(&it.to_string()));
        assert_eq!(patterns.contain(subject), logged);
    }
}

fn folders(folder: &str, path: &str) {
    let Ok(folders) = Folders::new([folder].into_iter()) else { return };
    assert_eq!(folders.contain(folder), Truth::True);
    let is_within = folders.contain(path);
    if is_within != Truth::Unknown {
        assert_eq!(is_within == Truth::True, resolved(path).starts_with(resolved(folder)));
    }
}

fn resolved(path: &str) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in std::path::Path::new(path).components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
    }
    resolved
}

fn routes(pattern: &str, path: &str) {
    let route = pb::HttpRoute { host: "shop.test".into(), methods: Vec::new(), path: pattern.into() };
    let Some(route) = Route::parse(&route, &mut Report::default()) else { return };
    assert!(route.matches("GET", &route::path_segments(pattern).unwrap()));
    let Some(segments) = route::path_segments(path) else { return };
    assert_eq!(route::path_segments(&format!("/{}", segments.join("/"))).as_ref(), Some(&segments));
    assert!(!route.matches("GET", &segments) || route.resembles("get", &segments));
}
