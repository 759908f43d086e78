//! Power cuts and failed syncs, on a disk that keeps nothing that was not synced.

mod disk;

use std::fs;

use serde_json::json;
use tonic::Code;

use self::disk::Disk;
use crate::{
    support::{Api, Launch, Server, assert_refused, column, eventually, remit, run},
    writes::{assert_in_force, assert_whole, charge, set_budget, used, write},
};

/// The witnesses are not synced, so they may be anywhere from old to exact. This makes them exact.
fn copy_witnesses(from: &Server, to: &Server) {
    for name in ["witness.store", "witness.ledger"] {
        fs::copy(from.data_dir().join(name), to.data_dir().join(name)).unwrap();
    }
}

async fn decisions_after_power_cut(disk: &Disk, server: &Server) -> u64 {
    let mut copy = disk.after_power_cut(server);
    copy.resume();
    copy.admin().verified().await["decisions"].as_u64().unwrap()
}

/// Whether a first start, a write, a charge and its record outlive a power cut, without the syncs that match `ignored`.
async fn outlives_a_power_cut_without(ignored: &str) -> bool {
    let disk = Disk::new();
    disk.ignore(ignored);
    let mut server = disk.launch().start();
    write(&server.admin(), 1).await.unwrap();
    set_budget(&server.admin()).await;
    assert_eq!(charge(&server.admin()).await, "ALLOWED");
    eventually("the log is synced", async || disk.syncs().iter().any(|path| path.ends_with(".log"))).await;
    server.kill();

    let mut copy = disk.after_power_cut(&server);
    if copy.try_resume().is_err() {
        return false;
    }
    let api = Api::new(copy.grpc(), &server.admin_key());
    let Ok(verified) = api.call("VerifyAudit", json!({})).await else { return false };
    let has_key = fs::read_to_string(copy.data_dir().join("admin.key")).is_ok_and(|it| it.trim() == api.secret);
    has_key && verified["ok"] == true && verified["decisions"] == 1 && used(&api).await == ["1"]
}

#[tokio::test]
async fn what_was_acknowledged_outlives_a_power_cut() {
    assert!(outlives_a_power_cut_without("").await);
}

/// So the test above fails if any of them is taken out.
#[tokio::test]
async fn and_does_not_without_any_one_kind_of_sync() {
    let data = ["*/store/db", "*/ledger/db", "*.log", "*/data/.tmp??????"];
    let folders = ["*/data", "*/data/store", "*/data/ledger", "*/data/decisions"];
    for ignored in data.into_iter().chain(folders) {
        assert!(!outlives_a_power_cut_without(ignored).await, "{ignored}");
    }
}

#[tokio::test]
async fn a_segment_that_has_no_record_yet_outlives_a_power_cut() {
    let disk = Disk::new();
    let mut server = disk.launch().start();
    server.kill();
    assert_eq!(decisions_after_power_cut(&disk, &server).await, 0);
}

#[tokio::test]
async fn a_commit_takes_one_sync_and_its_witness_is_never_ahead_of_it() {
    let disk = Disk::new();
    let server = disk.launch().start();
    write(&server.admin(), 1).await.unwrap();
    let before = disk.syncs().len();
    write(&server.admin(), 2).await.unwrap();
    assert_eq!(disk.syncs()[before..], [server.data_dir().canonicalize().unwrap().join("store/db").to_str().unwrap()]);

    disk.fail("*/store/db");
    assert_refused(write(&server.admin(), 3).await, Code::Unavailable, &["Input/output error"]);
    server.freeze().await;
    let mut copy = disk.after_power_cut(&server);
    copy_witnesses(&server, &copy);
    copy.resume();
    assert_whole(&copy.admin(), &[1, 2].into()).await;
}

#[tokio::test]
async fn what_a_failed_sync_of_the_store_lost_is_written_again_before_more_is_built_on_it() {
    let disk = Disk::new();
    let mut server = disk.launch().start();
    write(&server.admin(), 1).await.unwrap();
    disk.fail("*/store/db");
    write(&server.admin(), 2).await.unwrap_err();
    disk.fail("");
    eventually("it recovers", async || write(&server.admin(), 3).await.is_ok()).await;
    // The commit that was reported as failed is there after all, and memory agrees with the disk.
    assert_in_force(&server.admin(), 2).await;
    server.kill();
    let mut copy = disk.after_power_cut(&server);
    copy_witnesses(&server, &copy);
    copy.resume();
    assert_whole(&copy.admin(), &[1, 2, 3].into()).await;
}

