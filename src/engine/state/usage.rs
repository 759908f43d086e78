//! Budgets over sliding windows.
//!
//! A budget is a list of charges, each of which counts until it is a window old. The first few are kept apart.
//! After those, charges close in time share an entry under the latest of their times: that bounds a budget's
//! size, and can only free it late, by at most 1/64 of the window.

use std::{collections::BTreeMap, time::Duration};

use super::{
    State,
    budget::Budget,
    table::{Row, Table},
};
use crate::{
    engine::{
        Snapshot,
        answer::{Answer, Checked},
        document::{
            Value,
            lookup::{Found, Seen, step_into},
        },
        registry::index::Index,
        rules::{facts::Facts, reasons::describe},
    },
    model::{limit::Limit, names::ids::Name, number::amount::Amount, pb::Code, time::Millis, truth::Truth},
};

const KEPT_APART: usize = 16;
const SLICES: i64 = 64;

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
pub(crate) struct Usage {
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
    /// The id of the agent whose call opened it, and whose share of the limit's budgets it takes.
    #[prost(string, tag = "5")]
    opened_by: String,
}

impl Row for Usage {
    const TABLE: &'static str = "usage";

    fn expires(&self) -> Millis {
        Millis(self.expires)
    }

    fn groups(&self, key: &str) -> [Option<Name>; 2] {
        [Some(limit_id(key).into()), Some(share_of(limit_id(key), &self.opened_by))]
    }
}

/// Names the group of the budgets that one agent has opened under one limit. No id holds a NUL.
fn share_of(limit_id: &str, agent_id: &str) -> Name {
    [limit_id, "\0", agent_id].concat().into()
}

pub(crate) fn limit_id(key: &str) -> &str {
    key.rsplit_once('/').map_or(key, |(id, _)| id)
}

impl Usage {
    /// Each charge that still counts, with the time at which it stops. One from the future counts too.
    pub(crate) fn live(&self, window: Duration, now: Millis) -> impl Iterator<Item = (Millis, Amount)> + Clone {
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
pub(crate) struct Charge<'s> {
    limit: &'s Limit,
    entry: Entry,
}

/// A charge that has passed its check.
#[derive(Debug)]
pub(crate) struct Entry {
    budget: Budget,
    amount: Amount,
    window: Duration,
    caller_id: Name,
}

/// Adds the charges to limits that `charges` does not have yet.
#[cold]
pub(crate) fn add_missing<'s>(charges: &mut Vec<Charge<'s>>, mut others: Vec<Charge<'s>>) {
    others.retain(|other| !charges.iter().any(|charge| std::ptr::eq(charge.limit, other.limit)));
    charges.append(&mut others);
}

fn refusal<'s>(limit: &'s Limit, reason: String) -> Answer<'s> {
    Answer { rule_id: &limit.id, ..Answer::new(Code::LimitExceeded, reason) }
}

/// A charge for each limit that applies. Needs no state.
pub(crate) fn charges<'s>(limits: &'s Index<Limit>, facts: &Facts<'_>) -> Checked<'s, Vec<Charge<'s>>> {
    let mut charges = Vec::new();
    for filed in limits.candidates(facts).into_iter().flatten() {
        // A limit whose condition is unknown counts the call.
        if filed.truth(facts) == Truth::False {
            continue;
        }
        let limit = &*filed.item;
        let undecided = |why| refusal(limit, format!("Limit {} cannot be decided: {why}.", limit.id));
        let (budget, amount) = (Budget::of(limit, facts).map_err(undecided)?, cost(limit, facts).map_err(undecided)?);
        if amount > Amount(0) {
            let caller_id = facts.subject.agent.id.clone();
            charges.push(Charge { limit, entry: Entry { budget, amount, window: limit.window, caller_id } });
        }
    }
    Ok(charges)
}

fn cost(limit: &Limit, facts: &Facts<'_>) -> Result<Amount, String> {
    let Some(sum) = &limit.sum else { return Ok(Amount::ONE) };
    let (found, _) = step_into(facts.root(sum.root), &sum.path.steps);
    let amount = match (found, Seen::from(found)) {
        (Found::Value(value), Seen::Number(number)) => match value.value() {
            Value::Number(digits) => Amount::parse(digits),
            _ => Amount::parse(&number.to_string()),
        },
        (_, seen) => Err(describe(seen)),
    };
    amount.map_err(|why| format!("{}{} must be a number from 0, but {why}", sum.root.name(), sum.path))
}

