//! Who may call each method of the API. Admission checks this before a request's body is read, over gRPC and REST.

use std::sync::LazyLock;

use foldhash::HashMap;
use prost_reflect::MethodDescriptor;

use crate::{
    model::{names::scope::Scope, pb},
    policy::{bundle, kinds::Managed},
    transport::{
        admission::{Access, Work},
        json_call,
    },
};

pub struct Method {
    pub descriptor: MethodDescriptor,
    pub access: Access<'static>,
    pub work: Work,
}

/// A dry run needs only to read.
static APPLIERS: LazyLock<Vec<Scope>> = LazyLock::new(|| [bundle::WRITERS, &[Scope::AdminRead]].concat());

static BY_PATH: LazyLock<HashMap<String, Method>> = LazyLock::new(|| {
    let entry = |descriptor: MethodDescriptor| {
        let takes_bundle = descriptor.input().get_field_by_name("bundle").is_some();
        let work = if takes_bundle { Work::Bundle } else { Work::Operation };
        Some((json_call::path(&descriptor), Method { access: access(descriptor.name())?, work, descriptor }))
    };
    json_call::all().filter_map(entry).collect()
});

/// A method that [`access`] leaves out is not served at all.
pub(crate) fn at(path: &str) -> Option<&'static Method> {
    BY_PATH.get(path)
}

fn access(method: &str) -> Option<Access<'static>> {
    use Scope::*;
    let any_of: &[Scope] = match method {
        "Decide" | "DecideStream" | "AwaitApproval" | "Handshake" | "Challenge" | "Watch" => &[Decide],

        "GetCapability" | "GetAgent" | "GetTool" | "GetRule" | "GetMcpServer" | "GetLimit" | "GetSession"
        | "GetDelegation" | "GetApiKey" | "ListCapabilities" | "ListAgents" | "ListTools" | "ListRules"
        | "ListMcpServers" | "ListLimits" | "ListSessions" | "ListDelegations" | "ListApiKeys" | "ListOwners"
        | "Export" | "Explain" | "ReviewBundle" => &[AdminRead],

        "ListAuditEvents" | "ListDecisions" | "TailAuditEvents" | "TailDecisions" | "VerifyAudit"
        | "ListLimitUsage" | "Replay" | "ReportShadowRules" => &[AuditRead],

        "CreateCapability" | "UpdateCapability" | "DeleteCapability" => pb::Capability::WRITERS,
        "CreateAgent" | "DeleteAgent" => &[AgentManage],
        "UpdateAgent" => pb::Agent::WRITERS,
        "GrantCapability" | "RevokeCapability" => &[AgentManageCapabilities],
        "CreateTool" | "DeleteTool" | "CreateMcpServer" | "DeleteMcpServer" | "SyncMcpTools" => &[ToolManage],
        "UpdateTool" => pb::Tool::WRITERS,
        "UpdateMcpServer" => pb::McpServer::WRITERS,
        "AuthorizeTool" | "RevokeTool" | "ApproveMcpTools" => &[ToolAuthorize],
        "CreateRule" | "PutRule" | "UpdateRule" | "DeleteRule" => pb::Rule::WRITERS,
        "CreateLimit" | "PutLimit" | "UpdateLimit" | "DeleteLimit" => pb::Limit::WRITERS,
        "CreateSession" | "DeleteSession" | "ClearMarks" => &[SessionManage],
        "UpdateSession" => pb::Session::WRITERS,
        "CreateDelegation" | "UpdateDelegation" | "DeleteDelegation" => pb::Delegation::WRITERS,
        "CreateApiKey" | "UpdateApiKey" | "DeleteApiKey" | "RotateSigningKey" => &[KeyManage],

        "Apply" => &APPLIERS,
        "Rollback" => &[PolicyManage, AuditRead],
        "ListApprovals" | "GetApproval" | "WatchApprovals" => &[AuditRead, ApprovalDecide],
        "Approve" | "Deny" => &[ApprovalDecide],
        "ListMarks" => &[AuditRead, SessionManage],
        "Backup" => return Some(Access::EveryScope),
        _ => return None,
    };
    Some(Access::AnyOf(any_of))
}

#[test]
fn every_method_in_the_descriptors_has_its_scopes() {
    let missing: Vec<_> = json_call::all().map(|it| json_call::path(&it)).filter(|path| at(path).is_none()).collect();
    assert!(missing.is_empty(), "add these to `access`: {missing:?}");
}
