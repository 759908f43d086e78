//! The registry at one revision, compiled. A published snapshot never changes; a write edits a copy,
//! which shares with the original everything that it does not touch.

use std::{sync::Arc, time::Duration};

use jiff::tz::TimeZone;

use super::{
    claims::Claims,
    compiled::{
        agent::Agent,
        api_key::{ApiKey, SecretHash},
        catalog::Catalog,
        delegation::Delegation,
        mcp::McpServer,
        passport::Signers,
        session::Session,
        tool::Tool,
    },
    index::Index,
    reads::{self, Reads},
    records::Records,
    sieve::Probes,
    symbols::{Symbols, Tally},
};
use crate::{
    engine::Map,
    model::{
        Report,
        limit::Limit,
        names::{
            builtins,
            ids::{self, Id, Name},
            mcp::CAPABILITY_PREFIX,
        },
        rule::Rule,
        schema::resource::{Item, Kind, Stored},
    },
};

/// What a deployment may configure about deciding.
#[derive(Clone, Debug)]
pub struct Settings {
    /// For `time.hour` and `time.weekday`. Until one is chosen, no rule that reads them can be written.
    pub time_zone: Option<TimeZone>,
    /// The largest arguments, and the largest context, of a call.
    pub max_argument_bytes: usize,
    /// How deeply they may nest.
    pub max_argument_depth: usize,
    /// How deeply a condition may nest.
    pub max_condition_depth: usize,
    /// How long a passport lasts.
    pub passport_lifetime: Duration,
    /// How long an approval waits for a person, and how long the answer stands.
    pub approval_lifetime: Duration,
    /// How many approvals one agent may have pending.
    pub max_pending_approvals: usize,
    /// Whether new approvals are queued for a webhook.
    pub announce_approvals: bool,
    /// For marks on an agent itself.
    pub mark_lifetime: Duration,
    /// How many budgets one limit may keep.
    pub max_limit_keys: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            time_zone: None,
            max_argument_bytes: 4 << 20,
            max_argument_depth: 64,
            max_condition_depth: 32,
            passport_lifetime: Duration::from_mins(15),
            approval_lifetime: Duration::from_hours(1),
            max_pending_approvals: 100,
            announce_approvals: false,
            mark_lifetime: Duration::from_hours(24),
            max_limit_keys: 100_000,
        }
    }
}

/// A policy, compiled. It never changes, so any number of threads may decide by it.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// How many writes have led to it.
    pub revision: u64,
    pub(crate) settings: Settings,
    #[doc(hidden)]
    pub records: Records,
    pub(crate) symbols: Symbols,
    pub(crate) catalog: Catalog,
    agents: Map<Name, Arc<Agent>>,
    agents_by_id: Map<Name, Arc<Agent>>,
    tools: Map<Name, Arc<Tool>>,
    tool_keys_by_id: Map<Name, Name>,
    pub(crate) rules: Index<Rule>,
    pub(crate) shadow_rules: Index<Rule>,
    /// What each ALLOW rule lifts, whether or not it is in force. Sorted.
    lifts: Map<Name, Arc<[Name]>>,
    pub(crate) limits: Index<Limit>,
    pub(crate) probes: Probes,
    sessions: Map<Id, Arc<Session>>,
    delegations: Map<Id, Arc<Delegation>>,
    /// By name and by id.
    mcp_servers: Map<Name, Arc<McpServer>>,
    /// Agents' names by identity, MCP servers' names by host, and tools' keys by their route's host.
    pub(crate) identities: Claims,
    #[doc(hidden)]
    pub mcp_hosts: Claims,
    #[doc(hidden)]
    pub route_hosts: Claims,
    pub(crate) signers: Signers,
    keys: Map<SecretHash, Arc<ApiKey>>,
    /// How many agents, sessions and delegations select each capability.
    pub(crate) holders: Tally,
    /// How many tools have an `input_schema`.
    pub(crate) schemas: usize,
    /// The size of the regexes in all rules, limits and delegations.
    pub(crate) pattern_size: usize,
    /// How many tools require each capability.
    pub(crate) requirers: Tally,
    /// How many agents are authorized for each tool.
    pub(crate) authorized: Tally,
    /// What the rules and limits in force, and the delegations, read of the registry.
    pub(crate) reads: Reads,
}

impl Snapshot {
    /// The registry of a new store: the built-in capabilities and nothing else.
    #[doc(hidden)]
    pub fn new(settings: Settings) -> Self {
        let mut snapshot = Self { settings, ..Self::default() };
        builtins::capabilities().for_each(|builtin| snapshot.put(&builtin.into(), &mut Report::default()));
        snapshot
    }

