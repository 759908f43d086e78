//! The API's requests and replies for each kind of stored thing.

use prost::{Message, Name};
use prost_types::FieldMask;

use crate::model::{Error, Result, pb, schema::resource::Stored};

/// The fields that every create and update request has.
pub struct Edit<T> {
    pub item: Option<T>,
    pub id: String,
    pub mask: Option<FieldMask>,
    pub if_version: Option<u64>,
}

/// The API's messages for one kind.
pub trait Api: Sized {
    type Request: Message + Name + 'static;
    type Reply: Reply;
    type List;
    /// The request's and the reply's field that holds the thing.
    const FIELD: &'static str;

    fn edit(request: Self::Request) -> Edit<Self>;
    fn reply(self) -> Self::Reply;
    fn list(items: Vec<Self>, total: u32, next_page_token: String) -> Self::List;
}

/// The reply to a write.
pub trait Reply: Message + Default + Clone + 'static {
    fn stamp(&mut self, revision: u64, warnings: Vec<String>);

    /// Says how the write widened access.
    fn set_widens(&mut self, widens: Vec<String>);

    /// Removes what is shown only once.
    fn forget_secrets(&mut self) {}
}

macro_rules! replies {
    ($($reply:ident $(hiding $secret:ident)?),*) => {$(
        impl Reply for pb::$reply {
            fn stamp(&mut self, revision: u64, warnings: Vec<String>) {
                (self.revision, self.warnings) = (revision, warnings);
            }

            fn set_widens(&mut self, widens: Vec<String>) {
                self.widens = widens;
            }

            $(fn forget_secrets(&mut self) {
                self.$secret.clear();
            })?
        }
    )*};
}

macro_rules! api {
    ($($kind:ident { $field:ident, $request:ident, $reply:ident $(hiding $secret:ident)?, $list:ident })*) => {$(
        replies!($reply $(hiding $secret)?);

        impl Api for pb::$kind {
            type Request = pb::$request;
            type Reply = pb::$reply;
            type List = pb::$list;
            const FIELD: &'static str = stringify!($field);

            fn edit(request: Self::Request) -> Edit<Self> {
                Edit { item: request.$field, id: request.id, mask: request.update_mask, if_version: request.if_version }
            }

            fn reply(self) -> Self::Reply {
                pb::$reply { $field: Some(self.redacted()), ..Default::default() }
            }

            fn list(items: Vec<Self>, total: u32, next_page_token: String) -> Self::List {
                pb::$list { items, total, next_page_token }
            }
        }
    )*};
}

replies!(WriteReply, ApplyReply, SyncMcpToolsReply, ApproveMcpToolsReply);

/// These answer changes to the ledger, which leave the registry as it is.
macro_rules! ledger_replies {
    ($($reply:ident),*) => {$(
        impl Reply for pb::$reply {
            fn stamp(&mut self, revision: u64, warnings: Vec<String>) {
                (self.revision, self.warnings) = (revision, warnings);
            }

            fn set_widens(&mut self, _widens: Vec<String>) {}
        }
    )*};
}

ledger_replies!(ApprovalReply, MarksReply);

api! {
    Capability { capability, CapabilityRequest, CapabilityReply, CapabilityList }
    Agent { agent, AgentRequest, AgentReply, AgentList }
    Tool { tool, ToolRequest, ToolReply, ToolList }
    Rule { rule, RuleRequest, RuleReply, RuleList }
    McpServer { mcp_server, McpServerRequest, McpServerReply, McpServerList }
    Limit { limit, LimitRequest, LimitReply, LimitList }
    Session { session, SessionRequest, SessionReply, SessionList }
    Delegation { delegation, DelegationRequest, DelegationReply, DelegationList }
    ApiKey { api_key, ApiKeyRequest, ApiKeyReply hiding secret, ApiKeyList }
}

/// The thing in a create or update request.
pub(crate) fn required<T: Api>(item: Option<T>) -> Result<T> {
    item.ok_or_else(|| Error::invalid(T::FIELD, "is required"))
}
