//! `remit mcp`.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::entries::{Common, Noun, Target};
use crate::{
    cli::{
        gateway::told_to_stop,
        print::{
            definitions,
            output::{self, Output},
            table,
        },
        remote::{Remote, items, set},
        values::{pair, read_text},
    },
    formats::json::write::{self, Style},
    model::{
        Error, Report, Result,
        names::mcp::check_server_name,
        pb,
        secret::{self, reference},
    },
    policy::kinds::mcp_server::check_launch,
    upstream::{
        discovery::{Discovery, Protocol},
        endpoint::Endpoint,
        environment::{Environment, Passed},
    },
};

const SERVER: Noun = Noun {
    names: ("McpServer", "McpServers"),
    field: "mcp_server",
    columns: &["name", "status", "url", "command", "hosts"],
};

#[derive(clap::Subcommand)]
pub(crate) enum Mcp {
    /// Register a server and the tools that it lists. No agent may call them until they are approved
    Add {
        /// Its name, which never changes
        name: String,
        /// Its Streamable HTTP endpoint, instead of a command. It is stored, so write a secret as ${VARIABLE}
        #[arg(long, conflicts_with = "command")]
        url: Option<String>,
        /// A Host header or SPIFFE id that the mesh listener knows it by. Repeat it for more
        #[arg(long = "host", value_name = "HOST")]
        hosts: Vec<String>,
        /// An environment variable that the command gets, beside a minimal set. Only its name is stored. Repeat it for more
        #[arg(long = "env", value_name = "VARIABLE", value_delimiter = ',', conflicts_with = "url")]
        variables: Vec<String>,
        #[command(flatten)]
        discover: Discover,
        /// Its command and arguments. They are stored, so write a secret as ${VARIABLE}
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
        /// Use its command, URL and variables even though another API key stored them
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
pub(crate) struct Approve {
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
pub(crate) struct Discover {
    /// A header to send to the server's URL, as in 'Authorization: Bearer ...'. It is not stored. Repeat it for more
    #[arg(long = "header", value_name = "HEADER", requires = "name")]
    headers: Vec<String>,
    /// A header whose value is in a file, where other users cannot see it
    #[arg(long = "header-file", value_name = "NAME=FILE", requires = "name")]
    header_files: Vec<String>,
    /// A header whose value is in an environment variable
    #[arg(long = "header-env", value_name = "NAME=VARIABLE", requires = "name")]
    header_variables: Vec<String>,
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

/// As [`header`], for `NAME=SOURCE`.
fn name_and_source(flag: &str, text: &str) -> Result<(String, String)> {
    pair(text).map_err(|_| Error::invalid(flag, "must be the header's name, an = and where its value is"))
}

impl Discover {
    fn headers(&self, environment: &mut Environment) -> Result<HeaderMap> {
        let mut lines = self.headers.clone();
        for given in &self.header_files {
            let (name, file) = name_and_source("--header-file", given)?;
            lines.push(format!("{name}:{}", read_text(file.as_ref())?));
        }
        for given in &self.header_variables {
            let (name, variable) = name_and_source("--header-env", given)?;
            lines.push(format!("{name}:{}", environment.value("--header-env", &variable)?));
        }
        lines.iter().map(|line| header(line)).collect()
    }

    fn has_headers(&self) -> bool {
        [&self.headers, &self.header_files, &self.header_variables].iter().any(|given| !given.is_empty())
    }

    async fn definitions(&self, remote: &Remote, server: &pb::McpServer) -> Result<Vec<String>> {
        let mut environment = Environment::new(remote.connect.api_key()?);
        let stop = told_to_stop()?;
        let found = tokio::select! {
            found = self.list(server, &mut environment) => found,
            () = stop => std::process::exit(130),
        };
        let handed_out = environment.handed_out();
        let definitions = found.map_err(|mut error| {
            for problem in &mut error.problems {
                problem.message = handed_out.hide(&problem.message);
            }
            error
        })?;
        if let Some(name) = definitions.iter().find_map(|definition| handed_out.secret_in(definition)) {
            let message = format!(
                "quotes the value of {name} in a tool's definition, which would be stored and shown to models; set the server up so that it does not"
            );
            return Err(Error::invalid(&server.name, message));
        }
        Ok(definitions)
    }

    async fn list(&self, server: &pb::McpServer, environment: &mut Environment) -> Result<Vec<String>> {
        let discovery = Discovery { protocol: self.protocol, timeout: self.timeout };
        if !server.url.is_empty() {
            let endpoint = Endpoint::new("url", &server.url, environment)?;
            if self.has_headers() && endpoint.is_plaintext_beyond_loopback() {
                let advice = "would cross the network unencrypted; give the server an https URL";
                return Err(Error::invalid("--header", advice));
            }
            return discovery.of_url(endpoint, self.headers(environment)?).await;
        }
        if server.command.is_empty() {
            return Err(Error::invalid(&server.name, "has neither a command nor a URL to list its tools from"));
        }
        if self.has_headers() {
            return Err(Error::invalid("--header", "is for a server with a URL"));
        }
        let launch = environment.launch(&server.command, Passed::Named(&server.env))?;
        discovery.of_command(&launch).await.inspect_err(|_| {
            let fix = format!("`remit mcp add --env NAME` or `remit mcp update {} env=NAME`", server.name);
            output::note("note", format_args!("the command gets a minimal environment; name a variable with {fix}"));
        })
    }

    /// Whoever chose the command runs code here, and whoever chose the URL gets the headers and variables.
    fn check_trust(&self, stored: &Stored) -> Result<()> {
        let server = &stored.server;
        let sends_secrets = self.has_headers() || reference::names_in(&server.url).next().is_some();
        // Earlier releases did not record who set a URL.
        let is_unsigned = server.command.is_empty() && server.command_set_by.is_empty();
        if stored.is_trusted || (is_unsigned && !sends_secrets) {
            return Ok(());
        }
        let action = if server.url.is_empty() { "run" } else { "ask" };
        let author = match server.command_set_by.as_str() {
            "" => "an unknown API key stored".to_owned(),
            key => format!("another API key stored ({key})"),
        };
        Err(Error::denied(format!(
            "did not {action} {}, which {author}; to {action} it as you, use `remit mcp sync {} --trust`",
            launch_text(server),
            server.name
        )))
    }

    /// Someone else may have stored what this runs or fetches, so it is shown first.
    async fn sync(&self, remote: &Remote, stored: &Stored, prune: bool) -> Result<pb::SyncMcpToolsReply> {
        self.check_trust(stored)?;
        let server = &stored.server;
        if server.command.iter().chain([&server.url]).any(|text| text.contains(secret::REDACTED)) {
            let advice =
                "name a variable in its place with `remit mcp update`, or sync with the API key that stored it";
            return Err(Error::invalid(&server.name, format!("has {} for a secret; {advice}", secret::REDACTED)));
        }
        let action = if server.url.is_empty() { "running" } else { "asking" };
        output::note(&server.name, format_args!("{action} {}", launch_text(server)));
        let definitions = self.definitions(remote, server).await?;
        record(remote, pb::SyncMcpToolsRequest { server: server.id.clone(), definitions, prune, create: None }).await
    }
}

/// The URL, or the command with its variables, without a secret that an earlier release stored.
fn launch_text(server: &pb::McpServer) -> String {
    let command = json!(secret::redact_command(&server.command));
    match (server.url.as_str(), server.env.as_slice()) {
        ("", []) => command.to_string(),
        ("", names) => format!("{command} with {}", names.join(", ")),
        (url, _) => secret::redact(url),
    }
}

async fn record(remote: &Remote, request: pb::SyncMcpToolsRequest) -> Result<pb::SyncMcpToolsReply> {
    Ok(remote.client.admin().sync_mcp_tools(request).await.map_err(|it| remote.connect.explain(it))?.into_inner())
}

struct Stored {
    server: pb::McpServer,
    revision: u64,
    /// Whether its command may be run, or its URL asked.
    is_trusted: bool,
}

async fn get(remote: &Remote, id: String) -> Result<Stored> {
    let reply = remote.client.admin().get_mcp_server(pb::GetRequest { id, with_stored_secrets: true }).await;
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
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Add { name, url, hosts, variables, discover, command } => {
                check_server_name(&name).map_err(|fault| Error::invalid("name", fault))?;
                let url = url.unwrap_or_default();
                let mut server =
                    pb::McpServer { name: name.clone(), url, command, env: variables, hosts, ..Default::default() };
                // Remit would refuse it too, but only after the command had run and the secret had been sent.
                let mut faults = Report::default();
                check_launch(&mut server, None, &mut faults);
                faults.result()?;
                let definitions = discover.definitions(remote, &server).await?;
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
