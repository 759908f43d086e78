//! Reads one message from an MCP client, and says what must be decided before its server may see it.
//!
//! Real servers run every call of a batch, take the last of two keys, match keys in any letter case and skip
//! a BOM. So whatever two parsers could read differently is refused.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    engine::{
        Json,
        document::{Cursor, Document, Value},
    },
    model::{
        names::mcp::{self, Facility},
        text::quoted,
    },
};

/// Arguments get their own, configured limit when they are decided.
const MAX_DEPTH: usize = 520;
pub const TOOLS_CALL: &str = "tools/call";
pub(crate) const TOOLS_LIST: &str = "tools/list";

/// What it takes to answer a message.
#[derive(Clone, Debug, Default)]
pub struct Envelope<'a> {
    /// As written, to be echoed. `None` for a notification.
    pub id: Option<&'a RawValue>,
    /// `None` for the client's response to a request of the server's.
    pub method: Option<Cow<'a, str>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// By its name on the server.
    Tool(String),
    Facility(Facility),
}

/// One decision to get.
#[derive(Clone, Debug)]
pub struct Ask<'a> {
    pub target: Target,
    /// A JSON object's text, or empty.
    pub arguments: Cow<'a, str>,
}

#[derive(Debug)]
pub struct Message<'a> {
    pub envelope: Envelope<'a>,
    /// What an `Mcp-Name` header would have to say.
    pub name: Option<String>,
    /// The trace that `params._meta` names.
    pub traceparent: Option<String>,
    /// Never empty. All must be allowed, in this order.
    pub asks: Vec<Ask<'a>>,
}

/// A message that is refused unread, with as much of its envelope as can be told.
#[derive(Debug)]
pub struct Refused<'a> {
    pub envelope: Envelope<'a>,
    pub reason: String,
}

impl Ask<'_> {
    pub fn connect() -> Self {
        Self { target: Target::Facility(Facility::Connect), arguments: "".into() }
    }

    /// The key of the tool that stands for this in the registry.
    pub fn key(&self, server: &str) -> String {
        match &self.target {
            Target::Tool(name) => mcp::tool_key(server, name),
            Target::Facility(facility) => facility.key(server),
        }
    }
}

impl<'a> Envelope<'a> {
    /// Reads what it can of a message that is refused.
    pub fn read(bytes: &'a [u8]) -> Self {
        #[derive(Deserialize)]
        struct Fields<'a> {
            #[serde(borrow)]
            id: Option<&'a RawValue>,
            method: Option<Cow<'a, str>>,
        }
        let object = Some(bytes).filter(|bytes| bytes.trim_ascii_start().starts_with(b"{"));
        let fields = object.and_then(|bytes| serde_json::from_slice::<Fields<'_>>(bytes).ok());
        fields.map_or_else(Self::default, |Fields { id, method }| Self { id, method })
    }

    /// What rules read as `context`.
    pub fn context(&self) -> serde_json::Value {
        json!({"method": self.method.as_deref().unwrap_or("")})
    }
}

impl<'a> Refused<'a> {
    pub fn new(bytes: &'a [u8], reason: impl Into<String>) -> Self {
        Self { envelope: Envelope::read(bytes), reason: reason.into() }
    }
}

impl<'a> Message<'a> {
    /// For an HTTP request with no message in it, such as the GET that opens a stream.
    pub fn plumbing() -> Self {
        Self { envelope: Envelope::default(), name: None, traceparent: None, asks: vec![Ask::connect()] }
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self, Refused<'a>> {
        Self::try_read(bytes).map_err(|cause| Refused::new(bytes, format!("The MCP message is refused: {cause}.")))
    }

    fn try_read(bytes: &'a [u8]) -> Result<Self, String> {
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
        match text.trim_start().chars().next() {
            Some('[') => return Err("it is a batch; send one message at a time".into()),
            Some('\u{feff}') => return Err("it starts with a byte order mark".into()),
            None => return Err("it is empty".into()),
            _ => {}
        }
        let document = Document::parse(Json::Text(text), MAX_DEPTH)?;
        let root = document.root();
        let (params, result, error) = (object(root, "params")?, object(root, "result")?, member(root, "error")?);
        let (id, method) = (member(root, "id")?, text_member(root, "method")?);
        if id.is_some_and(|id| !matches!(id.value(), Value::Text(_) | Value::Number(_))) {
            return Err("its id is neither text nor a number".into());
        }
        let mut asks = Vec::new();
        let name = match (method, result.or(error)) {
            (Some(method), None) => request(text, method, params.unwrap_or(Document::EMPTY.root()), &mut asks)?,
            (None, Some(_)) => {
                asks.push(result.map(roots).transpose()?.flatten().unwrap_or_else(Ask::connect));
                None
            }
            _ => return Err("it must have a method, or else a result or an error".into()),
        };
        let id = id.map(|id| as_written(text, id)).transpose()?;
        let envelope = Envelope { id, method: method.map(|method| method.to_owned().into()) };
        let meta = params.and_then(|params| object(params, "_meta").ok()?);
        let traceparent = meta.and_then(|meta| text_member(meta, "traceparent").ok()?).map(str::to_owned);
        Ok(Self { envelope, name: name.map(str::to_owned), traceparent, asks })
    }
}