#[tokio::test]
async fn the_end_of_the_log_that_a_kill_left_is_synced_before_the_chain_goes_on() {
    let disk = Disk::new();
    disk.ignore("*.log");
    let mut server = disk.launch().start();
    write(&server.admin(), 1).await.unwrap();
    assert_in_force(&server.admin(), 1).await;
    server.admin().verified().await;
    server.kill();
    disk.ignore("");
    server.resume();
    assert_in_force(&server.admin(), 1).await;
    server.stop().await;
    assert_eq!(decisions_after_power_cut(&disk, &server).await, 2);
}

#[tokio::test]
async fn a_full_segment_is_synced_before_the_next_begins() {
    let disk = Disk::new();
    let mut server = disk.launch().flags(&["--decision-log-size", "256KiB"]).start();
    write(&server.admin(), 1).await.unwrap();
    // A segment ends only between blocks, and on a busy machine one block may take all that has been decided.
    let mut decided = 0;
    while fs::read_dir(server.data_dir().join("decisions")).unwrap().count() < 2 {
        server.admin().stream().await.unwrap().repeat(&json!({"agent": "1", "tool": "1"}), 50).await;
        decided += 50;
        assert!(decided < 2000, "the segment never filled");
        tokio::time::sleep(std::time::Duration::from_millis(30)).await;
    }
    server.stop().await;
    assert_eq!(decisions_after_power_cut(&disk, &server).await, decided);
}

#[tokio::test]
async fn a_failed_sync_of_the_log_is_not_retried_and_trusted() {
    let disk = Disk::new();
    let mut server = disk.launch().start();
    write(&server.admin(), 1).await.unwrap();
    disk.fail("*/decisions/*");
    assert_in_force(&server.admin(), 1).await;
    eventually("health says so", async || !server.is_serving("").await).await;
    disk.fail("");
    eventually("it recovers", async || server.is_serving("").await).await;
    assert_in_force(&server.admin(), 1).await;
    server.stop().await;
    assert_eq!(decisions_after_power_cut(&disk, &server).await, 2);
}

#[tokio::test]
async fn a_backup_a_restore_and_an_accepted_loss_outlive_a_power_cut() {
    let (disk, source, target) = (Disk::new(), Server::start(), Launch::default().prepare());
    write(&source.admin(), 1).await.unwrap();
    assert_in_force(&source.admin(), 1).await;
    let backup = target.data_dir().with_file_name("backup");
    run(source.cli_command(&["backup"]).arg(&backup).envs(disk.env()), "").ok();
    let kept = disk.after_power_cut(&target);
    assert!(fs::read(kept.data_dir().with_file_name("backup")).unwrap() == fs::read(&backup).unwrap());

    let after_power_cut = || {
        let mut copy = disk.after_power_cut(&target);
        copy.resume();
        let api = Api::new(copy.grpc(), &source.admin_key());
        (copy, api)
    };
    run(remit(&["restore"]).arg(&backup).arg("--data-dir").arg(target.data_dir()).envs(disk.env()), "").ok();
    let (_copy, api) = after_power_cut();
    assert_whole(&api, &[1].into()).await;
    assert_eq!(api.verified().await["decisions"], 1);

    fs::rename(target.data_dir().join("ledger"), target.data_dir().with_file_name("gone")).unwrap();
    run(remit(&["accept-loss", "--data-dir"]).arg(target.data_dir()).envs(disk.env()), "").ok();
    let (copy, api) = after_power_cut();
    assert_eq!(column(&api.all("ListAuditEvents", json!({"action": "store.accept_loss"})).await, "target"), ["ledger"]);
    assert!(fs::read_dir(copy.data_dir()).unwrap().any(|it| it.unwrap().path().to_string_lossy().contains("damaged")));
}
