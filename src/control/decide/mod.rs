//! Decisions and handshakes, as every listener asks for them.

pub mod decider;
pub mod deferred;
pub mod handshake;
pub mod observe;
pub mod watch;
pub mod watchers;
