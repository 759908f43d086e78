//! `remit mcp`.

use std::{env, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde_json::{Value, json};

use super::{
    definitions,
    entries::{Common, Noun, Target},
    gateway::told_to_stop,
    output::{self, Output},
    remote::{Remote, items, set},
    table,
    values::{pair, read_text},
};
use crate::{
    formats::json::write::{self, Style},
    model::{Error, Result, names::mcp::check_server_name, pb},
    transport::address::is_loopback_host,
    upstream::discovery::{Discovery, Protocol},
};

const SERVER: Noun = Noun {
    names: ("McpServer", "McpServers"),
    field: "mcp_server",
    columns: &["name", "status", "url", "command", "hosts"],
};

#[derive(clap::Subcommand)]
pub enum Mcp {
    /// Register a server and the tools that it lists. No agent may call them until they are approved
    Add {
        /// Its name, which never changes
        name: String,
        /// Its Streamable HTTP endpoint, instead of a command
        #[arg(long, conflicts_with = "command")]
        url: Option<String>,
        /// A Host header or SPIFFE id that the mesh listener knows it by. Repeat it for more
        #[arg(long = "host", value_name = "HOST")]
        hosts: Vec<String>,
        #[command(flatten)]
        discover: Discover,
        /// Its command and arguments, which are stored
        #[arg(last = true, required_unless_present = "url")]
        command: Vec<String>,
    },
    /// List a server's tools again, and show what is new, changed or gone. This runs its stored command here
    Sync {
        /// Left out, every enabled server that has a command or a URL
        name: Option<String>,
        /// Delete the tools that are gone, instead of making them PENDING
        #[arg(long)]
        prune: bool,
        /// Run its command even though another API key stored it
        #[arg(long, requires = "name")]
        trust: bool,
        #[command(flatten)]
        discover: Discover,
    },
    /// Show the status of each of a server's tools, and all that it tells a model
    Tools {
        name: String,
        /// Show each definition as indented JSON
        #[arg(long)]
        full: bool,
    },
    /// Approve tools as they are defined now, and let an agent call them
    Approve(Approve),
    #[command(flatten)]
    Common(Common),
    /// Block every call to a server
    Disable(Target),
    /// Let authorized agents call it again
    Enable(Target),
}

#[derive(clap::Args, serde::Serialize)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Approve {
    #[arg(value_name = "NAME")]
    server: String,
    /// The agent to authorize. Left out, the definitions are approved for those already authorized
    #[arg(long)]
    agent: Option<String>,
    /// Tools, by their names on the server
    #[arg(long = "tool", value_name = "TOOL", num_args = 1.., group = "what", conflicts_with = "all")]
    tools: Vec<String>,
    /// Every tool that is not disabled
    #[arg(long, group = "what")]
    all: bool,
    /// Reading the server's resources
    #[arg(long, group = "what")]
    resources: bool,
    /// Reading its prompts
    #[arg(long, group = "what")]
    prompts: bool,
    /// Answering it with roots, which can move the directories that it serves
    #[arg(long, group = "what")]
    roots: bool,
    /// Fail unless the registry is still at the revision that `remit mcp tools` showed
    #[arg(long, value_name = "REVISION")]
    if_revision: Option<u64>,
}

#[derive(clap::Args)]
pub struct Discover {
    /// A header to send to the server's URL, as in 'Authorization: Bearer ...'. It is not stored. Repeat it for more
    #[arg(long = "header", value_name = "HEADER", requires = "name")]
    headers: Vec<String>,
    /// A header whose value is in a file, where other users cannot see it
    #[arg(long = "header-file", value_name = "NAME=FILE", value_parser = pair, requires = "name")]
    header_files: Vec<(String, String)>,
    /// A header whose value is in an environment variable
    #[arg(long = "header-env", value_name = "NAME=VARIABLE", value_parser = pair, requires = "name")]
    header_variables: Vec<(String, String)>,
    /// The revision of MCP to speak. Left out, the older is tried first
    #[arg(long, value_enum)]
    protocol: Option<Protocol>,
    /// How long the server may take to start and list its tools
    #[arg(long, value_name = "SPAN", default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

/// The error leaves the text out, since it may hold a secret.
fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let parsed = text.split_once(':').and_then(|(name, value)| name.parse().ok().zip(value.trim().parse().ok()));
    parsed.ok_or_else(|| Error::invalid("--header", "must be NAME: VALUE, on one line"))
}

fn is_plaintext_beyond_loopback(url: &str) -> bool {
    url.parse().is_ok_and(|url: Uri| url.scheme_str() != Some("https") && !url.host().is_some_and(is_loopback_host))
}

impl Discover {
    fn headers(&self) -> Result<HeaderMap> {
        let given = self.headers.iter().map(|text| header(text));
        let read =
            self.header_files.iter().map(|(name, file)| header(&format!("{name}:{}", read_text(file.as_ref())?)));
        let inherited = self.header_variables.iter().map(|(name, variable)| {
            let value =
                env::var(variable).map_err(|_| Error::invalid("--header-env", format!("{variable} is not set")))?;
            header(&format!("{name}:{value}"))
        });
        given.chain(read).chain(inherited).collect()
    }

    async fn definitions(&self, server: &pb::McpServer) -> Result<Vec<String>> {
        let discovery = Discovery { protocol: self.protocol, timeout: self.timeout };
        let headers = self.headers()?;
        let finding = async {
            match (server.url.as_str(), server.command.as_slice()) {
                ("", []) => Err(Error::invalid(&server.name, "has neither a command nor a URL to list its tools from")),
                ("", _) if !headers.is_empty() => Err(Error::invalid("--header", "is for a server with a URL")),
                ("", command) => discovery.of_command(command).await,
                (url, _) if !headers.is_empty() && is_plaintext_beyond_loopback(url) => {
                    Err(Error::invalid("--header", "would cross the network unencrypted; give the server an https URL"))
                }
                (url, _) => discovery.of_url(url, headers).await,
            }
        };
        let stop = told_to_stop()?;
        tokio::select! {
            found = finding => found,
            () = stop => std::process::exit(130),
        }
    }

