//! Who gets the requests of a route, or of an MCP server's host, once that is gone.
//!
//! At the mesh listener a claim on the serving workload hides all claims on the Host header, an MCP server's claim
//! hides routes, and a precise route hides a looser one. Taking a claim away uncovers what it hid.

use foldhash::HashMap;

use crate::{
    engine::Snapshot,
    model::{
        matching::route::{Route, WORKLOAD_PREFIX, host_spellings, path_segments},
        pb,
        text::same_but_for_case,
    },
};

/// The claims through which a request could be allowed, by host without its port, or by workload.
pub(crate) struct Hosts<'a> {
    snapshot: &'a Snapshot,
    /// Of the tools that are in use.
    routes: HashMap<String, Vec<OpenRoute<'a>>>,
    /// The names of MCP servers.
    servers: HashMap<String, Vec<String>>,
}

struct OpenRoute<'a> {
    tool: &'a str,
    stored: pb::HttpRoute,
    compiled: &'a Route,
}

impl<'a> Hosts<'a> {
    pub(crate) fn of(snapshot: &'a Snapshot) -> Self {
        let mut hosts = Self { snapshot, routes: HashMap::default(), servers: HashMap::default() };
        for tool in snapshot.tools() {
            if let Some(compiled) = tool.route.as_deref()
                && snapshot.authorized.count(tool.symbol) > 0
                && let Some(stored) = snapshot.records.get::<pb::Tool>(&tool.key).and_then(|it| it.route)
            {
                let routes = hosts.routes.entry(without_port(&stored.host)).or_default();
                routes.push(OpenRoute { tool: &tool.key, stored, compiled });
            }
        }
        for server in snapshot.records.all::<pb::McpServer>() {
            for host in &server.hosts {
                hosts.servers.entry(without_port(host)).or_default().push(server.name.clone());
            }
        }
        hosts
    }

    /// A tool or an MCP server that may now get requests which this route of `tool` took.
    pub(crate) fn heir_of_route(&self, tool: &str, gone: &pb::HttpRoute, compiled: &Route) -> Option<&str> {
        if is_workload(&gone.host) && self.snapshot.route_hosts.on(&gone.host).next().is_none() {
            return self.any_by_host_header();
        }
        let beside = self.routes.get(&without_port(&gone.host))?;
        let was_hidden = |it: &&OpenRoute<'_>| {
            it.tool != tool && it.compiled.precision() <= compiled.precision() && overlap(gone, &it.stored)
        };
        beside.iter().filter(was_hidden).map(|it| it.tool).min()
    }

    /// A tool or another MCP server that may now get the requests for this host of `server`.
    pub(crate) fn heir_of_host(&self, server: &str, gone: &str) -> Option<&str> {
        let host = without_port(gone);
        let tools = self.routes.get(&host).into_iter().flatten().map(|it| it.tool);
        let servers = self.servers.get(&host).into_iter().flatten().map(String::as_str).filter(|it| *it != server);
        let heir = tools.chain(servers).min();
        if is_workload(gone) { heir.or_else(|| self.any_by_host_header()) } else { heir }
    }

    /// The caller chooses the Host header, so a workload that nothing claims is open to any of these.
    fn any_by_host_header(&self) -> Option<&str> {
        let routes = self.routes.iter().filter(|(host, _)| !is_workload(host)).flat_map(|(_, routes)| routes);
        let servers = self.servers.iter().filter(|(host, _)| !is_workload(host)).flat_map(|(_, names)| names);
        routes.map(|it| it.tool).chain(servers.map(String::as_str)).min()
    }
}

fn is_workload(host: &str) -> bool {
    host.starts_with(WORKLOAD_PREFIX)
}

fn without_port(host: &str) -> String {
    host_spellings(host).last().unwrap_or_else(|| host.to_owned())
}

/// Whether one request to their host could be taken for both routes.
fn overlap(first: &pb::HttpRoute, second: &pb::HttpRoute) -> bool {
    let pb::HttpRoute { host: _, methods, path } = first;
    methods_overlap(methods, &second.methods) && paths_overlap(path, &second.path)
}

fn methods_overlap(first: &[String], second: &[String]) -> bool {
    // A HEAD is also taken for a GET.
    let is_read = |method: &str| method.eq_ignore_ascii_case("GET") || method.eq_ignore_ascii_case("HEAD");
    let are_alike = |a: &str, b: &str| a.eq_ignore_ascii_case(b) || (is_read(a) && is_read(b));
    first.is_empty() || second.is_empty() || first.iter().any(|a| second.iter().any(|b| are_alike(a, b)))
}

/// A request is held against a route without regard to letter case or a trailing slash.
fn paths_overlap(first: &str, second: &str) -> bool {
    let (Some(first), Some(second)) = (path_segments(first), path_segments(second)) else { return true };
    let [mut first, mut second] =
        [&first, &second].map(|path| path.iter().map(String::as_str).filter(|it| !it.is_empty()));
    let is_wildcard = |segment: &str| segment == "*" || segment.starts_with('{');
    loop {
        match (first.next(), second.next()) {
            (Some("**"), _) | (_, Some("**")) | (None, None) => return true,
            (Some(_), None) | (None, Some(_)) => return false,
            (Some(a), Some(b)) if is_wildcard(a) || is_wildcard(b) || same_but_for_case(a, b) => {}
            (Some(_), Some(_)) => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::paths_overlap;

    #[test]
    fn paths_overlap_if_one_request_fits_both() {
        for (first, second) in [("/admin/**", "/**"), ("/a/{id}", "/*/b"), ("/Admin/", "/admin"), ("/a", "/a/**")] {
            assert!(paths_overlap(first, second) && paths_overlap(second, first), "{first} {second}");
        }
        for (first, second) in [("/admin/**", "/public/**"), ("/a/*", "/a"), ("/a/*/c", "/a/b/d")] {
            assert!(!paths_overlap(first, second) && !paths_overlap(second, first), "{first} {second}");
        }
    }
}
