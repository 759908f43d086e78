//! A socket that is read a little at a time.
//!
//! h2 parses all that it can read before any call gets to run. Limiting what is read in one turn of the
//! connection's task bounds the frames, streams and cancellations that it holds, which the budget cannot see.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::transport::admission::seats::Seat;

struct Allowance {
    each_turn: usize,
    /// While the peer takes nothing that is written. Some peers do not read while they write, so stopping at once
    /// could leave each side waiting for the other.
    while_blocked: usize,
}

const KEYED: Allowance = Allowance { each_turn: 256 << 10, while_blocked: 16 << 20 };
const STRANGER: Allowance = Allowance { each_turn: 1 << 10, while_blocked: 0 };

/// How much has been read in this turn.
pub(crate) struct Turn(AtomicUsize);

impl Turn {
    #[inline]
    pub(crate) fn begin(&self) {
        self.0.store(0, Relaxed);
    }
}

pub(crate) struct Paced<S> {
    socket: S,
    seat: Arc<Seat>,
    turn: Arc<Turn>,
    /// How much has been read since a write was left waiting, if one is.
    read_while_blocked: Option<usize>,
}

impl<S> Paced<S> {
    pub(crate) fn new(socket: S, seat: Arc<Seat>) -> (Self, Arc<Turn>) {
        let turn = Arc::new(Turn(AtomicUsize::new(0)));
        (Self { socket, seat, turn: turn.clone(), read_while_blocked: None }, turn)
    }

    #[inline]
    fn note_write<T>(&mut self, context: &Context<'_>, written: Poll<T>) -> Poll<T> {
        if written.is_pending() {
            self.read_while_blocked.get_or_insert(0);
        } else if self.read_while_blocked.take().is_some() {
            context.waker().wake_by_ref();
        }
        written
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Paced<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let allowance = if self.seat.has_shown_a_key() { KEYED } else { STRANGER };
        if self.read_while_blocked.is_some_and(|read| read >= allowance.while_blocked) {
            // The waiting write wakes the task.
            return Poll::Pending;
        }
        let (so_far, before) = (self.turn.0.load(Relaxed), out.filled().len());
        let left = allowance.each_turn.saturating_sub(so_far);
        if left == 0 {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        if left < out.remaining() {
            let mut part = ReadBuf::new(out.initialize_unfilled_to(left));
            ready!(Pin::new(&mut self.socket).poll_read(context, &mut part))?;
            let read = part.filled().len();
            out.advance(read);
        } else {
            ready!(Pin::new(&mut self.socket).poll_read(context, out))?;
        }
        let read = out.filled().len() - before;
        self.turn.0.store(so_far + read, Relaxed);
        if let Some(read_while_blocked) = &mut self.read_while_blocked {
            *read_while_blocked += read;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Paced<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(context, bytes);
        self.note_write(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        self.note_write(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
