//! 100 kills: 50 during writes, 25 during a later start, and 25 during the first.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{sync::Notify, time::sleep};

use crate::{
    support::{Launch, Server, in_time},
    writes::{assert_in_force, assert_whole, write},
};

/// Returns how long the start took, so that kills can be spread over one on any machine.
fn timed_resume(server: &mut Server) -> Duration {
    let started = Instant::now();
    server.resume();
    started.elapsed()
}

fn kill_while_starting(server: &mut Server, after: Duration) {
    server.spawn();
    std::thread::sleep(after);
    server.kill();
}

#[tokio::test]
async fn during_writes_and_later_starts() {
    let (mut server, mut dice) = (Server::start(), StdRng::seed_from_u64(1));
    let (next, acknowledged) = (Cell::new(0), RefCell::new(BTreeSet::new()));
    let mut start_up = Duration::ZERO;
    for round in 0..50 {
        let (api, progress) = (server.admin(), Notify::new());
        let writer = async |_| {
            loop {
                let number = next.replace(next.get() + 1);
                let Ok(_) = write(&api, number).await else { break };
                acknowledged.borrow_mut().insert(number);
                progress.notify_one();
            }
        };
        let killer = async {
            in_time("a write", progress.notified()).await;
            sleep(Duration::from_millis(dice.random_range(0..15))).await;
            server.kill();
        };
        tokio::join!(join_all((0..4).map(&writer)), killer);
        if round % 2 == 1 {
            kill_while_starting(&mut server, start_up.mul_f64(dice.random()));
        }
        start_up = timed_resume(&mut server);
        let newest = *acknowledged.borrow().last().unwrap();
        assert_in_force(&server.admin(), newest).await;
    }
    assert_whole(&server.admin(), &acknowledged.into_inner()).await;
    // What the kills left behind does not make every later start take the slow way.
    server.restart().await;
    assert!(!server.stderr().contains("checked on a copy"), "{}", server.stderr());
}

#[tokio::test]
async fn during_the_first_start() {
    let start_up = timed_resume(&mut Launch::default().prepare());
    for step in 0..25 {
        let mut server = Launch::default().prepare();
        kill_while_starting(&mut server, start_up * step / 25);
        server.resume();
        write(&server.admin(), 1).await.expect("admin.key holds a key that works");
        assert_whole(&server.admin(), &[1].into()).await;
    }
}
