//! MCP's stdio transport: a server as a child process, and one message a line.

use std::{
    env, io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::{
    MAX_REPLY_BYTES,
    discovery::{Heard, Peer},
};
use crate::model::{Error, Result, error::Doing, text::quoted};

/// Clients kill the gateway 2 s after their own SIGTERM, and its child must be gone by then.
const TERM_GRACE: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 64 << 10;

pub enum Line {
    /// Without its line ending.
    Whole(Vec<u8>),
    TooLong,
}

pub struct Lines<R> {
    reader: BufReader<R>,
    max_bytes: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self { reader: BufReader::with_capacity(READ_BYTES, reader), max_bytes }
    }

    /// The next line that is not blank. `None` once the other end is gone.
    pub async fn read(&mut self) -> Option<Line> {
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

pub async fn write_line(writer: &mut (impl AsyncWrite + Unpin), mut line: Vec<u8>) -> io::Result<()> {
    line.push(b'\n');
    writer.write_all(&line).await?;
    writer.flush().await
}

/// A server's process. It leads a group of its own, since `npx` and shells start the real server as their child.
/// Dropping it kills that group.
pub struct Process {
    child: Child,
    group: Option<Pid>,
}

impl Process {
    /// Starts a server that shares our stderr, and gets none of the `REMIT_*` variables.
    pub fn start(command: &[String]) -> Result<(Self, ChildStdin, Lines<ChildStdout>)> {
        let (program, arguments) = command.split_first().ok_or_else(|| Error::invalid("command", "is empty"))?;
        // Otherwise the child could read them in /proc, as our own.
        #[cfg(target_os = "linux")]
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
            .doing("hide the API key from the MCP server")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"REMIT_")) {
            command.env_remove(name);
        }
        let mut child = command.spawn().doing(format_args!("start {}", quoted(program)))?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.ok_or_else(|| Error::unavailable("the MCP server has no pipes"))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok((Self { child, group }, stdin, Lines::new(stdout, MAX_REPLY_BYTES)))
    }

    pub async fn wait(&mut self) -> Option<ExitStatus> {
        self.child.wait().await.ok()
    }

    /// SIGTERM, and soon after SIGKILL.
    pub async fn end(mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal(signal);
            let _ = timeout(TERM_GRACE, self.child.wait()).await;
        }
        self.group = None;
    }

    fn signal(&self, signal: Signal) {
        // This fails only if the group has ended.
        let _ = self.group.map(|group| kill_process_group(group, signal));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// A child that nobody else talks to.
pub struct StdioPeer {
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
            match Heard::read(&text, id) {
                Heard::Answer => return Ok(text),
                Heard::Question { answer } => self.notify(answer).await?,
                Heard::Other => {}
            }
        }
    }
}
