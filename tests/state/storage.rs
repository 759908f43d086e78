//! The ledger in a backup, and on a failing disk.

use serde_json::json;
use tonic::Code;

use crate::{
    desk::Desk,
    policy::{budget, call, in_session, refund, wire},
    support::{Launch, assert_refused, remit, run},
};

#[tokio::test]
async fn a_backup_holds_usage_approvals_and_marks() {
    let mut desk = Desk::open(&[budget(json!({}))]).await;
    let pending = desk.pending(wire(1)).await;
    desk.approved(wire(2)).await;
    desk.approved(wire(3)).await;
    assert_eq!([desk.code(wire(3)).await, desk.code(refund(70)).await], ["ALLOWED"; 2]);
    desk.browse("").await;
    let (file, copy) = (desk.server.file("backup", ""), Launch::default().prepare());
    desk.server.cli(&["backup", &file]).ok();
    run(remit(&["restore", &file, "--data-dir"]).arg(copy.data_dir()), "").ok();
    desk.server = copy;
    desk.resume();

    assert_eq!(desk.pending(wire(1)).await, pending);
    assert_eq!([desk.code(wire(2)).await, desk.code(wire(3)).await], ["ALLOWED", "APPROVAL_REQUIRED"]);
    assert_eq!(desk.used("budget").await, ["70"]);
    assert!(desk.is_marked("").await);
}

#[tokio::test]
async fn a_full_disk_stops_only_the_calls_that_need_the_ledger() {
    let launch = Launch { shell: Some("trap '' XFSZ; ulimit -f 2048".into()), ..Launch::default() };
    let mut desk = Desk::on(launch.start(), &[budget(json!({}))]).await;
    let id = desk.pending(wire(1)).await;
    let mut allowed = 0;
    loop {
        desk.decide(call("wire", json!({"number": allowed, "filling": "x".repeat(100_000)}))).await;
        match &*desk.code(refund(1)).await {
            "ALLOWED" => allowed += 1,
            code => break assert_eq!(code, "UNAVAILABLE"),
        }
    }
    for request in [refund(1), wire(1), in_session("browse", ""), in_session("email", "")] {
        assert_eq!(desk.code(request.clone()).await, "UNAVAILABLE", "{request}");
    }
    assert_eq!(desk.code(in_session("lookup", "")).await, "ALLOWED");
    assert_refused(desk.admin.call("Approve", json!({"id": id})).await, Code::Unavailable, &[]);

    desk.server.launch.shell = None;
    desk.crash();
    assert!(allowed > 0);
    assert_eq!(desk.code(refund(101 - allowed)).await, "LIMIT_EXCEEDED");
    assert_eq!(desk.code(refund(99 - allowed)).await, "ALLOWED");
}
