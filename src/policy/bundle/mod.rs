//! Applying and exporting whole policies.

pub mod tests;

use foldhash::{HashMap, HashSet};

use super::{
    kinds::{Managed, capability, tool},
    transaction::{Outcome, Transaction, check_version, is_visible},
};
use crate::{
    engine::{Settings, Snapshot, registry::api_key::ApiKey},
    model::{
        Result,
        names::{mcp, scope::Scope},
        pb::{self, agent, tool::Status},
        report::Placed,
        schema::resource::{Kind, Stored},
        text::quoted,
        time::Millis,
    },
};

/// Whoever may change anything that a bundle holds.
pub const WRITERS: &[Scope] =
    &[Scope::PolicyManage, Scope::ToolManage, Scope::ToolAuthorize, Scope::AgentManage, Scope::AgentManageCapabilities];

/// Compiles a bundle with no store, exactly as a new server would, but runs no tests.
pub fn compile(bundle: pb::Bundle, settings: Settings, now: Millis) -> Result<Outcome> {
    let request = pb::ApplyRequest { bundle: Some(bundle), ..Default::default() };
    Transaction::run(&Snapshot::new(settings), &ApiKey::system(), now, |it| apply(it, request))
        .map(|(_, outcome)| outcome)
}

/// Places in its faults and warnings are relative to the bundle.
pub fn apply(transaction: &mut Transaction<'_>, request: pb::ApplyRequest) -> Result<pb::ApplyReply> {
    check_version("if_revision", request.if_revision, transaction.base.revision)?;
    let bundle = request.bundle.ok_or_else(|| crate::model::Error::invalid("bundle", "is required"))?;

    // Everything goes in before any reference is checked, so the order of entries does not matter.
    let servers = Listed::stage("mcp_servers", bundle.mcp_servers, transaction);
    let capabilities = Listed::stage("capabilities", bundle.capabilities, transaction);
    let tools = Listed::stage("tools", bundle.tools, transaction);
    let agents = Listed::stage("agents", bundle.agents, transaction);
    let rules = Listed::stage("rules", bundle.rules, transaction);
    let limits = Listed::stage("limits", bundle.limits, transaction);
    if request.prune {
        limits.prune(transaction);
        rules.prune(transaction);
        agents.prune(transaction);
        let unlisted = tools.unlisted(transaction.base);
        tool::revoke_everywhere(&unlisted, transaction);
        unlisted.iter().for_each(|key| transaction.remove(Kind::Tool, key));
        servers.prune(transaction);
    }
    servers.link(transaction);
    capabilities.link(transaction);
    capability::refuse_cycle(capabilities.items.iter().map(Stored::key), "capabilities", transaction);
    tools.link(transaction);
    agents.link(transaction);
    if request.prune {
        prune_capabilities(&capabilities, transaction);
    }
    rules.link(transaction);
    limits.link(transaction);

    Ok(counted(transaction))
}

/// How many entries the write has created, changed and deleted.
pub fn counted(transaction: &Transaction<'_>) -> pb::ApplyReply {
    let changes = transaction.changes().iter().filter(|change| change.before != change.after);
    let count = |verb| changes.clone().filter(|change| change.verb() == verb).count() as u32;
    pb::ApplyReply {
        created: count("create"),
        updated: count("update"),
        deleted: count("delete"),
        ..Default::default()
    }
}

/// One of a bundle's lists, as stored.
struct Listed<T> {
    name: &'static str,
    items: Vec<T>,
}

impl<T: Managed> Listed<T> {
    fn stage(name: &'static str, items: Vec<T>, transaction: &mut Transaction<'_>) -> Self {
        let mut seen = HashMap::default();
        let items = items.into_iter().enumerate().map(|(index, mut item)| {
            item.inherit(transaction.base);
            transaction.item(name, index, |transaction| {
                if seen.insert(item.key().to_owned(), index).is_some() && !item.key().is_empty() {
                    let message =
                        format!("{} is in the bundle twice; merge the two, or rename one", quoted(item.key()));
                    transaction.report.error(T::KEY_FIELD, message);
                }
                transaction.stage(item)
            })
        });
        Self { name, items: items.collect() }
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        for (index, item) in self.items.iter().enumerate() {
            transaction.item(self.name, index, |transaction| item.link(transaction));
        }
    }

