//! How MCP servers and their tools are named in the registry.
//!
//! A server's name holds no `__` or `/` and does not end in `_`, so a key splits in only one way: no two
//! servers' tools share a key, and no real tool has the key of a [`Facility`].

use crate::model::text::quoted;

const KEY_PREFIX: &str = "mcp_";
pub(crate) const CAPABILITY_PREFIX: &str = "mcp:";
const MAX_NAME_BYTES: usize = 64;

/// What a client can do with a server beside calling its tools. Each is decided as a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facility {
    /// Connecting and listing tools. It is never stored, and needs only the server's capability.
    Connect,
    Resources,
    Prompts,
    Roots,
}

impl Facility {
    pub const STORED: [Self; 3] = [Self::Resources, Self::Prompts, Self::Roots];

    pub fn name(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Resources => "resources",
            Self::Prompts => "prompts",
            Self::Roots => "roots",
        }
    }

    pub fn key(self, server: &str) -> String {
        [KEY_PREFIX, server, "/", self.name()].concat()
    }
}

/// What a key names on its server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Member<'a> {
    Tool(&'a str),
    Facility(&'a str),
}

pub(crate) fn tool_key(server: &str, tool: &str) -> String {
    [KEY_PREFIX, server, "__", tool].concat()
}

/// The server and member that a key names, if it has the form of an MCP key.
pub(crate) fn split_key(key: &str) -> Option<(&str, Member<'_>)> {
    let rest = key.strip_prefix(KEY_PREFIX)?;
    let tool = rest.split_once("__").map(|(server, tool)| (server, Member::Tool(tool)));
    let facility = rest.split_once('/').map(|(server, name)| (server, Member::Facility(name)));
    tool.into_iter().chain(facility).min_by_key(|(server, _)| server.len())
}

pub(crate) fn capability_id(server_id: &str) -> String {
    [CAPABILITY_PREFIX, server_id].concat()
}

pub(crate) fn is_uuid(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok_and(|uuid| uuid.to_string() == text)
}

pub(crate) fn check_server_name(name: &str) -> Result<(), String> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        && name.split('_').all(|part| !part.is_empty())
        && !is_uuid(name);
    let advice = "use up to 64 letters, digits, - . and _, with no __ and no _ at either end";
    fits.then_some(()).ok_or_else(|| format!("{} cannot name a server; {advice}", quoted(name)))
}
