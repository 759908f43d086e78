//! A shadow rule that reads marks changes no answer, even when the marks cannot be read.

use remit::{Call, Settings, pb::Code};
use serde_json::{Value, json};

use crate::{
    desk::Desk,
    memory::compile,
    policy::{budget, call, in_session, policy, refund},
    support::Launch,
};

fn shadow() -> Value {
    let when = json!({"field": "session.marks", "operator": "contains", "value": "web"});
    json!({"id": "trial", "shadow": true, "when": when, "then": {"decision": "BLOCK"}})
}

#[test]
fn with_no_state() {
    let mut bundle = policy(&[]);
    bundle["rules"].as_array_mut().unwrap().push(shadow());
    let snapshot = compile(&bundle, Settings::default()).unwrap();
    let code =
        |tool| remit::decide(&snapshot, &Call { agent: "finance", tool, ..Call::default() }, remit::now()).answer.code;
    assert_eq!([code("lookup"), code("email")], [Code::Allowed, Code::Unavailable]);
}

#[tokio::test]
async fn while_the_ledger_fails() {
    let launch = Launch { shell: Some("trap '' XFSZ; ulimit -f 2048".into()), ..Launch::default() };
    let desk = Desk::on(launch.start(), &[budget(json!({}))]).await;
    desk.admin.ok("PutRule", json!({"rule": shadow()})).await;
    for number in 0.. {
        assert!(number < 90, "the ledger never failed");
        desk.decide(call("wire", json!({"number": number, "filling": "x".repeat(100_000)}))).await;
        let has_failed = desk.code(refund(1)).await == "UNAVAILABLE";
        assert_eq!(desk.code(in_session("lookup", "")).await, "ALLOWED");
        if has_failed {
            break;
        }
    }
}
