//! Server-sent events, as Streamable HTTP carries messages in them.

use std::{collections::VecDeque, mem};

use bytes::Bytes;
use http::{HeaderMap, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::MAX_REPLY_BYTES;
use crate::model::{Result, error::Doing};

pub(crate) const MEDIA_TYPE: &str = "text/event-stream";

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
    media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case(MEDIA_TYPE))
}

#[derive(Default)]
pub struct Event {
    /// Its other lines, each with a line feed: its id and type, and comments that keep the connection alive.
    pub fields: String,
    /// On one line, which means the same in JSON.
    pub data: Option<String>,
}

impl Event {
    pub fn message(data: String) -> Self {
        Self { fields: "event: message\n".into(), data: Some(data) }
    }

    pub fn encode(self) -> Bytes {
        match self.data {
            Some(data) => [&self.fields, "data: ", &data, "\n\n"].concat().into(),
            None => format!("{}\n", self.fields).into(),
        }
    }

    fn add(&mut self, line: &str) {
        let line = line.trim_start_matches('\u{feff}');
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        match (field, &mut self.data) {
            ("data", Some(data)) => data.extend([" ", value]),
            ("data", None) => self.data = Some(value.trim_start().into()),
            ("" | "id" | "event" | "retry", _) => self.fields.extend([line, "\n"]),
            _ => {}
        }
    }
}

pub struct Events {
    body: Incoming,
    ready: VecDeque<Event>,
    event: Event,
    event_bytes: usize,
    line: Vec<u8>,
    follows_return: bool,
}

impl Events {
    pub fn new(body: Incoming) -> Self {
        let (ready, event, line) = Default::default();
        Self { body, ready, event, event_bytes: 0, line, follows_return: false }
    }

    /// Nothing is lost if this is cancelled.
    pub async fn read(&mut self) -> Result<Option<Event>> {
        while self.ready.is_empty() && self.read_chunk().await? {}
        Ok(self.take_ready())
    }

    /// The next event that has come whole.
    pub fn take_ready(&mut self) -> Option<Event> {
        self.ready.pop_front()
    }

    /// How much has come of the event after those.
    pub fn unfinished_bytes(&self) -> usize {
        self.event_bytes
    }

    /// Takes in what the server sends next. Returns false at the end of the stream.
    pub async fn read_chunk(&mut self) -> Result<bool> {
        let Some(frame) = self.body.frame().await else { return Ok(false) };
        for byte in &frame.doing("read from the MCP server")?.into_data().unwrap_or_default() {
            self.push(*byte);
        }
        if self.event_bytes > MAX_REPLY_BYTES {
            return Err(super::too_large());
        }
        Ok(true)
    }

    /// A line ends in CR, LF or both, and an event in an empty line.
    fn push(&mut self, byte: u8) {
        self.event_bytes += 1;
        match (mem::replace(&mut self.follows_return, byte == b'\r'), byte) {
            (true, b'\n') => {}
            (_, b'\r' | b'\n') if self.line.is_empty() => {
                self.event_bytes = 0;
                self.ready.push_back(mem::take(&mut self.event));
            }
            (_, b'\r' | b'\n') => self.event.add(&String::from_utf8_lossy(&mem::take(&mut self.line))),
            _ => self.line.push(byte),
        }
    }
}
