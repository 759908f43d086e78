//! Who, on one stream to a client, is to hear that the tools have changed.

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::cancel::CANCELLED;
use crate::formats::mcp::object::Object;

pub(crate) const LIST_CHANGED: &str = "notifications/tools/list_changed";
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
const LISTEN: &str = "subscriptions/listen";
const INITIALIZED: &str = "notifications/initialized";
const MAX_SUBSCRIPTIONS: usize = 64;

#[derive(Default)]
pub(crate) struct Audience(Mutex<Listeners>);

#[derive(Default)]
struct Listeners {
    /// On the 2025 revision a client hears without asking.
    is_session: bool,
    /// On the 2026 revision it subscribes. Each id comes with whether the server has acknowledged it.
    subscriptions: Vec<(Value, bool)>,
}

impl Audience {
    pub(crate) fn of_session() -> Self {
        Self(Mutex::new(Listeners { is_session: true, ..Listeners::default() }))
    }

    /// Takes note of a message that goes to the server.
    pub(crate) fn client_said(&self, method: Option<&str>, bytes: &[u8]) {
        let message = || str::from_utf8(bytes).ok().and_then(Object::parse).unwrap_or_default();
        match method {
            Some(INITIALIZED) => self.0.lock().is_session = true,
            Some(CANCELLED) => self.end(message().inner("params").value("requestId")),
            Some(LISTEN)
                if message().inner("params").inner("notifications").raw("toolsListChanged") == Some("true") =>
            {
                let subscriptions = &mut self.0.lock().subscriptions;
                let id = message().value("id").filter(|_| subscriptions.len() < MAX_SUBSCRIPTIONS);
                subscriptions.extend(id.map(|id| (id, false)));
            }
            _ => {}
        }
    }

    /// Returns whether this subscription asked for changes of tools.
    pub(crate) fn acknowledge(&self, id: Option<Value>) -> bool {
        let subscriptions = &mut self.0.lock().subscriptions;
        let found = subscriptions.iter_mut().find(|(it, _)| Some(it) == id.as_ref());
        found.map(|(_, is_acknowledged)| *is_acknowledged = true).is_some()
    }

    /// The request with this id is over.
    pub(crate) fn end(&self, id: Option<Value>) {
        self.0.lock().subscriptions.retain(|(it, _)| Some(it) != id.as_ref());
    }

    /// The messages that announce a change.
    pub(crate) fn announcements(&self) -> Vec<String> {
        let listeners = self.0.lock();
        let to_session = listeners.is_session.then(|| json!({"jsonrpc": "2.0", "method": LIST_CHANGED}));
        let to_subscribers = (listeners.subscriptions.iter().filter(|(_, is_acknowledged)| *is_acknowledged)).map(
            |(id, _)| json!({"jsonrpc": "2.0", "method": LIST_CHANGED, "params": {"_meta": {SUBSCRIPTION_ID: id}}}),
        );
        to_session.into_iter().chain(to_subscribers).map(|message| message.to_string()).collect()
    }
}
