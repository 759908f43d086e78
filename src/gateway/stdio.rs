//! The gateway over stdio: its pipes, and the life of its child.

use std::{process::ExitCode, sync::Arc, time::Duration};

use tokio::{
    io::AsyncWrite,
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{Gate, MAX_MESSAGE_BYTES, note, own_stdio::OwnStdio, relay::Relay};
use crate::{
    model::{Error, Result, error::Doing},
    upstream::{
        environment::Launch,
        process::Process,
        stdio::{Lines, write_line},
    },
};

/// How long a server may go on answering after its client has stopped writing.
const EXIT_GRACE: Duration = Duration::from_secs(5);
/// How long what a server wrote last may take to reach the client.
const LAST_WORDS: Duration = Duration::from_secs(2);
const QUEUED_LINES: usize = 4;

/// Writes lines until an empty one, or until the reader is gone. Then it closes the pipe.
async fn write_lines(mut lines: mpsc::Receiver<Vec<u8>>, mut pipe: impl AsyncWrite + Unpin) {
    while let Some(line) = lines.recv().await.filter(|line| !line.is_empty()) {
        if write_line(&mut pipe, line).await.is_err() {
            break;
        }
    }
}

/// Runs until the client or the server ends, or `stop` does.
pub(crate) async fn run(gate: Gate, launch: &Launch, stop: impl Future<Output = ()>) -> Result<ExitCode> {
    let mut own = OwnStdio::default();
    let (input, output) = (own.input().doing("read stdin")?, own.output().doing("write to stdout")?);
    let hangup = own.hangup().doing("read stdin")?;
    let (mut process, stdin, stdout) = Process::start(launch)?;
    if let Some(fault) = process.watchdog_fault() {
        note(format_args!("a SIGKILL would leave the server running, since /bin/sh cannot be started: {fault}"));
    }
    if !launch.withheld.is_empty() {
        note(format_args!("the server gets these variables only if --env names them: {}", launch.withheld.join(" ")));
    }
    let key_refused = gate.key_refused();
    let ((to_server, for_server), (to_client, for_client)) = (mpsc::channel(QUEUED_LINES), mpsc::channel(QUEUED_LINES));
    let relay = Arc::new(Relay::new(gate, to_server.clone(), to_client.clone()));
    tokio::spawn(write_lines(for_server, stdin));
    let mut writing = tokio::spawn(write_lines(for_client, output));
    tokio::spawn(relay.clone().announce_changes());
    tokio::spawn({
        let relay = relay.clone();
        async move {
            relay.hear_server(stdout).await;
            let _ = to_client.send(Vec::new()).await;
        }
    });
    let mut hearing = tokio::spawn(relay.clone().hear_client(Lines::new(input, MAX_MESSAGE_BYTES)));
    let client_leaves = async {
        // While the server does not read, neither does the gateway, so it might never reach the end of its input.
        let is_all_read = tokio::select! {
            _ = &mut hearing => true,
            () = hangup => false,
        };
        let closing = async {
            if !is_all_read {
                let _ = (&mut hearing).await;
            }
            relay.drain().await;
            to_server.send(Vec::new()).await
        };
        let _ = timeout(EXIT_GRACE, closing).await;
        sleep(EXIT_GRACE).await;
    };
    let ending = tokio::select! {
        () = stop => Ok(None),
        () = client_leaves => Ok(None),
        fault = key_refused => Err(fault),
        status = process.wait() => {
            let _ = timeout(LAST_WORDS, &mut writing).await;
            Ok(status)
        }
        // The server has closed its stdout, or the client has stopped reading.
        _ = &mut writing => Ok(timeout(LAST_WORDS, process.wait()).await.ok().flatten()),
    };
    hearing.abort();
    process.end().await;
    match ending? {
        Some(status) if !status.success() => Err(Error::unavailable(format!("the MCP server ended with {status}"))),
        _ => Ok(ExitCode::SUCCESS),
    }
}
