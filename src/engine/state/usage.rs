//! Stage 10: budgets over sliding windows.
//!
//! A budget is a list of charges, each of which counts until it is a window old. The first few are kept apart.
//! After those, charges close in time share an entry under the latest of their times: that bounds a budget's
//! size, and can only free it late, by at most 1/64 of the window.

use std::{collections::BTreeMap, time::Duration};

use super::{
    State,
    table::{Row, Table},
};
use crate::{
    engine::{
        Snapshot,
        decide::verdict::Answer,
        document::Value,
        registry::index::Index,
        rules::{
            evaluate::{Found, Seen, step_into},
            facts::Facts,
            reasons::describe,
        },
        subject::Stage,
    },
    model::{
        condition::field::{Field, OpenField, TextField},
        limit::{Limit, Per},
        names::ids::Name,
        number::amount::Amount,
        pb::Code,
        text::clip,
        time::Millis,
        truth::Truth,
    },
};

const KEPT_APART: usize = 16;
const SLICES: i64 = 64;
const MAX_SHOWN_BYTES: usize = 80;

#[derive(Clone, Copy, prost::Message)]
struct Spending {
    #[prost(int64, tag = "1")]
    time: i64,
    #[prost(uint64, tag = "2")]
    low_bits: u64,
    #[prost(uint64, tag = "3")]
    high_bits: u64,
}

impl Spending {
    fn new(time: Millis, Amount(amount): Amount) -> Self {
        Self { time: time.0, low_bits: amount as u64, high_bits: (amount >> 64) as u64 }
    }

    fn amount(&self) -> Amount {
        Amount(u128::from(self.high_bits) << 64 | u128::from(self.low_bits))
    }
}

#[derive(prost::Message)]
pub struct Usage {
    /// Oldest first.
    #[prost(message, repeated, tag = "1")]
    charges: Vec<Spending>,
    #[prost(int64, tag = "2")]
    expires: i64,
    /// For people to read.
    #[prost(btree_map = "string, string", tag = "3")]
    pub per: BTreeMap<String, String>,
    /// Set if the budget is one agent's.
    #[prost(string, tag = "4")]
    pub agent_id: String,
}

impl Row for Usage {
    const TABLE: &'static str = "usage";

    fn expires(&self) -> Millis {
        Millis(self.expires)
    }
}

pub fn limit_id(key: &str) -> &str {
    key.rsplit_once('/').map_or(key, |(id, _)| id)
}

impl Usage {
    /// Each charge that still counts, with the time at which it stops. One from the future counts too.
    pub fn live(&self, window: Duration, now: Millis) -> impl Iterator<Item = (Millis, Amount)> + Clone {
        self.charges.iter().map(move |it| (Millis(it.time) + window, it.amount())).filter(move |(ends, _)| *ends > now)
    }

    pub(super) fn last_charge(&self) -> Millis {
        Millis(self.charges.last().map_or(0, |last| last.time))
    }

    pub(super) fn renew(&mut self, key: &str, snapshot: &Snapshot) {
        if let Some(limit) = snapshot.limits.get(limit_id(key)) {
            self.expires = (self.last_charge() + limit.window).0;
        }
    }
}

/// What a call would cost one budget.
pub struct Charge<'s> {
    limit: &'s Limit,
    entry: Entry,
}

/// A charge that has passed its check.
#[derive(Debug)]
pub struct Entry {
    key: Name,
    amount: Amount,
    window: Duration,
    /// The `per` values and the agent, in case this opens the budget.
    per: Vec<(Name, Name)>,
    agent_id: Name,
}

fn refusal<'s>(limit: &'s Limit, reason: String) -> Answer<'s> {
    Answer { rule_id: &limit.id, ..Answer::new(Code::LimitExceeded, reason) }
}

/// A charge for each limit that applies. Needs no state.
pub fn charges<'s>(limits: &'s Index<Limit>, facts: &Facts<'_>) -> Stage<'s, Vec<Charge<'s>>> {
    let applying = limits.candidates(facts).into_iter().flatten().filter(|filed| filed.truth(facts) != Truth::False);
    let charges = applying.map(|filed| {
        let limit = &filed.item;
        let entry = entry(limit, facts)
            .map_err(|why| refusal(limit, format!("Limit {} cannot be decided: {why}.", limit.id)))?;
        Ok(Charge { limit, entry })
    });
    charges.filter(|charge| !charge.as_ref().is_ok_and(|it| it.entry.amount == Amount(0))).collect()
}

