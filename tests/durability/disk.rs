//! The data directory when things go wrong.

use std::{collections::BTreeSet, fs};

use serde_json::json;
use tonic::Code;

use crate::{
    support::{Launch, Server, assert_mentions, assert_refused, eventually},
    writes::{assert_in_force, assert_whole, write},
};

async fn stopped_with_one_write() -> Server {
    let mut server = Server::start();
    write(&server.admin(), 1).await.unwrap();
    server.stop().await;
    server
}

#[track_caller]
fn assert_start_refused(server: &mut Server, words: &[&str]) {
    assert_eq!(server.try_resume().unwrap_err().code(), Some(1));
    assert_mentions(&server.stderr(), words);
}

/// sled never syncs what it puts in `blobs/`.
#[tokio::test]
async fn large_values_never_spill_into_blobs() {
    let mut server = Server::start();
    let prompt = |size: usize| "0123456789".repeat(size / 10);
    for (index, size) in [16_000, 2_000_000, 70_000, 4_090, 300_000, 8_000].into_iter().cycle().take(18).enumerate() {
        let agents = json!([{"name": format!("a{}", index % 5), "system_prompt": prompt(size)}]);
        server.admin().apply(json!({"agents": agents})).await;
        assert_eq!(fs::read_dir(server.data_dir().join("store/blobs")).unwrap().count(), 0, "after {size} bytes");
    }
    let before = server.admin().ok("Export", json!({})).await;
    server.kill();
    server.resume();
    assert!(server.admin().ok("Export", json!({})).await == before, "a value that shrank keeps none of its old chunks");
}

#[tokio::test]
async fn a_half_written_snapshot_is_cleared_away() {
    let mut server = stopped_with_one_write().await;
    let leftover = server.file("data/store/snap.00000000FFFFFFFF.generating", "half");
    server.resume();
    assert_whole(&server.admin(), &[1].into()).await;
    assert!(!fs::exists(leftover).unwrap());
}

#[tokio::test]
async fn a_second_server_on_the_same_directory_is_refused() {
    let server = Server::start();
    crate::support::run(&mut server.command(), "").failed(1, &["in use by another Remit"]);
    write(&server.admin(), 1).await.unwrap();
    assert_in_force(&server.admin(), 1).await;
    assert_eq!(server.admin().verified().await["decisions"], 1);
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let mut server = stopped_with_one_write().await;
    server.edit_store("h", |head| head[..4].copy_from_slice(&999u32.to_be_bytes()));
    assert_start_refused(&mut server, &["format version 999", "upgrade"]);
}

#[tokio::test]
async fn a_lost_or_emptied_store_is_never_taken_for_a_new_one() {
    let mut server = stopped_with_one_write().await;
    let (key, db) = (server.admin_key(), server.data_dir().join("store/db"));
    fs::remove_file(&db).unwrap();
    assert_start_refused(&mut server, &["store"]);
    fs::write(&db, "").unwrap();
    assert_start_refused(&mut server, &["store"]);
    assert_eq!(server.admin_key(), key);
}

#[tokio::test]
async fn a_full_disk_stops_writes_but_not_decisions_and_loses_nothing() {
    let mut server = Launch { shell: Some("trap '' XFSZ; ulimit -f 2048".into()), ..Launch::default() }.start();
    let (api, mut acknowledged) = (server.admin(), BTreeSet::new());
    let mut number = 0;
    let failed = loop {
        match write(&api, number).await {
            Ok(_) => acknowledged.insert(number),
            failed => break failed,
        };
        number += 4;
        assert!(number < 4000, "the limit on file size was never met");
    };
    assert_refused(failed, Code::Unavailable, &["cannot write to the store", "File too large"]);
    assert_refused(write(&api, number + 1).await, Code::Unavailable, &["cannot write to the store"]);
    eventually("health says so", async || !server.is_serving("remit.v1.AdminService").await).await;
    assert!(server.is_serving("remit.v1.DecideService").await);
    assert_in_force(&api, *acknowledged.last().unwrap()).await;
    assert_eq!(api.code(&number.to_string(), &number.to_string(), json!({})).await, "AGENT_UNKNOWN");

    server.launch.shell = None;
    server.restart().await;
    write(&server.admin(), number + 1).await.unwrap();
    acknowledged.insert(number + 1);
    assert_whole(&server.admin(), &acknowledged).await;
}
