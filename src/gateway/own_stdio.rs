//! The gateway's own stdin and stdout.
//!
//! tokio serves those from other threads, which costs each message two hand-overs. A client gives its server pipes
//! or sockets, and those the runtime can poll itself.

use std::{
    fs::File,
    future::pending,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::FileTypeExt,
    },
};

use rustix::io::ioctl_fionbio;
use tokio::{
    io::{Interest, Stdin, Stdout},
    net::unix::pipe::{Receiver, Sender},
};
use tokio_util::either::Either;

/// Makes them block again when dropped, since a shell may share them.
#[derive(Default)]
pub(crate) struct OwnStdio(Vec<OwnedFd>);

impl OwnStdio {
    pub(crate) fn input(&mut self) -> io::Result<Either<Receiver, Stdin>> {
        let polled = self.pollable(io::stdin().as_fd())?.map(Receiver::from_file_unchecked).transpose()?;
        Ok(polled.map_or_else(|| Either::Right(tokio::io::stdin()), Either::Left))
    }

    /// Ends once the client has closed stdin, even if some of what it wrote is still unread.
    pub(crate) fn hangup(&mut self) -> io::Result<impl Future<Output = ()> + use<>> {
        let input = self.input()?;
        Ok(async move {
            let Either::Left(pipe) = input else { return pending().await };
            while pipe.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
                // Waits for the next event, and leaves the bytes to their reader.
                let _ = pipe.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            }
        })
    }

    pub(crate) fn output(&mut self) -> io::Result<Either<Sender, Stdout>> {
        let polled = self.pollable(io::stdout().as_fd())?.map(Sender::from_file_unchecked).transpose()?;
        Ok(polled.map_or_else(|| Either::Right(tokio::io::stdout()), Either::Left))
    }

    fn pollable(&mut self, fd: BorrowedFd<'_>) -> io::Result<Option<File>> {
        let file = File::from(fd.try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if !kind.is_fifo() && !kind.is_socket() {
            return Ok(None);
        }
        self.0.push(fd.try_clone_to_owned()?);
        ioctl_fionbio(fd, true)?;
        Ok(Some(file))
    }
}

impl Drop for OwnStdio {
    fn drop(&mut self) {
        for fd in &self.0 {
            let _ = ioctl_fionbio(fd, false);
        }
    }
}
