//! Remit decides whether an AI agent may make a tool call.
//!
//! Each layer uses only those before it: [`model`], [`engine`], then [`store`], [`ledger`] and [`log`], [`control`], and
//! [`edges`]. To decide in process, compile a bundle and call [`decide`]:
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
//! # Ok::<(), remit::Error>(())
//! ```

// A panic on the decision path would take every stream on its connection with it.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]

pub mod clock;
pub mod engine;
pub mod formats;
pub mod model;
pub mod policy;

#[cfg(feature = "server")]
pub mod cli;
#[cfg(feature = "server")]
pub mod client;
#[cfg(feature = "server")]
pub mod control;
#[cfg(feature = "server")]
pub mod gateway;
#[cfg(feature = "server")]
pub mod listeners;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "server")]
pub mod storage;
#[cfg(feature = "server")]
pub mod transport;
#[cfg(feature = "server")]
pub mod upstream;

pub use clock::now;
pub use engine::{Call, Json, Settings, Snapshot, State, Verdict, decide, decide_with};
pub use formats::bundle_file::{BundleFiles, MAX_BUNDLE_BYTES};
pub use model::{Error, ErrorKind, Result, pb};
