//! Moves the messages of one client over stdio.
//!
//! Messages are decided concurrently, and reach the server in the order they came. Two kinds leave the line: one
//! that waits for a person, and the client's answer to the server, which the server may need before it goes on.

use std::sync::Arc;

use foldhash::HashMap;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::{
    io::AsyncRead,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    MAX_MESSAGE_BYTES,
    audience::Audience,
    cancel::Undecided,
    gate::{Gate, Passage, Stop},
    live::Live,
    note,
    screen::Screen,
};
use crate::{
    formats::mcp::{
        denial,
        message::{Ask, Envelope, Message, Refused},
        object::Object,
    },
    model::{Error, Result},
    upstream::{
        self,
        discovery::OWN_ID,
        peer::Peer,
        stdio::{Line, Lines},
    },
};

/// What a message counts for at least, among the bytes that may be undecided at once.
const MIN_WEIGHT: usize = 64 << 10;

pub(crate) struct Relay {
    gate: Gate,
    live: Live,
    audience: Audience,
    undecided: Undecided,
    to_server: mpsc::Sender<Vec<u8>>,
    to_client: mpsc::Sender<Vec<u8>>,
    /// The gateway's own requests to the server, by id.
    asked: Mutex<HashMap<String, oneshot::Sender<String>>>,
    tasks: TaskTracker,
    client_left: CancellationToken,
}

/// A message's place in one line. Dropping it lets the next message go.
#[derive(Default)]
struct Place {
    ahead: Option<oneshot::Receiver<()>>,
    _behind: Option<oneshot::Sender<()>>,
}

impl Place {
    fn after(last: &mut Option<oneshot::Receiver<()>>) -> Self {
        let (behind, next) = oneshot::channel();
        Self { ahead: last.replace(next), _behind: Some(behind) }
    }

    async fn turn(&mut self) {
        if let Some(ahead) = self.ahead.take() {
            let _ = ahead.await;
        }
    }
}

struct Ticket {
    /// Kept while the server lists its tools, so that no decision made behind a slow listing grows stale.
    to_decide: Place,
    to_pass: Place,
    room: OwnedSemaphorePermit,
}

