//! Whether an API key may make a write, worked out from what the write changed. No operation can forget a check, and
//! a bundle is no side door.
//!
//! A change passes only if it passes all three steps of [`check`].

use super::{change::Change, in_use};
use crate::{
    engine::{Snapshot, registry::compiled::api_key::ApiKey},
    model::{
        Error, Result,
        names::scope::Scope,
        pb::{self, tool::Status},
        schema::resource::{Item, Kind},
        text::quoted,
        time::Millis,
    },
};

/// Refuses changes that `actor` may not make. `widening` must have examined them.
pub(crate) fn check(actor: &ApiKey, base: &Snapshot, changes: &[Change]) -> Result<()> {
    for change in changes {
        let check = Check { actor, base, change };
        // An implied change follows from another, which answers for it, unless it widens access.
        if !change.implied {
            check.is_within_agents()?;
            check.may_edit()?;
        }
        check.may_widen()?;
    }
    Ok(())
}

struct Check<'a> {
    actor: &'a ApiKey,
    base: &'a Snapshot,
    change: &'a Change,
}

impl Check<'_> {
    /// Step 1. A key that is limited to some agents changes only what belongs to them.
    fn is_within_agents(&self) -> Result<()> {
        // Who owns an entry belongs to no agent. Applying a bundle checks that itself.
        if self.actor.agents.is_empty() || self.change.kind == Kind::Ownership {
            return Ok(());
        }
        for item in self.change.before.iter().chain(&self.change.after) {
            if let Item::ApiKey(_) = item {
                if !self.actor.may_see(item) {
                    let message = "agents: a key that is limited to some agents manages only keys limited to those";
                    return Err(Error::denied(message));
                }
            } else if !item.agent_id().is_some_and(|id| self.actor.covers(id)) {
                return Err(self.refusal("this API key is limited to some agents, and may not change"));
            }
        }
        Ok(())
    }

    /// Step 2. Each field belongs to a scope, whichever way it is changed.
    fn may_edit(&self) -> Result<()> {
        let change = self.change;
        match change.kind {
            Kind::Capability => self.capability(change.sides()),
            Kind::Tool => self.tool(change.sides()),
            Kind::McpServer => self.mcp_server(change.sides()),
            Kind::Agent => self.agent(change.sides()),
            Kind::Rule | Kind::Limit => self.need(Scope::PolicyManage, "write"),
            Kind::Session => self.session(change.sides()),
            Kind::Delegation => self.delegation(change.sides()),
            Kind::ApiKey => self.api_key(change.sides()),
            Kind::SigningKey => self.need(Scope::KeyManage, "write"),
            // Bookkeeping that Remit writes beside other changes. No request can name one.
            Kind::Receipt | Kind::Ownership => Ok(()),
        }
    }

    /// Step 3. Each way in which the change widens access has scopes of its own.
    fn may_widen(&self) -> Result<()> {
        for widening in &self.change.widenings {
            if let Some(lacking) = widening.scopes.iter().find(|scope| !self.actor.scopes.has(**scope)) {
                let (scope, sentence) = (lacking.name(), self.change.sentence(widening));
                return Err(Error::denied(format!(
                    "it takes the scope {scope} to widen access in this way: {sentence}"
                )));
            }
        }
        Ok(())
    }

    fn need(&self, scope: Scope, to: &str) -> Result<()> {
        if self.actor.scopes.has(scope) {
            return Ok(());
        }
        Err(self.refusal(&format!("it takes the scope {} to {to}", scope.name())))
    }

    fn refusal(&self, what: &str) -> Error {
        Error::denied(format!("{what} the {} {}", self.change.kind.name(), quoted(&self.change.key)))
    }

    fn capability(&self, sides: (Option<pb::Capability>, Option<pb::Capability>)) -> Result<()> {
        self.need(Scope::ToolManage, "write")?;
        if let (Some(before), Some(after)) = sides
            && before.dependencies != after.dependencies
            && self.base.symbols.find(&before.id).is_some_and(|symbol| in_use::capability(self.base, symbol))
        {
            self.need(Scope::AgentManageCapabilities, "change what agents hold through")?;
        }
        Ok(())
    }

    fn tool(&self, sides: (Option<pb::Tool>, Option<pb::Tool>)) -> Result<()> {
        let (Some(before), Some(after)) = sides else { return self.need(Scope::ToolManage, "register or delete") };
        let was_pending = before.status() == Status::Pending;
        let pb::Tool {
            id,
            key,
            name,
            required_capability,
            endpoint,
            risk,
            status,
            destinations,
            destination_arguments,
            input_schema,
            marks,
            record_arguments,
            route,
            definition,
            mcp_server,
            fingerprint,
            approved_fingerprint,
            approval_ignores,
            check_arguments,
            version: _,
        } = before;

        let changes_status = status != after.status;
        if (changes_status && was_pending) || approved_fingerprint != after.approved_fingerprint {
            self.need(Scope::ToolAuthorize, "approve")?;
        }

        let changes_what_was_authorized = required_capability != after.required_capability
            || endpoint != after.endpoint
            || risk != after.risk
            || destinations != after.destinations
            || destination_arguments != after.destination_arguments
            || marks != after.marks
            || route != after.route;
        if changes_what_was_authorized && in_use::tool(self.base, &key) {
            self.need(Scope::ToolAuthorize, "change what authorized agents can do with")?;
        } else if changes_what_was_authorized {
            self.need(Scope::ToolManage, "edit")?;
        }

        let changes_the_rest = (changes_status && !was_pending)
            || id != after.id
            || name != after.name
            || input_schema != after.input_schema
            || check_arguments != after.check_arguments
            || approval_ignores != after.approval_ignores
            || record_arguments != after.record_arguments
            || definition != after.definition
            || fingerprint != after.fingerprint
            || mcp_server != after.mcp_server;
        if changes_the_rest {
            self.need(Scope::ToolManage, "edit")?;
        }
        Ok(())
    }

    fn mcp_server(&self, sides: (Option<pb::McpServer>, Option<pb::McpServer>)) -> Result<()> {
        let (Some(before), Some(after)) = sides else { return self.need(Scope::ToolManage, "register or delete") };
        let pb::McpServer { id, name, url, command, env, command_set_by, hosts, status, version: _ } = before;
        let is_moved = url != after.url
            || command != after.command
            || env != after.env
            || command_set_by != after.command_set_by
            || hosts != after.hosts;
        if is_moved {
            let is_in_use = in_use::mcp_server(self.base, &name);
            self.need(if is_in_use { Scope::ToolAuthorize } else { Scope::ToolManage }, "move")?;
        }
        if id != after.id || status != after.status {
            self.need(Scope::ToolManage, "edit")?;
        }
        Ok(())
    }

    fn agent(&self, sides: (Option<pb::Agent>, Option<pb::Agent>)) -> Result<()> {
        // A new agent's tools and high-risk grants widen access, so step 3 asks for their scopes.
        let (Some(before), Some(after)) = sides else { return self.need(Scope::AgentManage, self.change.verb()) };
        let pb::Agent {
            id,
            workspace_id,
            environment_id,
            labels,
            system_prompt,
            status,
            capabilities,
            tools,
            public_key,
            identities,
            require_passport,
            require_delegation,
            // It follows `status` and `public_key`.
            passport_epoch: _,
            name: _,
            version: _,
        } = before;

        if tools != after.tools {
            self.need(Scope::ToolAuthorize, "authorize or revoke tools for")?;
        }
        if id != after.id || status != after.status || system_prompt != after.system_prompt {
            self.need(Scope::AgentManage, "suspend, resume or describe")?;
        }
        let changes_who_it_is = capabilities != after.capabilities
            || workspace_id != after.workspace_id
            || environment_id != after.environment_id
            || labels != after.labels
            || public_key != after.public_key
            || identities != after.identities
            || require_passport != after.require_passport
            || require_delegation != after.require_delegation;
        if changes_who_it_is {
            self.need(Scope::AgentManageCapabilities, "change the capabilities, labels or identity of")?;
        }
        Ok(())
    }

    fn session(&self, (before, after): (Option<pb::Session>, Option<pb::Session>)) -> Result<()> {
        let Some(after) = after else { return self.need(Scope::SessionManage, "close") };
        let pb::Session { id: _, agent_id, capabilities, delegation_id, expires_at, version: _ } =
            before.unwrap_or_default();
        if agent_id != after.agent_id || delegation_id != after.delegation_id || expires_at != after.expires_at {
            self.need(Scope::SessionManage, "open or extend")?;
        }
        if capabilities != after.capabilities {
            self.need(Scope::AgentManageCapabilities, "give capabilities to")?;
        }
        Ok(())
    }

    fn delegation(&self, (_, after): (Option<pb::Delegation>, Option<pb::Delegation>)) -> Result<()> {
        if after.is_some_and(|it| !it.delegator_agent.is_empty() && !self.actor.covers(&it.delegator_agent)) {
            return Err(self.refusal("this API key may not speak for the delegator of"));
        }
        self.need(Scope::SessionManage, "issue or revoke")
    }

    /// A key makes no key that exceeds it, and changes or revokes only those that it could have made.
    fn api_key(&self, (before, after): (Option<pb::ApiKey>, Option<pb::ApiKey>)) -> Result<()> {
        self.need(Scope::KeyManage, "write")?;
        if let Some(excess) = before.and_then(|key| self.excess(&key)) {
            let key = quoted(&self.change.key);
            return Err(Error::denied(format!(
                "a key changes or revokes only keys that it could have made, and it could not have made {key} ({excess})"
            )));
        }
        match after.and_then(|key| self.excess(&key)) {
            Some(excess) => Err(Error::denied(excess)),
            None => Ok(()),
        }
    }

    /// How `key` goes beyond the actor, if it does.
    fn excess(&self, key: &pb::ApiKey) -> Option<String> {
        // Step 1 has checked `agents`.
        let pb::ApiKey { scopes, expires_at, agents: _, id: _, name: _, secret_sha256: _, version: _ } = key;
        for name in scopes {
            if !Scope::parse(name).is_ok_and(|scope| self.may_hand_out(scope)) {
                return Some(format!("scopes: a key cannot hand out {name}, which it lacks itself"));
            }
        }
        let limit = self.actor.expires;
        (Millis::expiry(*expires_at) > limit)
            .then(|| format!("expires_at: must be {limit} or sooner, when the key that asks expires"))
    }

    fn may_hand_out(&self, scope: Scope) -> bool {
        // Metrics tell nothing that the decision log does not.
        self.actor.scopes.has(scope) || (scope == Scope::MetricsRead && self.actor.scopes.has(Scope::AuditRead))
    }
}
