//! Envoy's ext_authz hook, and what operators watch: metrics, readiness and traces.

#[path = "../support/mod.rs"]
mod support;

#[path = "../authority/fixtures.rs"]
#[allow(dead_code, reason = "shared with another suite")]
mod fixtures;
#[path = "../authority/http.rs"]
#[allow(dead_code, reason = "shared with another suite")]
mod http;
mod policy;
mod proxy;

mod admission;
mod captured;
mod identity;
#[path = "../interop/envoy/mod.rs"]
mod interop;
mod mcp;
mod monitoring;
mod plain;
