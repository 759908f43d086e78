//! A shared store, with a witness in the replica's own directory of the latest head that the replica has seen.
//!
//! A running replica notices that its database has gone back, since it asks for changes since its head. The witness
//! lets it ask the same when it starts.

use std::{ops::RangeInclusive, path::Path, time::Duration};

use parking_lot::Mutex;

use super::{
    Build, Delta, Head, Store,
    fault::Fault,
    witness::{Progress, Witness},
};
use crate::{
    model::{Error, ErrorKind, Result, error::Doing},
    storage::files,
};

pub(crate) struct Witnessed {
    store: Box<dyn Store>,
    witness: Mutex<Witness>,
}

impl Witnessed {
    /// Fails with a `Conflict` unless `store` still holds the head in the witness at `path`. With no witness there,
    /// the replica is new, and takes the store as it is.
    pub(crate) fn open(store: Box<dyn Store>, path: &Path) -> Result<Self> {
        let explain = |fault| match fault {
            Fault::Damaged(cause) => refusal(&cause, path),
            Fault::Disk(error) => Error::unavailable(format!("cannot use {}: {error}", path.display())),
            Fault::Refused(error) => error,
        };
        let witness = match Witness::open(path).map_err(explain)? {
            Some(witness) => witness,
            None => Witness::create(path, Progress::default()).map_err(explain)?,
        };
        let seen = witness.progress().head;
        if seen.revision > 0
            && let Err(error) = store.changes(seen)
        {
            let cause = format!(
                "{} says that this replica has seen revision {}, which its database no longer holds: it was restored, \
                 or --store names another, or the database is empty",
                path.display(),
                seen.revision
            );
            return Err(if error.kind == ErrorKind::Conflict { refusal(&cause, path) } else { error });
        }
        Ok(Self { store, witness: Mutex::new(witness) })
    }

    /// Called before anything is answered from `head`. The writer and the follower may come in either order.
    fn saw(&self, head: Head) -> Result<()> {
        let mut witness = self.witness.lock();
        if head.revision > witness.progress().head.revision {
            witness.advance(Progress { head, ..Progress::default() }).doing("write this replica's witness")?;
        }
        Ok(())
    }
}

fn refusal(cause: &str, witness: &Path) -> Error {
    let message = format!(
        "this replica will not start: {cause}. Revoked keys, grants and spent budgets could be back. Give it a database \
         that has every write, or go on with this one after `remit accept-loss --data-dir {} --store URL`",
        files::parent(witness).display()
    );
    Error::new(ErrorKind::Conflict, "", message)
}

impl Store for Witnessed {
    fn load(&self) -> Result<Delta> {
        let delta = self.store.load()?;
        self.saw(delta.head)?;
        Ok(delta)
    }

    fn write(&self, known: Head, build: Build<'_>) -> Result<()> {
        let mut committed = None;
        self.store.write(known, &mut |missed| {
            if let Some(delta) = &missed {
                self.saw(delta.head)?;
            }
            let commit = build(missed)?;
            committed = commit.as_ref().map(|commit| commit.head);
            Ok(commit)
        })?;
        committed.map_or(Ok(()), |head| self.saw(head))
    }

    fn check_room(&self) -> Result<()> {
        self.store.check_room()
    }

    fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    fn changes(&self, known: Head) -> Result<Option<Delta>> {
        let changes = self.store.changes(known)?;
        if let Some(delta) = &changes {
            self.saw(delta.head)?;
        }
        Ok(changes)
    }

    fn wait_for_change(&self, at_most: Duration) {
        self.store.wait_for_change(at_most);
    }

    fn hurry(&self) {
        self.store.hurry();
    }

    fn events(&self, numbers: RangeInclusive<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        self.store.events(numbers)
    }

    fn events_among(&self, numbers: &[u64]) -> Result<Vec<(u64, Vec<u8>)>> {
        self.store.events_among(numbers)
    }
}
