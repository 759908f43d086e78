//! Writes that can be tried first: `Apply` and `Rollback`.

use std::mem;

use foldhash::HashMap;

use crate::{
    clock::now,
    control::{Caller, Control, admin::idempotency, audit::chain, require_any},
    engine::{Snapshot, registry::compiled::api_key::ApiKey},
    model::{Error, Problem, Result, names::scope::Scope, pb},
    policy::{
        bundle::{self, options::Options},
        scopes,
        transaction::{Outcome, Transaction, check_version},
        warnings, widening,
    },
};

/// A plan of a whole new fleet would otherwise be as large as the fleet, twice.
const DETAILED_PER_ACTION: usize = 1000;

pub(crate) async fn apply(control: &Control, caller: Caller, request: pb::ApplyRequest) -> Result<pb::ApplyReply> {
    control.read_with_any(&caller, if request.dry_run { &[Scope::AdminRead] } else { bundle::WRITERS })?;
    let receipt = tokio::task::block_in_place(|| idempotency::receipt(&caller, "apply", &request));
    let options = Options::of(&request, &caller.key)?;
    let (mut bundle, if_revision) = (bundle::required(request.bundle)?, request.if_revision);
    let tests = mem::take(&mut bundle.tests);
    let written = write_or_plan(control, caller, request.dry_run, receipt, move |transaction| {
        check_version("if_revision", if_revision, transaction.base.revision)?;
        let as_written = (!tests.is_empty()).then(|| bundle.clone());
        let reply = bundle::apply_with(transaction, bundle, &options)?;
        // Within the write, so that what passes the tests is exactly what is committed.
        if let Some(as_written) = as_written {
            bundle::incident::require_passing(transaction, &as_written, &tests, &reply.drift, &[options])?;
        }
        Ok(reply)
    });
    written.await
}

pub(crate) async fn write_or_plan(
    control: &Control,
    caller: Caller,
    dry_run: bool,
    receipt: Option<pb::Receipt>,
    run: impl FnOnce(&mut Transaction<'_>) -> Result<pb::ApplyReply> + Send + 'static,
) -> Result<pb::ApplyReply> {
    if !dry_run {
        return Ok(control.write_once(caller, receipt, run).await?.0);
    }
    let base = control.read(&caller, Scope::AdminRead)?;
    tokio::task::block_in_place(|| {
        let (reply, outcome) = candidate(&base, &caller, |transaction| {
            let reply = run(transaction)?;
            Ok(pb::ApplyReply { widens: transaction.widens(), ..reply })
        })?;
        let refusal = scopes::check(&caller.key, &base, &outcome.changes).err();
        let refusal = refusal.map(|error| Problem {
            place: String::new(),
            message: format!("this API key could not apply it, since {error}"),
        });
        let warnings = warnings::for_reply(&[refusal.as_slice(), &outcome.warnings, &outcome.notes].concat());
        Ok(pb::ApplyReply { revision: base.revision, warnings, plan: Some(plan(&base, outcome)), ..reply })
    })
}

/// What a write would come to, whoever made it. Nothing is committed.
pub(crate) fn candidate<T>(
    base: &Snapshot,
    caller: &Caller,
    run: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
) -> Result<(T, Outcome)> {
    require_full_view(caller)?;
    Transaction::run(base, &ApiKey::system(), now(), run)
}

/// What applying a bundle would come to, were its tests to pass.
pub(crate) fn candidate_bundle(
    base: &Snapshot,
    caller: &Caller,
    request: pb::ApplyRequest,
) -> Result<(pb::ApplyReply, Outcome)> {
    require_full_view(caller)?;
    let options = Options::of(&request, &caller.key)?;
    let bundle = bundle::required(request.bundle)?;
    Transaction::simulate(base, now(), |transaction| bundle::apply_with(transaction, bundle, &options))
}

pub(crate) fn require_full_view(caller: &Caller) -> Result<()> {
    require_any(&caller.key, &[Scope::AdminRead])?;
    if !caller.key.agents.is_empty() {
        return Err(Error::denied(
            "trying a change shows every agent, so it needs an API key that is not limited to some",
        ));
    }
    Ok(())
}

fn plan(base: &Snapshot, Outcome { snapshot: draft, changes, .. }: Outcome) -> pb::Plan {
    let (reach, loosened) = (widening::reach(base, &draft), widening::loosened(&changes));
    let (mut planned, mut counts) = (Vec::new(), HashMap::<String, usize>::default());
    for pb::AuditEvent { action, target, before, after, .. } in changes.into_iter().filter_map(chain::describe) {
        let count = counts.entry(action.clone()).or_default();
        *count += 1;
        let (before, after) = if *count <= DETAILED_PER_ACTION { (before, after) } else { (None, None) };
        planned.push(pb::PlannedChange { action, target, before, after });
    }
    pb::Plan { reach, loosened, changes: planned }
}
