//! Compiles the registry into a [`Snapshot`], and decides calls against it.
//!
//! A decision is a pure function of a snapshot, a [`Call`], a [`State`] and a time: there is no I/O and no clock here.
//! Start with [`decide::pipeline`].

pub mod answer;
pub mod authority;
pub mod call;
pub mod decide;
pub mod document;
pub mod owned_call;
pub mod registry;
pub mod rules;
pub mod state;

pub use self::{
    call::Call,
    decide::{
        pipeline::{decide, decide_with},
        verdict::Verdict,
    },
    document::Json,
    registry::snapshot::{Settings, Snapshot},
    state::State,
};

/// A map whose copies share structure, so that a write costs what it changes.
pub type Map<K, V> = imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;
