//! Stage 11: approvals. One is found again by a digest of the call, so a retry carries no id.

use sha2::{Digest, Sha256};

use super::{Effects, State, table::Row};
use crate::{
    engine::{Call, decide::verdict::Answer, rules::facts::Facts, subject::Stage},
    model::{
        names::ids::{self, Name},
        pb::{self, ApprovalStatus as Status, Code},
        rule::Rule,
        time::Millis,
        truth::Truth,
    },
};

/// The count alone would let one agent keep a hundred calls of the largest size.
const PENDING_CALLS_OF_FULL_SIZE: usize = 4;

#[derive(Clone, prost::Message)]
pub struct Approval {
    #[prost(message, required, tag = "1")]
    pub shown: pb::Approval,
    /// Its key in `State::bindings`.
    #[prost(string, tag = "2")]
    binding: String,
    /// While a person's answer is being written to the audit chain: until when no other may start.
    #[prost(int64, tag = "3")]
    pub claimed_until: i64,
}

/// Leads from a call to its approval.
#[derive(prost::Message)]
pub struct Binding {
    #[prost(string, tag = "1")]
    approval_id: String,
    #[prost(int64, tag = "2")]
    expires: i64,
}

/// A new approval that the webhook has not accepted yet.
#[derive(prost::Message)]
pub struct Announcement {
    #[prost(int64, tag = "1")]
    expires: i64,
    #[prost(int64, tag = "2")]
    pub next_try: i64,
    #[prost(uint32, tag = "3")]
    pub tries: u32,
}

impl Row for Approval {
    const TABLE: &'static str = "approval";

    fn expires(&self) -> Millis {
        self.shown.expires_at.map(Millis::from).unwrap_or_default()
    }
}

impl Row for Binding {
    const TABLE: &'static str = "binding";

    fn expires(&self) -> Millis {
        Millis(self.expires)
    }
}

impl Row for Announcement {
    const TABLE: &'static str = "announcement";

    fn expires(&self) -> Millis {
        Millis(self.expires)
    }
}

/// What a call does to an approval.
#[derive(Debug)]
pub enum Step {
    Open {
        approval: Box<Approval>,
        announce: bool,
    },
    /// Another API key has asked for the same call, and so cannot approve it either.
    AlsoAsked {
        id: String,
        actor: String,
    },
    Spend {
        id: String,
    },
}

impl Step {
    pub(super) fn apply(self, state: &mut State) {
        match self {
            Self::Open { approval, announce } => {
                if announce {
                    let announcement = Announcement { expires: approval.expires().0, ..Announcement::default() };
                    state.announcements.put(approval.shown.id.as_str().into(), announcement);
                }
                store(state, *approval);
            }
            Self::AlsoAsked { id, actor } => state.approvals.edit(&id, |approval| approval.shown.asked_by.push(actor)),
            Self::Spend { id } => {
                if let Some(mut approval) = state.approvals.take(&id) {
                    approval.shown.set_status(Status::Spent);
                    store(state, approval);
                }
            }
        }
    }
}

/// An approval with nothing in it that the call's arguments could leak through.
pub fn without_arguments(approval: &pb::Approval) -> pb::Approval {
    pb::Approval { arguments_json: String::new(), destination: String::new(), ..approval.clone() }
}

/// Stores an approval as its status calls for.
pub fn store(state: &mut State, mut approval: Approval) {
    if matches!(approval.shown.status(), Status::Denied | Status::Spent) {
        approval.shown = without_arguments(&approval.shown);
    }
    let id = approval.shown.id.clone();
    match approval.shown.status() {
        Status::Spent => drop(state.bindings.take(&approval.binding)),
        _ => state
            .bindings
            .put(approval.binding.as_str().into(), Binding { approval_id: id.clone(), expires: approval.expires().0 }),
    }
    state.approvals.put(id.into(), approval);
}

pub fn live<'a>(state: &'a State, id: &str, now: Millis) -> Option<&'a Approval> {
    state.approvals.get(id).filter(|approval| approval.expires() > now)
}

