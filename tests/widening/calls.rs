//! Random calls, made directly or as plain HTTP requests, and how mildly a registry answers them.

use std::{cmp::Reverse, time::Duration};

use remit::{
    Call, Json, Millis, Snapshot, State,
    internals::{
        engine::{Claims, approvals},
        model::{Facility, Kind, Route, Scope, host_spellings, path_segments},
    },
    pb::{self, ApprovalStatus, Decision},
};
use serde_json::json;

use crate::world::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    agent: &'static str,
    /// If it is set, the mesh says who calls, and `agent` is not sent.
    principal: Option<&'static str>,
    target: Target,
    arguments: String,
    session_id: String,
    delegation_id: String,
    /// The fingerprint of a definition that a gateway saw.
    fingerprint: String,
    /// It is asked with the API key that was last written.
    uses_the_key: bool,
    pub time: Millis,
}

#[derive(Clone, Debug, PartialEq)]
enum Target {
    Tool(String),
    Http { workload: &'static str, host: &'static str, method: &'static str, path: &'static str },
}

impl Attempt {
    /// One that names only what `snapshot` has, so that most get far.
    pub fn random(dice: &mut Dice, snapshot: &Snapshot, time: Millis) -> Self {
        let (mut agent, mut session_id, mut delegation_id) = (dice.pick(&AGENTS), String::new(), String::new());
        let name_of = |id: &str| AGENTS.into_iter().find(|it| snapshot.agent(it).is_some_and(|agent| agent.id == id));
        let (sessions, delegations) = (
            Vec::from_iter(keys(snapshot, Kind::Session).into_iter().filter_map(|id| snapshot.session(id))),
            Vec::from_iter(keys(snapshot, Kind::Delegation).into_iter().filter_map(|id| snapshot.delegation(id))),
        );
        if !sessions.is_empty() && dice.chance(0.3) {
            let session = dice.pick(&sessions);
            (agent, session_id) = (name_of(&session.agent_id).unwrap_or("new"), session.id.to_string());
        } else if !delegations.is_empty() && dice.chance(0.35) {
            let delegation = dice.pick(&delegations);
            (agent, delegation_id) = (name_of(&delegation.delegate).unwrap_or("new"), delegation.id.to_string());
        } else if snapshot.agent("new").is_some() && dice.chance(0.5) {
            agent = "new";
        }
        let target = if dice.chance(0.35) {
            Target::Http {
                workload: dice.pick(&["", "", WORKLOAD]),
                host: dice.pick(&["api.test", "api.test:8080"]),
                method: dice.pick(&["GET", "HEAD", "DELETE"]),
                path: dice.pick(&["/admin/1", "/Admin/1", "/open", "/other"]),
            }
        } else if dice.chance(0.1) {
            Target::Tool(Facility::Connect.key("srv"))
        } else {
            Target::Tool(dice.pick(&TOOLS).into())
        };
        let mut arguments = json!({"n": dice.pick(&[1, 1, 2, 3]), "nonce": dice.pick(&[1, 2])});
        for name in ["url", "link"] {
            if dice.chance(0.4) {
                arguments[name] = json!(dice.pick(&["https://a.test", "https://a.test", "https://b.test"]));
            }
        }
        let approved = snapshot.tool(TOOLS[3]).map(|tool| tool.fingerprint.clone());
        Self {
            agent,
            principal: dice.chance(0.08).then(|| dice.pick(&IDENTITIES)),
            target,
            arguments: arguments.to_string(),
            session_id,
            delegation_id,
            fingerprint: approved.filter(|_| dice.chance(0.3)).unwrap_or_default(),
            uses_the_key: dice.chance(0.1),
            time,
        }
    }

    /// The same again, but for an argument that a tool may say to ignore.
    pub fn retry(&self) -> Self {
        Self { arguments: self.arguments.replace("\"nonce\":1", "\"nonce\":2"), ..self.clone() }
    }

