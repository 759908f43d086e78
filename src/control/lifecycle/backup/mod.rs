//! Backing up a live server, and restoring into empty stores of any kind.

pub mod format;
mod restore;

use std::{
    fs,
    io::{self, Write},
    ops::ControlFlow,
};

use futures_util::TryFutureExt;

use self::format::Part;
pub(crate) use self::restore::restore;
use crate::{
    clock::now,
    control::{Caller, Control, audit::chain},
    engine::state::{Record, State},
    model::{
        Error, Result,
        error::Doing,
        names::{builtins, scope::Scope},
        pb,
        schema::resource::Kind,
    },
    storage::log::{query::Order, segment},
};

/// Proof that the caller may take a backup, with the ledger as it was then.
pub(crate) struct Started {
    ledger: Vec<Record>,
    with_decisions: bool,
}

pub(crate) async fn start(control: &Control, caller: &Caller, request: pb::BackupRequest) -> Result<Started> {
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
pub(crate) fn write(control: &Control, started: Started, out: impl Write) -> Result<()> {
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
