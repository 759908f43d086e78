//! Decisions and handshakes, as every listener asks for them.

pub(crate) mod decider;
pub(crate) mod deferred;
pub(crate) mod handshake;
pub(crate) mod observe;
pub(crate) mod watch;
pub(crate) mod watchers;