    /// What could be sent before a write, in place of a call that names a session or a delegation which it made.
    pub fn as_before(&self, before: &Snapshot, after: &Snapshot) -> Self {
        let mut attempt = self.clone();
        if let (None, Some(session)) = (before.session(&self.session_id), after.session(&self.session_id)) {
            (attempt.session_id, attempt.delegation_id) = (String::new(), session.delegation_id.to_string());
        }
        if before.delegation(&attempt.delegation_id).is_none() && after.delegation(&attempt.delegation_id).is_some() {
            attempt.delegation_id.clear();
        }
        attempt
    }

    /// From 0 for BLOCK to 2 for ALLOW. A person approves whatever is held, for the next such call.
    pub fn mildness(&self, snapshot: &Snapshot, state: &mut State) -> u8 {
        let tool = match &self.target {
            Target::Tool(key) => Some(key.clone()),
            Target::Http { workload, host, method, path } => tool_of_request(snapshot, workload, host, method, path),
        };
        let Some(tool) = tool else { return 0 };
        let mut only_agents = Vec::new();
        if self.uses_the_key {
            let stored = snapshot.records.all::<pb::ApiKey>().max_by_key(|key| key.version);
            let key = stored.and_then(|key| snapshot.key(key.secret_sha256.first_chunk()?));
            let Some(key) = key.filter(|key| key.scopes.has(Scope::Decide) && key.expires > self.time) else {
                return 0;
            };
            only_agents.clone_from(&key.agents);
        }
        let call = Call {
            agent: if self.principal.is_some() { "" } else { self.agent },
            principal: self.principal,
            tool: &tool,
            arguments: Json::Text(&self.arguments),
            session_id: &self.session_id,
            delegation_id: &self.delegation_id,
            fingerprint: &self.fingerprint,
            only_agents: &only_agents,
            ..Call::default()
        };
        let verdict = remit::decide_with(snapshot, &call, self.time, state);
        match verdict.answer.decision() {
            Decision::Allow => 2,
            Decision::RequireApproval => {
                let mut approval = approvals::live(state, &verdict.trail.approval_id, self.time).unwrap().clone();
                approval.shown.set_status(ApprovalStatus::Approved);
                approvals::store(state, approval);
                1
            }
            Decision::Block | Decision::Unspecified => 0,
        }
    }
}

/// Times that rise past the first two of [`EXPIRIES`], and past the shorter window.
pub fn time_of(step: usize, steps: usize) -> Millis {
    NOW + Duration::from_hours([0, 0, 0, 2, 4][step * 5 / steps])
}

/// The mesh listener's choice of a tool, as docs/mesh.md describes it.
fn tool_of_request(snapshot: &Snapshot, workload: &str, host: &str, method: &str, path: &str) -> Option<String> {
    let claimants = |claims: &Claims| -> Vec<String> {
        match Vec::from_iter(claims.on(workload).map(String::from)) {
            by_workload if !by_workload.is_empty() => by_workload,
            _ => host_spellings(host).flat_map(|host| claims.on(&host)).map(String::from).collect(),
        }
    };
    let is_routed_workload =
        snapshot.route_hosts.on(workload).next().is_some() && snapshot.mcp_hosts.on(workload).next().is_none();
    if let Some(server) = claimants(&snapshot.mcp_hosts).first().filter(|_| !is_routed_workload) {
        return Some(Facility::Connect.key(server));
    }
    let (path, methods) = (path_segments(path)?, [method, if method == "HEAD" { "GET" } else { method }]);
    let keys = claimants(&snapshot.route_hosts);
    let mut near: Vec<(&Route, &String)> =
        keys.iter().filter_map(|key| Some((snapshot.tool(key)?.route.as_deref()?, key))).collect();
    near.retain(|(route, _)| methods.iter().any(|it| route.resembles(it, &path)));
    let rank = |route: &Route| Reverse((route.precision(), route.resembles(method, &path)));
    near.sort_by_key(|(route, _)| rank(route));
    let (best, key) = near.first()?;
    let is_tied = near.get(1).is_some_and(|(second, _)| rank(second) == rank(best));
    (!is_tied && methods.iter().any(|it| best.matches(it, &path))).then(|| key.to_string())
}
