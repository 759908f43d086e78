//! What the suites share. A suite includes it with `#[path = "../support/mod.rs"] mod support;`.

// Each suite is a binary of its own, and uses only a part of this.
#![allow(dead_code, unused_imports)]

mod api;
mod cli;
mod messages;
mod server;
pub mod shop;
mod store;
mod tls;

use std::time::{Duration, Instant};

pub use api::{Api, Stream};
pub use cli::{Run, remit, run};
pub use messages::{assert_has, assert_mentions, assert_refused, column, from_json, to_json};
pub use server::{Launch, Server};
pub use tls::Authority;

/// Only a guard against hangs: no test expects to come near it.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
