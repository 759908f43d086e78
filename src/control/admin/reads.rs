//! Reading one entry, or the whole policy.

use crate::{
    control::{Caller, Control},
    engine::registry::api_key::ApiKey,
    model::{Result, names::scope::Scope, pb},
    policy::{
        bundle,
        kinds::{Managed, Reply},
        transaction::find,
    },
};

pub fn get<T: Managed>(control: &Control, caller: &Caller, request: pb::GetRequest) -> Result<T::Reply> {
    let snapshot = control.read(caller, Scope::AdminRead)?;
    let mut reply = find::<T>(&snapshot, &caller.key, "id", &request.id)?.reply();
    reply.stamp(snapshot.revision, Vec::new());
    Ok(reply)
}

pub fn get_mcp_server(control: &Control, caller: &Caller, request: pb::GetRequest) -> Result<pb::McpServerReply> {
    let reply = get::<pb::McpServer>(control, caller, request)?;
    let is_trusted = |id: &str| caller.key.id == id || ApiKey::system().id == id;
    let command_is_trusted = reply.mcp_server.as_ref().is_some_and(|it| is_trusted(&it.command_set_by));
    Ok(pb::McpServerReply { command_is_trusted, ..reply })
}

pub fn export(control: &Control, caller: &Caller, _: pb::ExportRequest) -> Result<pb::ExportReply> {
    let snapshot = control.read(caller, Scope::AdminRead)?;
    Ok(pb::ExportReply { bundle: Some(bundle::to_bundle(&snapshot, &caller.key)) })
}
