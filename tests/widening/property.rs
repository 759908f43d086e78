//! Whenever a write gives any call a milder answer, it was reported, and a key without the widening scope was refused.

use std::collections::BTreeMap;

use remit::{
    ErrorKind, Result, Snapshot, State,
    internals::{
        engine::ApiKey,
        formats::{Style, write},
        model::{Item, Kind, Scope},
        policy::{Outcome, Transaction},
    },
    pb,
};
use serde_json::Value;

use crate::{
    calls::{Attempt, time_of},
    edits::{fields, kinds, random_entry, set_at_random},
    world::{self, Dice, NOW},
};

const REGISTRIES: u64 = 48;
/// Further registries are drawn for the aspects through which no call has got milder yet, up to this many in all.
const MAX_REGISTRIES: u64 = 2000;
const HISTORY: usize = 10;
const CALLS: usize = 60;
const CREATE: &str = "(create)";
const DELETE: &str = "(delete)";

#[derive(Debug)]
enum Edit {
    Save(Kind, Value),
    Delete(Box<Item>),
}

impl Edit {
    /// `aspect` is a field, or `CREATE` or `DELETE`.
    fn random(kind: Kind, aspect: &str, dice: &mut Dice, snapshot: &Snapshot) -> Self {
        if aspect == CREATE {
            return Self::Save(kind, random_entry(kind, dice, snapshot));
        }
        let item = snapshot.records.item(kind, dice.pick(&world::keys(snapshot, kind))).unwrap();
        if aspect == DELETE {
            return Self::Delete(Box::new(item));
        }
        let wrapped = write::message(&pb::Resource { item: Some(item.redacted()) }, Style::Api).unwrap();
        let mut entry = wrapped.as_object().unwrap().values().next().unwrap().clone();
        set_at_random(&mut entry, kind, aspect, dice, snapshot);
        Self::Save(kind, entry)
    }
}

fn write(base: &Snapshot, scopes: impl Iterator<Item = Scope>, edits: &[Edit]) -> Result<Outcome> {
    let actor = ApiKey { id: "key_test".into(), scopes: scopes.collect(), ..ApiKey::system() };
    let written = Transaction::run(base, &actor, NOW, |transaction| {
        for edit in edits {
            match edit {
                Edit::Save(kind, entry) => world::save(*kind, entry, transaction)?,
                Edit::Delete(item) => world::delete(item, transaction),
            }
        }
        Ok(())
    });
    written.map(|((), outcome)| outcome)
}

/// Plays the same calls before and after, from the state that `history` left, until the two have different pasts.
fn milder_call(before: &Snapshot, after: &Snapshot, history: &[Attempt], dice: &mut Dice) -> Option<Attempt> {
    let fresh = || {
        let mut state = State::default();
        for attempt in history {
            attempt.mildness(before, &mut state);
        }
        state
    };
    let (mut old_state, mut new_state) = (fresh(), fresh());
    let mut last: Option<Attempt> = None;
    for step in 0..CALLS {
        let attempt = match last.take() {
            Some(held) => held.retry(),
            None => {
                let knowing = dice.pick(&[before, after]);
                Attempt::random(dice, knowing, time_of(step, CALLS))
            }
        };
        let as_before = attempt.as_before(before, after);
        let (was, is) = (as_before.mildness(before, &mut old_state), attempt.mildness(after, &mut new_state));
        if is > was {
            return Some(attempt);
        }
        if is < was || (is > 0 && as_before != attempt) {
            // One side has now spent or marked something that the other has not.
            (old_state, new_state) = (fresh(), fresh());
        } else if is == 1 {
            last = Some(attempt);
        }
    }
    None
}

/// Scopes that docs/api.md says can give no call a milder answer, even all together.
const HARMLESS: [Scope; 7] = [
    Scope::ToolManage,
    Scope::GrantHighRisk,
    Scope::Decide,
    Scope::AdminRead,
    Scope::AuditRead,
    Scope::MetricsRead,
    Scope::ApprovalDecide,
];

/// The scope that docs/api.md names for widening through this aspect, where that is one scope.
fn widening_scope(kind: Kind, aspect: &str) -> Option<Scope> {
    match (kind, aspect) {
        (Kind::Rule | Kind::Limit, _) => Some(Scope::PolicyManage),
        (Kind::ApiKey, _) => Some(Scope::KeyManage),
        (Kind::Tool, _) | (Kind::Agent, "tools") | (Kind::Capability, "risk_level") => Some(Scope::ToolAuthorize),
        (Kind::McpServer, "hosts" | "status") => Some(Scope::ToolAuthorize),
        (Kind::Agent, "status") => Some(Scope::AgentManage),
        (Kind::Agent | Kind::Capability | Kind::McpServer, CREATE | DELETE | "name" | "id") => None,
        (Kind::Agent | Kind::Capability, _) | (Kind::Session, "capabilities") => Some(Scope::AgentManageCapabilities),
        (Kind::Session | Kind::Delegation, _) => Some(Scope::SessionManage),
        _ => None,
    }
}

#[derive(Debug, Default)]
struct Tally {
    written: u32,
    silent: u32,
    milder: u32,
}

