//! What the comparisons of all kinds share.

use std::{cell::OnceCell, hash::Hash};

use foldhash::HashSet;
use prost_types::Timestamp;

use super::hosts::Hosts;
use crate::{
    engine::{Snapshot, registry::reads::Input},
    model::{names::scope::Scope, text::quoted, time::Millis},
    policy::change::{Sort, Widening},
};

const MAX_NAMED: usize = 20;

/// A thing before and after a change. `None` stands for one that does not exist.
pub(crate) type Sides<T> = (Option<T>, Option<T>);

/// One write, under review.
pub(crate) struct Review<'a> {
    pub base: &'a Snapshot,
    pub draft: &'a Snapshot,
    pub now: Millis,
    hosts: OnceCell<Hosts<'a>>,
}

impl<'a> Review<'a> {
    pub(crate) fn new(base: &'a Snapshot, draft: &'a Snapshot, now: Millis) -> Self {
        Self { base, draft, now, hosts: OnceCell::new() }
    }

    /// Whether a change to `input` can give some call a milder answer.
    pub(crate) fn reads(&self, input: &Input) -> bool {
        self.base.reads.has(input)
    }

    /// Gathered only for a write that takes a route or a host away.
    pub(crate) fn hosts(&self) -> &Hosts<'a> {
        self.hosts.get_or_init(|| Hosts::of(self.draft))
    }
}

/// The ways in which one change widens access.
#[derive(Default)]
pub struct Ways(Vec<Widening>);

impl Ways {
    pub fn add(&mut self, scope: Scope, what: impl Into<String>) {
        self.push(Widening { what: what.into(), scopes: vec![scope], sort: Sort::Other });
    }

    pub fn push(&mut self, widening: Widening) {
        self.0.push(widening);
    }
}

impl From<Ways> for Vec<Widening> {
    fn from(ways: Ways) -> Self {
        ways.0
    }
}

/// What `list` has and `other` lacks.
pub(crate) fn only_in<'l, T: Eq + Hash>(list: &'l [T], other: &[T]) -> Vec<&'l T> {
    if list == other {
        return Vec::new();
    }
    let other: HashSet<_> = other.iter().collect();
    list.iter().filter(|item| !other.contains(item)).collect()
}

/// A list of names, for a sentence.
pub(crate) fn named(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(MAX_NAMED).map(|name| quoted(name.as_ref())).collect();
    match names.len().saturating_sub(MAX_NAMED) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// No expiry is the latest of all.
pub(crate) fn is_later(expiry: Option<Timestamp>, other: Option<Timestamp>) -> bool {
    Millis::expiry(expiry) > Millis::expiry(other)
}