/// Gives the answer to a call that `rules` want a person for. `asking` is their own.
pub fn consult<'s>(
    state: &State,
    call: &Call<'_>,
    facts: &Facts<'_>,
    rules: &[(&'s Rule, Truth)],
    asking: Answer<'s>,
    approval_id: &mut String,
    effects: &mut Effects,
) -> Stage<'s, Answer<'s>> {
    let arguments = facts.arguments.canonical();
    let binding = binding(call, facts, rules, &arguments);
    let Some(approval) = state.bindings.get(&binding).and_then(|it| live(state, &it.approval_id, facts.now)) else {
        check_room(state, facts, arguments.len() + call.destination.len())?;
        let shown = describe(call, facts, rules, &asking, arguments);
        approval_id.clone_from(&shown.id);
        let approval = Box::new(Approval { shown, binding, claimed_until: 0 });
        effects.approval = Some(Step::Open { approval, announce: facts.subject.snapshot.settings.announce_approvals });
        return Ok(asking);
    };
    let pb::Approval { id, note, asked_by, .. } = &approval.shown;
    approval_id.clone_from(id);
    match approval.shown.status() {
        // While a claim is on it, a denial is on its way.
        Status::Approved if Millis(approval.claimed_until) <= facts.now => {
            effects.approval = Some(Step::Spend { id: id.clone() });
            Ok(Answer { code: Code::Allowed, reason: "A person approved this call.".into(), ..asking })
        }
        Status::Denied => {
            let reason = format!("A person denied this call. {note}").trim_end().to_owned();
            Err(Answer { code: Code::ApprovalDenied, reason: reason.into(), ..asking })
        }
        _ => {
            let is_new = !asked_by.iter().any(|actor| actor == call.actor);
            effects.approval = is_new.then(|| Step::AlsoAsked { id: id.clone(), actor: call.actor.into() });
            Ok(asking)
        }
    }
}

fn session_and_delegation<'a>(facts: &Facts<'a>) -> (&'a str, &'a str) {
    (facts.subject.session.map_or("", |it| &it.id), facts.subject.chain.first().map_or("", |it| &it.delegation.id))
}

fn binding(call: &Call<'_>, facts: &Facts<'_>, rules: &[(&Rule, Truth)], arguments: &str) -> String {
    let mut digest = Sha256::new();
    let mut hash = |text: &str, number: u64| {
        [&(text.len() as u64).to_be_bytes(), text.as_bytes(), &number.to_be_bytes()]
            .iter()
            .for_each(|it| digest.update(it));
    };
    let (session_id, delegation_id) = session_and_delegation(facts);
    [session_id, delegation_id, call.destination, arguments].into_iter().for_each(|text| hash(text, 0));
    hash(&facts.tool.id, facts.tool.version);
    rules.iter().for_each(|(rule, _)| hash(&rule.rank.id, rule.version));
    format!("{}/{}", facts.subject.agent.id, hex::encode(digest.finalize()))
}

fn check_room<'s>(state: &State, facts: &Facts<'_>, size: usize) -> Stage<'s> {
    let (settings, prefix) = (&facts.subject.snapshot.settings, Name::from(format!("{}/", facts.subject.agent.id)));
    let approvals =
        state.bindings.from(&prefix, "").filter_map(|(_, binding)| live(state, &binding.approval_id, facts.now));
    let pending = approvals.map(|approval| &approval.shown).filter(|approval| approval.status() == Status::Pending);
    let (count, size) =
        pending.fold((1, size), |(count, size), it| (count + 1, size + it.arguments_json.len() + it.destination.len()));
    let max_size = settings.max_argument_bytes.saturating_mul(PENDING_CALLS_OF_FULL_SIZE);
    let full = match (count > settings.max_pending_approvals, size > max_size) {
        (true, _) => format!("{} approvals pending, which is max_pending_approvals", settings.max_pending_approvals),
        (_, true) => format!("pending approvals whose arguments would pass {max_size} bytes"),
        _ => return Ok(()),
    };
    Err(Answer::new(
        Code::LimitExceeded,
        format!("This call needs approval, but the agent has {full}. Wait for a person."),
    ))
}

fn describe(
    call: &Call<'_>,
    facts: &Facts<'_>,
    rules: &[(&Rule, Truth)],
    asking: &Answer<'_>,
    arguments: String,
) -> pb::Approval {
    let (subject, (session_id, delegation_id)) = (facts.subject, session_and_delegation(facts));
    let mut reasons: Vec<&str> =
        [&*asking.reason].into_iter().chain(rules.iter().map(|(rule, _)| &*rule.reason)).collect();
    reasons.dedup();
    pb::Approval {
        id: ids::generate(ids::APPROVAL, facts.now),
        status: Status::Pending.into(),
        agent: subject.agent.name.to_string(),
        agent_id: subject.agent.id.to_string(),
        tool: facts.tool.key.to_string(),
        arguments_sha256: hex::encode(Sha256::digest(&arguments)),
        arguments_json: arguments,
        destination: call.destination.into(),
        session_id: session_id.into(),
        delegation_id: delegation_id.into(),
        rule_ids: rules.iter().map(|(rule, _)| rule.rank.id.to_string()).collect(),
        reason: reasons.join(" "),
        asked_by: vec![call.actor.into()],
        created_at: Some(facts.now.into()),
        expires_at: Some((facts.now + subject.snapshot.settings.approval_lifetime).into()),
        ..Default::default()
    }
}
