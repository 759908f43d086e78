//! What is particular to each kind of stored thing. The operations themselves are in `entries`.

pub(crate) mod agent;
pub(crate) mod api_key;
pub(crate) mod capability;
pub(crate) mod delegation;
pub(crate) mod exceptions;
mod grant;
pub(crate) mod mcp_server;
pub(crate) mod rule;
pub(crate) mod session;
pub(crate) mod tool;

use prost_types::Timestamp;

use super::transaction::Transaction;
pub(crate) use super::{
    api::{Api, Reply},
    transaction::Managed,
};
use crate::model::{ErrorKind, text::quoted, time::Millis};

/// An enum field as stored: refused if the number is none of `E`'s, and `fallback` if it is zero.
fn settle<E: TryFrom<i32>>(field: &str, value: &mut i32, fallback: i32, transaction: &mut Transaction<'_>) {
    if E::try_from(*value).is_err() {
        transaction.report.error(field, format!("{value} is not one of its values"));
    } else if *value == 0 {
        *value = fallback;
    }
}

/// Turns an agent's name or id into its id, which a later agent of the same name will not share.
fn pin_agent(field: &str, agent: &mut String, transaction: &mut Transaction<'_>) {
    match transaction.draft.agent(agent).filter(|found| transaction.actor.covers(&found.id)) {
        Some(found) => *agent = found.id.to_string(),
        None if agent.is_empty() => transaction.report.error(field, "is required"),
        None => transaction.report.refuse(ErrorKind::NotFound, field, format!("there is no agent {}", quoted(agent))),
    }
}

fn refuse_change(field: &str, before: Option<&String>, after: &String, transaction: &mut Transaction<'_>) {
    if before.is_some_and(|before| before != after) {
        transaction.report.error(field, "never changes; create a new one instead");
    }
}

/// What has expired stays so, even before it is cleared away.
fn check_expiry(before: Option<Timestamp>, after: Option<Timestamp>, transaction: &mut Transaction<'_>) {
    if Millis::expiry(before) <= transaction.now {
        transaction.report.refuse(ErrorKind::Precondition, "expires_at", "has passed; create a new one instead");
    } else if Millis::expiry(after) <= transaction.now {
        transaction.report.error("expires_at", "is in the past");
    }
}

/// Drops repeats, keeping the order.
fn dedup(texts: &mut Vec<String>) {
    let mut seen = foldhash::HashSet::default();
    texts.retain(|text| seen.insert(text.clone()));
}
