//! MCP's stdio transport: one message a line.

use std::io;

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
};

use super::peer::{Interim, Peer};
use crate::model::{Error, Result, error::Doing};

const READ_BYTES: usize = 64 << 10;

pub(crate) enum Line {
    /// Without its line ending.
    Whole(Vec<u8>),
    TooLong,
}

pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    max_bytes: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(reader: R, max_bytes: usize) -> Self {
        Self { reader: BufReader::with_capacity(READ_BYTES, reader), max_bytes }
    }

    /// The next line that is not blank. `None` once the other end is gone.
    pub(crate) async fn read(&mut self) -> Option<Line> {
        let mut is_too_long = false;
        loop {
            let mut line = Vec::new();
            let size = (&mut self.reader).take(self.max_bytes as u64 + 1).read_until(b'\n', &mut line).await.ok()?;
            if size > self.max_bytes && !line.ends_with(b"\n") {
                is_too_long = true;
                continue;
            }
            line.truncate(line.trim_ascii_end().len());
            match size {
                _ if is_too_long => return Some(Line::TooLong),
                0 => return None,
                _ if line.is_empty() => {}
                _ => return Some(Line::Whole(line)),
            }
        }
    }
}

pub(crate) async fn write_line(writer: &mut (impl AsyncWrite + Unpin), mut line: Vec<u8>) -> io::Result<()> {
    line.push(b'\n');
    writer.write_all(&line).await?;
    writer.flush().await
}

/// A child that nobody else talks to.
pub(crate) struct StdioPeer {
    pub stdin: ChildStdin,
    pub stdout: Lines<ChildStdout>,
}

impl Peer for StdioPeer {
    async fn notify(&mut self, message: String) -> Result<()> {
        write_line(&mut self.stdin, message.into()).await.doing("write to the MCP server")
    }

    async fn request(&mut self, id: &str, _method: &str, message: String) -> Result<String> {
        self.notify(message).await?;
        loop {
            let text = match self.stdout.read().await {
                Some(Line::Whole(line)) => String::from_utf8_lossy(&line).into_owned(),
                Some(Line::TooLong) => return Err(super::too_large()),
                None => return Err(Error::unavailable("the MCP server ended before it answered")),
            };
            match Interim::read(&text, id) {
                Interim::Answer => return Ok(text),
                Interim::Question { answer } => self.notify(answer).await?,
                Interim::Other => {}
            }
        }
    }
}