fn read(line: &Line) -> Result<(Message<'_>, &[u8]), Refused<'_>> {
    match line {
        Line::TooLong => Err(Refused::new(b"", super::too_large())),
        // JSON takes it for a space, but Python's servers end a line there, and would find other messages.
        Line::Whole(bytes) if bytes.contains(&b'\r') => {
            Err(Refused::new(bytes, "The MCP message is refused: it has a carriage return in it."))
        }
        Line::Whole(bytes) => Ok((Message::read(bytes)?, bytes)),
    }
}

impl Relay {
    pub(crate) fn new(gate: Gate, to_server: mpsc::Sender<Vec<u8>>, to_client: mpsc::Sender<Vec<u8>>) -> Self {
        let (live, audience, undecided, asked, tasks, client_left) = Default::default();
        Self { gate, live, audience, undecided, to_server, to_client, asked, tasks, client_left }
    }

    /// Returns at the end of the client's input.
    pub(crate) async fn hear_client(self: Arc<Self>, mut lines: Lines<impl AsyncRead + Unpin>) {
        let (room, mut last_to_decide, mut last_to_pass) = (Arc::new(Semaphore::new(MAX_MESSAGE_BYTES)), None, None);
        while let Some(line) = lines.read().await {
            let bytes = if let Line::Whole(bytes) = &line { bytes.as_slice() } else { &[] };
            let envelope = Envelope::read(bytes);
            let cancelled = self.undecided.arrive(&envelope, bytes);
            let weight = bytes.len().clamp(MIN_WEIGHT, MAX_MESSAGE_BYTES) as u32;
            let Ok(room) = room.clone().acquire_many_owned(weight).await else { return };
            let (to_decide, to_pass) = match envelope.method {
                Some(_) => (Place::after(&mut last_to_decide), Place::after(&mut last_to_pass)),
                None => Default::default(),
            };
            let relay = self.clone();
            self.tasks.spawn(async move { relay.pass(&line, Ticket { to_decide, to_pass, room }, &cancelled).await });
        }
    }

    /// Gives up the calls that wait for a person, and waits until the others have been passed on or denied.
    pub(crate) async fn drain(&self) {
        self.client_left.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn pass(&self, line: &Line, ticket: Ticket, cancelled: &CancellationToken) {
        let Ticket { mut to_decide, to_pass: mut place, room } = ticket;
        to_decide.turn().await;
        let (message, bytes) = match read(line) {
            Ok(read) => read,
            Err(Refused { envelope, reason }) => {
                drop(to_decide);
                let stop = self.gate.refuse(&envelope, &Ask::connect(), reason).await;
                place.turn().await;
                return self.deny(&envelope, &stop).await;
            }
        };
        if self.live.known(&message).is_none() {
            // The server must have seen what came before, such as `initialize`, when it is asked for its tools.
            place.turn().await;
        }
        let fingerprint = || async { self.live.fingerprint(&self.gate, (&message, bytes), &mut &*self).await };
        let found = fingerprint().await;
        drop(to_decide);
        let passage: Passage = async { self.gate.decide(&message, &found?).await }.await;
        place.turn().await;
        let passage = match passage {
            Err(stop) if stop.needs_person() => {
                drop((place, room));
                let unheld = Stop::new(stop.reply.clone());
                tokio::select! {
                    biased;
                    () = cancelled.cancelled() => return,
                    () = self.client_left.cancelled() => Err(unheld),
                    passage = self.gate.hold(&message, stop, fingerprint) => passage,
                }
            }
            passage => passage,
        };
        match passage {
            _ if cancelled.is_cancelled() => {}
            Ok(()) => {
                self.audience.client_said(message.envelope.method.as_deref(), bytes);
                let _ = self.to_server.send(bytes.into()).await;
            }
            Err(stop) => self.deny(&message.envelope, &stop).await,
        }
    }

    async fn deny(&self, envelope: &Envelope<'_>, stop: &Stop) {
        let denial = stop.denial(envelope);
        // An id is echoed as written, but a valid one holds no line ending.
        let _ = match stop.answer_to_server(envelope) {
            Some(answer) => self.to_server.send(answer.into()).await,
            None if denial.status == StatusCode::OK => self.to_client.send(denial.body.into()).await,
            None => return note(denial::text(&(&stop.reply).into())),
        };
    }

    /// Returns at the end of the server's output.
    pub(crate) async fn hear_server(&self, mut lines: Lines<impl AsyncRead + Unpin>) {
        let screen = Screen { gate: &self.gate, live: &self.live, audience: &self.audience };
        while let Some(line) = lines.read().await {
            let Line::Whole(bytes) = line else {
                note(upstream::too_large());
                continue;
            };
            // As a space it means the same, and no client takes it for the end of a line.
            let text = String::from_utf8_lossy(&bytes).replace('\r', " ");
            drop(bytes);
            let message = Object::parse(&text);
            let id = message.as_ref().map_or_else(|| Object::salvage(&text).text("id"), |it| it.text("id"));
            if let Some(id) = id.filter(|id| id.starts_with(&*OWN_ID)) {
                self.asked.lock().remove(&id).map(|asker| asker.send(text));
            } else if let Some(text) = screen.outcome(screen.message(message.as_ref()).await, text) {
                let _ = self.to_client.send(text.into()).await;
            }
        }
    }

    /// Never returns.
    pub(crate) async fn announce_changes(self: Arc<Self>) {
        let mut changes = self.gate.changes();
        let announcing = async {
            while changes.changed().await.is_ok() {
                for announcement in self.audience.announcements() {
                    let _ = self.to_client.send(announcement.into()).await;
                }
            }
        };
        tokio::join!(self.gate.watch(), announcing);
    }
}

/// The server, as the gateway asks it things between the client's messages.
impl Peer for &Relay {
    async fn notify(&mut self, message: String) -> Result<()> {
        self.to_server.send(message.into()).await.map_err(|_| Error::unavailable("the MCP server has ended"))
    }

    async fn request(&mut self, id: &str, _method: &str, message: String) -> Result<String> {
        let (asker, answered) = oneshot::channel();
        self.asked.lock().retain(|_, asker| !asker.is_closed());
        self.asked.lock().insert(id.into(), asker);
        self.notify(message).await?;
        answered.await.map_err(|_| Error::unavailable("the MCP server has ended"))
    }
}
