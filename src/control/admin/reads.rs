//! Reading one entry, or the whole policy.

use crate::{
    control::{Caller, Control},
    engine::registry::compiled::api_key::ApiKey,
    model::{Result, names::scope::Scope, pb, schema::resource::Stored},
    policy::{
        bundle,
        kinds::{Managed, Reply},
        transaction::find,
    },
};

pub(crate) fn get<T: Managed>(control: &Control, caller: &Caller, request: pb::GetRequest) -> Result<T::Reply> {
    let snapshot = control.read(caller, Scope::AdminRead)?;
    let mut reply = find::<T>(&snapshot, &caller.key, "id", &request.id)?.reply();
    reply.stamp(snapshot.revision, Vec::new());
    Ok(reply)
}

pub(crate) fn get_mcp_server(
    control: &Control,
    caller: &Caller,
    request: pb::GetRequest,
) -> Result<pb::McpServerReply> {
    let snapshot = control.read(caller, Scope::AdminRead)?;
    let server: pb::McpServer = find(&snapshot, &caller.key, "id", &request.id)?;
    let is_own = caller.key.id == server.command_set_by;
    let command_is_trusted = is_own || ApiKey::system().id == server.command_set_by;
    // Neither learns anything: the one wrote the secret, and the other could read it in a backup.
    let may_see_secrets = is_own || has_every_right(&caller.key);
    let server = if request.with_stored_secrets && may_see_secrets { server } else { server.redacted() };
    let revision = snapshot.revision;
    Ok(pb::McpServerReply { mcp_server: Some(server), revision, command_is_trusted, ..Default::default() })
}

fn has_every_right(key: &ApiKey) -> bool {
    key.agents.is_empty() && Scope::all().all(|scope| key.scopes.has(scope))
}

pub(crate) fn export(control: &Control, caller: &Caller, _: pb::ExportRequest) -> Result<pb::ExportReply> {
    let snapshot = control.read(caller, Scope::AdminRead)?;
    Ok(pb::ExportReply { bundle: Some(bundle::to_bundle(&snapshot, &caller.key)) })
}
