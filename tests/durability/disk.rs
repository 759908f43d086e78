//! The data directory when things go wrong.

use std::fs;

use remit::internals::storage::{Commit, SledStore, Store};
use serde_json::json;

use crate::{
    support::{Launch, Server, assert_mentions},
    tree::Tree,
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
async fn a_store_of_format_1_is_marked_as_format_2_by_its_first_commit() {
    let server = Launch::default().prepare();
    Tree::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hardening/v1/data").as_ref()).write(&server.data_dir());
    let dir = server.data_dir().join("store");
    let assert_format = |format: u32| server.edit_store("h", |head| assert_eq!(head[..4], format.to_be_bytes()));
    drop(SledStore::open(&dir).unwrap());
    assert_format(1);
    let store = SledStore::open(&dir).unwrap();
    let before = store.load().unwrap();
    store.write(before.head, &mut |_| Ok(Some(Commit::staying_at(before.head)))).unwrap();
    drop(store);
    assert_format(2);
    assert!(SledStore::open(&dir).unwrap().load().unwrap().records == before.records);
}
