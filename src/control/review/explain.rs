//! Explains a call against the policy in force, or a logged decision.

use super::replay::past_call;
use crate::{
    clock::now,
    control::{
        Caller, Control,
        audit::history::{Recorded, Search},
        require_any,
    },
    engine::{
        Call, Snapshot,
        decide::pipeline::{Memory, Pipeline},
    },
    model::{Error, ErrorKind, Result, names::scope::Scope, pb, text::quoted},
    policy::explain::{answered, conditions, of},
    storage::log::{logged::Logged, query::Order},
};

pub(crate) async fn explain(control: &Control, caller: Caller, request: pb::ExplainRequest) -> Result<pb::Explanation> {
    let snapshot = control.read(&caller, Scope::AdminRead)?;
    match (request.request, request.decision_id) {
        (Some(request), id) if id.is_empty() => {
            let message = prost::Message::encode_to_vec(&request);
            let run = move |state: Memory<'_>| {
                let call = Call { actor: &caller.key.id, only_agents: &caller.key.agents, ..Call::decode(&message) };
                of(Pipeline { snapshot: &snapshot, call: &call, now: now(), state })
            };
            // As for a decision, the ledger is asked only if the call needs it.
            match run(Memory::None) {
                (explanation, false) => Ok(explanation),
                _ => control.ledger.read(move |state| run(Memory::State(state)).0).await,
            }
        }
        (None, id) if !id.is_empty() => tokio::task::block_in_place(|| of_logged(control, &caller, &snapshot, id)),
        _ => Err(Error::invalid("request", "give a request or a decision_id")),
    }
}

fn of_logged(control: &Control, caller: &Caller, snapshot: &Snapshot, decision_id: String) -> Result<pb::Explanation> {
    require_any(&caller.key, &[Scope::AuditRead])?;
    let missing = Error::new(
        ErrorKind::NotFound,
        "decision_id",
        format!("this server's log has no decision {}", quoted(&decision_id)),
    );
    let (search, mut found) =
        (Search::new(control, caller, pb::AuditQuery { decision_id, ..Default::default() })?, None);
    search.decisions(control, 1..=pb::DecisionRecord::last_number(control)?, Order::NewestFirst, |_, logged| {
        found = Some(again(snapshot, logged));
        std::ops::ControlFlow::Break(())
    })?;
    found.ok_or(missing)
}

/// The answer and stages are the logged ones. Only today's rules are there to be shown.
fn again(snapshot: &Snapshot, logged: &Logged<'_>) -> pb::Explanation {
    let (mut explanation, (call, gone)) = (pb::Explanation::default(), past_call(snapshot, logged));
    Pipeline { snapshot, call: &call, now: logged.time, state: Memory::Logged(logged.marks()) }
        .run(&mut |it| conditions(it, &mut explanation));
    explanation.notes.extend(gone.map(|what| format!("The conditions are shown without {what}.")));
    if logged.revision != snapshot.revision {
        let (then, now) = (logged.revision, snapshot.revision);
        explanation
            .notes
            .push(format!("This was decided at revision {then}; the conditions shown are those of revision {now}."));
    }
    let pb::DecisionRecord { request_id, decision, code, reason, rule_id, revision, decision_id, approval_id, .. } =
        logged.to_message();
    answered(
        explanation,
        pb::DecideResponse {
            request_id,
            decision,
            code,
            reason,
            rule_id,
            revision,
            decision_id,
            approval_id,
            retry_after_ms: 0,
        },
    )
}