    /// Compiles one stored thing in place of any earlier version. It checks the thing by itself;
    /// references between things are the writer's to check. After a fault, discard the snapshot.
    #[doc(hidden)]
    pub fn put(&mut self, item: &Item, report: &mut Report) {
        self.remove(item.kind(), item.key());
        self.compile(item, report);
        self.pattern_size += self.pattern_size_of(item.kind(), item.key());
        self.reads.add(self.inputs_of(item.kind(), item.key()));
        self.records.insert(item);
    }

    /// What the conditions of one compiled thing read.
    fn inputs_of(&self, kind: Kind, key: &str) -> Vec<reads::Input> {
        let inputs = match kind {
            Kind::Rule => self.rules.get(key).map(reads::of_rule),
            Kind::Limit => self.limits.get(key).map(reads::of_limit),
            Kind::Delegation => self.delegation(key).map(|it| reads::of_constraints(&it.constraints)),
            Kind::Capability | Kind::Tool | Kind::Agent | Kind::McpServer | Kind::Session => None,
            Kind::ApiKey | Kind::SigningKey | Kind::Receipt | Kind::Ownership => None,
        };
        inputs.unwrap_or_default()
    }

    fn compile(&mut self, item: &Item, report: &mut Report) -> Option<()> {
        match item {
            Item::Capability(entry) => self.catalog.put(entry, &mut self.symbols, report)?,
            Item::Agent(agent) => {
                self.identities.add(&agent.name, &agent.identities);
                let agent = Arc::new(Agent::compile(agent, &mut self.symbols, report)?);
                self.holders.add(agent.grants.selected.as_slice());
                self.authorized.add(agent.tools.as_slice());
                self.agents_by_id.insert(agent.id.clone(), agent.clone());
                self.agents.insert(agent.name.clone(), agent);
            }
            Item::McpServer(stored) => {
                let server = Arc::new(McpServer::compile(stored, &mut self.symbols, report)?);
                self.mcp_hosts.add(&stored.name, &stored.hosts);
                self.mcp_servers.insert(server.id.clone(), server.clone());
                self.mcp_servers.insert(server.name.clone(), server);
            }
            Item::Tool(tool) => {
                self.route_hosts.add(&tool.key, tool.route.iter().map(|route| &route.host));
                let tool = Tool::compile(tool, &mut self.symbols, report)?;
                self.schemas += usize::from(tool.input_schema.is_some());
                self.requirers.add(&[tool.capability]);
                self.tool_keys_by_id.insert(tool.id.clone(), tool.key.clone());
                self.tools.insert(tool.key.clone(), Arc::new(tool));
            }
            Item::Rule(stored) => {
                let rule = Rule::parse(stored, report)?;
                let id = rule.rank.id.clone();
                if !rule.lifts.is_empty() {
                    self.lifts.insert(id.clone(), rule.lifts.clone());
                }
                match rule {
                    Rule { enabled: false, .. } => {}
                    Rule { shadow: true, .. } => self.shadow_rules.insert(id, rule, &mut self.probes),
                    Rule { shadow: false, .. } => self.rules.insert(id, rule, &mut self.probes),
                }
            }
            Item::Limit(limit) => match Limit::parse(limit, report)? {
                Limit { enabled: false, .. } => {}
                limit => self.limits.insert(limit.id.clone(), limit, &mut self.probes),
            },
            Item::ApiKey(key) => {
                let key = ApiKey::compile(key, report)?;
                self.keys.insert(key.secret, Arc::new(key));
            }
            Item::Session(stored) => {
                let session = Session::compile(stored, &mut self.symbols, report)?;
                self.holders.add(session.grants.selected.as_slice());
                self.sessions.insert(session.id, Arc::new(session));
            }
            Item::Delegation(stored) => {
                let delegation = Delegation::compile(stored, &mut self.symbols, report)?;
                self.holders.add(delegation.capabilities.as_slice());
                self.delegations.insert(delegation.id, Arc::new(delegation));
            }
            Item::SigningKey(key) => report.check("private_key", self.signers.insert(key))?,
            Item::Receipt(_) | Item::Ownership(_) => {}
        }
        Some(())
    }