#[test]
fn a_write_that_gives_a_call_a_milder_answer_is_reported_and_needs_the_scope() {
    let mut aspects = Vec::new();
    for kind in kinds() {
        aspects.extend(fields(kind).into_iter().chain([CREATE.into(), DELETE.into()]).map(|aspect| (kind, aspect)));
    }
    let mut tallies = BTreeMap::<String, Tally>::new();
    for seed in 0..MAX_REGISTRIES {
        let mut wanted = aspects.clone();
        if seed >= REGISTRIES {
            let lacking = not_seen_to_widen(&tallies);
            wanted.retain(|(kind, aspect)| lacking.contains(&format!("{kind:?}.{aspect}").as_str()));
            wanted = wanted.iter().cycle().take(wanted.len() * 6).cloned().collect();
        }
        if wanted.is_empty() {
            break;
        }
        let mut dice = Dice::new(seed);
        let Some(before) = world::draw(&mut dice) else { continue };
        let history = Vec::from_iter((0..HISTORY).map(|_| Attempt::random(&mut dice, &before, NOW)));
        for (kind, aspect) in &wanted {
            let mut edits = vec![Edit::random(*kind, aspect, &mut dice, &before)];
            // As in a bundle, some writes change several things that may bear on each other.
            while dice.chance(0.15) {
                let (kind, aspect) = dice.pick(&aspects);
                edits.push(Edit::random(kind, &aspect, &mut dice, &before));
            }
            let Ok(Outcome { snapshot: after, changes, .. }) = write(&before, Scope::all(), &edits) else { continue };
            if changes.is_empty() {
                continue;
            }
            let is_single = edits.len() == 1;
            let name = if is_single { format!("{kind:?}.{aspect}") } else { "several".into() };
            let tally = tallies.entry(name).or_default();
            tally.written += 1;
            let is_reported =
                changes.iter().any(|it| !it.sentences().is_empty() && it.flags.contains(&"widens".into()));
            tally.silent += u32::from(!is_reported);

            let Some(call) = milder_call(&before, &after, &history, &mut dice) else { continue };
            tally.milder += 1;
            let context = format!("seed {seed}: {call:?} gets a milder answer after {changes:?}");
            assert!(is_reported, "nothing was reported; {context}");
            let refusal = |scopes: Vec<Scope>| write(&before, scopes.into_iter(), &edits).err().map(|it| it.kind);
            assert_eq!(refusal(HARMLESS.into()), Some(ErrorKind::Denied), "{context}");
            if let Some(scope) = widening_scope(*kind, aspect).filter(|_| is_single) {
                let others = Scope::all().filter(|it| *it != scope).collect();
                assert_eq!(refusal(others), Some(ErrorKind::Denied), "without {scope:?}; {context}");
            }
        }
    }
    assert_is_not_vacuous(&tallies);
}

/// Known ways to widen, which the calls must find. Otherwise they would show nothing about them.
fn not_seen_to_widen(tallies: &BTreeMap<String, Tally>) -> Vec<&'static str> {
    let known = "Agent.capabilities Agent.tools Agent.labels Agent.workspace_id Agent.environment_id Agent.status \
        Agent.identities Agent.require_passport Agent.require_delegation Capability.dependencies Capability.risk_level \
        Tool.(delete) Tool.route Tool.risk Tool.status Tool.marks Tool.required_capability Tool.endpoint \
        Tool.destinations Tool.destination_arguments Tool.input_schema Tool.check_arguments Tool.approval_ignores \
        McpServer.hosts McpServer.status McpServer.(delete) Rule.when Rule.then Rule.lifts Rule.enabled Rule.shadow \
        Rule.(create) Rule.(delete) Limit.max Limit.when Limit.per Limit.sum Limit.window Limit.enabled Limit.(delete) \
        Session.(create) Session.(delete) Session.capabilities Session.expires_at Delegation.(create) Delegation.tools \
        Delegation.capabilities Delegation.constraints Delegation.expires_at ApiKey.agents ApiKey.scopes \
        ApiKey.expires_at several";
    known.split(' ').filter(|it| tallies.get(*it).is_none_or(|it| it.milder == 0)).collect()
}

/// Reporting everything must not be a way to pass.
fn assert_is_not_vacuous(tallies: &BTreeMap<String, Tally>) {
    assert_eq!(not_seen_to_widen(tallies), [""; 0], "no call got milder through these");
    let often_harmless = "Agent.labels Agent.tools Tool.(delete) Tool.risk Tool.destinations Rule.priority Rule.when \
        Limit.max Session.(create) Delegation.(create) Capability.name several";
    for name in often_harmless.split(' ') {
        assert!(tallies[name].silent > 0, "{name} was always reported: {:?}", tallies[name]);
    }
    let total = |count: fn(&Tally) -> u32| tallies.values().map(count).sum::<u32>();
    let (written, silent, milder) = (total(|it| it.written), total(|it| it.silent), total(|it| it.milder));
    println!("{written} writes, of which {silent} were found harmless and {milder} gave some call a milder answer");
    assert!(written > 1500, "{tallies:?}");
}
