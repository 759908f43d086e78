//! What a handshake tells an agent about itself.

use foldhash::HashSet;

use crate::{
    engine::authority::subject::{Subject, find_tool},
    model::{pb, schema::json},
};

pub(crate) fn view(subject: &Subject<'_>, declared_tools: &[String]) -> pb::HandshakeResponse {
    let snapshot = subject.snapshot;
    let name = |symbol| snapshot.symbols.name(symbol).to_owned();
    let held = subject.authority();
    let may_call = |tool| subject.may_call(tool).and_then(|()| subject.is_delegated(tool));

    let mut seen = HashSet::default();
    let features = held.iter().filter_map(|it| snapshot.catalog.get(*it)).flat_map(|entry| &entry.features);
    let features = features.filter(|feature| seen.insert(*feature)).cloned().collect();

    let tools = subject.agent.tools.as_slice().iter().filter_map(|it| snapshot.tool(snapshot.symbols.name(*it)));
    let mut authorized_tools: Vec<_> = (tools.filter(|tool| may_call(tool).is_ok()))
        .map(|tool| pb::AuthorizedTool {
            key: tool.key.to_string(),
            name: tool.name.clone(),
            capability: tool.capability_id.to_string(),
            status: tool.status.into(),
            fingerprint: tool.fingerprint.clone(),
        })
        .collect();
    authorized_tools.sort_by(|a, b| a.key.cmp(&b.key));

    let mut seen = HashSet::default();
    let unauthorized_tools = declared_tools.iter().filter(|key| seen.insert(*key)).filter_map(|key| {
        let refusal = find_tool(snapshot, key).and_then(may_call).err()?;
        Some(pb::UnauthorizedTool { key: key.clone(), code: refusal.code.into(), reason: refusal.reason.into_owned() })
    });

    pb::HandshakeResponse {
        agent_id: subject.agent.id.to_string(),
        capabilities: held.iter().copied().map(name).collect(),
        configs: held.iter().filter_map(|it| Some((name(*it), json::to_struct(&subject.config(*it)?.json)))).collect(),
        features,
        authorized_tools,
        unauthorized_tools: unauthorized_tools.collect(),
        revision: snapshot.revision,
        ..Default::default()
    }
}