fn entry(limit: &Limit, facts: &Facts<'_>) -> Result<Entry, String> {
    let (agent, mut digest) = (facts.subject.agent, blake3::Hasher::new());
    let mut hash = |text: &str| {
        digest.update(&text.len().to_le_bytes()).update(text.as_bytes());
    };
    // Counting something else is another budget.
    hash(&limit.sum.as_ref().and_then(|sum| sum.fingerprint).unwrap_or(0).to_string());
    let (mut per, mut agent_id) = (Vec::with_capacity(limit.per.len()), Name::default());
    for (name, field) in &limit.per {
        let value: std::borrow::Cow<'_, str> = match field {
            Per::Everyone => "".into(),
            Per::Session => facts.subject.session.map_or(agent.id.as_str(), |session| &session.id).into(),
            Per::Field(field) => match facts.value(field) {
                Seen::Text(text) => text.into(),
                Seen::Number(number) => number.to_string().into(),
                Seen::Bool(flag) => flag.to_string().into(),
                seen => return Err(format!("{name} must be a single value, but {}", describe(seen))),
            },
        };
        if matches!(field, Per::Session | Per::Field(Field::Text(TextField::AgentId | TextField::AgentName))) {
            agent_id = agent.id.clone();
        }
        hash(name);
        hash(&value);
        per.push((name.into(), clip(&value, MAX_SHOWN_BYTES).into()));
    }
    let amount = limit.sum.as_ref().map_or(Ok(Amount::ONE), |sum| {
        amount(sum, facts).map_err(|why| format!("{}{} must be a number from 0, but {why}", sum.root.name(), sum.path))
    })?;
    let key = [&limit.id, "/", clip(&digest.finalize().to_hex(), 32)].concat().into();
    Ok(Entry { key, amount, window: limit.window, per, agent_id })
}

/// From the digits as written, which a double would change.
fn amount(sum: &OpenField, facts: &Facts<'_>) -> Result<Amount, &'static str> {
    let found = step_into(facts.root(sum.root), &sum.path.steps).0;
    match (found, Seen::from(found)) {
        (Found::Value(value), Seen::Number(number)) => match value.value() {
            Value::Number(digits) => Amount::parse(digits),
            _ => Amount::parse(&number.to_string()),
        },
        (_, seen) => Err(describe(seen)),
    }
}

impl<'s> Charge<'s> {
    /// The reason is logged, so it gives no amount but the limit's own.
    pub fn check(&self, state: &State, facts: &Facts<'_>, retry_after: &mut Duration) -> Stage<'s> {
        let (Self { limit, entry }, now) = (self, facts.now);
        let exceeded = |advice: &str| {
            let what = limit.sum.as_ref().map_or(" calls".into(), |sum| format!(" of {}{}", sum.root.name(), sum.path));
            Err(refusal(
                limit,
                format!("Limit {} allows {}{what} in {}. {advice}", limit.id, limit.max, limit.window_text),
            ))
        };
        if entry.amount > limit.max {
            return exceeded("This call alone is over that, so waiting will not help.");
        }
        let Some(usage) = state.usage.get(&entry.key) else {
            let room = facts.subject.snapshot.settings.max_limit_keys;
            if state.usage.count_in(&limit.id) >= room {
                return exceeded(&format!("It already keeps {room} budgets, which is max_limit_keys; retry later."));
            }
            return Ok(());
        };
        let mut live = usage.live(limit.window, now);
        let mut total = live.clone().map(|(_, amount)| amount).sum::<Amount>() + entry.amount;
        if total <= limit.max {
            return Ok(());
        }
        let fits_at = live.find(|(_, amount)| {
            total.0 = total.0.saturating_sub(amount.0);
            total <= limit.max
        });
        let fits_at = fits_at.map_or(now + limit.window, |(time, _)| time);
        *retry_after = fits_at.since(now);
        let wait = humantime::format_duration(Duration::from_secs(retry_after.as_millis().div_ceil(1000) as u64));
        exceeded(&format!("Retry in {wait}, at {fits_at}."))
    }

    pub fn into_entry(self) -> Entry {
        self.entry
    }
}

impl Entry {
    /// `latest` is the latest time that the clock has ever shown.
    pub(super) fn add_to(self, table: &mut Table<Usage>, now: Millis, latest: Millis) {
        let mut usage = table.take(&self.key).unwrap_or_else(|| Usage {
            per: self.per.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            agent_id: self.agent_id.into(),
            ..Usage::default()
        });
        usage.charges.retain(|charge| Millis(charge.time) + self.window > now);
        let time = latest.max(usage.last_charge());
        let slice = |time: i64| time / (self.window.as_millis() as i64 / SLICES).max(1);
        let is_full = usage.charges.len() >= KEPT_APART;
        let shared = usage.charges.pop_if(|last| last.time == time.0 || (is_full && slice(last.time) == slice(time.0)));
        usage.charges.push(Spending::new(time, self.amount + shared.map_or(Amount(0), |it| it.amount())));
        usage.expires = (time + self.window).0;
        table.put(self.key, usage);
    }
}
