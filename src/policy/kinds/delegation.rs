//! Delegations.

use std::time::Duration;

use super::{Managed, capability, check_expiry, dedup, pin_agent, refuse_change, rule::check_condition};
use crate::{
    engine::{
        Call,
        authority::{
            chain::{MAX_CHAIN, chain},
            subject::Subject,
        },
        registry::compiled::api_key::ApiKey,
    },
    model::{
        ErrorKind,
        names::{ids, scope::Scope},
        pb,
        report::Placed,
        schema::resource::Kind,
        text::quoted,
        time::Millis,
    },
    policy::{lint, transaction::Transaction},
};

const MAX_LIFETIME_DAYS: u64 = 366;

impl Managed for pb::Delegation {
    const WRITERS: &'static [Scope] = &[Scope::SessionManage];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        self.id = existing.map_or_else(|| ids::generate(ids::DELEGATION, transaction.now), |it| it.id.clone());
        pin_agent("delegate", &mut self.delegate, transaction);
        prepare_delegator(self, transaction);
        refuse_change("delegate", existing.map(|it| &it.delegate), &self.delegate, transaction);
        refuse_change("delegator_agent", existing.map(|it| &it.delegator_agent), &self.delegator_agent, transaction);
        refuse_change("delegator_person", existing.map(|it| &it.delegator_person), &self.delegator_person, transaction);
        refuse_change("parent_id", existing.map(|it| &it.parent_id), &self.parent_id, transaction);
        if self.expires_at.is_none() {
            transaction.report.error("expires_at", "is required: a delegation is for a bounded time");
        }
        check_expiry(existing.and_then(|it| it.expires_at), self.expires_at, transaction);
        bound_lifetime(self, existing, transaction);
        check_condition(
            "constraints",
            &mut self.constraints,
            existing.and_then(|it| it.constraints.as_ref()),
            transaction,
        );
        self.capabilities.iter_mut().for_each(|id| capability::spell_out(id, &transaction.draft));
        dedup(&mut self.capabilities);
        dedup(&mut self.tools);
        if self.capabilities.is_empty() {
            transaction.report.error("capabilities", "is required: list what may be used");
        }
        require_known("capabilities", Kind::Capability, &self.capabilities, transaction);
        self.tool_ids = match existing.filter(|existing| existing.tools == self.tools) {
            Some(existing) => existing.tool_ids.clone(),
            None => {
                require_known("tools", Kind::Tool, &self.tools, transaction);
                self.tools.iter().filter_map(|key| Some(transaction.draft.tool(key)?.id.to_string())).collect()
            }
        };
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        lint::delegation(self, transaction);
        let Transaction { draft, report, now, .. } = transaction;
        let call = Call { delegation_id: &self.id, ..Call::default() };
        let subject =
            draft.agent(&self.delegate).and_then(|agent| Subject::in_good_standing(draft, agent, &call, *now).ok());
        let Some(subject) = subject.filter(|_| draft.delegation(&self.id).is_some()) else { return };
        let authority = subject.authority();
        for id in
            self.capabilities.iter().filter(|id| !draft.symbols.find(id).is_some_and(|it| authority.contains(&it)))
        {
            let message = format!("{} gives nothing now: the delegate, a delegator or the parent lacks it", quoted(id));
            report.warn("capabilities", message);
        }
    }
}

/// Cuts an expiry that is too far off, and says so. A stored one that is not being extended stands.
fn bound_lifetime(
    delegation: &mut pb::Delegation,
    existing: Option<&pb::Delegation>,
    transaction: &mut Transaction<'_>,
) {
    // Remit itself issues delegations only inside a bundle's tests, whose clock may be moved by any amount.
    if transaction.actor.id == ApiKey::system().id {
        return;
    }
    let Some(wanted) = delegation.expires_at.map(Millis::from) else { return };
    let stored = existing.and_then(|it| it.expires_at).map(Millis::from).unwrap_or_default();
    let latest = stored.max(transaction.now + Duration::from_hours(24 * MAX_LIFETIME_DAYS));
    if wanted > latest {
        delegation.expires_at = Some(latest.into());
        let message =
            format!("is cut to {latest}: a delegation lasts {MAX_LIFETIME_DAYS} days at most, unless it is renewed");
        transaction.report.warn("expires_at", message);
    }
}

fn prepare_delegator(delegation: &mut pb::Delegation, transaction: &mut Transaction<'_>) {
    let pb::Delegation { delegator_agent: agent, delegator_person: person, parent_id, .. } = delegation;
    let parent = transaction.draft.delegation(parent_id).map(|parent| parent.delegate.to_string());
    if agent.is_empty() && person.is_empty() {
        *agent = parent.clone().unwrap_or_default();
    }
    let report = &mut transaction.report;
    match (agent.as_str(), person.as_str()) {
        _ if parent.is_none() && !parent_id.is_empty() => {
            return report.refuse(
                ErrorKind::NotFound,
                "parent_id",
                format!("there is no delegation {}", quoted(parent_id)),
            );
        }
        ("", "") => return report.error("delegator_agent", "is required, or else delegator_person"),
        // A person's holdings are not checked, so an agent must not pass for one.
        ("", name) if transaction.draft.agent(name).is_some() => {
            report.error("delegator_person", format!("{} is an agent; give it as delegator_agent", quoted(name)));
        }
        ("", name) => drop(report.check("delegator_person", ids::check_name(name))),
        (_, "") => pin_agent("delegator_agent", agent, transaction),
        _ => report.error("delegator_person", "give delegator_agent or delegator_person, not both"),
    }
    let fault = match parent.map(|holder| (chain(&transaction.draft, parent_id, &holder, transaction.now), holder)) {
        Some((_, holder)) if holder != *agent => "only the parent's delegate can pass it on".to_owned(),
        Some((Ok(chain), _)) if chain.len() >= MAX_CHAIN => format!("a chain has at most {MAX_CHAIN} links"),
        Some((Err(fault), _)) => fault.to_owned(),
        _ => return,
    };
    transaction.report.refuse(ErrorKind::Precondition, "parent_id", fault);
}

fn require_known(list: &str, kind: Kind, keys: &[String], transaction: &mut Transaction<'_>) {
    for (index, key) in keys.iter().enumerate() {
        if !transaction.draft.has(kind, key) {
            let message = format!("there is no {} {}{}", kind.name(), quoted(key), transaction.hint(kind, key));
            transaction.item(list, index, |transaction| transaction.report.error("", message));
        }
    }
}
