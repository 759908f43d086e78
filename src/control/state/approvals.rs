//! What people do with approvals.
//!
//! The audit chain and the ledger are two stores, so an answer takes three steps: claim the approval, write the
//! event, and only then let the answer count. A crash in between leaves it as it was, never approved unaudited.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;

use crate::{
    clock::now,
    control::{Caller, Control, admin::idempotency::receipt, page::Page},
    engine::{
        State,
        registry::compiled::api_key::ApiKey,
        state::{
            approvals::{live, store, without_arguments},
            table::Row,
        },
    },
    model::{
        Error, ErrorKind, Result,
        names::scope::Scope,
        pb::{self, ApprovalStatus as Status},
        text::quoted,
        time::Millis,
    },
    storage::ledger::Acknowledge,
};

const READERS: &[Scope] = &[Scope::AuditRead, Scope::ApprovalDecide];
const CLAIM_FOR: Duration = Duration::from_secs(30);
const MAX_NOTE_BYTES: usize = 2000;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(100);

fn find<'a>(state: &'a State, key: &ApiKey, id: &str) -> Result<&'a pb::Approval> {
    let found = live(state, id, now()).map(|it| &it.shown).filter(|approval| key.covers(&approval.agent_id));
    found.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, "id", format!("there is no approval {}; it may have expired", quoted(id)))
    })
}

/// A pending call may hold a password, so only those who can answer it see what it says.
fn as_seen_by(key: &ApiKey, approval: &pb::Approval) -> pb::Approval {
    if key.scopes.has(Scope::ApprovalDecide) { approval.clone() } else { without_arguments(approval) }
}

/// The approvals of the query's agent that the caller may see, from the id `first` on.
fn visible<'a>(
    state: &'a State,
    key: &'a ApiKey,
    agent: &'a str,
    first: &str,
) -> impl Iterator<Item = &'a pb::Approval> + use<'a> {
    let now = now();
    let live =
        state.approvals.from("", first).filter(move |(_, approval)| approval.expires() > now).map(|(_, it)| &it.shown);
    live.filter(move |it| key.covers(&it.agent_id) && [&it.agent, &it.agent_id, ""].contains(&agent))
}

pub(crate) async fn list(control: &Control, caller: Caller, query: pb::ApprovalQuery) -> Result<pb::ApprovalList> {
    control.read_with_any(&caller, READERS)?;
    let listed = control.ledger.read(move |state| {
        let mut page = Page::new(query.page_size);
        let mut found = visible(state, &caller.key, &query.agent, &query.page_token)
            .filter(|it| [it.status, 0].contains(&query.status));
        let next_page_token = found
            .find(|approval| !page.offer(as_seen_by(&caller.key, approval)))
            .map(|it| it.id.clone())
            .unwrap_or_default();
        pb::ApprovalList { items: page.items, next_page_token }
    });
    listed.await
}

pub(crate) async fn get(control: &Control, caller: Caller, request: pb::GetRequest) -> Result<pb::ApprovalReply> {
    let revision = control.read_with_any(&caller, READERS)?.revision;
    let approval = control
        .ledger
        .read(move |state| find(state, &caller.key, &request.id).map(|it| as_seen_by(&caller.key, it)))
        .await??;
    Ok(pb::ApprovalReply { approval: Some(approval), revision, ..Default::default() })
}

pub(crate) async fn approve(
    control: &Control,
    caller: Caller,
    request: pb::ResolveApprovalRequest,
) -> Result<pb::ApprovalReply> {
    resolve(control, caller, request, Status::Approved).await
}

pub(crate) async fn deny(
    control: &Control,
    caller: Caller,
    request: pb::ResolveApprovalRequest,
) -> Result<pb::ApprovalReply> {
    resolve(control, caller, request, Status::Denied).await
}

async fn resolve(
    control: &Control,
    caller: Caller,
    request: pb::ResolveApprovalRequest,
    status: Status,
) -> Result<pb::ApprovalReply> {
    let lifetime = control.read(&caller, Scope::ApprovalDecide)?.settings.approval_lifetime;
    if request.note.len() > MAX_NOTE_BYTES {
        return Err(Error::invalid("note", format!("is longer than the limit of {MAX_NOTE_BYTES} bytes")));
    }
    let action = if status == Status::Approved { "approval.approve" } else { "approval.deny" };
    let (receipt, key, id) = (receipt(&caller, action, &request), caller.key.clone(), request.id.clone());
    let claimed = control.ledger.change_without_waiting(move |state| claim(state, &key, &id, status)).await?;
    let is_claimed = claimed.is_ok();
    let answered = claimed.map(|approval| pb::Approval {
        status: status.into(),
        decided_by: caller.key.id.to_string(),
        decided_by_name: caller.key.name.to_string(),
        note: request.note,
        expires_at: Some((now() + lifetime).into()),
        ..approval
    });
    // A refusal is raised inside the write, so that a retry with the same Idempotency-Key gets its first answer.
    let written = control.write_once(caller, receipt, move |transaction| {
        let approval = Some(answered?);
        let target = approval.iter().map(|it| it.id.clone()).collect();
        transaction.events.push(pb::AuditEvent {
            action: action.into(),
            target,
            approval: approval.clone(),
            ..Default::default()
        });
        Ok(pb::ApprovalReply { approval, ..Default::default() })
    });
    let written = written.await;
    if is_claimed {
        let answer = written.as_ref().ok().and_then(|(reply, _)| reply.approval.clone());
        control.ledger.transact(move |state| (settle(state, &request.id, answer), Acknowledge::WhenDurable)).await??;
    }
    written.map(|(reply, _)| reply)
}

