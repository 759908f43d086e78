//! Hard use: every stated limit, clients that stall, long runs, and what earlier versions stored.

#[path = "../support/mod.rs"]
mod support;

mod fixture;
mod floods;
#[path = "../interop/grpc/mod.rs"]
mod interop;
mod limits;
mod raw;
mod sharing;
mod soak;
mod stalls;
mod watchers;

use support::{Launch, Server};

/// A server that cannot map more than 512 MiB of data, so that using more kills it and fails the test.
fn capped(flags: &[&str]) -> Server {
    let launch = Launch { shell: Some("ulimit -d 524288".into()), ..Launch::default() };
    launch.flags(flags).env("MIMALLOC_ARENA_RESERVE", "32MiB").start()
}
