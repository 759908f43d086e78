//! The body of an HTTP/2 request.
//!
//! Frames are taken out of h2 as they come, and packed into one counted buffer. The sender's window opens only as
//! the body is read, so a stream that is not being read gets back-pressure, and holds at most one window.

use std::{
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use h2::RecvStream;
use http_body::Frame;
use http_body_util::Full;
use parking_lot::Mutex;
use tonic::{Status, body::Body};

use crate::transport::{
    admission::budget::{Account, Hold, Oversize, PREPAID_BYTES},
    buffer::Buffer,
};

/// What a client may send on one stream ahead of what has been read.
pub(crate) const STREAM_WINDOW: u32 = 1 << 20;
/// With room for only one window, a full buffer would be copied whole for each piece that is read.
const BUFFER_BYTES: usize = 2 * STREAM_WINDOW as usize;
const PIECE_BYTES: usize = 64 << 10;

enum Source {
    Open(RecvStream),
    Ended,
    Failed(Status),
}

struct Inbox {
    source: Source,
    arrived: Buffer,
    /// Who waits for more. It may be on another thread.
    reader: Option<Waker>,
}

impl Inbox {
    /// Takes what has arrived, and says whether the reader has anything new to see.
    fn fill(&mut self, context: &mut Context<'_>) -> bool {
        let mut has_news = false;
        while let Source::Open(stream) = &mut self.source {
            let Poll::Ready(next) = stream.poll_data(context) else { break };
            has_news = true;
            match next {
                Some(Ok(data)) => {
                    if let Err(no_room) = self.arrived.append(data, BUFFER_BYTES) {
                        self.fail(no_room.into());
                    }
                }
                Some(Err(error)) => self.fail(Status::cancelled(error.to_string())),
                None => self.end(),
            }
        }
        has_news
    }

    fn end(&mut self) {
        self.release_window(self.arrived.bytes().len());
        self.source = Source::Ended;
    }

    #[cold]
    fn fail(&mut self, status: Status) {
        self.arrived.clear();
        self.source = Source::Failed(status);
    }

    fn release_window(&mut self, bytes: usize) {
        if let Source::Open(stream) = &mut self.source {
            // This fails only if the stream is gone, which the next `fill` finds.
            let _ = stream.flow_control().release_capacity(bytes);
        }
    }
}

pub(crate) fn open(stream: RecvStream, account: Arc<Account>) -> (Body, Feed) {
    let arrived = Buffer::new(Hold::new(account, Oversize::Refused));
    let mut inbox = Inbox { source: Source::Open(stream), arrived, reader: None };
    inbox.fill(&mut Context::from_waker(Waker::noop()));
    // Most calls are small, and all here by now.
    if matches!(inbox.source, Source::Ended) && inbox.arrived.bytes().len() <= PREPAID_BYTES {
        return (Body::new(Full::new(inbox.arrived.take(PREPAID_BYTES))), Feed::default());
    }
    let inbox = Arc::new(Mutex::new(inbox));
    let feed = Feed(Arc::downgrade(&inbox));
    (Body::new(Reader(inbox)), feed)
}

/// Keeps an inbox filled for as long as someone has its body. The stream's own task has this.
#[derive(Default)]
pub(crate) struct Feed(Weak<Mutex<Inbox>>);

impl Feed {
    /// Call this each time that the task is polled, before anything that reads the body.
    #[inline]
    pub(crate) fn fill(&self, context: &mut Context<'_>) {
        let Some(inbox) = self.0.upgrade() else { return };
        let mut inbox = inbox.lock();
        if inbox.fill(context)
            && let Some(reader) = inbox.reader.take()
            && !reader.will_wake(context.waker())
        {
            reader.wake();
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let Some(inbox) = self.0.upgrade() else { return };
        let mut inbox = inbox.lock();
        inbox.fail(Status::cancelled("the call has ended"));
        if let Some(reader) = inbox.reader.take() {
            reader.wake();
        }
    }
}

struct Reader(Arc<Mutex<Inbox>>);

impl http_body::Body for Reader {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let mut inbox = self.0.lock();
        if !inbox.arrived.bytes().is_empty() {
            let piece = inbox.arrived.take(PIECE_BYTES);
            inbox.release_window(piece.len());
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        match &inbox.source {
            Source::Open(_) => {
                inbox.reader = Some(context.waker().clone());
                Poll::Pending
            }
            Source::Ended => Poll::Ready(None),
            Source::Failed(status) => Poll::Ready(Some(Err(status.clone()))),
        }
    }
}
