//! Each stated limit, at its edge and just past it, under a memory cap.

use serde_json::{Value, json};
use tonic::Code;

use crate::{
    capped,
    support::{Api, assert_mentions, assert_refused},
};

const MIB: usize = 1 << 20;

async fn with_one_tool(admin: &Api) {
    let rule = json!({"id": "r", "when": {"field": "arguments.a[any]", "operator": "eq", "value": 1, "optional": true}, "then": {"decision": "BLOCK"}});
    let agent = json!({"name": "bot", "capabilities": ["thing.do"], "tools": ["act"]});
    admin
        .apply(
            json!({"tools": [{"key": "act", "required_capability": "thing.do"}], "agents": [agent], "rules": [rule]}),
        )
        .await;
}

async fn decide(admin: &Api, arguments: String) -> Value {
    admin.ok("Decide", json!({"agent": "bot", "tool": "act", "arguments_json": arguments})).await
}

/// An object of exactly `size` bytes: `start`, as many of `each` as fit, and `end`.
fn filled(size: usize, start: &str, each: impl Fn(usize) -> String, end: &str) -> String {
    let mut text = start.to_owned();
    for piece in (0..).map(each) {
        if text.len() + piece.len() + end.len() > size {
            break;
        }
        text += &piece;
    }
    text += end;
    format!("{text}{}", " ".repeat(size - text.len()))
}

#[tokio::test]
async fn arguments_of_any_shape_may_be_4_mib() {
    let server = capped(&[]);
    let admin = server.admin();
    with_one_tool(&admin).await;
    let shapes: [&dyn Fn(usize) -> String; 4] = [
        &|size| filled(size, r#"{"text":""#, |_| "x".repeat(64), r#""}"#),
        &|size| filled(size, r#"{"a":["#, |_| "0,".into(), "0]}"),
        &|size| filled(size, "{", |key| format!(r#""{key:x}_":0,"#), r#""z":0}"#),
        &|size| filled(size, r#"{"b":["#, |_| r#""\n","#.into(), "0]}"),
    ];
    for shape in shapes {
        assert_eq!(decide(&admin, shape(4 * MIB)).await["code"], "ALLOWED");
        let refused = decide(&admin, shape(4 * MIB + 1)).await;
        assert_eq!(refused["code"], "INVALID_REQUEST");
        assert_mentions(refused["reason"].as_str().unwrap(), &["4194304"]);
    }
}

#[tokio::test]
async fn a_request_may_be_16_mib() {
    let server = capped(&[]);
    let ask = async |size| {
        server.admin().call("Decide", json!({"agent": "a", "tool": "t", "arguments_json": "x".repeat(size)})).await
    };
    assert_eq!(ask(16 * MIB - 16).await.unwrap()["code"], "INVALID_REQUEST");
    assert_refused(ask(16 * MIB).await, Code::OutOfRange, &["16777216"]);
}

#[tokio::test]
async fn arguments_may_be_64_deep() {
    let server = capped(&[]);
    let admin = server.admin();
    with_one_tool(&admin).await;
    let nested = |depth: usize| format!(r#"{{"b":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_eq!(decide(&admin, nested(64)).await["code"], "ALLOWED");
    for depth in [65, 1_000_000] {
        assert_mentions(decide(&admin, nested(depth)).await["reason"].as_str().unwrap(), &["limit of 64"]);
    }
}

#[tokio::test]
async fn what_is_written_has_its_limits() {
    let server = capped(&[]);
    let admin = server.admin();
    with_one_tool(&admin).await;
    let rule = |when: Value, reason: String| json!({"rule": {"id": "x", "when": when, "then": {"decision": "BLOCK", "reason": reason}}});
    let test = || json!({"field": "tool.key", "operator": "eq", "value": "act"});
    let nested =
        |depth| rule((1..depth).fold(test(), |inner, _| json!({"operator": "not", "children": [inner]})), "".into());
    let path =
        |steps| rule(json!({"field": format!("context{}", ".k".repeat(steps)), "operator": "exists"}), "".into());
    type OfSize<'a> = &'a dyn Fn(usize) -> Value;
    let cases: [(&str, usize, OfSize<'_>); 5] = [
        ("PutRule", 32, &nested),
        ("PutRule", 128, &path),
        ("PutRule", 4096, &|size| rule(test(), "x".repeat(size))),
        ("CreateAgent", 256, &|size| json!({"agent": {"name": "x".repeat(size)}})),
        ("Handshake", 5000, &|count| json!({"agent": "bot", "declared_tools": vec!["act"; count]})),
    ];
    for (method, limit, request) in cases {
        admin.ok(method, request(limit)).await;
        assert_refused(admin.call(method, request(limit + 1)).await, Code::InvalidArgument, &[&limit.to_string()]);
    }
}

#[tokio::test]
async fn a_chain_may_have_16_links() {
    let server = capped(&[]);
    let admin = server.admin();
    with_one_tool(&admin).await;
    let link = |parent: &Value| {
        let (from, source) =
            if parent.is_null() { ("delegator_person", &json!("the owner")) } else { ("parent_id", parent) };
        json!({"delegation": {"delegate": "bot", from: source, "capabilities": ["thing.do"], "expires_at": "2999-01-01T00:00:00Z"}})
    };
    let mut last = Value::Null;
    for _ in 0..16 {
        last = admin.ok("CreateDelegation", link(&last)).await["id"].take();
    }
    assert_eq!(
        admin.ok("Decide", json!({"agent": "bot", "tool": "act", "delegation_id": last})).await["code"],
        "ALLOWED"
    );
    assert_refused(admin.call("CreateDelegation", link(&last)).await, Code::FailedPrecondition, &["16"]);
}

#[tokio::test]
async fn a_bundle_may_be_as_large_as_its_setting() {
    let server = capped(&["--max-bundle-size", "1MiB"]);
    let bundle = |size| format!(r#"{{"agents": [{{"name": "a", "system_prompt": "{}"}}]}}"#, "x".repeat(size));
    let apply =
        |size, flags: &[&str]| server.cli(&[&["apply", &server.file("bundle.json", bundle(size))], flags].concat());
    assert_mentions(&apply(MIB - 100, &["--max-bundle-size", "1MiB"]).stdout, &["1 created"]);
    assert_mentions(&apply(MIB, &["--max-bundle-size", "1MiB"]).stderr, &["limit", "1.0 MiB"]);
    assert_mentions(&apply(MIB, &[]).stderr, &["limit", "1048576"]);
}

#[test]
fn a_bundle_over_256_mib_is_refused_unread() {
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    file.as_file().set_len((256 << 20) + 1).unwrap();
    let error = remit::BundleFiles::read(file.path(), remit::MAX_BUNDLE_BYTES).err().unwrap();
    assert_mentions(&error.to_string(), &["256.0 MiB"]);
}
