//! What a client gets to see of a server's message.
//!
//! A list of tools is known by its shape, not by its id: a client may reuse an id, and a server respell it.

use serde_json::value::RawValue;

use super::{
    audience::{Audience, LIST_CHANGED, SUBSCRIPTION_ID},
    failure,
    gate::{Gate, Stop},
    live::Live,
    note,
};
use crate::{
    client::fail_closed,
    engine::registry::compiled::mcp::Definition,
    formats::mcp::{
        message::{Envelope, TOOLS_LIST},
        object::Object,
    },
    model::text::quoted,
};

pub(crate) const UNREADABLE: &str = "the MCP server's answer is unreadable";
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

pub(crate) enum Screened {
    Unchanged,
    Replaced(String),
    /// It is no message, or a client might read it otherwise than we do.
    Unreadable,
}

/// The id of what was meant as a reply, if that much of it can be read.
fn replied_to(text: &str) -> Option<&str> {
    let start = Object::salvage(text);
    let is_reply = start.raw("result").is_some() || (start.raw("jsonrpc").is_some() && start.raw("method").is_none());
    start.raw("id").filter(|_| is_reply)
}

pub(crate) struct Screen<'a> {
    pub gate: &'a Gate,
    pub live: &'a Live,
    pub audience: &'a Audience,
}

impl Screen<'_> {
    /// What to pass on, given the text that was screened. A dropped reply becomes an error, so that nobody waits for it.
    pub(crate) fn outcome(&self, screened: Screened, text: String) -> Option<String> {
        match screened {
            Screened::Unchanged => Some(text),
            Screened::Replaced(text) => Some(text),
            Screened::Unreadable => {
                note(format_args!("dropped what the server sent, which is not one clear message: {}", quoted(&text)));
                let id = replied_to(&text)?;
                // It may have been a list of tools.
                self.live.forget();
                Some(failure(id, UNREADABLE))
            }
        }
    }

    pub(crate) async fn text(&self, text: &str) -> Screened {
        self.message(Object::parse(text).as_ref()).await
    }

    pub(crate) async fn message(&self, message: Option<&Object<'_>>) -> Screened {
        let Some(message) = message else { return Screened::Unreadable };
        let result = message.inner("result");
        if message.is_ambiguous(&["result", "method"]) || result.is_ambiguous(&["tools"]) {
            return Screened::Unreadable;
        }
        if result.raw("tools").is_some() {
            return self.filter(message, &result).await;
        }
        match message.text("method").as_deref() {
            Some(LIST_CHANGED) => self.live.forget(),
            // The gateway announces changes of its own, whether or not the server would.
            Some(ACKNOWLEDGED)
                if self.audience.acknowledge(message.inner("params").inner("_meta").value(SUBSCRIPTION_ID)) =>
            {
                return Screened::Replaced(message.with_flag(&["params", "notifications", "toolsListChanged"]));
            }
            None if result.inner("capabilities").raw("tools").is_some() => {
                return Screened::Replaced(message.with_flag(&["result", "capabilities", "tools", "listChanged"]));
            }
            None => self.audience.end(message.value("id")),
            Some(_) => {}
        }
        Screened::Unchanged
    }

    async fn filter(&self, message: &Object<'_>, result: &Object<'_>) -> Screened {
        let Some(listed) = result.items("tools") else { return Screened::Unreadable };
        let count = listed.len();
        let listed: Vec<_> =
            listed.into_iter().filter_map(|json| Some((json, Definition::parse(json).ok()?))).collect();
        if listed.len() < count {
            // There is no telling which tool an unreadable definition is that of.
            self.live.forget();
        }
        let live = self.live.record(listed.iter().map(|(_, definition)| definition));
        let approved = match self.gate.approved().await {
            Ok(approved) => approved,
            Err(fault) => {
                let id = message.raw("id").and_then(|id| serde_json::from_str::<&RawValue>(id).ok());
                let envelope = Envelope { id, method: Some(TOOLS_LIST.into()) };
                return Screened::Replaced(Stop::new(fail_closed(&fault)).denial(&envelope).body);
            }
        };
        let is_shown = |name: &String| match approved.get(name) {
            Some(pinned) if !pinned.is_empty() && live.get(name) != Some(pinned) => {
                note(format_args!(
                    "hiding {}, which has changed since it was approved; see `remit mcp sync`",
                    quoted(name)
                ));
                false
            }
            found => found.is_some(),
        };
        let shown: Vec<_> = listed.iter().filter(|(_, it)| is_shown(&it.name)).map(|(json, _)| *json).collect();
        let result = result.with(&[("tools", &format!("[{}]", shown.join(","))), ("cacheScope", r#""private""#)]);
        Screened::Replaced(message.with(&[("result", &result)]))
    }
}