    /// Someone else may have stored what this runs or fetches, so it is shown first.
    async fn sync(&self, remote: &Remote, stored: &Stored, prune: bool) -> Result<pb::SyncMcpToolsReply> {
        let server = &stored.server;
        match server.url.as_str() {
            "" if !stored.is_trusted && !server.command.is_empty() => {
                return Err(Error::denied(format!(
                    "did not run {}, which another API key stored ({}); to run it as you, use `remit mcp sync {} --trust`",
                    json!(server.command),
                    server.command_set_by,
                    server.name
                )));
            }
            "" => output::note(&server.name, format_args!("running {}", json!(server.command))),
            url => output::note(&server.name, format_args!("asking {url}")),
        }
        let definitions = self.definitions(server).await?;
        record(remote, pb::SyncMcpToolsRequest { server: server.id.clone(), definitions, prune, create: None }).await
    }
}

async fn record(remote: &Remote, request: pb::SyncMcpToolsRequest) -> Result<pb::SyncMcpToolsReply> {
    Ok(remote.client.admin().sync_mcp_tools(request).await.map_err(|it| remote.connect.explain(it))?.into_inner())
}

struct Stored {
    server: pb::McpServer,
    revision: u64,
    /// Whether its command may be run.
    is_trusted: bool,
}

async fn get(remote: &Remote, id: String) -> Result<Stored> {
    let reply = remote.client.admin().get_mcp_server(pb::GetRequest { id, ..Default::default() }).await;
    let reply = reply.map_err(|it| remote.connect.explain(it))?.into_inner();
    Ok(Stored {
        server: reply.mcp_server.unwrap_or_default(),
        revision: reply.revision,
        is_trusted: reply.command_is_trusted,
    })
}

fn report(remote: &Remote, server: &str, reply: &pb::SyncMcpToolsReply) -> Result<()> {
    match remote.output {
        Output::Json => output::json(&write::message(reply, Style::Api)?),
        Output::Text => definitions::print_changes(server, reply),
    }
}

/// One server that is down does not keep the others from being synced.
async fn sync_all(remote: &Remote, discover: &Discover, prune: bool) -> Result<()> {
    let page = remote.pages("ListMcpServers", json!({"filter": {"status": "ENABLED"}}), usize::MAX).await?;
    let (mut replies, mut failed) = (serde_json::Map::new(), Vec::new());
    for item in items(&page).iter().filter(|it| it.get("url").or(it.get("command")).is_some()) {
        let stored = get(remote, table::cell(item, "id")).await?;
        let (synced, server) = (discover.sync(remote, &stored, prune).await, stored.server);
        match synced {
            Ok(reply) if remote.output == Output::Text => definitions::print_changes(&server.name, &reply)?,
            Ok(reply) => drop(replies.insert(server.name, write::message(&reply, Style::Api)?)),
            Err(fault) => {
                output::note("error", format_args!("{}: {fault}", server.name));
                failed.push(server.name);
            }
        }
    }
    if remote.output == Output::Json {
        output::json(&replies.into())?;
    }
    failed.is_empty().then_some(()).ok_or_else(|| Error::unavailable(format!("not synced: {}", failed.join(", "))))
}

async fn tools(remote: &Remote, name: String, full: bool) -> Result<()> {
    // The revision is read first, so that any later change makes --if-revision fail.
    let Stored { server, revision, .. } = get(remote, name).await?;
    let mut page = remote.pages("ListTools", json!({"filter": {"mcp_server": server.name}}), usize::MAX).await?;
    if remote.output == Output::Json {
        set(&mut page, "revision", revision);
        return output::json(&page);
    }
    items(&page).iter().try_for_each(|tool| definitions::print_tool(tool, full))?;
    output::line(format_args!("To approve just what is shown here, add --if-revision {revision}."))
}

impl Mcp {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Add { name, url, hosts, discover, command } => {
                check_server_name(&name).map_err(|fault| Error::invalid("name", fault))?;
                let url = url.unwrap_or_default();
                let server = pb::McpServer { name: name.clone(), url, command, hosts, ..Default::default() };
                let definitions = discover.definitions(&server).await?;
                let request = pb::SyncMcpToolsRequest { definitions, create: Some(server), ..Default::default() };
                report(remote, &name, &record(remote, request).await?)
            }
            Self::Sync { name: Some(name), prune, trust, discover } => {
                let mut stored = get(remote, name).await?;
                stored.is_trusted |= trust;
                report(remote, &stored.server.name, &discover.sync(remote, &stored, prune).await?)
            }
            Self::Sync { name: None, prune, discover, .. } => sync_all(remote, &discover, prune).await,
            Self::Tools { name, full } => tools(remote, name, full).await,
            Self::Approve(approve) => {
                let whom = approve.agent.as_ref().map(|agent| format!(" for {agent}")).unwrap_or_default();
                let done = |reply: &Value| match table::cell(reply, "tools").as_str() {
                    "" => format!("Approved no tools{whom}"),
                    tools => format!("Approved {tools}{whom}"),
                };
                remote.write("ApproveMcpTools", json!(approve), done).await
            }
            Self::Common(command) => SERVER.run(remote, command).await,
            Self::Disable(target) => SERVER.set(remote, target, ("status", "DISABLED"), "Disabled").await,
            Self::Enable(target) => SERVER.set(remote, target, ("status", "ENABLED"), "Enabled").await,
        }
    }
}
