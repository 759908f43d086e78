//! `remit gateway`.

use std::{net::SocketAddr, process::ExitCode, time::Duration};

use tokio::signal::unix::{SignalKind, signal};

use super::{decide::Identity, remote::Remote};
use crate::{
    gateway::{self, Gate, Guard},
    model::{Error, Result, error::Doing, names::mcp::check_server_name},
    transport::address::Address,
    upstream::endpoint::Endpoint,
};

#[derive(clap::Args)]
pub struct Gateway {
    #[command(flatten)]
    identity: Identity,
    /// The MCP server's name in the registry
    #[arg(long, value_name = "NAME")]
    server: String,
    /// How long to hold a call that waits for approval. 0 answers at once
    #[arg(long, value_name = "SPAN", default_value = "45s", value_parser = humantime::parse_duration)]
    approval_wait: Duration,
    /// The server's Streamable HTTP endpoint, instead of a command
    #[arg(long, value_name = "URL", conflicts_with = "command")]
    upstream: Option<String>,
    /// With --upstream, where clients connect. Whoever can connect acts as the agent
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50054", conflicts_with = "command")]
    listen: String,
    /// A name that clients know the gateway by. Listening beyond loopback needs one. Repeat it for more
    #[arg(long = "allow-host", value_name = "HOST", conflicts_with = "command")]
    hosts: Vec<String>,
    /// An Origin to accept, as in https://app.shop.test. Repeat it for more
    #[arg(long = "allow-origin", value_name = "ORIGIN", conflicts_with = "command")]
    origins: Vec<String>,
    /// The server's command and arguments
    #[arg(last = true, required_unless_present = "upstream")]
    command: Vec<String>,
}

/// Ends when the process is told to. A child in a group of its own gets no signal from the terminal.
pub fn told_to_stop() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).doing("handle signals");
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let (mut hangup, mut quit) = (listen(SignalKind::hangup())?, listen(SignalKind::quit())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
            _ = quit.recv() => {}
        }
    })
}

impl Gateway {
    fn address(&self) -> Result<SocketAddr> {
        match Address::parse(&self.listen) {
            Some(address @ Address::Tcp(socket)) if address.is_local() || !self.hosts.is_empty() => Ok(socket),
            Some(Address::Tcp(_)) => Err(Error::invalid(
                "--listen",
                "is beyond loopback, where anyone who connects acts as the agent; if you mean that, give --allow-host",
            )),
            _ => Err(Error::invalid("--listen", "must be host:port")),
        }
    }

    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        check_server_name(&self.server).map_err(|fault| Error::invalid("--server", fault))?;
        let upstream = self.upstream.as_ref().map(|url| Endpoint::new("--upstream", url)).transpose()?;
        let address = self.address()?;
        let gate = Gate::open(self.identity.decider(remote)?, self.server, self.approval_wait).await?;
        let guard = Guard { hosts: self.hosts, origins: self.origins };
        match upstream {
            Some(upstream) => gateway::http::run(gate, (address, guard), upstream, told_to_stop()?).await,
            None => gateway::stdio::run(gate, &self.command, told_to_stop()?).await,
        }
    }
}
