//! Approvals. One is found again by a digest of the call, so a retry carries no id.

use sha2::{Digest, Sha256};

use super::{State, table::Row};
use crate::{
    engine::{
        Call,
        answer::{Answer, Checked},
        call::MAX_HTTP_REQUEST_BYTES,
        rules::facts::Facts,
    },
    model::{
        condition::field::Root,
        names::ids,
        pb::{self, ApprovalStatus as Status, Code},
        rule::Rule,
        text::clip,
        time::Millis,
        truth::Truth,
    },
};

/// The count alone would let one agent keep a hundred calls of the largest size.
const PENDING_CALLS_OF_FULL_SIZE: usize = 4;
/// What the open approvals of all agents may weigh together, unless one agent's allowance is more than half of this.
const TOTAL_WEIGHT: usize = 32 << 20;
/// Half as much again is held back for agents whose approvals weigh no more than this, so a few cannot shut out the rest.
const SMALL_SHARE: usize = 64 << 10;
/// What an open approval weighs beside its call.
const OWN_WEIGHT: usize = 1 << 10;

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
    /// Unset in format 1, whose digests left out the context.
    #[prost(bool, tag = "4")]
    pub binds_context: bool,
    /// Its second key in `State::bindings` once it is denied, which no change to the tool or the rules alters.
    #[prost(string, tag = "5")]
    denial_binding: String,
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

    fn weight(&self) -> usize {
        let pb::Approval { arguments_json, context_json, destination, .. } = &self.shown;
        let is_open = matches!(self.shown.status(), Status::Pending | Status::Approved);
        if is_open { OWN_WEIGHT + arguments_json.len() + context_json.len() + destination.len() } else { 0 }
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
    let (arguments_json, context_json, destination) = Default::default();
    pb::Approval { arguments_json, context_json, destination, ..approval.clone() }
}

/// Stores an approval as its status calls for.
pub fn store(state: &mut State, mut approval: Approval) {
    if matches!(approval.shown.status(), Status::Denied | Status::Spent) {
        approval.shown = without_arguments(&approval.shown);
    }
    let id = approval.shown.id.clone();
    let binding = || Binding { approval_id: id.clone(), expires: approval.expires().0 };
    match approval.shown.status() {
        Status::Spent => drop(state.bindings.take(&approval.binding)),
        _ => state.bindings.put(approval.binding.as_str().into(), binding()),
    }
    if approval.shown.status() == Status::Denied && !approval.denial_binding.is_empty() {
        state.bindings.put(approval.denial_binding.as_str().into(), binding());
    }
    state.approvals.put(id.into(), approval);
}

pub fn live<'a>(state: &'a State, id: &str, now: Millis) -> Option<&'a Approval> {
    state.approvals.get(id).filter(|approval| approval.expires() > now)
}

/// A call that some rules want a person for.
pub struct Held<'s, 'a, 'f> {
    pub call: &'a Call<'a>,
    pub facts: &'a Facts<'f>,
    /// Those rules, in order.
    pub rules: &'a [(&'s Rule, Truth)],
    /// Their answer.
    pub asking: Answer<'s>,
}

/// Where in `State::bindings` a call's approval is found.
struct Keys {
    any_answer: String,
    denial: String,
}

/// A change to the tool, or to a rule that asked, voids an approval. It does not lift a denial.
#[derive(Clone, Copy)]
enum Versions {
    Count,
    DoNotCount,
}

/// What a held call's approval has to say.
pub struct Consulted<'s> {
    pub answer: Answer<'s>,
    pub approval_id: String,
    pub step: Option<Step>,
}

impl<'s> Held<'s, '_, '_> {
    /// Finds the call's approval, or opens one. It fails only if there is no room for another.
    pub fn consult(self, state: &State) -> Checked<'s, Consulted<'s>> {
        let keys = self.keys();
        let Some(approval) = self.find(state, &keys) else { return self.open(state, keys) };
        let pb::Approval { id, note, asked_by, .. } = &approval.shown;
        // A claim on an approved call means that a person is taking the approval back, and that is being audited.
        let is_claimed = Millis(approval.claimed_until) > self.facts.now;
        let (answer, step) = match approval.shown.status() {
            // ALLOW: a person approved this very call. Spending the approval makes that once.
            Status::Approved if !is_claimed => (
                Answer { code: Code::Allowed, reason: "A person approved this call.".into(), ..self.asking },
                Some(Step::Spend { id: id.clone() }),
            ),
            Status::Denied => {
                let reason = format!("A person denied this call. {note}").trim_end().to_owned();
                (Answer { code: Code::ApprovalDenied, reason: reason.into(), ..self.asking }, None)
            }
            Status::Approved | Status::Pending | Status::Spent | Status::Expired | Status::Unspecified => {
                let actor = self.call.actor;
                let is_new_asker = !asked_by.iter().any(|earlier| earlier == actor);
                (self.asking, is_new_asker.then(|| Step::AlsoAsked { id: id.clone(), actor: actor.into() }))
            }
        };
        Ok(Consulted { answer, approval_id: id.clone(), step })
    }

