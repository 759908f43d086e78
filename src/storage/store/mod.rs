//! Durable state: records by key, and an append-only list of audit events, changed together.
//!
//! A store holds bytes and knows nothing of their meaning. Its user keeps a copy in memory at some
//! [`Head`], and the store says what has changed since. For an embedded store that is always nothing;
//! for a database that replicas share, it is what the others wrote.

mod fault;
pub(crate) mod pair;
pub(crate) mod postgres;
pub(crate) mod sled;
pub(crate) mod witness;
pub(crate) mod witnessed;

use std::{ops::RangeInclusive, time::Duration};

pub use self::pair::Stores;
use super::format::Hash;
pub use crate::engine::state::Record;
use crate::model::Result;

/// The version of the layout of records and events. A store that says it is newer is refused, and an older one
/// is marked with this by its next commit.
pub(crate) const FORMAT: u32 = 2;

/// How far a store has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub revision: u64,
    /// Events are numbered from 1 to this, with no gaps.
    pub events: u64,
    /// The end of the audit chain.
    pub hash: Hash,
    /// Random for each commit. It tells a revision from another of the same number, written after a restore.
    pub stamp: u64,
}

impl Head {
    /// The head of a new commit.
    pub fn at(self, revision: u64) -> Self {
        Self { revision, stamp: rand::random(), ..self }
    }
}

/// What brings a copy up to date.
#[derive(Debug, Default)]
pub struct Delta {
    pub head: Head,
    /// The records are all that there are: start the copy again from nothing.
    pub whole: bool,
    pub records: Vec<Record>,
}

#[derive(Debug, Default)]
pub struct Commit {
    pub head: Head,
    /// No key twice.
    pub records: Vec<Record>,
    /// The last of these is numbered `head.events`.
    pub events: Vec<Vec<u8>>,
}

impl Commit {
    /// A commit that changes nothing. It shows whether a store that was failing can be written again.
    pub fn staying_at(head: Head) -> Self {
        Self { head, ..Self::default() }
    }

    pub fn numbered_events(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.head.events + 1 - self.events.len() as u64..).zip(self.events.iter().map(Vec::as_slice))
    }
}

/// Catches up with what others wrote, if anything, and says what to write, if anything.
pub type Build<'a> = &'a mut dyn FnMut(Option<Delta>) -> Result<Option<Commit>>;

pub trait Store: Send + Sync {
    /// Every record.
    fn load(&self) -> Result<Delta>;

    /// Calls `build` once, while no one else can write, and makes its commit durable, whole or not at
    /// all. After an error the commit may still turn out to be there, and the next `build` is then told of it.
    fn write(&self, known: Head, build: Build<'_>) -> Result<()>;

    /// Fails if a write is sure to fail, as on a full disk or in a read-only database. It changes nothing, and is
    /// cheap enough for every second.
    fn check_room(&self) -> Result<()> {
        Ok(())
    }

    /// Whether others may write to it. If not, the three methods that follow have nothing to do.
    fn is_shared(&self) -> bool {
        false
    }

    /// What others have written since `known`. Here and in `write`, an error of the kind `Conflict` means that the
    /// store no longer holds `known`: it has gone back.
    fn changes(&self, _known: Head) -> Result<Option<Delta>> {
        Ok(None)
    }

    /// Blocks until there may be changes, or for `at_most`.
    fn wait_for_change(&self, _at_most: Duration) {}

    /// Ends that wait.
    fn hurry(&self) {}

    /// Those of the events with these numbers that are there, in order.
    fn events(&self, numbers: RangeInclusive<u64>) -> Result<Vec<(u64, Vec<u8>)>>;

    /// Those of the events with these ascending numbers that are there, in order.
    fn events_among(&self, numbers: &[u64]) -> Result<Vec<(u64, Vec<u8>)>> {
        let mut events = Vec::new();
        for &number in numbers {
            events.extend(self.events(number..=number)?);
        }
        Ok(events)
    }
}
