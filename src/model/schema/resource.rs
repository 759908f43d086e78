//! What all stored things have in common, so that storing, listing and auditing are written once.

use prost::{Message, Name};

pub use crate::model::pb::resource::Item;
use crate::model::{pb, secret, time::Millis};

pub trait Stored: Message + Name + Default + Clone + PartialEq + Into<Item> + 'static {
    const KIND: Kind;
    /// The name of the field that holds [`Self::key`].
    const KEY_FIELD: &'static str;

    /// The name, key or id that it is stored under, which never changes.
    fn key(&self) -> &str;
    fn set_key(&mut self, key: String);
    fn id(&self) -> &str;
    fn version(&self) -> u64;
    fn set_version(&mut self, version: u64);
    fn from_item(item: Item) -> Option<Self>;

    /// It as callers may see it.
    fn redacted(self) -> Self {
        Self::from_item(self.into().redacted()).unwrap_or_default()
    }
}

macro_rules! stored {
    ($($kind:ident($key:ident, $name:literal)),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// Starts the keys of the store and the actions of audit events, so it never changes.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),* }
            }

            pub fn decode(self, bytes: &[u8]) -> Result<Item, prost::DecodeError> {
                match self { $(Self::$kind => pb::$kind::decode(bytes).map(Item::$kind)),* }
            }
        }

        impl Item {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind),* }
            }

            pub fn key(&self) -> &str {
                match self { $(Self::$kind(it) => it.key()),* }
            }

            /// The inverse of [`Kind::decode`].
            pub fn to_bytes(&self) -> Vec<u8> {
                match self { $(Self::$kind(it) => it.encode_to_vec()),* }
            }
        }

        $(
            impl From<pb::$kind> for Item {
                fn from(it: pb::$kind) -> Self { Self::$kind(it) }
            }

            impl Stored for pb::$kind {
                const KIND: Kind = Kind::$kind;
                const KEY_FIELD: &'static str = stringify!($key);

                fn key(&self) -> &str { &self.$key }
                fn set_key(&mut self, key: String) { self.$key = key; }
                fn id(&self) -> &str { &self.id }
                fn version(&self) -> u64 { self.version }
                fn set_version(&mut self, version: u64) { self.version = version; }
                fn from_item(item: Item) -> Option<Self> {
                    if let Item::$kind(it) = item { Some(it) } else { None }
                }
            }
        )*
    };
}

stored! {
    Capability(id, "capability"),
    Tool(key, "tool"),
    Agent(name, "agent"),
    Rule(id, "rule"),
    ApiKey(id, "key"),
    Receipt(id, "receipt"),
    Session(id, "session"),
    Delegation(id, "delegation"),
    SigningKey(id, "signing_key"),
    McpServer(name, "mcp_server"),
    Limit(id, "limit"),
    Ownership(id, "ownership"),
}

impl Item {
    /// It as callers may see it. A URL or a command holds a secret only if an earlier release stored it.
    pub fn redacted(mut self) -> Self {
        match &mut self {
            Self::ApiKey(key) => key.secret_sha256.clear(),
            Self::SigningKey(key) => key.private_key.clear(),
            Self::McpServer(server) => {
                server.url = secret::redact(&server.url);
                server.command = secret::redact_command(&server.command);
            }
            Self::Tool(tool) => tool.endpoint = secret::redact(&tool.endpoint),
            Self::Capability(_)
            | Self::Agent(_)
            | Self::Rule(_)
            | Self::Receipt(_)
            | Self::Session(_)
            | Self::Delegation(_)
            | Self::Limit(_)
            | Self::Ownership(_) => {}
        }
        self
    }

    /// The id of the agent that this belongs to, for keys that are limited to some agents.
    pub fn agent_id(&self) -> Option<&str> {
        match self {
            Self::Agent(agent) => Some(&agent.id),
            Self::Session(session) => Some(&session.agent_id),
            Self::Delegation(delegation) => Some(&delegation.delegate),
            _ => None,
        }
    }

    /// The ids of the things whose deletion takes this one with them.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        let owners: [&str; 3] = match self {
            Self::Session(session) => [&session.agent_id, "", ""],
            Self::Delegation(it) => [&it.delegate, &it.delegator_agent, &it.parent_id],
            _ => Default::default(),
        };
        owners.into_iter().filter(|id| !id.is_empty())
    }

    /// When this is cleared away, for things that do not last.
    pub fn cleared_at(&self) -> Option<Millis> {
        match self {
            Self::Receipt(pb::Receipt { expires_at, .. })
            | Self::Session(pb::Session { expires_at, .. })
            | Self::Delegation(pb::Delegation { expires_at, .. })
            | Self::SigningKey(pb::SigningKey { expires_at, .. }) => expires_at.map(Millis::from),
            _ => None,
        }
    }
}

impl Kind {
    pub fn record_name(self, key: &str) -> String {
        format!("{}/{key}", self.name())
    }
}
