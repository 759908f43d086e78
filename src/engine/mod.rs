//! Compiles the registry into a [`Snapshot`], and decides calls against it.
//!
//! A decision is a pure function of a snapshot, a [`Call`], a [`State`] and a time: there is no I/O and no clock here.
//! Start with [`decide::pipeline`].

pub(crate) mod answer;
pub(crate) mod authority;
pub(crate) mod call;
pub(crate) mod decide;
pub(crate) mod document;
pub(crate) mod owned_call;
pub(crate) mod registry;
pub(crate) mod rules;
pub(crate) mod state;

pub(crate) use self::decide::pipeline::decide_with;
pub use self::{
    call::Call,
    decide::verdict::Verdict,
    document::Json,
    registry::snapshot::{Settings, Snapshot},
    state::State,
};

/// A map whose copies share structure, so that a write costs what it changes.
pub(crate) type Map<K, V> = imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;
