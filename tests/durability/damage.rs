//! A server on a data directory that has gone back, and `remit accept-loss`.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    support::{Api, Launch, Run, Server, assert_mentions, column, remit, run},
    tree::Tree,
    writes::{assert_whole, charge, set_budget, used, write},
};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hardening/v1/data");

struct Stopped {
    server: Server,
    /// The directory after the first write and the first charge.
    earlier: Tree,
    /// After a second of each, and a kill.
    latest: Tree,
}

async fn stopped() -> Stopped {
    let mut server = Server::start();
    write(&server.admin(), 1).await.unwrap();
    assert_eq!(server.admin().code("1", "1", json!({})).await, "ALLOWED");
    set_budget(&server.admin()).await;
    assert_eq!(charge(&server.admin()).await, "ALLOWED");
    server.stop().await;
    let earlier = Tree::read(&server.data_dir());
    server.resume();
    write(&server.admin(), 2_222_222).await.unwrap();
    assert_eq!(charge(&server.admin()).await, "ALLOWED");
    server.kill();
    Stopped { latest: Tree::read(&server.data_dir()), server, earlier }
}

#[track_caller]
fn assert_refused_unharmed(server: &mut Server, files: &Tree, cause: &str) {
    files.write(&server.data_dir());
    assert_eq!(server.try_resume().expect_err(cause).code(), Some(1));
    assert_mentions(&server.stderr(), &[cause, "remit restore", "remit accept-loss --data-dir"]);
    assert!(!server.stderr().contains("panic"), "{}", server.stderr());
    assert!(Tree::read(&server.data_dir()) == *files, "{cause}: a file has changed");
}

fn accept_loss(server: &Server) -> Run {
    run(remit(&["accept-loss", "--data-dir"]).arg(server.data_dir()), "")
}

async fn accepted(api: &Api) -> Vec<Value> {
    column(&api.all("ListAuditEvents", json!({"action": "store.accept_loss"})).await, "target")
}

fn halve(file: &mut Vec<u8>) {
    file.truncate(file.iter().rposition(|byte| *byte != 0).unwrap() / 2);
}

#[tokio::test]
async fn each_way_of_going_back_is_refused_and_harms_nothing() {
    let Stopped { mut server, earlier, latest } = stopped().await;
    let put_back = |files: &mut Tree, folder: &str| {
        files.remove(folder);
        files.0.extend(earlier.0.clone().into_iter().filter(|(path, _)| path.starts_with(folder)));
    };
    type Harm<'a> = &'a dyn Fn(&mut Tree);
    let cases: [(Harm<'_>, &str); 12] = [
        (&|files| files.flip_in("store/db", "2222222"), "store: its file db is damaged"),
        (&|files| files.flip_in("ledger/db", "budget"), "ledger: its file db is damaged"),
        (&|files| halve(files.file("store/db")), "cut short"),
        (&|files| files.file("ledger/db").clear(), "cut short"),
        (&|files| files.remove("store/db"), "its file db is missing"),
        (&|files| files.remove("store"), "store: the folder is missing"),
        (&|files| files.remove("ledger"), "ledger: the folder is missing"),
        (&|files| ["ledger", "witness.ledger"].iter().for_each(|name| files.remove(name)), "the folder is missing"),
        (&|files| files.remove("witness.store"), "witness.store is missing"),
        (&|files| files.file("witness.ledger").fill(0), "witness.ledger is damaged"),
        (&|files| put_back(files, "store"), "out of date"),
        (&|files| put_back(files, "ledger"), "out of date"),
    ];
    for (harm, cause) in cases {
        let mut files = latest.clone();
        harm(&mut files);
        assert_refused_unharmed(&mut server, &files, cause);
    }
    latest.write(&server.data_dir());
    assert_mentions(&accept_loss(&server).ok().stdout, &["nothing to accept"]);
    server.resume();
    assert_whole(&server.admin(), &[1, 2_222_222].into()).await;
    assert_eq!(used(&server.admin()).await, ["2"]);
    assert!(accepted(&server.admin()).await.is_empty());
}

#[tokio::test]
async fn an_accepted_loss_is_audited_and_the_damaged_files_are_kept() {
    let Stopped { mut server, latest: mut files, .. } = stopped().await;
    files.flip_in("store/db", "2222222");
    files.remove("ledger");
    files.write(&server.data_dir());
    assert_mentions(
        &accept_loss(&server).ok().stdout,
        &["in the store", "is left", "in the ledger", "nothing is left"],
    );
    let after = Tree::read(&server.data_dir());
    let kept =
        after.0.iter().find(|(path, _)| path.to_str().unwrap().starts_with("store.damaged-") && path.ends_with("db"));
    assert!(kept.unwrap().1 == files.file("store/db"));

    server.resume();
    let api = server.admin();
    assert_eq!(column(&api.all("ListAgents", json!({})).await, "name"), ["1"]);
    assert_eq!(accepted(&api).await, ["ledger", "store"]);
    write(&api, 3).await.unwrap();
    server.restart().await;
    assert_whole(&server.admin(), &[1, 3].into()).await;
}

#[tokio::test]
async fn a_lost_witness_is_accepted_with_all_that_the_store_holds() {
    let Stopped { mut server, latest: mut files, .. } = stopped().await;
    ["witness.store", "witness.ledger"].iter().for_each(|name| files.remove(name));
    files.write(&server.data_dir());
    accept_loss(&server).ok();
    server.resume();
    assert_whole(&server.admin(), &[1, 2_222_222].into()).await;
    assert_eq!(used(&server.admin()).await, ["2"]);
    assert_eq!(accepted(&server.admin()).await.len(), 2);
}

#[tokio::test]
async fn a_registry_of_which_nothing_is_left_cannot_be_accepted() {
    let Stopped { mut server, latest: mut files, .. } = stopped().await;
    files.file("store/db").clear();
    files.write(&server.data_dir());
    accept_loss(&server).failed(1, &["nothing is left", "remit restore"]);
    assert!(Tree::read(&server.data_dir()) == files);
    assert_refused_unharmed(&mut server, &files, "cut short");
}

#[tokio::test]
async fn damage_in_a_directory_of_format_1_is_refused_with_no_witness() {
    let (mut server, whole) = (Launch::default().prepare(), Tree::read(Path::new(FORMAT_1)));
    for (name, at) in [("store/db", 20_000), ("ledger/db", 500)] {
        let mut files = whole.clone();
        files.file(name)[at] ^= 1;
        assert_refused_unharmed(&mut server, &files, "later commits follow the damage");
    }
    for folder in ["store", "ledger"] {
        let mut files = whole.clone();
        files.remove(folder);
        assert_refused_unharmed(&mut server, &files, "the folder is missing");
    }
    whole.write(&server.data_dir());
    server.resume();
    server.kill();
    let mut files = Tree::read(&server.data_dir());
    halve(files.file("store/db"));
    assert_refused_unharmed(&mut server, &files, "cut short");
}

#[tokio::test]
async fn a_newer_witness_is_refused_as_such() {
    let Stopped { mut server, latest: mut files, .. } = stopped().await;
    files.file("witness.store").chunks_mut(512).for_each(|slot| slot[11] = 99);
    files.write(&server.data_dir());
    server.try_resume().unwrap_err();
    assert_mentions(&server.stderr(), &["format version 99", "upgrade"]);
    accept_loss(&server).failed(1, &["format version 99"]);
}
