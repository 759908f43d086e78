//! `AdminService`: a table from each method to its operation.

use std::sync::Arc;

use tonic::{Request, Response, Status};

use super::streams;
use crate::{
    control::{
        admin::{idempotency::Write, listing, reads},
        audit::{history, integrity},
        review,
        state::{approvals, marks, usage},
    },
    model::{
        error::Doing,
        names::scope::Scope,
        pb::{admin_service_server::AdminService, *},
    },
    policy::{
        kinds::{Managed, api_key},
        operations::{entries, grants, mcp, signing},
    },
    transport::{ServerState, auth},
};

pub(crate) struct Admin(pub Arc<ServerState>);

macro_rules! admin_service {
    (
        reads { $($read:ident($read_request:ty) -> $read_reply:ty = $reader:expr;)* }
        writes { $($write:ident($request:ty) -> $reply:ty = $run:expr, $scopes:expr;)* }
        tasks { $($use:ident($use_request:ty) -> $use_reply:ty = $user:expr;)* }
        streams { $($stream:ident($stream_request:ty) -> $stream_type:ident<$item:ty> = $streamer:expr;)* }
    ) => {
        #[tonic::async_trait]
        impl AdminService for Admin {
            $(async fn $read(&self, request: Request<$read_request>) -> Result<Response<$read_reply>, Status> {
                let (caller, request) = auth::split(request)?;
                Ok(Response::new(self.0.blocking(move |control| $reader(control, &caller, request)).await?))
            })*

            $(async fn $write(&self, request: Request<$request>) -> Result<Response<$reply>, Status> {
                let (caller, request) = auth::split(request)?;
                let write = Write { name: stringify!($write), scopes: $scopes, run: $run };
                Ok(Response::new(self.0.control.write(caller, write, request).await?))
            })*

            $(async fn $use(&self, request: Request<$use_request>) -> Result<Response<$use_reply>, Status> {
                let ((caller, request), state) = (auth::split(request)?, self.0.clone());
                // On a task of its own, so that a caller who hangs up cannot stop it between two stores.
                let done = tokio::spawn(async move { $user(&state.control, caller, request).await });
                Ok(Response::new(done.await.doing("finish the call")??))
            })*

            $(type $stream_type = streams::Stream<$item>;

            async fn $stream(&self, request: Request<$stream_request>) -> Result<Response<Self::$stream_type>, Status> {
                let (caller, request) = auth::split(request)?;
                Ok(Response::new($streamer(self.0.clone(), caller, request).await?))
            })*
        }
    };
}

