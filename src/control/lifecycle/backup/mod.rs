//! Backing up a live server, and restoring into empty stores of any kind.

pub mod format;

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read, Write},
    ops::ControlFlow,
    path::Path,
};

use futures_util::TryFutureExt;

use self::format::Part;
use crate::{
    clock::now,
    control::{Caller, Control, audit::chain},
    engine::state::{Record, State},
    model::{
        Error, ErrorKind, Result,
        error::Doing,
        names::{builtins, scope::Scope},
        pb,
        schema::resource::Kind,
    },
    storage::{
        files,
        log::{query::Order, segment},
        store::{Commit, Head, Store},
    },
};

const EVENTS_PER_COMMIT: usize = 10_000;

/// Proof that the caller may take a backup, with the ledger as it was then.
pub struct Started {
    ledger: Vec<Record>,
    with_decisions: bool,
}

pub async fn start(control: &Control, caller: &Caller, request: pb::BackupRequest) -> Result<Started> {
    let key = caller.current(&control.registry.current(), now())?.clone();
    // A backup holds no metrics, and a key that was given every scope before there was one for them must still do.
    let mut needed = Scope::all().filter(|scope| *scope != Scope::MetricsRead);
    if !key.agents.is_empty() || needed.any(|scope| !key.scopes.has(scope)) {
        return Err(Error::denied(
            "a backup holds the keys that sign passports, so it needs an API key with every scope",
        ));
    }
    let ledger = control.ledger.change_without_waiting(State::records);
    ledger.map_ok(|ledger| Started { ledger, with_decisions: !request.skip_decisions }).await
}

/// Blocks for as long as `out` does. Writes and decisions go on meanwhile.
pub fn write(control: &Control, started: Started, out: impl Write) -> Result<()> {
    let (snapshot, head) = control.registry.snapshot_at_head();
    let mut out = format::Writer::new(out)?;
    out.frame(Part::Revision, "", &head.revision.to_be_bytes())?;
    let mut next = 1;
    chain::scan_stored(control.registry.store(), 1..=head.events, Order::OldestFirst, |number, event| {
        // A missing event keeps its place, so that the copy fails verification where the original does.
        (next..number).try_for_each(|_| out.frame(Part::Event, "", &[]))?;
        next = number + 1;
        out.frame(Part::Event, "", event).map(ControlFlow::Continue)
    })?;
    let built_in: Vec<_> = builtins::capabilities().map(|it| Kind::Capability.record_name(&it.id)).collect();
    for (name, bytes) in snapshot.records.stored().filter(|(name, _)| !built_in.contains(name)) {
        out.frame(Part::Record, &name, bytes)?;
    }
    for (name, bytes) in started.ledger {
        out.frame(Part::LedgerRecord, &name, &bytes.unwrap_or_default())?;
    }
    if let Some(log) = control.log.as_ref().filter(|_| started.with_decisions) {
        log.flush();
        for first in segment::list(log.dir())? {
            match fs::read(segment::path(log.dir(), first)) {
                // Retention has overtaken us, and what was copied before the gap would not verify.
                Err(error) if error.kind() == io::ErrorKind::NotFound => out.frame(Part::Segment, "", &[])?,
                bytes => out.frame(Part::Segment, &first.to_string(), &bytes.doing("read the decision log")?)?,
            }
        }
    }
    out.finish()
}

/// Restores a backup that [`format::read`] has already found whole, and returns the registry's head.
///
/// The registry's revision is written last. Until then no server opens the store, and a restore may start over.
pub fn restore(input: impl Read, store: &dyn Store, ledger: &dyn Store, log_dir: &Path) -> Result<Head> {
    let (mut known, stored_ledger) = (store.load()?.head, ledger.load()?);
    if known.revision > 0 {
        let message = "the store is not empty, and a restore never overwrites one; restore into a new one";
        return Err(Error::new(ErrorKind::Precondition, "", message));
    }
    let mut write = |commit: Commit| {
        let (before, mut commit) = (std::mem::replace(&mut known, commit.head), Some(commit));
        store.write(before, &mut |missed| match missed {
            Some(_) => Err(Error::unavailable("a server is writing to the store; stop it, and restore into a new one")),
            None => Ok(commit.take()),
        })
    };
    let mut entries: BTreeMap<_, _> = stored_ledger.records.into_iter().map(|(name, _)| (name, None)).collect();
    let (mut commit, mut revision, mut records, mut segments) = (Commit::default(), 0, Vec::new(), Vec::new());
    files::create_private_dir(log_dir)?;
    let in_the_way = segment::list(log_dir)?;
    if !in_the_way.is_empty() && store.load()?.head.events == 0 {
        let message = format!("{} already holds a decision log; move it away", log_dir.display());
        return Err(Error::new(ErrorKind::Precondition, "", message));
    }
    format::read(input, |part, name, value| {
        if part != Part::Event && !commit.events.is_empty() || commit.events.len() == EVENTS_PER_COMMIT {
            write(Commit { head: commit.head, events: std::mem::take(&mut commit.events), records: Vec::new() })?;
        }
        match (part, name.parse()) {
            (Part::Revision, _) => revision = u64::from_be_bytes(value.try_into().unwrap_or_default()),
            (Part::Event, _) => {
                commit.head.events += 1;
                commit.head.hash = value.first_chunk().copied().unwrap_or_default();
                commit.events.push(value);
            }
            (Part::Record, _) => records.push((name, Some(value))),
            (Part::LedgerRecord, _) => drop(entries.insert(name, Some(value))),
            (Part::Segment, Ok(first)) => {
                segments.push(segment::path(log_dir, first));
                files::write_private(&segment::path(log_dir, first), &value)?;
            }
            (Part::Segment | Part::End, _) => {
                segments.drain(..).try_for_each(fs::remove_file).doing("restore the log")?
            }
        }
        Ok(())
    })?;
    let head = stored_ledger.head.at(stored_ledger.head.revision + 1);
    let mut entries = Some(Commit { head, records: entries.into_iter().collect(), events: Vec::new() });
    ledger.write(stored_ledger.head, &mut |_| Ok(entries.take()))?;
    let head = commit.head.at(revision);
    write(Commit { head, records, events: commit.events })?;
    Ok(head)
}