impl<'s> Charge<'s> {
    /// The reason is logged, so it gives no amount but the limit's own.
    pub(crate) fn check(&self, state: &State, facts: &Facts<'_>, retry_after: &mut Duration) -> Checked<'s> {
        let (Self { limit, entry }, now) = (self, facts.now);
        if entry.amount > limit.max {
            return Err(self.exceeded("This call alone is over that, so waiting will not help."));
        }
        let usage = state.usage.get(&entry.budget.key);
        if usage.is_none() {
            self.check_room(state, facts.subject.snapshot.settings.max_limit_keys)?;
        }

        let unfolded = entry.budget.unfolded_key.as_ref().and_then(|key| state.usage.get(key));
        let live = || usage.into_iter().chain(unfolded).flat_map(|usage| usage.live(limit.window, now));
        let mut total = live().map(|(_, amount)| amount).sum::<Amount>() + entry.amount;
        if total <= limit.max {
            return Ok(());
        }

        let mut leaving: Vec<_> = live().collect();
        leaving.sort_unstable();
        let mut fits_at = now + limit.window;
        for (time, amount) in leaving {
            total = Amount(total.0.saturating_sub(amount.0));
            if total <= limit.max {
                fits_at = time;
                break;
            }
        }
        *retry_after = fits_at.since(now);
        let wait = humantime::format_duration(Duration::from_secs(retry_after.as_millis().div_ceil(1000) as u64));
        Err(self.exceeded(&format!("Retry in {wait}, at {fits_at}.")))
    }

    /// Up to `room` budgets, any agent may open one. As many again are held back, and an agent may take from those only
    /// while it has fewer than half of what is left. So one that has filled the limit shuts out nobody else.
    fn check_room(&self, state: &State, room: usize) -> Checked<'s> {
        let opened = state.usage.count_in(&self.limit.id);
        if opened < room {
            return Ok(());
        }
        let left = room.saturating_mul(2).saturating_sub(opened);
        if 2 * state.usage.count_in(&share_of(&self.limit.id, &self.entry.caller_id)) < left {
            return Ok(());
        }
        Err(self
            .exceeded(&format!("It keeps {room} budgets (max_limit_keys), and this agent has its share; retry later.")))
    }

    fn exceeded(&self, advice: &str) -> Answer<'s> {
        let Limit { id, max, window_text, sum, .. } = self.limit;
        let what = sum.as_ref().map_or(" calls".into(), |sum| format!(" of {}{}", sum.root.name(), sum.path));
        refusal(self.limit, format!("Limit {id} allows {max}{what} in {window_text}. {advice}"))
    }

    pub(crate) fn into_entry(self) -> Entry {
        self.entry
    }
}

impl Entry {
    /// `latest` is the latest time that the clock has ever shown.
    pub(super) fn add_to(self, table: &mut Table<Usage>, now: Millis, latest: Millis) {
        let mut usage = table.take(&self.budget.key).unwrap_or_else(|| Usage {
            per: self.budget.per.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            agent_id: self.budget.agent_id.into(),
            opened_by: self.caller_id.into(),
            ..Usage::default()
        });
        usage.charges.retain(|charge| Millis(charge.time) + self.window > now);
        let time = latest.max(usage.last_charge());
        let slice = |time: i64| time / (self.window.as_millis() as i64 / SLICES).max(1);
        let is_full = usage.charges.len() >= KEPT_APART;
        let shared = usage.charges.pop_if(|last| last.time == time.0 || (is_full && slice(last.time) == slice(time.0)));
        usage.charges.push(Spending::new(time, self.amount + shared.map_or(Amount(0), |it| it.amount())));
        usage.expires = (time + self.window).0;
        table.put(self.budget.key, usage);
    }
}

/// Format 1 kept a budget for each spelling of a value. This adds those up under the one key that they now share.
pub(crate) fn fold_keys(state: &mut State, snapshot: &Snapshot) {
    let mut limits = BTreeMap::new();
    let mut moves = Vec::new();
    for (key, usage) in state.usage.from("", "").filter(|(_, usage)| usage.opened_by.is_empty()) {
        // From the records, since a disabled limit keeps its usage too.
        let limit = limits
            .entry(limit_id(key))
            .or_insert_with_key(|id| Limit::parse(&snapshot.records.get(id)?, &mut Default::default()));
        let folded = limit.as_ref().and_then(|limit| Budget::refolded(limit, key, &usage.per));
        moves.extend(folded.map(|budget| (Name::from(key), budget)));
    }
    for (key, budget) in moves {
        let Some(mut usage) = state.usage.take(&key) else { continue };
        if let Some(other) = state.usage.take(&budget.key) {
            usage.charges.extend(other.charges);
            usage.charges.sort_by_key(|charge| charge.time);
            usage.expires = usage.expires.max(other.expires);
        }
        usage.per = budget.per.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        state.usage.put(budget.key, usage);
    }
}
