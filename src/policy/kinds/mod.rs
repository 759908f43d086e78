//! What is particular to each kind of stored thing. The operations themselves are in `entries`.

pub mod agent;
pub mod api_key;
pub mod capability;
pub mod delegation;
pub mod mcp_server;
pub mod rule;
pub mod session;
pub mod tool;

use prost::{Message, Name};
use prost_types::{FieldMask, Timestamp};

use super::transaction::Transaction;
use crate::{
    engine::Snapshot,
    model::{ErrorKind, names::scope::Scope, pb, schema::resource::Stored, text::quoted, time::Millis},
};

pub trait Managed: Stored + Api {
    /// A caller needs one of these even to try a write, since one that changes nothing still gets a reply.
    const WRITERS: &'static [Scope];

    /// Fills in what Remit sets or keeps, and brings the rest to one spelling.
    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>);

    /// In a bundle: keeps what would widen or lock out if a file that does not mention it took it away.
    fn inherit(&mut self, _snapshot: &Snapshot) {}

    /// Checks what it refers to, and warns of what looks wrong.
    fn link(&self, _transaction: &mut Transaction<'_>) {}

    /// Before it is deleted: refuses, or removes what refers to it.
    fn unlink(&self, _transaction: &mut Transaction<'_>) {}
}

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

    /// Removes what is shown only once.
    fn forget_secrets(&mut self) {}
}

macro_rules! replies {
    ($($reply:ident $(hiding $secret:ident)?),*) => {$(
        impl Reply for pb::$reply {
            fn stamp(&mut self, revision: u64, warnings: Vec<String>) {
                (self.revision, self.warnings) = (revision, warnings);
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

replies!(WriteReply, ApplyReply, SyncMcpToolsReply, ApproveMcpToolsReply, ApprovalReply, MarksReply);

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

/// An enum field as stored: refused if the number is none of `E`'s, and `fallback` if it is zero.
fn settle<E: TryFrom<i32>>(field: &str, value: &mut i32, fallback: i32, transaction: &mut Transaction<'_>) {
    if E::try_from(*value).is_err() {
        transaction.report.error(field, format!("{value} is not one of its values"));
    } else if *value == 0 {
        *value = fallback;
    }
}

/// Turns an agent's name or id into its id, which a later agent of the same name will not share.
fn pin_agent(field: &str, agent: &mut String, transaction: &mut Transaction<'_>) {
    match transaction.draft.agent(agent).filter(|found| transaction.actor.covers(&found.id)) {
        Some(found) => *agent = found.id.to_string(),
        None if agent.is_empty() => transaction.report.error(field, "is required"),
        None => transaction.report.refuse(ErrorKind::NotFound, field, format!("there is no agent {}", quoted(agent))),
    }
}

fn refuse_change(field: &str, before: Option<&String>, after: &String, transaction: &mut Transaction<'_>) {
    if before.is_some_and(|before| before != after) {
        transaction.report.error(field, "never changes; create a new one instead");
    }
}

/// What has expired stays so, even before it is cleared away.
fn check_expiry(before: Option<Timestamp>, after: Option<Timestamp>, transaction: &mut Transaction<'_>) {
    if Millis::expiry(before) <= transaction.now {
        transaction.report.refuse(ErrorKind::Precondition, "expires_at", "has passed; create a new one instead");
    } else if Millis::expiry(after) <= transaction.now {
        transaction.report.error("expires_at", "is in the past");
    }
}

/// Drops repeats, keeping the order.
fn dedup(texts: &mut Vec<String>) {
    let mut seen = foldhash::HashSet::default();
    texts.retain(|text| seen.insert(text.clone()));
}
