//! A disk that fills up and is then given room, as a limit on the size of the running server's files.

use std::{collections::BTreeSet, fs};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;
use tonic::Code;

use crate::{
    support::{Launch, Server, assert_refused, eventually},
    writes::{assert_in_force, assert_whole, charge, set_budget, used, write},
};

const ADMIN: &str = "remit.v1.AdminService";

fn start() -> Server {
    Launch { shell: Some("trap '' XFSZ".into()), ..Launch::default() }.start()
}

fn limit_files(server: &Server, bytes: Option<u64>) {
    let limit = Rlimit { current: bytes, ..getrlimit(Resource::Fsize) };
    prlimit(Pid::from_raw(server.pid().cast_signed()), Resource::Fsize, limit).unwrap();
}

fn size(server: &Server, name: &str) -> u64 {
    fs::metadata(server.data_dir().join(name)).unwrap().len()
}

#[tokio::test]
async fn writes_fail_while_it_is_full_and_work_again_with_no_restart() {
    let mut server = start();
    let (api, mut acknowledged, mut numbers) = (server.admin(), BTreeSet::new(), (0..).step_by(4));
    // Each round meets the limit at another point of a commit.
    for room in [150_000, 333_333, 21_007] {
        limit_files(&server, Some(size(&server, "store/db") + room));
        let failed = loop {
            let number = numbers.next().unwrap();
            match write(&api, number).await {
                Ok(_) => acknowledged.insert(number),
                failed => break failed,
            };
        };
        let refusal = assert_refused(failed, Code::Unavailable, &["cannot write to the store", "File too large"]);
        assert!(!refusal.message().contains(['{', '"']), "{}", refusal.message());
        assert_refused(write(&api, 1).await, Code::Unavailable, &["cannot write to the store"]);
        eventually("health says so", async || !server.is_serving(ADMIN).await).await;
        assert_in_force(&api, *acknowledged.last().unwrap()).await;

        limit_files(&server, None);
        eventually("it recovers with no write to prompt it", async || server.is_serving(ADMIN).await).await;
        let number = numbers.next().unwrap();
        write(&api, number).await.unwrap();
        acknowledged.insert(number);
        assert_whole(&api, &acknowledged).await;
    }
    assert!(!server.stderr().contains("Os {"), "sled's debug form is logged: {}", server.stderr());
    server.kill();
    server.resume();
    assert_whole(&server.admin(), &acknowledged).await;
}

#[tokio::test]
async fn a_full_disk_is_noticed_before_a_revocation_meets_it() {
    let server = start();
    limit_files(&server, Some(size(&server, "store/db") + 20_000));
    eventually("health says so", async || !server.is_serving(ADMIN).await).await;
    // What still fits is stored, and is no recovery.
    write(&server.admin(), 1).await.unwrap();
    assert!(!server.stderr().contains("written again"), "{}", server.stderr());
    limit_files(&server, None);
    eventually("it recovers", async || server.is_serving(ADMIN).await).await;
}

#[tokio::test]
async fn the_ledger_works_again_with_every_charge_that_it_acknowledged() {
    let mut server =
        Launch { shell: Some("trap '' XFSZ".into()), ..Launch::default() }.flags(&["--decision-log=false"]).start();
    let api = server.admin();
    write(&api, 1).await.unwrap();
    set_budget(&api).await;
    limit_files(&server, Some(size(&server, "ledger/db") + 3000));
    let mut allowed = 0;
    while charge(&api).await == "ALLOWED" {
        allowed += 1;
    }
    assert!(allowed > 0);
    assert_eq!(charge(&api).await, "UNAVAILABLE");
    limit_files(&server, None);
    eventually("it recovers", async || charge(&api).await == "ALLOWED").await;
    assert_eq!(used(&api).await, [json!((allowed + 1).to_string())]);
    server.kill();
    server.resume();
    assert_eq!(used(&server.admin()).await, [json!((allowed + 1).to_string())]);
}
