//! Marks: what allowed calls leave on a session, or on their agent.

use std::time::Duration;

use super::{State, table::Row};
use crate::{
    engine::{Snapshot, authority::subject::Subject, rules::facts::Facts},
    model::{names::ids::Name, time::Millis},
};

/// How long a replica that is behind leaves alone a mark that it cannot judge.
const CATCH_UP: Duration = Duration::from_secs(60);

#[derive(Clone, prost::Message)]
pub(crate) struct Mark {
    /// For a session's mark, when to look again: it lasts as long as the session.
    #[prost(int64, tag = "1")]
    expires: i64,
    /// The revision at which it was left. An older snapshot may not know of its session yet.
    #[prost(uint64, tag = "2")]
    revision: u64,
    #[prost(string, tag = "3")]
    pub tool: String,
}

impl Row for Mark {
    const TABLE: &'static str = "mark";

    fn expires(&self) -> Millis {
        Millis(self.expires)
    }
}

pub(crate) fn key(agent_id: &str, mark: &str, session_id: &str) -> String {
    [agent_id, mark, session_id].join("/")
}

/// The mark and the session in a key.
pub(crate) fn split_key(key: &str) -> (&str, &str) {
    key.split_once('/').and_then(|(_, rest)| rest.split_once('/')).unwrap_or_default()
}

impl Mark {
    pub(crate) fn lasts_until(&self, key: &str, snapshot: &Snapshot, now: Millis) -> Millis {
        match split_key(key).1 {
            "" => self.expires(),
            _ if snapshot.revision < self.revision => now + CATCH_UP,
            session => snapshot.session(session).map_or(Millis(0), |session| session.expires),
        }
    }

    pub(super) fn renew(&mut self, key: &str, snapshot: &Snapshot, now: Millis) {
        self.expires = self.lasts_until(key, snapshot, now).0;
    }
}

/// The marks that a call sees: those of its agent, and of each agent that delegated to it. Otherwise a marked agent
/// could have another do what it may not.
pub(crate) struct Seen<'a> {
    pub all: Vec<&'a str>,
    /// How many of the first are the agent's own.
    own: usize,
}

impl<'a> Seen<'a> {
    pub(crate) fn by(subject: &Subject<'_>, state: &'a State, now: Millis) -> Self {
        let mut all = Vec::new();
        let session_id = subject.session.map(|session| session.id.as_str());
        add_marks_of(&subject.agent.id, session_id, subject.snapshot, state, now, &mut all);
        let own = all.len();
        for delegator in subject.chain.iter().filter_map(|link| link.delegator) {
            add_marks_of(&delegator.id, None, subject.snapshot, state, now, &mut all);
        }
        Self { all, own }
    }

    /// The agent's own marks, if a delegator adds any to them.
    pub(crate) fn without_delegators(&self) -> Option<&[&'a str]> {
        self.all.get(..self.own).filter(|own| own.len() < self.all.len())
    }
}

/// In a session: its marks and the agent's. Outside any: those of all the agent's live sessions too, so that
/// leaving the session out sheds nothing.
fn add_marks_of<'a>(
    agent_id: &str,
    session_id: Option<&str>,
    snapshot: &Snapshot,
    state: &'a State,
    now: Millis,
    seen: &mut Vec<&'a str>,
) {
    let is_live = |key: &str, mark: &Mark| mark.lasts_until(key, snapshot, now) > now;
    let (prefix, mut first) = ([agent_id, "/"].concat(), String::new());
    // One step for each distinct mark, however many sessions have it.
    while let Some((found, _)) = state.marks.from(&prefix, &first).next() {
        let (name, _) = split_key(found);
        let on_agent = key(agent_id, name, "");
        let is_seen = match session_id {
            Some(session_id) => {
                state.marks.get(&on_agent).is_some_and(|mark| is_live(&on_agent, mark))
                    || state.marks.get(&key(agent_id, name, session_id)).is_some()
            }
            None => state.marks.from(&on_agent, "").any(|(key, mark)| is_live(key, mark)),
        };
        if is_seen && !seen.contains(&name) {
            seen.push(name);
        }
        first = key(agent_id, name, "\u{10ffff}");
    }
}

/// The rows that an allowed call writes.
pub(crate) fn left_by(facts: &Facts<'_>, state: &State) -> Vec<(Name, Mark)> {
    let Subject { snapshot, agent, session, .. } = facts.subject;
    let (session_id, expires) =
        session.map_or(("", facts.now + snapshot.settings.mark_lifetime), |it| (&it.id, it.expires));
    let keys = facts.tool.marks.iter().map(|mark| key(&agent.id, mark, session_id));
    let new = keys.filter(|key| state.marks.get(key).is_none_or(|mark| mark.expires() < expires));
    new.map(|key| {
        (key.into(), Mark { expires: expires.0, revision: snapshot.revision, tool: facts.tool.key.to_string() })
    })
    .collect()
}
