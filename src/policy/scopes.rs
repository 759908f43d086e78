//! The scopes that a write needs, worked out from what it changed. No operation can forget a check, and a
//! bundle is no side door.

use foldhash::HashSet;
use prost::Message;

use super::change::Change;
use crate::{
    engine::{
        Snapshot,
        registry::{api_key::ApiKey, symbols::Symbol},
    },
    model::{
        Error, Result,
        names::scope::Scope,
        pb::{self, RiskLevel, tool::Status},
        schema::resource::{Item, Stored},
        text::quoted,
        time::Millis,
    },
};

/// Refuses changes that `actor` may not make, and flags risky grants for the audit events.
pub fn check(actor: &ApiKey, base: &Snapshot, draft: &Snapshot, changes: &mut [Change]) -> Result<()> {
    for change in changes.iter_mut().filter(|change| !change.implied) {
        let mut check = Check { actor, base, draft, change, flags: Vec::new() };
        check.run()?;
        let flags = check.flags;
        change.flags.extend(flags);
    }
    Ok(())
}

struct Check<'a> {
    actor: &'a ApiKey,
    base: &'a Snapshot,
    draft: &'a Snapshot,
    change: &'a Change,
    flags: Vec<String>,
}

/// Sets these fields of `$to` to their values in `$from`, and says whether any differed. What still
/// differs afterwards is "any other field", so a new field is never left without a scope.
macro_rules! take {
    ($to:ident, $from:ident, $($field:ident),+) => {
        false $(| (std::mem::replace(&mut $to.$field, $from.$field.clone()) != $from.$field))+
    };
}

