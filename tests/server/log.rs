//! The decision log.

use std::{collections::BTreeSet, fs, path::PathBuf};

use remit::pb::Code;
use serde_json::json;

use crate::support::{Server, assert_has, assert_mentions, column, eventually, shop};

fn segments(server: &Server) -> Vec<PathBuf> {
    let entries = fs::read_dir(server.data_dir().join("decisions")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect::<BTreeSet<_>>().into_iter().collect()
}

async fn with_small_log() -> Server {
    let server = Server::with_flags(&["--decision-log-size", "256KiB"]);
    server.admin().apply(shop::bundle()).await;
    server
}

#[tokio::test]
async fn every_decision_before_sigterm_has_its_record() {
    let mut server = Server::with_bundle(shop::bundle()).await;
    let replies = server.admin().stream().await.unwrap().repeat(&shop::refund(1), 5000).await;
    server.restart().await;
    let logged = column(&server.admin().all("ListDecisions", json!({"page_size": 1000})).await, "decision_id");
    let logged: BTreeSet<_> = logged.iter().map(|id| id.as_str().unwrap()).collect();
    assert_eq!(logged.len(), 5000);
    assert!(replies.iter().all(|reply| logged.contains(&*reply.decision_id)));
    assert_eq!(server.admin().verified().await["decisions"], 5000);
}

#[tokio::test]
async fn a_record_holds_only_the_arguments_that_its_tool_names() {
    let server = Server::with_bundle(shop::bundle()).await;
    let api = server.admin();
    api.code("finance", "refund", json!({"amount": 900, "card": "private-card"})).await;
    api.code("finance", "refund", json!({"amount": 1})).await;
    api.code("finance", "lookup", json!({"card": "private-card"})).await;
    let blocked = api.all("ListDecisions", json!({"code": "POLICY_BLOCKED"})).await;
    assert_eq!(column(&blocked, "arguments"), [json!({"amount": "900"})]);
    assert_has(&blocked[0], json!({"agent": "finance", "tool": "refund", "rule_id": "cap", "decision": "BLOCK"}));
    assert_eq!(column(&api.all("ListDecisions", json!({"tool": "lookup"})).await, "code"), ["TOOL_NOT_AUTHORIZED"]);
    let stored = fs::read(&segments(&server)[0]).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("private-card"));
}

#[tokio::test]
async fn what_retention_leaves_still_verifies() {
    let server = with_small_log().await;
    server.admin().stream().await.unwrap().repeat(&shop::refund(1), 5000).await;
    let kept = server.admin().verified().await["decisions"].as_u64().unwrap();
    assert!((500..5000).contains(&kept), "{kept} records were kept");
    // The newest segment may run one block past its share.
    let size: u64 = segments(&server).iter().map(|path| fs::metadata(path).unwrap().len()).sum();
    assert!(size <= (256 + 64) << 10, "{size} bytes were kept");
}

#[tokio::test]
async fn an_edited_record_is_named() {
    let server = Server::with_bundle(shop::bundle()).await;
    let replies = server.admin().stream().await.unwrap().repeat(&shop::refund(1), 10).await;
    server.admin().verified().await;
    let (path, id) = (&segments(&server)[0], replies[6].decision_id.as_bytes());
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(id.len()).position(|window| window == id).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
    assert_mentions(&server.admin().ok("VerifyAudit", json!({})).await["faults"].to_string(), &["record 7 "]);
}

#[tokio::test]
async fn decisions_are_unavailable_only_while_the_log_cannot_be_written() {
    let server = with_small_log().await;
    let (dir, away) = (server.data_dir().join("decisions"), server.data_dir().join("away"));
    let mut stream = server.admin().stream().await.unwrap();
    // The open segment takes records until it is full. Then no new one can be made.
    fs::rename(&dir, &away).unwrap();
    let mut replies = stream.repeat(&shop::refund(1), 600).await;
    eventually("health says so", async || !server.is_serving("remit.v1.DecideService").await).await;
    assert_has(&stream.ask(&shop::refund(1)).await, json!({"decision": "BLOCK", "code": "UNAVAILABLE"}));

    let reserve = dir.with_extension("reserve");
    assert!(!reserve.exists(), "its room goes to the records that wait");

    fs::rename(&away, &dir).unwrap();
    eventually("health recovers", async || server.is_serving("").await).await;
    assert!(fs::metadata(reserve).unwrap().len() > 0);
    replies.extend(stream.repeat(&shop::refund(1), 1).await);
    assert_eq!(replies[600].code(), Code::Allowed);
    server.admin().verified().await;
    let logged = column(&server.admin().all("ListDecisions", json!({"code": "ALLOWED"})).await, "decision_id");
    assert_eq!(logged.len(), replies.iter().filter(|reply| reply.code() == Code::Allowed).count());
}

#[tokio::test]
async fn a_stop_while_the_log_cannot_be_written_says_what_is_lost() {
    let mut server = with_small_log().await;
    let mut stream = server.admin().stream().await.unwrap();
    fs::rename(server.data_dir().join("decisions"), server.data_dir().join("away")).unwrap();
    stream.repeat(&shop::refund(1), 600).await;
    eventually("health says so", async || !server.is_serving("remit.v1.DecideService").await).await;
    server.signal("TERM");
    assert!(!server.exited().await.success());
    assert!(server.stderr().contains("decisions are lost"), "{}", server.stderr());
}
