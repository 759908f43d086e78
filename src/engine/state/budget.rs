//! Which of a limit's budgets a call falls under.

use std::{borrow::Cow, collections::BTreeMap};

use smallvec::SmallVec;

use crate::{
    engine::{
        document::lookup::Seen,
        rules::{facts::Facts, reasons::describe},
    },
    model::{
        condition::field::{Field, TextField},
        limit::{Limit, Per},
        names::ids::Name,
        text::{clip, loosely},
    },
};

const MAX_SHOWN_BYTES: usize = 80;
const DIGEST_DIGITS: usize = 32;

/// One value for each of a limit's `per` fields.
type Values<'a> = SmallVec<[Cow<'a, str>; 2]>;

#[derive(Debug)]
pub(crate) struct Budget {
    pub key: Name,
    /// Its key in format 1, for a value too long to have been stored whole. The upgrade cannot fold such a key,
    /// so that budget counts beside this one until it runs out.
    pub unfolded_key: Option<Name>,
    /// Its values by field, cut short, for people to read.
    pub per: Vec<(Name, Name)>,
    /// Set if it is one agent's.
    pub agent_id: Name,
}

impl Budget {
    pub(crate) fn of(limit: &Limit, facts: &Facts<'_>) -> Result<Self, String> {
        let agent = facts.subject.agent;
        let (mut values, mut agent_id) = (Values::new(), Name::default());
        for (name, per) in &limit.per {
            values.push(match per {
                Per::Everyone => "".into(),
                Per::Session => facts.subject.session.map_or(agent.id.as_str(), |session| &session.id).into(),
                Per::Field(field) => match facts.value(field) {
                    Seen::Text(text) => text.into(),
                    Seen::Number(number) => number.to_string().into(),
                    Seen::Bool(flag) => flag.to_string().into(),
                    seen @ (Seen::Absent | Seen::Unclear(_) | Seen::Container(_)) => {
                        return Err(format!("{name} must be a single value, but {}", describe(seen)));
                    }
                },
            });
            if matches!(per, Per::Session | Per::Field(Field::Text(TextField::AgentId | TextField::AgentName))) {
                agent_id = agent.id.clone();
            }
        }
        Ok(Self { agent_id, ..Self::with_values(limit, &values) })
    }

    /// Where the budget that format 1 stored under `key` belongs now, if that is elsewhere and can be told.
    pub(crate) fn refolded(limit: &Limit, key: &str, shown: &BTreeMap<String, String>) -> Option<Self> {
        let values =
            limit.per.iter().map(|(name, _)| shown.get(name).map(Cow::from)).collect::<Option<Values<'_>>>()?;
        let are_whole = key_of(limit, &values) == key;
        Some(Self::with_values(limit, &values)).filter(|budget| are_whole && budget.key != key)
    }

    fn with_values(limit: &Limit, values: &Values<'_>) -> Self {
        let folded: Values<'_> = limit.per.iter().zip(values).map(|((_, per), value)| folded(per, value)).collect();
        let was_cut = folded != *values && values.iter().any(|value| value.len() > MAX_SHOWN_BYTES);
        let shown =
            limit.per.iter().zip(&folded).map(|((name, _), value)| (name.into(), clip(value, MAX_SHOWN_BYTES).into()));
        Self {
            key: key_of(limit, &folded),
            unfolded_key: was_cut.then(|| key_of(limit, values)),
            per: shown.collect(),
            agent_id: Name::default(),
        }
    }
}

/// A caller chooses how to spell a value, and must not get a new budget for `Ann@` after using up `ann@ `'s.
/// The registry's names are exact.
fn folded<'a>(per: &Per, value: &'a str) -> Cow<'a, str> {
    match per {
        Per::Field(Field::Open(_)) => match loosely(value) {
            Cow::Borrowed(text) => text.trim().into(),
            Cow::Owned(text) => text.trim().to_owned().into(),
        },
        Per::Field(_) | Per::Session | Per::Everyone => value.into(),
    }
}

fn key_of(limit: &Limit, values: &Values<'_>) -> Name {
    let mut digest = blake3::Hasher::new();
    let mut hash = |text: &str| {
        digest.update(&text.len().to_le_bytes()).update(text.as_bytes());
    };
    // Counting something else is another budget.
    hash(&limit.sum.as_ref().and_then(|sum| sum.fingerprint).unwrap_or(0).to_string());
    for ((name, _), value) in limit.per.iter().zip(values) {
        hash(name);
        hash(value);
    }
    [&limit.id, "/", clip(&digest.finalize().to_hex(), DIGEST_DIGITS)].concat().into()
}