impl Check<'_> {
    fn run(&mut self) -> Result<()> {
        let Some(item) = self.change.after.as_ref().or(self.change.before.as_ref()) else { return Ok(()) };
        let is_covered = item.agent_id().is_some_and(|id| self.actor.covers(id));
        if !self.actor.agents.is_empty() && !is_covered && !matches!(item, Item::ApiKey(_)) {
            return Err(self.refusal("this API key is limited to some agents, and may not change"));
        }
        match item {
            Item::Capability(_) => self.capability(self.sides()),
            Item::Tool(_) => self.tool(self.sides()),
            Item::Agent(_) => self.agent(self.sides()),
            Item::Rule(_) | Item::Limit(_) => self.need(Scope::PolicyManage, "write"),
            Item::ApiKey(_) => self.api_key(self.sides()),
            Item::McpServer(_) => self.mcp_server(self.sides()),
            Item::Session(_) => self.session(self.sides()),
            Item::Delegation(_) => self.delegation(self.sides()),
            Item::SigningKey(_) => self.need(Scope::KeyManage, "write"),
            Item::Receipt(_) | Item::Ownership(_) => Ok(()),
        }
    }

    fn sides<T: Stored>(&self) -> (Option<T>, Option<T>) {
        (self.change.before.clone().and_then(T::from_item), self.change.after.clone().and_then(T::from_item))
    }

    fn refusal(&self, what: &str) -> Error {
        Error::denied(format!("{what} the {} {}", self.change.kind.name(), quoted(&self.change.key)))
    }

    fn need(&self, scope: Scope, to: &str) -> Result<()> {
        self.need_if(true, scope, to)
    }

    fn need_if(&self, applies: bool, scope: Scope, to: &str) -> Result<()> {
        if applies && !self.actor.scopes.has(scope) {
            return Err(self.refusal(&format!("it takes the scope {} to {to}", scope.name())));
        }
        Ok(())
    }

    fn capability(&mut self, (before, after): (Option<pb::Capability>, Option<pb::Capability>)) -> Result<()> {
        self.need(Scope::ToolManage, "write")?;
        let (Some(before), Some(symbol)) = (before, self.draft.symbols.find(&self.change.key)) else { return Ok(()) };
        // Deleting counts as lowering, since the next grant would bring the id back as low risk.
        let lowered = before.risk_level() == RiskLevel::High && self.draft.catalog.risk(symbol) != RiskLevel::High;
        self.need_if(lowered, Scope::GrantHighRisk, "lower the high risk of, or delete,")?;
        let is_held = self.base.catalog.provider(symbol, |it| self.base.holders.count(it) > 0).is_some();
        if is_held && after.is_some_and(|after| after.dependencies != before.dependencies) {
            self.need(Scope::AgentManageCapabilities, "change what agents hold through")?;
            self.gain(self.base.catalog.closure([symbol]), vec![symbol])?;
        }
        Ok(())
    }

    fn tool(&self, sides: (Option<pb::Tool>, Option<pb::Tool>)) -> Result<()> {
        let (Some(mut before), Some(after)) = sides else { return self.need(Scope::ToolManage, "register or delete") };
        let in_use = self.base.tool(&before.key).is_some_and(|tool| self.base.authorized.count(tool.symbol) > 0);
        let is_high =
            |it: &Snapshot| it.tool(&after.key).is_some_and(|tool| it.catalog.risk(tool.capability) == RiskLevel::High);
        let lowered = in_use && is_high(self.base) && !is_high(self.draft);
        let is_approval = before.status() == Status::Pending && take!(before, after, status);
        self.need_if(is_approval | take!(before, after, approved_fingerprint), Scope::ToolAuthorize, "approve")?;
        if in_use {
            let widens = take!(
                before,
                after,
                endpoint,
                required_capability,
                destinations,
                destination_arguments,
                risk,
                route,
                marks
            );
            self.need_if(widens, Scope::ToolAuthorize, "change what authorized agents can do with")?;
        }
        self.need_if(lowered, Scope::GrantHighRisk, "take the high-risk capability off")?;
        before.version = after.version;
        self.need_if(before != after, Scope::ToolManage, "edit")
    }

    fn mcp_server(&self, sides: (Option<pb::McpServer>, Option<pb::McpServer>)) -> Result<()> {
        let (Some(mut before), Some(after)) = sides else { return self.need(Scope::ToolManage, "register or delete") };
        if take!(before, after, url, command, command_set_by, hosts) {
            let in_use =
                self.base.tools().any(|it| it.mcp_server == after.name && self.base.authorized.count(it.symbol) > 0);
            self.need(if in_use { Scope::ToolAuthorize } else { Scope::ToolManage }, "move")?;
        }
        before.version = after.version;
        self.need_if(before != after, Scope::ToolManage, "edit")
    }

    fn agent(&mut self, (before, after): (Option<pb::Agent>, Option<pb::Agent>)) -> Result<()> {
        let Some(after) = after else { return self.need(Scope::AgentManage, "delete") };
        let Some(mut before) = before else {
            self.need(Scope::AgentManage, "create")?;
            self.need_if(!after.tools.is_empty(), Scope::ToolAuthorize, "authorize tools for")?;
            return self.grants(&[], &after.capabilities);
        };
        let granted_before = before.capabilities.clone();
        self.need_if(take!(before, after, tools), Scope::ToolAuthorize, "authorize or revoke tools for")?;
        self.need_if(take!(before, after, status, system_prompt), Scope::AgentManage, "suspend, resume or describe")?;
        (before.version, before.passport_epoch) = (after.version, after.passport_epoch);
        self.need_if(
            before != after,
            Scope::AgentManageCapabilities,
            "change the capabilities, labels or identity of",
        )?;
        self.grants(&granted_before, &after.capabilities)
    }

    fn session(&mut self, (before, after): (Option<pb::Session>, Option<pb::Session>)) -> Result<()> {
        let Some(after) = after else { return self.need(Scope::SessionManage, "close") };
        let before = before.unwrap_or_default();
        self.need_if(before.expires_at != after.expires_at, Scope::SessionManage, "open or extend")?;
        // A session's grants last as long as it does, so more time is a new grant.
        let is_extended = before.expires_at.map(Millis::from) < after.expires_at.map(Millis::from);
        let held = if is_extended { &[] } else { before.capabilities.as_slice() };
        self.need_if(held != after.capabilities, Scope::AgentManageCapabilities, "give capabilities to")?;
        self.grants(held, &after.capabilities)
    }

    fn delegation(&self, (_, after): (Option<pb::Delegation>, Option<pb::Delegation>)) -> Result<()> {
        if after.is_some_and(|it| !it.delegator_agent.is_empty() && !self.actor.covers(&it.delegator_agent)) {
            return Err(self.refusal("this API key may not speak for the delegator of"));
        }
        self.need(Scope::SessionManage, "issue or revoke")
    }

    fn grants(&mut self, before: &[pb::Grant], after: &[pb::Grant]) -> Result<()> {
        let symbol = |grant: &pb::Grant| self.draft.symbols.find(&grant.r#ref);
        // Rules may limit a grant by its config, so with another config, or none any more, it is another grant.
        let configs = |grants: &[pb::Grant]| -> HashSet<Vec<u8>> {
            grants
                .iter()
                .filter(|it| it.config.is_some() || !it.config_json.is_empty())
                .map(Message::encode_to_vec)
                .collect()
        };
        let (old, new) = (configs(before), configs(after));
        let differs = |grant: &&pb::Grant| old.contains(&grant.encode_to_vec()) != new.contains(&grant.encode_to_vec());
        let reconfigured: HashSet<_> = before.iter().chain(after).filter(differs).filter_map(symbol).collect();
        let mut held = self.base.catalog.closure(before.iter().filter_map(symbol));
        held.retain(|it| !reconfigured.contains(it));
        self.gain(held, after.iter().filter_map(symbol).collect())
    }

    /// Checks what comes with `selected` and was not `held` before.
    fn gain(&mut self, held: Vec<Symbol>, selected: Vec<Symbol>) -> Result<()> {
        let held: HashSet<_> = held.into_iter().collect();
        for gained in self.draft.catalog.closure(selected).into_iter().filter(|it| !held.contains(it)) {
            let risk = self.base.catalog.risk(gained).max(self.draft.catalog.risk(gained));
            if risk != RiskLevel::Low {
                let id = self.draft.symbols.name(gained);
                let to = format!("grant the high-risk capability {} through", quoted(id));
                self.need_if(risk == RiskLevel::High, Scope::GrantHighRisk, &to)?;
                self.flags.push(format!("{}_risk:{id}", risk.as_str_name()));
            }
        }
        Ok(())
    }

    fn api_key(&self, (before, after): (Option<pb::ApiKey>, Option<pb::ApiKey>)) -> Result<()> {
        self.need(Scope::KeyManage, "write")?;
        if !before.iter().chain(&after).all(|key| self.actor.may_see(&key.clone().into())) {
            return Err(Error::denied(
                "agents: a key that is limited to some agents manages only keys limited to those",
            ));
        }
        let Some(after) = after else { return Ok(()) };
        if let Some(scope) = after.scopes.iter().find(|it| !Scope::parse(it).is_ok_and(|it| self.actor.scopes.has(it)))
        {
            return Err(Error::denied(format!("scopes: a key cannot hand out {scope}, which it lacks itself")));
        }
        if Millis::expiry(after.expires_at) > self.actor.expires {
            let message =
                format!("expires_at: must be {} or sooner, when the key that asks expires", self.actor.expires);
            return Err(Error::denied(message));
        }
        Ok(())
    }
}
