//! Gives up on a peer that has stopped reading. Otherwise what was to be sent to it would keep its room for ever.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Sleep, sleep},
};

/// How long a write may make no progress. No timer is set until one has to wait.
pub(super) struct Patience {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Patience {
    #[inline]
    pub(super) fn new(limit: Duration) -> Self {
        Self { limit, timer: None }
    }

    #[inline]
    pub(super) fn renew(&mut self) {
        self.timer = None;
    }

    /// Call this whenever a write has to wait.
    #[cold]
    pub(super) fn poll_run_out(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.timer.get_or_insert_with(|| Box::pin(sleep(self.limit))).as_mut().poll(context)
    }
}

/// A socket that breaks when a write makes no progress.
pub(crate) struct Impatient<S> {
    socket: S,
    patience: Patience,
}

impl<S> Impatient<S> {
    pub(crate) fn new(socket: S, limit: Duration) -> Self {
        Self { socket, patience: Patience::new(limit) }
    }

    #[inline]
    fn watch<T>(&mut self, context: &mut Context<'_>, written: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if written.is_ready() {
            self.patience.renew();
            return written;
        }
        ready!(self.patience.poll_run_out(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Impatient<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, into)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Impatient<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(context, bytes);
        self.watch(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        self.watch(context, written)
    }

    /// Without vectored writes, hyper copies each message into a buffer of its own, outside any budget.
    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.socket).poll_flush(context);
        self.watch(context, flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[tokio::test]
async fn a_write_that_nobody_reads_times_out() {
    let (socket, _peer) = tokio::io::duplex(16);
    let mut socket = Impatient::new(socket, Duration::from_millis(10));
    let written = tokio::io::AsyncWriteExt::write_all(&mut socket, &[0; 17]).await;
    assert_eq!(written.unwrap_err().kind(), io::ErrorKind::TimedOut);
}
