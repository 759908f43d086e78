//! Compiles the registry into a [`Snapshot`], and decides calls against it.
//!
//! A decision is a pure function of a snapshot, a [`Call`], a [`State`] and a time: there is no I/O and no clock here.
//! Start with [`pipeline`].

pub mod agent;
pub mod api_key;
pub mod call;
pub mod catalog;
pub mod claims;
pub mod combine;
pub mod delegation;
pub mod document;
pub mod evaluate;
pub mod facts;
pub mod grants;
pub mod index;
pub mod mcp;
pub mod passport;
pub mod pipeline;
pub mod reasons;
pub mod records;
pub mod session;
pub mod sieve;
pub mod snapshot;
pub mod state;
pub mod subject;
pub mod symbols;
pub mod tool;
pub mod verdict;
pub mod view;
pub mod wire;

pub use call::{Call, Json};
pub use pipeline::{decide, decide_with};
pub use snapshot::{Settings, Snapshot};
pub use state::State;
pub use verdict::Verdict;

/// A map whose copies share structure, so that a write costs what it changes.
pub type Map<K, V> = imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;