    fn unlisted<'a>(&self, base: &'a Snapshot) -> Vec<&'a str> {
        let listed: HashSet<_> = self.items.iter().map(T::key).collect();
        base.records.keys(T::KIND).filter(|key| !listed.contains(key)).collect()
    }

    fn prune(&self, transaction: &mut Transaction<'_>) {
        for key in self.unlisted(transaction.base) {
            transaction.draft.get::<T>(key).inspect(|item| transaction.delete(item));
        }
    }
}

/// An unlisted capability stays while anything needs it: naming it in a grant or a tool is a way to list it.
fn prune_capabilities(listed: &Listed<pb::Capability>, transaction: &mut Transaction<'_>) {
    let draft = &transaction.draft;
    let unlisted: HashSet<_> =
        listed.unlisted(transaction.base).into_iter().filter(|id| !capability::is_read_only(id)).collect();
    let is_used = |symbol| draft.holders.count(symbol) + draft.requirers.count(symbol) > 0;
    let kept = draft
        .records
        .keys(Kind::Capability)
        .filter_map(|id| draft.symbols.find(id).filter(|symbol| !unlisted.contains(id) || is_used(*symbol)));
    let kept: HashSet<_> = draft.catalog.closure(kept).into_iter().collect();
    let mut unneeded: Vec<_> =
        unlisted.into_iter().filter(|id| draft.symbols.find(id).is_some_and(|it| !kept.contains(&it))).collect();
    unneeded.sort_unstable();
    unneeded.into_iter().for_each(|id| transaction.remove(Kind::Capability, id));
}

/// ACTIVE and ENABLED are left out, so that applying an old export lifts no later suspension.
pub fn to_bundle(snapshot: &Snapshot, reader: &ApiKey) -> pb::Bundle {
    fn all<T: Stored>(snapshot: &Snapshot, reader: &ApiKey, tidy: impl Fn(T) -> Option<T>) -> Vec<T> {
        let mut items: Vec<T> = snapshot.records.all().filter(|it| is_visible(reader, it)).filter_map(tidy).collect();
        items.iter_mut().for_each(|item| item.set_version(0));
        items
    }
    let unless = |default: i32, status: i32| if status == default { 0 } else { status };
    // By name, so that the bundle also fits a registry where the server has another id.
    let portable = |id: &mut String| {
        if let Some(server) = id.strip_prefix(mcp::CAPABILITY_PREFIX).and_then(|id| snapshot.mcp_server(id)) {
            *id = mcp::capability_id(&server.name);
        }
    };
    pb::Bundle {
        capabilities: all(snapshot, reader, |mut it: pb::Capability| {
            it.dependencies.iter_mut().for_each(portable);
            (!capability::is_read_only(&it.id)).then_some(it)
        }),
        tools: all(snapshot, reader, |mut it: pb::Tool| {
            portable(&mut it.required_capability);
            (it.id, it.mcp_server, it.fingerprint, it.approved_fingerprint) = Default::default();
            Some(pb::Tool { status: unless(Status::Enabled.into(), it.status), ..it })
        }),
        agents: all(snapshot, reader, |mut it: pb::Agent| {
            it.capabilities.iter_mut().for_each(|grant| portable(&mut grant.r#ref));
            (it.id, it.passport_epoch) = Default::default();
            Some(pb::Agent { status: unless(agent::Status::Active.into(), it.status), ..it })
        }),
        rules: all(snapshot, reader, |it: pb::Rule| Some(pb::Rule { enabled: it.enabled.filter(|on| !on), ..it })),
        limits: all(snapshot, reader, |it: pb::Limit| Some(pb::Limit { enabled: it.enabled.filter(|on| !on), ..it })),
        tests: Vec::new(),
        name: String::new(),
        mcp_servers: all(snapshot, reader, |mut it: pb::McpServer| {
            it.command_set_by.clear();
            Some(pb::McpServer { status: unless(pb::mcp_server::Status::Enabled.into(), it.status), ..it })
        }),
    }
}