/// Checks that this answer may be given, and keeps any other from starting.
fn claim(state: &mut State, key: &ApiKey, id: &str, answer: Status) -> Result<pb::Approval> {
    let approval = without_arguments(find(state, key, id)?);
    if answer == Status::Approved && approval.asked_by.iter().any(|actor| *actor == key.id) {
        return Err(Error::denied("this API key asked for the call, so it cannot approve it; use another"));
    }
    if !matches!((approval.status(), answer), (Status::Pending, _) | (Status::Approved, Status::Denied)) {
        return Err(Error::new(
            ErrorKind::Precondition,
            "id",
            format!("the approval is already {}", approval.status().as_str_name()),
        ));
    }
    if state.approvals.get(id).is_some_and(|it| Millis(it.claimed_until) > now()) {
        return Err(Error::new(ErrorKind::Conflict, "id", "someone else is answering this approval; look again"));
    }
    state.approvals.edit(id, |it| it.claimed_until = (now() + CLAIM_FOR).0);
    Ok(approval)
}

/// Ends a claim, with the audited answer or without.
fn settle(state: &mut State, id: &str, answer: Option<pb::Approval>) -> Result<()> {
    let open = live(state, id, now()).filter(|it| matches!(it.shown.status(), Status::Pending | Status::Approved));
    let too_late = || Error::new(ErrorKind::Precondition, "id", "the approval ended while it was being answered");
    let mut approval = open.cloned().ok_or_else(too_late)?;
    approval.claimed_until = 0;
    if let Some(pb::Approval { status, decided_by, decided_by_name, note, expires_at, .. }) = answer {
        // An approval that format 1 left pending is answered for what was shown: a call with no context.
        approval.binds_context |= approval.shown.status() == Status::Pending;
        approval.shown = pb::Approval { status, decided_by, decided_by_name, note, expires_at, ..approval.shown };
    }
    store(state, approval);
    Ok(())
}

/// For a gateway that holds a call.
pub(crate) async fn wait(
    control: &Control,
    caller: Caller,
    request: pb::AwaitApprovalRequest,
) -> Result<pb::AwaitApprovalResponse> {
    let deadline = tokio::time::Instant::now() + LONGEST_WAIT.min(Duration::from_millis(request.timeout_ms.into()));
    let id = Arc::<str>::from(request.approval_id);
    loop {
        control.read(&caller, Scope::Decide)?;
        let (key, id) = (caller.key.clone(), id.clone());
        let status =
            control.ledger.read(move |state| find(state, &key, &id).map_or(Status::Expired, |it| it.status())).await?;
        if status != Status::Pending || tokio::time::Instant::now() >= deadline {
            return Ok(pb::AwaitApprovalResponse { status: status.into() });
        }
        tokio::time::sleep_until(deadline.min(tokio::time::Instant::now() + LOOK_EVERY)).await;
    }
}

/// What one watcher has been told.
pub(crate) struct Watch {
    caller: Caller,
    query: pb::ApprovalQuery,
    /// The table's version when it was last read to its end.
    version: Option<u64>,
    told: Option<HashMap<String, i32>>,
}

impl Watch {
    pub(crate) fn new(caller: Caller, query: pb::ApprovalQuery) -> Self {
        Self { caller, query, version: None, told: None }
    }

    /// The approvals that are new or have changed. The first look leaves out those already answered.
    pub(crate) async fn look(mut self, control: &Control) -> Result<(Vec<pb::Approval>, Self)> {
        let snapshot = control.read_with_any(&self.caller, READERS)?;
        // The key may have lost a scope or an agent since the watch began.
        self.caller.key = self.caller.current(&snapshot, now())?.clone();
        control.ledger.read(move |state| (self.changes(state), self)).await
    }

    fn changes(&mut self, state: &State) -> Vec<pb::Approval> {
        if self.version == Some(state.approvals.version()) {
            return Vec::new();
        }
        let (mut page, mut told) = (Page::new(u32::MAX), HashMap::default());
        for approval in visible(state, &self.caller.key, &self.query.agent, "") {
            let is_news = match &self.told {
                Some(told) => told.get(&approval.id) != Some(&approval.status),
                None => approval.status() == Status::Pending,
            };
            let is_wanted = is_news && [approval.status, 0].contains(&self.query.status);
            if !is_wanted || (!page.is_followed && page.offer(as_seen_by(&self.caller.key, approval))) {
                told.insert(approval.id.clone(), approval.status);
            }
        }
        (self.told, self.version) = (Some(told), (!page.is_followed).then_some(state.approvals.version()));
        page.items
    }
}
