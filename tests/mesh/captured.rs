//! The `CheckRequest`s in `captured/`, which Envoy 1.40.2 sent for official MCP clients and for raw requests.

use std::{collections::BTreeSet, fs, path::Path};

use prost_reflect::{DeserializeOptions, DynamicMessage};
use remit::internals::{listeners::envoy::CheckRequest, model::schema};
use serde_json::json;

use crate::{
    policy::FINANCE,
    proxy::{Check, Form, Proxy},
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mesh/captured");

const ALLOWED: [&str; 14] = [
    "py2-base64-mcp-name",
    "py2-mrtr-retry",
    "py2-mtls-spiffe-tools-call",
    "py2-server-discover",
    "py2-tools-list-2026",
    "raw-body-as-string",
    "raw-header-map",
    "raw-mtls-peer-certificate",
    "raw-repeated-headers",
    "ts1-delete-session",
    "ts1-get-sse",
    "ts1-initialize",
    "ts1-notification-initialized",
    "ts2-server-discover-string-id",
];

/// Each file's form of denial, its code, and a part of its reason.
fn denied() -> Vec<(&'static str, Form, &'static str, &'static str)> {
    let (result, unreadable) = (|id: u8| Form::ToolResult(id.into()), || Form::Unanswerable(403));
    let (invalid, unauthorized) = ("INVALID_REQUEST", "TOOL_NOT_AUTHORIZED");
    vec![
        ("py1-old-sse-tools-call", result(1), invalid, "HTTP+SSE"),
        ("py1-tools-call-2025", result(1), unauthorized, "not authorized"),
        ("py2-resources-read", Form::RpcError(2.into()), "TOOL_UNKNOWN", "mcp_py/resources"),
        ("py2-subscriptions-listen", Form::RpcError("listen-1".into()), "TOOL_UNKNOWN", "mcp_py/resources"),
        ("py2-tools-call-2026", result(2), unauthorized, "not authorized"),
        ("raw-batch", unreadable(), invalid, "batch"),
        ("raw-bom", unreadable(), invalid, "byte order mark"),
        ("raw-duplicate-key", result(1), invalid, "name"),
        ("raw-gzip", unreadable(), invalid, "compressed"),
        ("raw-gzip-as-string", unreadable(), invalid, "compressed"),
        ("raw-header-mismatch-2025", result(1), invalid, "Mcp-Name"),
        ("raw-header-mismatch-2026", result(1), invalid, "Mcp-Name"),
        ("raw-invalid-utf8-as-string", result(1), invalid, "pack_as_bytes"),
        ("raw-jsonrpc-response", Form::Unanswerable(202), "TOOL_UNKNOWN", "mcp_py/roots"),
        ("raw-mtls-cn-only", result(1), "AGENT_UNKNOWN", "CN=cnonly"),
        ("raw-no-body-configured", unreadable(), invalid, "with_request_body"),
        ("raw-partial-body", unreadable(), invalid, "max_request_bytes"),
        ("raw-truncated-but-partial-false", unreadable(), invalid, "max_request_bytes"),
        ("raw-utf16", unreadable(), invalid, "UTF-8"),
        ("ts1-tools-call-2025", result(1), unauthorized, "not authorized"),
        ("ts2-tools-call-2026-id-zero", result(0), unauthorized, "not authorized"),
    ]
}

fn load(name: &str) -> Check {
    eprintln!("checking {name}");
    let text = fs::read_to_string(Path::new(FOLDER).join(name).with_extension("json")).unwrap();
    let (mut json, options) =
        (serde_json::Deserializer::from_str(&text), DeserializeOptions::new().deny_unknown_fields(false));
    let message = DynamicMessage::deserialize_with_options(schema::descriptor::<CheckRequest>(), &mut json, &options);
    Check(message.unwrap().transcode_to::<CheckRequest>().unwrap().attributes.unwrap())
}

/// Most were captured in plaintext, and would all stop at the same stage.
fn identified(check: Check) -> Check {
    if check.0.source.as_ref().is_some_and(|it| !it.principal.is_empty()) { check } else { check.by(FINANCE) }
}

#[test]
fn every_file_has_an_expectation() {
    let files = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let expected = ALLOWED.into_iter().chain(denied().into_iter().map(|(name, ..)| name));
    assert_eq!(files.collect::<BTreeSet<_>>(), expected.map(|name| format!("{name}.json")).collect());
}

#[tokio::test]
async fn each_gets_its_verdict_in_its_form() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    admin.ok("UpdateMcpServer", json!({"id": "py", "mcp_server": {"hosts": ["127.0.0.1"]}})).await;
    for name in ALLOWED {
        assert_eq!(proxy.check(identified(load(name))).await.allowed()["x-remit-agent"], "finance");
    }
    for (name, form, code, reason) in denied() {
        proxy.check(identified(load(name))).await.denied(form, code, reason);
    }
}
