//! Checks both hash chains, and the head that an operator keeps elsewhere.

use super::chain;
use crate::{
    control::{Caller, Control},
    model::{Error, Result, names::scope::Scope, pb},
    storage::log::{
        self,
        verify::{Checked, Link},
    },
};

pub(crate) fn verify(
    control: &Control,
    caller: &Caller,
    request: pb::VerifyAuditRequest,
) -> Result<pb::VerifyAuditReply> {
    control.read(caller, Scope::AuditRead)?;
    let (kept_event, kept_decision) = match request.head.as_str() {
        "" => (None, None),
        head => {
            let unreadable = || Error::invalid("head", "is not one that an earlier check printed");
            let (event, decision) = parse_head(head.trim()).ok_or_else(unreadable)?;
            (Some(event), Some(decision))
        }
    };
    let head = *control.registry.head().borrow();
    let events = chain::verify(control.registry.store(), head, kept_event)?;
    let decisions = match &control.log {
        Some(log) => log::verify::verify(log.dir(), log.flush(), kept_decision),
        None => Checked { notes: vec!["the decision log is turned off".into()], ..Checked::default() },
    };
    let faults: Vec<_> = events.fault.into_iter().chain(decisions.fault).collect();
    let link = |link: Link| format!("{}:{}", link.number, hex::encode(link.hash));
    Ok(pb::VerifyAuditReply {
        ok: faults.is_empty(),
        head: if faults.is_empty() { format!("{}-{}", link(events.end), link(decisions.end)) } else { String::new() },
        faults,
        events: events.count,
        decisions: decisions.count,
        notes: decisions.notes,
        replica: control.replica.clone(),
    })
}

fn parse_head(head: &str) -> Option<(Link, Link)> {
    let link = |text: &str| {
        let (number, hash) = text.split_once(':')?;
        Some(Link { number: number.parse().ok()?, hash: hex::decode(hash).ok()?.try_into().ok()? })
    };
    let (event, decision) = head.split_once('-')?;
    link(event).zip(link(decision))
}
