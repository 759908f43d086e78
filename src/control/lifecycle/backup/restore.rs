//! Restoring a backup into empty stores of any kind.
//!
//! The registry's revision is written last. Until then no server opens the store, and a restore may start over.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use super::format::{self, Part};
use crate::{
    model::{Error, ErrorKind, Result, error::Doing},
    storage::{
        files,
        log::segment,
        store::{Commit, Head, Record, Store},
    },
};

const EVENTS_PER_COMMIT: usize = 10_000;

/// Restores a backup that [`format::read`] has already found whole, and returns the registry's head.
pub(crate) fn restore(input: impl Read, store: &dyn Store, ledger: &dyn Store, log_dir: &Path) -> Result<Head> {
    let stored = store.load()?.head;
    refuse_to_overwrite(stored, log_dir)?;
    let mut restore = Restore {
        store,
        stored,
        log_dir,
        revision: 0,
        chain_end: Head::default(),
        events: Vec::new(),
        records: Vec::new(),
        ledger_records: Vec::new(),
        segments: Vec::new(),
    };
    format::read(input, |part, name, value| restore.take_in(part, name, value))?;
    replace_ledger(ledger, std::mem::take(&mut restore.ledger_records))?;
    restore.finish()
}

fn refuse_to_overwrite(stored: Head, log_dir: &Path) -> Result<()> {
    if stored.revision > 0 {
        let message = "the store is not empty, and a restore never overwrites one; restore into a new one";
        return Err(Error::new(ErrorKind::Precondition, "", message));
    }
    files::create_private_dir(log_dir)?;
    let is_starting_over = stored.events > 0;
    if !is_starting_over && !segment::list(log_dir)?.is_empty() {
        let message = format!("{} already holds a decision log; move it away", log_dir.display());
        return Err(Error::new(ErrorKind::Precondition, "", message));
    }
    Ok(())
}

/// Whatever an unfinished restore left in the ledger goes.
fn replace_ledger(ledger: &dyn Store, records: Vec<Record>) -> Result<()> {
    let stored = ledger.load()?;
    let mut changes: BTreeMap<_, _> = stored.records.into_iter().map(|(name, _)| (name, None)).collect();
    changes.extend(records);
    let head = stored.head.at(stored.head.revision + 1);
    let mut commit = Some(Commit { head, records: changes.into_iter().collect(), events: Vec::new() });
    ledger.write(stored.head, &mut |_| Ok(commit.take()))
}

struct Restore<'a> {
    store: &'a dyn Store,
    /// The store's head.
    stored: Head,
    log_dir: &'a Path,
    revision: u64,
    /// After the last event read, at revision 0.
    chain_end: Head,
    /// Read, and not yet written.
    events: Vec<Vec<u8>>,
    records: Vec<Record>,
    ledger_records: Vec<Record>,
    segments: Vec<PathBuf>,
}

impl Restore<'_> {
    fn take_in(&mut self, part: Part, name: String, value: Vec<u8>) -> Result<()> {
        // The events come first and are written first, which marks the store as holding an unfinished restore.
        let are_events_over = part != Part::Event && !self.events.is_empty();
        if are_events_over || self.events.len() == EVENTS_PER_COMMIT {
            self.write(self.chain_end, Vec::new())?;
        }
        match part {
            Part::Revision => self.revision = u64::from_be_bytes(value.try_into().unwrap_or_default()),
            Part::Event => {
                self.chain_end.events += 1;
                self.chain_end.hash = value.first_chunk().copied().unwrap_or_default();
                self.events.push(value);
            }
            Part::Record => self.records.push((name, Some(value))),
            Part::LedgerRecord => self.ledger_records.push((name, Some(value))),
            Part::Segment => match name.parse() {
                Ok(first_number) => self.write_segment(first_number, &value)?,
                // One with no name stands for a gap, and what came before a gap would not verify.
                Err(_) => self.segments.drain(..).try_for_each(fs::remove_file).doing("restore the log")?,
            },
            Part::End => {}
        }
        Ok(())
    }

    fn write_segment(&mut self, first_number: u64, content: &[u8]) -> Result<()> {
        let path = segment::path(self.log_dir, first_number);
        files::write_private(&path, content)?;
        self.segments.push(path);
        Ok(())
    }

    fn finish(mut self) -> Result<Head> {
        let (head, records) = (self.chain_end.at(self.revision), std::mem::take(&mut self.records));
        self.write(head, records)?;
        Ok(head)
    }

    /// Commits `records`, with the events that wait.
    fn write(&mut self, head: Head, records: Vec<Record>) -> Result<()> {
        let mut commit = Some(Commit { head, records, events: std::mem::take(&mut self.events) });
        self.store.write(self.stored, &mut |missed| match missed {
            Some(_) => Err(Error::unavailable("a server is writing to the store; stop it, and restore into a new one")),
            None => Ok(commit.take()),
        })?;
        self.stored = head;
        Ok(())
    }
}
