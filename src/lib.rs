//! Remit decides whether an AI agent may make a tool call.
//!
//! To decide in process, read a bundle, compile it, and call [`decide`]:
//!
//! ```
//! use remit::{Call, Json, Settings, pb::Code};
//!
//! let bundle = remit::BundleFiles::read("examples/shop".as_ref(), remit::MAX_BUNDLE_BYTES)?;
//! let snapshot = bundle.compile(Settings::default())?.snapshot;
//! let call = Call {
//!     agent: "finance-agent",
//!     tool: "refund_customer",
//!     arguments: Json::Text(r#"{"amount": 40, "currency": "EUR"}"#),
//!     ..Call::default()
//! };
//! assert_eq!(remit::decide(&snapshot, &call, remit::now()).answer.code, Code::Allowed);
//!
//! // A call that meets a limit, an approval or a mark needs a `State`, which remembers the calls before it.
//! let mut state = remit::State::default();
//! let call = Call { arguments: Json::Text(r#"{"amount": 400, "order_id": "A-17"}"#), ..call };
//! assert_eq!(remit::decide_with(&snapshot, &call, remit::now(), &mut state).answer.code, Code::Allowed);
//! assert_eq!(remit::decide_with(&snapshot, &call, remit::now(), &mut state).answer.code, Code::LimitExceeded);
//! # Ok::<(), remit::Error>(())
//! ```
//!
//! That much builds with `default-features = false`, and then needs no async runtime, network or store. The default
//! feature `server` adds the `remit` command, and the module `client` for asking a running server.

// A panic on the decision path would take every stream on its connection with it.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]
#![warn(unreachable_pub)]
// Without the server, what only it calls in the four lower layers is unused.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports, unreachable_pub))]

mod clock;
mod engine;
mod formats;
mod model;
mod policy;

#[cfg(feature = "server")]
mod cli;
#[cfg(feature = "server")]
pub mod client;
#[cfg(feature = "server")]
mod control;
#[cfg(feature = "server")]
mod gateway;
#[cfg(feature = "server")]
mod listeners;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
mod storage;
#[cfg(feature = "server")]
mod transport;
#[cfg(feature = "server")]
mod upstream;

#[doc(hidden)]
pub mod internals;

#[cfg(feature = "server")]
#[doc(hidden)]
pub use self::cli::main;
pub use self::{
    clock::now,
    engine::{
        Call, Json, Settings, Snapshot, State, Verdict,
        answer::Answer,
        decide::pipeline::{decide, decide_with},
        decide::verdict::Trail,
    },
    formats::bundle_file::{BundleFiles, MAX_BUNDLE_BYTES},
    model::{Error, ErrorKind, Problem, Result, pb, time::Millis},
    policy::transaction::Outcome,
};
