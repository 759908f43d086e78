//! An MCP server as we ask it things, whatever the transport.

use crate::{formats::mcp::object::Object, model::Result};

const METHOD_NOT_FOUND: i32 = -32601;

/// A server, over some transport.
pub(crate) trait Peer: Send {
    /// Sends a request, and returns the text of its response.
    fn request(&mut self, id: &str, method: &str, message: String) -> impl Future<Output = Result<String>> + Send;

    /// Sends a message that gets no response.
    fn notify(&mut self, message: String) -> impl Future<Output = Result<()>> + Send;

    /// Learns which revision is spoken from here on.
    fn agree(&mut self, _version: &str) {}
}

/// A message that comes while we wait for a response.
pub(crate) enum Interim {
    Answer,
    /// A request of the server's, which may hold its response back until it gets this.
    Question {
        answer: String,
    },
    Other,
}

impl Interim {
    pub(crate) fn read(text: &str, awaited: &str) -> Self {
        let message = Object::parse(text).unwrap_or_default();
        let answer = |id, outcome| Self::Question { answer: format!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#) };
        match (message.raw("id"), message.text("method").as_deref()) {
            (Some(id), Some("ping")) => answer(id, r#""result":{}"#.into()),
            (Some(id), Some(_)) => {
                answer(id, format!(r#""error":{{"code":{METHOD_NOT_FOUND},"message":"Remit only lists tools."}}"#))
            }
            (Some(_), None) if message.text("id").is_some_and(|id| id == awaited) => Self::Answer,
            // A server that cannot read a request cannot name it either.
            (None, None) if message.raw("error").is_some() => Self::Answer,
            _ => Self::Other,
        }
    }
}
