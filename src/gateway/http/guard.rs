//! Keeps web pages out. Any page can make a browser send to a local port, or rebind its own name to one, and a
//! gateway may run without tokens.

use http::{
    HeaderMap,
    header::{HOST, ORIGIN},
    uri::Authority,
};

use crate::transport::address::is_loopback_host;

pub(crate) struct Guard {
    /// The names, beside loopback's, that clients may know the gateway by.
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
}

impl Guard {
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let is_listed = |list: &[String], text: &str| list.iter().any(|it| it.eq_ignore_ascii_case(text));
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_ours = |it: Authority| {
            is_loopback_host(it.host()) || is_listed(&self.hosts, it.host()) || is_listed(&self.hosts, it.as_str())
        };
        if !host.is_some_and(is_ours) {
            Err("The Host header is not one of the gateway's names; see --allow-host.")
        } else if !headers.get_all(ORIGIN).iter().all(|it| it.to_str().is_ok_and(|it| is_listed(&self.origins, it))) {
            Err("Requests from this Origin are not accepted; see --allow-origin.")
        } else {
            Ok(())
        }
    }
}
