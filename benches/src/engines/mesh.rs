//! The workload as Envoy's `CheckRequest`s, with the headers and body that an official MCP client sends.

use std::collections::HashMap;

use anyhow::Result;
use prost::Message;
use remit::{
    internals::listeners::envoy::{self as pb, AttributeContext, CheckRequest, HttpRequest, Peer, RpcStatus},
    pb::Code,
};
use serde_json::json;

use super::remit::Remit;
use crate::{
    load::Load,
    workload::{Request, Workload, mcp},
};

const CHECK: &str = "/envoy.service.auth.v3.Authorization/Check";
const VERSION: &str = "2026-07-28";

pub fn checks(remit: &Remit<'_>, workload: &Workload) -> Result<Load> {
    let tools = &workload.bundle.tools;
    let servers: HashMap<_, _> = tools.iter().map(|tool| (&tool.key, &tool.required_capability)).collect();
    let server_of = |tool| servers.get(tool).copied().unwrap_or(&tools[0].required_capability);
    let cases = workload.cases().enumerate().map(|(id, (it, code))| (check(id, it, server_of(&it.tool)), code));
    remit.calls("mesh", CHECK, cases, agrees)
}

fn check(id: usize, request: &Request, server: &str) -> CheckRequest {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": VERSION,
        "io.modelcontextprotocol/clientInfo": {"name": "mcp", "version": "0.1.0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": request.tool, "arguments": mcp::arguments(request), "_meta": meta});
    let body = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string();
    let host = format!("{server}.tools.test");
    let headers = [
        (":authority", &*host),
        (":method", "POST"),
        (":path", "/mcp"),
        (":scheme", "https"),
        ("accept", "application/json, text/event-stream"),
        ("accept-encoding", "gzip, deflate"),
        ("content-length", &body.len().to_string()),
        ("content-type", "application/json"),
        ("mcp-method", "tools/call"),
        ("mcp-name", &request.tool),
        ("mcp-protocol-version", VERSION),
        ("user-agent", "python-httpx2/2.18.4"),
        ("x-envoy-auth-partial-body", "false"),
        ("x-forwarded-proto", "https"),
        ("x-request-id", &format!("aeb31866-d4c8-4d85-8e67-{id:012}")),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let http = HttpRequest {
        method: "POST".into(),
        headers: headers.into(),
        path: "/mcp".into(),
        host,
        size: body.len() as i64,
        raw_body: body.into(),
        ..Default::default()
    };
    let attributes = AttributeContext {
        source: Some(Peer { principal: mcp::identity(&request.agent) }),
        destination: Some(Peer { principal: format!("spiffe://cluster.local/ns/tools/sa/{server}") }),
        request: Some(pb::Request { http: Some(http) }),
        context_extensions: [("mcp_server".into(), server.into())].into(),
    };
    CheckRequest { attributes: Some(attributes) }
}

/// A `CheckResponse` without what is meant for the client.
#[derive(Message)]
struct Outcome {
    #[prost(message, optional, tag = "1")]
    status: Option<RpcStatus>,
}

fn agrees(reply: &[u8], expected: Code) -> bool {
    Outcome::decode(reply).ok().and_then(|outcome| outcome.status).is_some_and(|status| match expected {
        Code::Allowed => status.code == 0,
        refusal => status.code != 0 && status.message == refusal.as_str_name(),
    })
}