/// Adds what a request asks for, and returns the name of what it is about.
fn request<'a, 'd>(
    text: &'a str,
    method: &str,
    params: Cursor<'d>,
    asks: &mut Vec<Ask<'a>>,
) -> Result<Option<&'d str>, String> {
    // From the 2026 revision, a client's answers ride on its retry of the request that needed them.
    for answer in object(params, "inputResponses")?.into_iter().flat_map(Cursor::children) {
        asks.extend(roots(answer)?);
    }
    let family = method.split_once('/').map_or("", |(family, _)| family);
    let (facility, name) = match (method, family) {
        (TOOLS_CALL, _) => {
            let name = text_member(params, "name")?.ok_or("a tools/call needs params.name")?;
            let arguments = member(params, "arguments")?.map(|it| as_written(text, it)).transpose()?;
            let arguments = arguments.map_or("", RawValue::get);
            asks.push(Ask { target: Target::Tool(name.into()), arguments: arguments.into() });
            return Ok(Some(name));
        }
        ("initialize" | "server/discover" | "ping" | TOOLS_LIST | "logging/setLevel", _)
        | (_, "notifications" | "tasks") => (Facility::Connect, None),
        ("subscriptions/listen", _) if only_list_changes(params)? => (Facility::Connect, None),
        ("completion/complete", _) => {
            let kind = object(params, "ref")?.map(|it| text_member(it, "type")).transpose()?.flatten();
            (if kind == Some("ref/prompt") { Facility::Prompts } else { Facility::Resources }, None)
        }
        (_, "prompts") => (Facility::Prompts, text_member(params, "name")?),
        ("subscriptions/listen", _) | (_, "resources" | "skills" | "events") => {
            (Facility::Resources, text_member(params, "uri")?)
        }
        _ => return Err(format!("its method {} is unknown", quoted(method))),
    };
    asks.push(match facility {
        Facility::Connect => Ask::connect(),
        _ => Ask { target: Target::Facility(facility), arguments: without_meta(params).into() },
    });
    Ok(name)
}

/// Hearing that a list has changed reveals no data.
fn only_list_changes(params: Cursor<'_>) -> Result<bool, String> {
    let is_harmless = |it: Cursor<'_>| {
        it.key().ends_with("ListChanged") || (matches!(it.value(), Value::List) && it.children().next().is_none())
    };
    Ok(object(params, "notifications")?.is_some_and(|wanted| wanted.children().all(is_harmless)))
}

/// Roots can override the directories that a server was started with.
fn roots(answer: Cursor<'_>) -> Result<Option<Ask<'static>>, String> {
    let ask = |_| Ask { target: Target::Facility(Facility::Roots), arguments: without_meta(answer).into() };
    Ok(member(answer, "roots")?.map(ask))
}

/// `_meta` differs from one try to the next, which would keep an approved retry from matching.
fn without_meta(object: Cursor<'_>) -> String {
    let members = object.children().filter(|it| it.key() != "_meta");
    let members: Vec<_> = members.map(|it| format!("{}:{}", json!(it.key()), it.canonical())).collect();
    format!("{{{}}}", members.join(","))
}

/// A member's value exactly as it stands in `text`. The document lends a key from the text, so the key's address
/// says where the value begins. It lends none that has an escape in it, and no client writes these keys so.
fn as_written<'a>(text: &'a str, member: Cursor<'_>) -> Result<&'a RawValue, String> {
    let key = member.key();
    let start = key.as_ptr().addr().checked_sub(text.as_ptr().addr());
    let from_key = start.and_then(|start| text.get(start..));
    let from_value = from_key.and_then(|rest| rest.split_once(':')).map(|(_, value)| value);
    let from_value = from_value.ok_or_else(|| format!("the key {key} is written with an escape"))?;
    Deserialize::deserialize(&mut serde_json::Deserializer::from_str(from_value))
        .map_err(|_| format!("its {key} cannot be read"))
}

/// A member that is there and not null.
fn member<'d>(object: Cursor<'d>, key: &str) -> Result<Option<Cursor<'d>>, String> {
    let found =
        object.member(key).map_err(|_| format!("it is ambiguous, since {key} is spelled in another letter case"))?;
    Ok(found.filter(|it| !matches!(it.value(), Value::Null)))
}

fn object<'d>(parent: Cursor<'d>, key: &str) -> Result<Option<Cursor<'d>>, String> {
    match member(parent, key)? {
        Some(found) if !matches!(found.value(), Value::Object { .. }) => Err(format!("its {key} must be an object")),
        found => Ok(found),
    }
}

fn text_member<'d>(parent: Cursor<'d>, key: &str) -> Result<Option<&'d str>, String> {
    match member(parent, key)?.map(Cursor::value) {
        Some(Value::Text(text)) => Ok(Some(text)),
        Some(_) => Err(format!("its {key} must be text")),
        None => Ok(None),
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "tests")]
mod tests {
    use super::Message;

    #[test]
    fn the_id_and_the_arguments_are_kept_as_written() {
        let text = r#"{"id" : 12345678901234567890123, "method":"tools/call",
            "params":{"arguments": {"id": "a:\n", "n": 1.50} ,"name":"t"}}"#;
        let message = Message::read(text.as_bytes()).unwrap();
        assert_eq!(message.envelope.id.unwrap().get(), "12345678901234567890123");
        assert_eq!(message.asks[0].arguments, r#"{"id": "a:\n", "n": 1.50}"#);
    }

    #[test]
    fn an_escape_in_the_key_of_the_arguments_is_refused() {
        let text = r#"{"id":1,"method":"tools/call","params":{"name":"t","\u0061rguments":{"a":1}}}"#;
        assert!(Message::read(text.as_bytes()).unwrap_err().reason.contains("escape"));
    }
}
