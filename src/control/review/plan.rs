//! Writes that can be tried first: `Apply` and `Rollback`.

use foldhash::HashMap;

use crate::{
    clock::now,
    control::{Caller, Control, admin::idempotency, audit::chain, require_any},
    engine::{Snapshot, registry::api_key::ApiKey},
    model::{Error, Problem, Result, names::scope::Scope, pb},
    policy::{
        bundle::{self, tests},
        scopes,
        transaction::{Outcome, Transaction},
        warnings, widening,
    },
};

/// A plan of a whole new fleet would otherwise be as large as the fleet, twice.
const DETAILED_PER_ACTION: usize = 1000;

pub async fn apply(control: &Control, caller: Caller, request: pb::ApplyRequest) -> Result<pb::ApplyReply> {
    let snapshot =
        control.read_with_any(&caller, if request.dry_run { &[Scope::AdminRead] } else { bundle::WRITERS })?;
    // Here and not in the write, so that other writes do not wait for the tests.
    let receipt = tokio::task::block_in_place(|| {
        request.bundle.iter().try_for_each(|bundle| tests::require_passing(bundle, &snapshot.settings))?;
        Ok::<_, Error>(idempotency::receipt(&caller, "apply", &request))
    })?;
    drop(snapshot);
    write_or_plan(control, caller, request.dry_run, receipt, |transaction| bundle::apply(transaction, request)).await
}

pub async fn write_or_plan(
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
        let (reply, mut outcome) = candidate(&base, &caller, run)?;
        let refusal = scopes::check(&caller.key, &base, &outcome.snapshot, &mut outcome.changes).err();
        let refusal = refusal.map(|error| Problem {
            place: String::new(),
            message: format!("this API key could not apply it, since {error}"),
        });
        let warnings = warnings::for_reply(&[refusal.as_slice(), &outcome.warnings, &outcome.notes].concat());
        Ok(pb::ApplyReply { revision: base.revision, warnings, plan: Some(plan(&base, outcome)), ..reply })
    })
}

/// What a write would come to, whoever made it. Nothing is committed.
pub fn candidate<T>(
    base: &Snapshot,
    caller: &Caller,
    run: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
) -> Result<(T, Outcome)> {
    require_any(&caller.key, &[Scope::AdminRead])?;
    if !caller.key.agents.is_empty() {
        return Err(Error::denied(
            "trying a change shows every agent, so it needs an API key that is not limited to some",
        ));
    }
    Transaction::run(base, &ApiKey::system(), now(), run)
}

fn plan(base: &Snapshot, Outcome { snapshot: draft, changes, .. }: Outcome) -> pb::Plan {
    let (reach, loosened) = (widening::reach(base, &draft), widening::loosened(base, &draft, &changes));
    let mut counts = HashMap::<String, usize>::default();
    let changes = changes.into_iter().filter_map(chain::describe).map(
        |pb::AuditEvent { action, target, before, after, .. }| {
            let count = counts.entry(action.clone()).or_default();
            *count += 1;
            let (before, after) = if *count <= DETAILED_PER_ACTION { (before, after) } else { (None, None) };
            pb::PlannedChange { action, target, before, after }
        },
    );
    pb::Plan { reach, loosened, changes: changes.collect() }
}
