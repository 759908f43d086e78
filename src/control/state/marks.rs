//! Showing and clearing marks.

use crate::{
    clock::now,
    control::{Caller, Control, admin::idempotency::receipt},
    engine::registry::reads::Input,
    engine::state::marks::{key, split_key},
    model::text::quoted,
    model::{Error, Result, names::scope::Scope, pb},
    policy::transaction::find,
    storage::ledger::Acknowledge,
};

const MAX_MARKS: usize = 10_000;
const MORE: &str = "there are more marks than these; repeat the call, or narrow it";

/// The agent's name, and its marks that the request selects.
async fn select(
    control: &Control,
    caller: &Caller,
    scopes: &[Scope],
    request: pb::MarksRequest,
) -> Result<(String, pb::MarksReply)> {
    let snapshot = control.read_with_any(caller, scopes)?;
    let session = (!request.session_id.is_empty())
        .then(|| find::<pb::Session>(&snapshot, &caller.key, "session_id", &request.session_id));
    let session = session.transpose()?;
    let named =
        session.as_ref().filter(|_| request.agent.is_empty()).map_or(&request.agent, |session| &session.agent_id);
    let agent: pb::Agent = find(&snapshot, &caller.key, "agent", named)?;
    if session.is_some_and(|session| session.agent_id != agent.id) {
        return Err(Error::invalid("session_id", "is another agent's"));
    }
    let found = control.ledger.read(move |state| {
        let (prefix, now) = (format!("{}/", agent.id), now());
        let marks = state.marks.from(&prefix, "").filter_map(|(key, row)| {
            let ((mark, session_id), expires) = (split_key(key), row.lasts_until(key, &snapshot, now));
            let is_wanted = expires > now
                && [mark, ""].contains(&&*request.mark)
                && [session_id, ""].contains(&&*request.session_id);
            is_wanted.then(|| pb::Mark {
                mark: mark.into(),
                agent_id: agent.id.clone(),
                session_id: session_id.into(),
                tool: row.tool.clone(),
                expires_at: Some(expires.into()),
            })
        });
        let mut items: Vec<_> = marks.take(MAX_MARKS + 1).collect();
        let warnings = items.drain(MAX_MARKS.min(items.len())..).map(|_| MORE.to_owned()).collect();
        pb::MarksReply { items, revision: snapshot.revision, warnings }
    });
    Ok((agent.name, found.await?))
}

pub(crate) async fn list(control: &Control, caller: Caller, request: pb::MarksRequest) -> Result<pb::MarksReply> {
    Ok(select(control, &caller, &[Scope::AuditRead, Scope::SessionManage], request).await?.1)
}

/// The event is written first, so a crash can leave a mark in place but never remove one unaudited.
pub(crate) async fn clear(control: &Control, caller: Caller, request: pb::MarksRequest) -> Result<pb::MarksReply> {
    let receipt = receipt(&caller, "marks.clear", &request);
    let (target, found) = select(control, &caller, &[Scope::SessionManage], request).await?;
    let written = control.write_once(caller, receipt, move |transaction| {
        for warning in &found.warnings {
            transaction.report.warn("", warning);
        }
        if !found.items.is_empty() {
            let (action, marks) = ("marks.clear".into(), found.items.clone());
            let mut event = pb::AuditEvent { action, target, marks, ..Default::default() };
            if transaction.draft.reads.has(&Input::FewerMarks) {
                event.flags.push("widens".into());
                event.widens.push(format!("The agent {} loses marks that restrictions read.", quoted(&event.target)));
            }
            transaction.events.push(event);
        }
        Ok(found)
    });
    let (reply, is_replay) = written.await?;
    // A replay must not clear what has been marked again since.
    if !is_replay {
        let keys: Vec<_> = reply.items.iter().map(|it| key(&it.agent_id, &it.mark, &it.session_id)).collect();
        let cleared = control.ledger.transact(move |state| {
            for key in &keys {
                state.marks.take(key);
            }
            ((), Acknowledge::WhenDurable)
        });
        cleared.await?;
    }
    Ok(reply)
}