    fn find<'t>(&self, state: &'t State, keys: &Keys) -> Option<&'t Approval> {
        let bound_to = |binding: &str| live(state, &state.bindings.get(binding)?.approval_id, self.facts.now);
        bound_to(&keys.denial).or_else(|| bound_to(&keys.any_answer)).or_else(|| {
            // An answer given in format 1 stands as it was given, for any context. One that was still pending does not.
            let earlier = bound_to(&self.digest(&self.facts.arguments.canonical_v1(), "", Versions::Count))?;
            (!earlier.binds_context && earlier.shown.status() != Status::Pending).then_some(earlier)
        })
    }

    /// They are made of the whole call, but for what its tool says to ignore.
    fn keys(&self) -> Keys {
        let bound = |root: Root| {
            let ignored = self.facts.tool.approval_ignores.iter().filter(|field| field.root == root);
            self.facts.root(root).canonical_without(&ignored.map(|field| &*field.path.steps).collect::<Vec<_>>())
        };
        let (arguments, context) = (bound(Root::Arguments), unless_empty(bound(Root::Context)));
        Keys {
            any_answer: self.digest(&arguments, &context, Versions::Count),
            denial: self.digest(&arguments, &context, Versions::DoNotCount),
        }
    }

    fn digest(&self, arguments: &str, context: &str, versions: Versions) -> String {
        let Facts { subject, tool, .. } = self.facts;
        let mut digest = Sha256::new();
        let mut hash = |text: &str, version: u64| {
            digest.update((text.len() as u64).to_be_bytes());
            digest.update(text);
            digest.update(version.to_be_bytes());
        };
        for text in [subject.session_id(), subject.delegation_id(), self.call.destination, arguments] {
            hash(text, 0);
        }
        match versions {
            Versions::Count => {
                hash(&tool.id, tool.version);
                for (rule, _) in self.rules {
                    hash(&rule.rank.id, rule.version);
                }
            }
            Versions::DoNotCount => hash(&tool.key, 0),
        }
        // Only if there is one, so that a call with none keeps the digest that it had in format 1.
        if !context.is_empty() {
            hash(context, 0);
        }
        format!("{}/{}", subject.agent.id, hex::encode(digest.finalize()))
    }

    fn open(self, state: &State, keys: Keys) -> Checked<'s, Consulted<'s>> {
        let approval = Box::new(Approval {
            shown: self.describe(),
            binding: keys.any_answer,
            denial_binding: keys.denial,
            claimed_until: 0,
            binds_context: true,
        });
        check_room(state, self.facts, approval.weight())?;
        let (approval_id, announce) =
            (approval.shown.id.clone(), self.facts.subject.snapshot.settings.announce_approvals);
        Ok(Consulted { answer: self.asking, approval_id, step: Some(Step::Open { approval, announce }) })
    }

    fn describe(&self) -> pb::Approval {
        let Facts { subject, tool, now, .. } = *self.facts;
        let mut reasons = vec![&*self.asking.reason];
        reasons.extend(self.rules.iter().map(|(rule, _)| &*rule.reason));
        reasons.dedup();
        let (arguments, context) = (self.facts.arguments.canonical(), unless_empty(self.facts.context.canonical()));
        let digest_of = |json: &str| if json.is_empty() { String::new() } else { hex::encode(Sha256::digest(json)) };
        pb::Approval {
            id: ids::generate(ids::APPROVAL, now),
            status: Status::Pending.into(),
            agent: subject.agent.name.to_string(),
            agent_id: subject.agent.id.to_string(),
            tool: tool.key.to_string(),
            arguments_sha256: digest_of(&arguments),
            arguments_json: arguments,
            context_sha256: digest_of(&context),
            context_json: context,
            http_request: clip(self.call.http_request, MAX_HTTP_REQUEST_BYTES).into(),
            ignored: tool.approval_ignores.iter().map(|it| format!("{}{}", it.root.name(), it.path)).collect(),
            destination: self.call.destination.into(),
            session_id: subject.session_id().into(),
            delegation_id: subject.delegation_id().into(),
            rule_ids: self.rules.iter().map(|(rule, _)| rule.rank.id.to_string()).collect(),
            reason: reasons.join(" "),
            asked_by: vec![self.call.actor.into()],
            created_at: Some(now.into()),
            expires_at: Some((now + subject.snapshot.settings.approval_lifetime).into()),
            decided_by: String::new(),
            decided_by_name: String::new(),
            note: String::new(),
        }
    }
}

fn unless_empty(json: String) -> String {
    if json == "{}" { String::new() } else { json }
}

/// Whether the agent may open one more approval, of this weight.
fn check_room<'s>(state: &State, facts: &Facts<'_>, weight: usize) -> Checked<'s> {
    let settings = &facts.subject.snapshot.settings;
    let (mut count, mut own_weight) = (1, weight);
    for (_, binding) in state.bindings.from(&format!("{}/", facts.subject.agent.id), "") {
        let approval = live(state, &binding.approval_id, facts.now);
        if let Some(pending) = approval.filter(|approval| approval.shown.status() == Status::Pending) {
            count += 1;
            own_weight += pending.weight();
        }
    }

    let allowance = settings.max_argument_bytes.saturating_mul(PENDING_CALLS_OF_FULL_SIZE);
    let total = TOTAL_WEIGHT.max(allowance.saturating_mul(2));
    let held_back = if own_weight <= SMALL_SHARE { total / 2 } else { 0 };
    let obstacle = if count > settings.max_pending_approvals {
        format!("the agent has {} approvals pending, which is max_pending_approvals", settings.max_pending_approvals)
    } else if own_weight - count * OWN_WEIGHT > allowance {
        format!("the agent has pending approvals whose arguments would pass {allowance} bytes")
    } else if state.approvals.weight() + weight > total.saturating_add(held_back) {
        format!("the open approvals of all agents would pass {total} bytes")
    } else {
        return Ok(());
    };
    Err(Answer::new(Code::LimitExceeded, format!("This call needs approval, but {obstacle}. Wait for a person.")))
}
