//! What is particular to each kind of entry that a bundle holds.

use foldhash::HashSet;

use crate::{
    engine::Snapshot,
    model::{
        names::{ids, mcp},
        pb::{self, agent, mcp_server, tool},
        schema::resource::Kind,
        text::quoted,
    },
    policy::kinds::{Managed, capability, exceptions::is_exception},
};

/// The kinds that a bundle holds.
pub(crate) const KINDS: [Kind; 6] =
    [Kind::Agent, Kind::Capability, Kind::Limit, Kind::McpServer, Kind::Rule, Kind::Tool];

/// `agent "support"`, for a message.
pub(crate) fn named(kind: Kind, key: &str) -> String {
    format!("{} {}", kind.name().replace("mcp_", "MCP "), quoted(key))
}

/// Some entries, of any kinds.
#[derive(Default)]
pub(crate) struct Keys([HashSet<String>; Kind::ALL.len()]);

impl Keys {
    pub(crate) fn insert(&mut self, kind: Kind, key: &str) -> bool {
        self.0.get_mut(kind as usize).is_some_and(|keys| keys.insert(key.to_owned()))
    }

    pub(crate) fn has(&self, kind: Kind, key: &str) -> bool {
        self.0.get(kind as usize).is_some_and(|keys| keys.contains(key))
    }

    /// Whether this tool is among them, or its MCP server is.
    pub(crate) fn has_tool_or_its_server(&self, key: &str) -> bool {
        self.has(Kind::Tool, key) || mcp::split_key(key).is_some_and(|(server, _)| self.has(Kind::McpServer, server))
    }
}

/// Turns the ids that a registry made into the names that a file uses.
pub(crate) trait Names {
    fn server_name<'a>(&'a self, id: &str) -> Option<&'a str>;
    fn tool_key<'a>(&'a self, key_or_id: &'a str) -> &'a str;

    fn name_capability(&self, id: &mut String) {
        if let Some(name) = id.strip_prefix(mcp::CAPABILITY_PREFIX).and_then(|server| self.server_name(server)) {
            *id = mcp::capability_id(name);
        }
    }
}

impl Names for Snapshot {
    fn server_name<'a>(&'a self, id: &str) -> Option<&'a str> {
        self.mcp_server(id).map(|server| server.name.as_str())
    }

    fn tool_key<'a>(&'a self, key_or_id: &'a str) -> &'a str {
        self.key_of(Kind::Tool, key_or_id)
    }
}

pub(crate) trait Entry: Managed {
    /// The bundle's list that holds this kind.
    const LIST: &'static str;

    /// Takes out what Remit sets, and refers to others by name, so that it fits any registry.
    fn make_portable(&mut self, names: &impl Names);

    /// Whether a bundle can own it.
    fn can_be_owned(&self) -> bool {
        true
    }

    /// Whether creating it can only stop calls.
    fn restricts(&self) -> bool {
        false
    }

    /// `suspended`, `disabled` or the like, if it is out of use.
    fn switched_off(&self) -> Option<&'static str> {
        None
    }

    /// Sets the status that it would get as a new entry, if it has none and `live` is switched off. Says whether it did.
    fn switch_on(&mut self, _live: &Self) -> bool {
        false
    }

    /// Drops what it says of these entries. It must be portable.
    fn forget(&mut self, _gone: &Keys) {}

    fn portable(&self, names: &impl Names) -> Self {
        let mut copy = self.clone();
        copy.set_version(0);
        copy.make_portable(names);
        copy
    }
}

impl Entry for pb::McpServer {
    const LIST: &'static str = "mcp_servers";

    fn make_portable(&mut self, _: &impl Names) {
        self.command_set_by.clear();
    }

    fn switched_off(&self) -> Option<&'static str> {
        (self.status() == mcp_server::Status::Disabled).then_some("disabled")
    }

    fn switch_on(&mut self, live: &Self) -> bool {
        let applies = self.status() == mcp_server::Status::Unspecified && live.switched_off().is_some();
        if applies {
            self.set_status(mcp_server::Status::Enabled);
        }
        applies
    }
}

impl Entry for pb::Capability {
    const LIST: &'static str = "capabilities";

    fn make_portable(&mut self, names: &impl Names) {
        for dependency in &mut self.dependencies {
            names.name_capability(dependency);
        }
    }

    fn can_be_owned(&self) -> bool {
        !capability::is_read_only(&self.id)
    }
}

impl Entry for pb::Tool {
    const LIST: &'static str = "tools";

    fn make_portable(&mut self, names: &impl Names) {
        names.name_capability(&mut self.required_capability);
        (self.id, self.mcp_server, self.fingerprint, self.approved_fingerprint) = Default::default();
    }

    fn switched_off(&self) -> Option<&'static str> {
        match self.status() {
            tool::Status::Disabled => Some("disabled"),
            tool::Status::Pending => Some("awaiting approval"),
            tool::Status::Enabled | tool::Status::Unspecified => None,
        }
    }

    fn switch_on(&mut self, live: &Self) -> bool {
        // Enabling a tool approves its definition, which a file that says nothing must never do.
        let is_approved = live.fingerprint == live.approved_fingerprint;
        let applies =
            self.status() == tool::Status::Unspecified && live.status() == tool::Status::Disabled && is_approved;
        if applies {
            self.set_status(tool::Status::Enabled);
        }
        applies
    }
}

impl Entry for pb::Agent {
    const LIST: &'static str = "agents";

    fn make_portable(&mut self, names: &impl Names) {
        for grant in &mut self.capabilities {
            names.name_capability(&mut grant.r#ref);
        }
        for tool in self.tools.iter_mut().filter(|tool| tool.starts_with(ids::TOOL)) {
            *tool = names.tool_key(tool).to_owned();
        }
        (self.id, self.passport_epoch) = Default::default();
    }

    fn switched_off(&self) -> Option<&'static str> {
        (self.status() == agent::Status::Suspended).then_some("suspended")
    }

    fn switch_on(&mut self, live: &Self) -> bool {
        let applies = self.status() == agent::Status::Unspecified && live.switched_off().is_some();
        if applies {
            self.set_status(agent::Status::Active);
        }
        applies
    }

    fn forget(&mut self, gone: &Keys) {
        self.tools.retain(|key| !gone.has_tool_or_its_server(key));
        self.capabilities.retain(|grant| {
            let server = grant.r#ref.strip_prefix(mcp::CAPABILITY_PREFIX);
            !server.is_some_and(|server| gone.has(Kind::McpServer, server))
        });
    }
}

impl Entry for pb::Rule {
    const LIST: &'static str = "rules";

    fn make_portable(&mut self, _: &impl Names) {
        self.enabled.take_if(|enabled| *enabled);
    }

    fn restricts(&self) -> bool {
        !is_exception(self)
    }

    fn switched_off(&self) -> Option<&'static str> {
        (self.enabled == Some(false)).then_some("disabled")
    }

    fn forget(&mut self, gone: &Keys) {
        self.lifts.retain(|id| !gone.has(Kind::Rule, id));
    }
}

impl Entry for pb::Limit {
    const LIST: &'static str = "limits";

    fn make_portable(&mut self, _: &impl Names) {
        self.enabled.take_if(|enabled| *enabled);
    }

    fn restricts(&self) -> bool {
        true
    }

    fn switched_off(&self) -> Option<&'static str> {
        (self.enabled == Some(false)).then_some("disabled")
    }
}