admin_service! {
    reads {
        get_capability(GetRequest) -> CapabilityReply = reads::get::<Capability>;
        get_agent(GetRequest) -> AgentReply = reads::get::<Agent>;
        get_tool(GetRequest) -> ToolReply = reads::get::<Tool>;
        get_rule(GetRequest) -> RuleReply = reads::get::<Rule>;
        get_mcp_server(GetRequest) -> McpServerReply = reads::get_mcp_server;
        get_limit(GetRequest) -> LimitReply = reads::get::<Limit>;
        get_session(GetRequest) -> SessionReply = reads::get::<Session>;
        get_delegation(GetRequest) -> DelegationReply = reads::get::<Delegation>;
        get_api_key(GetRequest) -> ApiKeyReply = reads::get::<ApiKey>;

        list_capabilities(ListRequest) -> CapabilityList = listing::list::<Capability>;
        list_agents(ListRequest) -> AgentList = listing::list::<Agent>;
        list_tools(ListRequest) -> ToolList = listing::list::<Tool>;
        list_rules(ListRequest) -> RuleList = listing::list::<Rule>;
        list_mcp_servers(ListRequest) -> McpServerList = listing::list::<McpServer>;
        list_limits(ListRequest) -> LimitList = listing::list::<Limit>;
        list_sessions(ListRequest) -> SessionList = listing::list::<Session>;
        list_delegations(ListRequest) -> DelegationList = listing::list::<Delegation>;
        list_api_keys(ListRequest) -> ApiKeyList = listing::list::<ApiKey>;

        review_bundle(ReviewBundleRequest) -> ReviewBundleReply = review::bundle_review::review;
        list_owners(OwnerQuery) -> OwnedEntryList = review::owners::list;
        export(ExportRequest) -> ExportReply = reads::export;
        list_audit_events(AuditQuery) -> AuditEventList = history::list_events;
        list_decisions(AuditQuery) -> DecisionList = history::list_decisions;
        verify_audit(VerifyAuditRequest) -> VerifyAuditReply = integrity::verify;
    }
    writes {
        create_capability(CapabilityRequest) -> CapabilityReply = entries::create::<Capability>, Capability::WRITERS;
        update_capability(CapabilityRequest) -> CapabilityReply = entries::update::<Capability>, Capability::WRITERS;
        delete_capability(DeleteRequest) -> WriteReply = entries::delete::<Capability>, Capability::WRITERS;

        create_agent(AgentRequest) -> AgentReply = entries::create::<Agent>, &[Scope::AgentManage];
        update_agent(AgentRequest) -> AgentReply = entries::update::<Agent>, Agent::WRITERS;
        delete_agent(DeleteRequest) -> WriteReply = entries::delete::<Agent>, &[Scope::AgentManage];
        grant_capability(GrantRequest) -> AgentReply = grants::grant, &[Scope::AgentManageCapabilities];
        revoke_capability(RevokeCapabilityRequest) -> AgentReply = grants::revoke, &[Scope::AgentManageCapabilities];

        create_tool(ToolRequest) -> ToolReply = entries::create::<Tool>, &[Scope::ToolManage];
        update_tool(ToolRequest) -> ToolReply = entries::update::<Tool>, Tool::WRITERS;
        delete_tool(DeleteRequest) -> WriteReply = entries::delete::<Tool>, &[Scope::ToolManage];
        authorize_tool(AuthorizationRequest) -> WriteReply = grants::authorize_tool, &[Scope::ToolAuthorize];
        revoke_tool(AuthorizationRequest) -> WriteReply = grants::revoke_tool, &[Scope::ToolAuthorize];

        create_rule(RuleRequest) -> RuleReply = entries::create::<Rule>, Rule::WRITERS;
        put_rule(RuleRequest) -> RuleReply = entries::put::<Rule>, Rule::WRITERS;
        update_rule(RuleRequest) -> RuleReply = entries::update::<Rule>, Rule::WRITERS;
        delete_rule(DeleteRequest) -> WriteReply = entries::delete::<Rule>, Rule::WRITERS;

        create_limit(LimitRequest) -> LimitReply = entries::create::<Limit>, Limit::WRITERS;
        put_limit(LimitRequest) -> LimitReply = entries::put::<Limit>, Limit::WRITERS;
        update_limit(LimitRequest) -> LimitReply = entries::update::<Limit>, Limit::WRITERS;
        delete_limit(DeleteRequest) -> WriteReply = entries::delete::<Limit>, Limit::WRITERS;

        create_mcp_server(McpServerRequest) -> McpServerReply = entries::create::<McpServer>, &[Scope::ToolManage];
        update_mcp_server(McpServerRequest) -> McpServerReply = entries::update::<McpServer>, McpServer::WRITERS;
        delete_mcp_server(DeleteRequest) -> WriteReply = entries::delete::<McpServer>, &[Scope::ToolManage];
        sync_mcp_tools(SyncMcpToolsRequest) -> SyncMcpToolsReply = mcp::sync, &[Scope::ToolManage];
        approve_mcp_tools(ApproveMcpToolsRequest) -> ApproveMcpToolsReply = mcp::approve, &[Scope::ToolAuthorize];

        create_session(SessionRequest) -> SessionReply = entries::create::<Session>, &[Scope::SessionManage];
        update_session(SessionRequest) -> SessionReply = entries::update::<Session>, Session::WRITERS;
        delete_session(DeleteRequest) -> WriteReply = entries::delete::<Session>, &[Scope::SessionManage];

        create_delegation(DelegationRequest) -> DelegationReply = entries::create::<Delegation>, Delegation::WRITERS;
        update_delegation(DelegationRequest) -> DelegationReply = entries::update::<Delegation>, Delegation::WRITERS;
        delete_delegation(DeleteRequest) -> WriteReply = entries::delete::<Delegation>, Delegation::WRITERS;

        rotate_signing_key(RotateSigningKeyRequest) -> WriteReply = signing::rotate, &[Scope::KeyManage];
        create_api_key(ApiKeyRequest) -> ApiKeyReply = api_key::create, ApiKey::WRITERS;
        update_api_key(ApiKeyRequest) -> ApiKeyReply = entries::update::<ApiKey>, ApiKey::WRITERS;
        delete_api_key(DeleteRequest) -> WriteReply = entries::delete::<ApiKey>, ApiKey::WRITERS;
    }
    tasks {
        apply(ApplyRequest) -> ApplyReply = review::plan::apply;
        rollback(RollbackRequest) -> ApplyReply = review::rollback::rollback;
        explain(ExplainRequest) -> Explanation = review::explain::explain;
        list_limit_usage(LimitUsageQuery) -> LimitUsageList = usage::list;
        list_approvals(ApprovalQuery) -> ApprovalList = approvals::list;
        get_approval(GetRequest) -> ApprovalReply = approvals::get;
        approve(ResolveApprovalRequest) -> ApprovalReply = approvals::approve;
        deny(ResolveApprovalRequest) -> ApprovalReply = approvals::deny;
        list_marks(MarksRequest) -> MarksReply = marks::list;
        clear_marks(MarksRequest) -> MarksReply = marks::clear;
    }
    streams {
        replay(ReplayRequest) -> ReplayStream<LogReport> = streams::replay;
        report_shadow_rules(AuditQuery) -> ReportShadowRulesStream<LogReport> = streams::shadow_report;
        watch_approvals(ApprovalQuery) -> WatchApprovalsStream<Approval> = streams::watch_approvals;
        tail_audit_events(AuditQuery) -> TailAuditEventsStream<AuditEvent> = streams::tail;
        tail_decisions(AuditQuery) -> TailDecisionsStream<DecisionRecord> = streams::tail;
        backup(BackupRequest) -> BackupStream<BackupChunk> = streams::backup;
    }
}
