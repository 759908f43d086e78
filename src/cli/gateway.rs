//! `remit gateway`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use tokio::signal::unix::{SignalKind, signal};

use super::{decide::Identity, remote::Remote};
use crate::{
    gateway::{
        self, Gate,
        http::{Access, Guard, Seals, Tokens},
    },
    model::{Error, Result, error::Doing, names::mcp::check_server_name},
    transport::address::Address,
    upstream::{
        endpoint::Endpoint,
        environment::{Environment, Passed},
    },
};

#[derive(clap::Args)]
pub(crate) struct Gateway {
    #[command(flatten)]
    identity: Identity,
    /// The MCP server's name in the registry
    #[arg(long, value_name = "NAME")]
    server: String,
    /// How long to hold a call that waits for approval. 0 answers at once
    #[arg(long, value_name = "SPAN", default_value = "45s", value_parser = humantime::parse_duration)]
    approval_wait: Duration,
    /// The server's Streamable HTTP endpoint, instead of a command. ${VARIABLE} stands for its value
    #[arg(long, value_name = "URL", conflicts_with = "command")]
    upstream: Option<String>,
    /// With --upstream, where clients connect
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50054", conflicts_with = "command")]
    listen: String,
    /// The tokens that clients must send, one a line. It is made if need be, by default under ~/.local/state/remit
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    token_file: Option<PathBuf>,
    /// Ask clients for no token. Whoever can connect then acts as the agent
    #[arg(long, conflicts_with_all = ["command", "token_file"])]
    no_token: bool,
    /// A name that clients know the gateway by. Listening beyond loopback needs one. Repeat it for more
    #[arg(long = "allow-host", value_name = "HOST", conflicts_with = "command")]
    hosts: Vec<String>,
    /// An Origin to accept, as in https://app.shop.test. Repeat it for more
    #[arg(long = "allow-origin", value_name = "ORIGIN", conflicts_with = "command")]
    origins: Vec<String>,
    /// An environment variable with a secret that the command may have. Repeat it for more
    #[arg(long = "env", value_name = "VARIABLE", value_delimiter = ',', conflicts_with = "upstream")]
    variables: Vec<String>,
    /// Give the command every environment variable but Remit's own
    #[arg(long, conflicts_with_all = ["upstream", "variables"])]
    all_env: bool,
    /// The server's command and arguments. ${VARIABLE} stands for its value
    #[arg(last = true, required_unless_present = "upstream")]
    command: Vec<String>,
}

/// Ends when the process is told to. A child in a group of its own gets no signal from the terminal.
pub(crate) fn told_to_stop() -> Result<impl Future<Output = ()>> {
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
                "is beyond loopback, where tokens and calls travel unencrypted; if you mean that, give --allow-host",
            )),
            _ => Err(Error::invalid("--listen", "must be host:port")),
        }
    }

    fn tokens(&self) -> Result<Tokens> {
        match &self.token_file {
            _ if self.no_token => Ok(Tokens::NotRequired),
            Some(file) => Tokens::from_file(file.clone()),
            None => Tokens::from_file(Tokens::default_file(&self.identity.agent, &self.server)?),
        }
    }

    async fn open_gate(&self, remote: &Remote) -> Result<Gate> {
        let decider = self.identity.decider(remote)?;
        Gate::open(decider, self.identity.agent.clone(), self.server.clone(), self.approval_wait).await
    }

    pub(crate) async fn run(self, remote: &Remote) -> Result<ExitCode> {
        check_server_name(&self.server).map_err(|fault| Error::invalid("--server", fault))?;
        let api_key = remote.connect.api_key()?;
        let seals = Seals::from_api_key(&api_key);
        let mut environment = Environment::new(api_key);
        match &self.upstream {
            Some(url) => {
                let upstream = Endpoint::new("--upstream", url, &mut environment)?;
                let address = self.address()?;
                let gate = self.open_gate(remote).await?;
                let tokens = self.tokens()?;
                let access = Access { tokens, guard: Guard { hosts: self.hosts, origins: self.origins }, seals };
                gateway::http::run(gate, address, access, upstream, told_to_stop()?).await
            }
            None => {
                let passed = if self.all_env { Passed::All } else { Passed::SettingsAnd(&self.variables) };
                let launch = environment.launch(&self.command, passed)?;
                gateway::stdio::run(self.open_gate(remote).await?, &launch, told_to_stop()?).await
            }
        }
    }
}
