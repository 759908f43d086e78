//! Requests that have not reached the server yet. One that is cancelled meanwhile never does, so a cancellation
//! cannot overtake its call and leave it running.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::formats::mcp::{message::Envelope, object::Object};

pub(crate) const CANCELLED: &str = "notifications/cancelled";

#[derive(Default)]
pub(crate) struct Undecided(Mutex<HashMap<Value, Weak<CancellationToken>>>);

impl Undecided {
    /// Takes note of a message as it arrives. The token, while it is kept, tells whether the client has cancelled it.
    pub(crate) fn arrive(&self, envelope: &Envelope<'_>, bytes: &[u8]) -> Arc<CancellationToken> {
        let mut requests = self.0.lock();
        requests.retain(|_, token| token.strong_count() > 0);
        match (envelope.method.as_deref(), envelope.id.and_then(|id| serde_json::from_str(id.get()).ok())) {
            (Some(CANCELLED), _) => {
                let id =
                    str::from_utf8(bytes).ok().and_then(|it| Object::parse(it)?.inner("params").value("requestId"));
                id.and_then(|id| requests.remove(&id)?.upgrade()).inspect(|token| token.cancel());
                Arc::default()
            }
            (Some(_), Some(id)) => {
                let token = requests.get(&id).and_then(Weak::upgrade).unwrap_or_default();
                requests.insert(id, Arc::downgrade(&token));
                token
            }
            _ => Arc::default(),
        }
    }
}
