//! One budget of bytes for the large messages that the gateway holds, in both directions.
//!
//! A message takes all the room that it could need at once, and is not read any further until it has it. So no two
//! wait for each other, and TCP slows the sender. It gives the room back when its last byte has been sent on.

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    gateway::MAX_MESSAGE_BYTES,
    model::Result,
    upstream::{
        MAX_REPLY_BYTES,
        sse::{Event, Events},
    },
};

const BUDGET_BYTES: usize = 128 << 20;
/// Requests keep their room until the server reads them, which it may do only after its largest reply has been read.
const REQUESTS_SHARE: usize = BUDGET_BYTES - MAX_REPLY_BYTES;
/// A message this small needs no room, so ordinary calls never wait behind large ones. A connection has one at a time.
const SMALL_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Request,
    Reply,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unread {
    #[error("it is too large")]
    TooLarge,
    #[error(transparent)]
    Broken(#[from] hyper::Error),
}

/// A permit is a byte.
pub(crate) struct Budget {
    all: Arc<Semaphore>,
    requests: Arc<Semaphore>,
}

/// A message's part of the budget. A small one has none.
#[derive(Default)]
pub(crate) struct Room(Vec<OwnedSemaphorePermit>);

impl Default for Budget {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(BUDGET_BYTES)), requests: Arc::new(Semaphore::new(REQUESTS_SHARE)) }
    }
}

impl Budget {
    async fn reserve(&self, direction: Direction, bytes: usize) -> Room {
        let pools = match direction {
            Direction::Request => &[&self.requests, &self.all][..],
            Direction::Reply => &[&self.all],
        };
        let mut room = Room::default();
        for pool in pools {
            // This fails only on a closed semaphore, and these are never closed.
            room.0.extend(Arc::clone(pool).acquire_many_owned(bytes as u32).await);
        }
        room
    }

    /// Reads a whole body, waiting for room if it turns out to be large.
    pub(crate) async fn read(&self, direction: Direction, body: Incoming) -> Result<(Vec<u8>, Room), Unread> {
        let limit = match direction {
            Direction::Request => MAX_MESSAGE_BYTES,
            Direction::Reply => MAX_REPLY_BYTES,
        };
        let stated = body.size_hint().exact().map(|bytes| bytes.min(limit as u64) as usize);
        let (mut body, mut bytes, mut room) = (pin!(body), Vec::new(), Room::default());
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            let size = bytes.len() + data.len();
            if size > limit {
                return Err(Unread::TooLarge);
            }
            if room.is_missing_for(size) {
                room = self.reserve(direction, stated.unwrap_or(limit)).await;
                bytes.reserve_exact(stated.unwrap_or(size).saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&data);
        }
        Ok((bytes, room))
    }
}

impl Room {
    fn is_missing_for(&self, bytes: usize) -> bool {
        bytes > SMALL_BYTES && self.0.is_empty()
    }

    /// Keeps as much room as `message` takes, for as long as any part of it is kept.
    pub(crate) fn hold(mut self, message: impl Into<Bytes>) -> Bytes {
        struct Held {
            message: Bytes,
            _room: Room,
        }
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.message
            }
        }
        let message = message.into();
        for permit in &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(message.len())));
        }
        Bytes::from_owner(Held { message, _room: self })
    }
}

/// A server's events, read within the budget.
pub(crate) struct BudgetedEvents {
    events: Events,
    /// Of the event that is being read.
    room: Room,
}

impl BudgetedEvents {
    pub(crate) fn new(body: Incoming) -> Self {
        Self { events: Events::new(body), room: Room::default() }
    }

    /// Nothing is lost if this is cancelled.
    pub(crate) async fn read(&mut self, budget: &Budget) -> Result<Option<(Event, Room)>> {
        loop {
            if let Some(event) = self.events.take_ready() {
                return Ok(Some((event, std::mem::take(&mut self.room))));
            }
            if self.room.is_missing_for(self.events.unfinished_bytes()) {
                self.room = budget.reserve(Direction::Reply, MAX_REPLY_BYTES).await;
            }
            if !self.events.read_chunk().await? {
                return Ok(None);
            }
        }
    }
}