    pub(crate) fn remove(&mut self, kind: Kind, key: &str) -> Option<()> {
        self.pattern_size -= self.pattern_size_of(kind, key);
        self.reads.subtract(self.inputs_of(kind, key));
        match self.records.remove(kind, key)? {
            Item::Capability(_) => self.catalog.remove(self.symbols.find(key)?),
            Item::Agent(stored) => {
                self.identities.remove(key, &stored.identities);
                let agent = self.agents.remove(key)?;
                self.agents_by_id.remove(&agent.id);
                self.holders.subtract(agent.grants.selected.as_slice());
                self.authorized.subtract(agent.tools.as_slice());
            }
            Item::McpServer(stored) => {
                self.mcp_hosts.remove(key, &stored.hosts);
                self.mcp_servers.remove(key);
                self.mcp_servers.remove(stored.id.as_str());
            }
            Item::Tool(stored) => {
                self.route_hosts.remove(key, stored.route.iter().map(|route| &route.host));
                let tool = self.tools.remove(key)?;
                self.tool_keys_by_id.remove(&tool.id);
                self.schemas -= usize::from(tool.input_schema.is_some());
                self.requirers.subtract(&[tool.capability]);
            }
            Item::Rule(_) => {
                self.rules.remove(key);
                self.shadow_rules.remove(key);
                self.lifts.remove(key);
            }
            Item::Limit(_) => self.limits.remove(key),
            Item::ApiKey(key) => drop(self.keys.remove(key.secret_sha256.first_chunk()?)),
            Item::Session(_) => self.holders.subtract(self.sessions.remove(key)?.grants.selected.as_slice()),
            Item::Delegation(_) => self.holders.subtract(self.delegations.remove(key)?.capabilities.as_slice()),
            Item::SigningKey(_) => self.signers.remove(key),
            Item::Receipt(_) | Item::Ownership(_) => {}
        }
        Some(())
    }

    /// The ids of the ALLOW rules that lift any of these restrictions, in order.
    pub(crate) fn exceptions_naming(&self, restrictions: &[&str]) -> Vec<Name> {
        let names = |lifts: &[Name], id: &str| lifts.binary_search_by(|lifted| lifted.as_str().cmp(id)).is_ok();
        let naming = self.lifts.iter().filter(|(_, lifts)| restrictions.iter().any(|id| names(lifts, id)));
        let mut ids: Vec<_> = naming.map(|(id, _)| id.clone()).collect();
        ids.sort_unstable();
        ids
    }

    pub(crate) fn pattern_size_of(&self, kind: Kind, key: &str) -> usize {
        let condition = match kind {
            Kind::Rule => self.rules.get(key).or(self.shadow_rules.get(key)).map(|rule| &rule.when),
            Kind::Limit => self.limits.get(key).map(|limit| &limit.when),
            Kind::Delegation => self.delegation(key).map(|delegation| &delegation.constraints),
            _ => None,
        };
        condition.map_or(0, |condition| condition.pattern_size())
    }

    #[inline]
    #[doc(hidden)]
    pub fn agent(&self, name_or_id: &str) -> Option<&Agent> {
        // A name may start like an id, but never is one.
        let by_id = name_or_id.starts_with(ids::AGENT).then(|| self.agents_by_id.get(name_or_id)).flatten();
        by_id.or_else(|| self.agents.get(name_or_id)).map(|agent| &**agent)
    }

    /// By name or id.
    #[inline]
    pub(crate) fn mcp_server(&self, name_or_id: &str) -> Option<&McpServer> {
        self.mcp_servers.get(name_or_id).map(|server| &**server)
    }

    #[inline]
    #[doc(hidden)]
    pub fn session(&self, id: &str) -> Option<&Session> {
        self.sessions.get(id).map(|session| &**session)
    }

    #[inline]
    #[doc(hidden)]
    pub fn delegation(&self, id: &str) -> Option<&Delegation> {
        self.delegations.get(id).map(|delegation| &**delegation)
    }

    pub(crate) fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.agents.values().map(|agent| &**agent)
    }

    #[inline]
    #[doc(hidden)]
    pub fn tool(&self, key: &str) -> Option<&Tool> {
        self.tools.get(key).map(|tool| &**tool)
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.values().map(|tool| &**tool)
    }

    #[inline]
    #[doc(hidden)]
    pub fn key(&self, secret: &SecretHash) -> Option<&Arc<ApiKey>> {
        self.keys.get(secret)
    }

    /// The key that something is stored under, given that key or its id.
    pub(crate) fn key_of<'a>(&'a self, kind: Kind, key_or_id: &'a str) -> &'a str {
        let found = match kind {
            Kind::Agent => self.agent(key_or_id).map(|agent| &agent.name),
            Kind::McpServer => self.mcp_server(key_or_id).map(|server| &server.name),
            Kind::Tool => self.tool_keys_by_id.get(key_or_id),
            Kind::Capability => return self.capability_id(key_or_id),
            _ => None,
        };
        found.map_or(key_or_id, Name::as_str)
    }

    /// `id`, with `mcp:<name>` turned into the server's real capability.
    pub(crate) fn capability_id<'a>(&'a self, id: &'a str) -> &'a str {
        let server = id.strip_prefix(CAPABILITY_PREFIX).and_then(|name| self.mcp_server(name));
        server.map_or(id, |server| &server.capability_id)
    }

    #[doc(hidden)]
    pub fn get<T: Stored>(&self, key_or_id: &str) -> Option<T> {
        self.records.get(self.key_of(T::KIND, key_or_id))
    }

    pub(crate) fn has(&self, kind: Kind, key: &str) -> bool {
        self.records.bytes(kind, key).is_some()
    }
}
