//! `remit tools`, `remit capabilities` and `remit rules`.

use std::path::PathBuf;

use serde_json::json;

use super::entries::{Common, Noun, Target};
use crate::{cli::remote::Remote, model::Result};

const TOOL: Noun = Noun {
    names: ("Tool", "Tools"),
    field: "tool",
    columns: &["key", "status", "required_capability", "risk", "name"],
};
const CAPABILITY: Noun = Noun {
    names: ("Capability", "Capabilities"),
    field: "capability",
    columns: &["id", "status", "risk_level", "dependencies", "name"],
};
const RULE: Noun = Noun {
    names: ("Rule", "Rules"),
    field: "rule",
    columns: &["id", "priority", "then.decision", "enabled", "shadow", "name"],
};

#[derive(clap::Args)]
pub(crate) struct Authorization {
    /// The tool's key
    tool: String,
    /// The agent's name or id
    #[arg(long)]
    agent: String,
}

#[derive(clap::Subcommand)]
pub(crate) enum Tools {
    /// Register a tool. No agent may call it until it is authorized
    Create {
        /// What requests call it, which never changes
        key: String,
        /// The capability that a caller must hold
        #[arg(long, value_name = "ID")]
        capability: String,
        /// A display name
        #[arg(long)]
        name: Option<String>,
        /// Where it runs
        #[arg(long, value_name = "URL")]
        endpoint: Option<String>,
        /// low, medium or high
        #[arg(long)]
        risk: Option<String>,
        /// A host pattern that its calls may reach. Repeat it for more
        #[arg(long = "destination", value_name = "PATTERN")]
        destinations: Vec<String>,
        /// An argument that names a destination. Repeat it for more
        #[arg(long = "destination-argument", value_name = "PATH")]
        destination_arguments: Vec<String>,
        /// An argument that the decision log keeps. Repeat it for more
        #[arg(long = "record-argument", value_name = "PATH")]
        record_arguments: Vec<String>,
        /// A mark that its calls leave on the session. Repeat it for more
        #[arg(long = "mark", value_name = "MARK")]
        marks: Vec<String>,
    },
    #[command(flatten)]
    Common(Common),
    /// Let an agent call it
    Authorize(Authorization),
    /// Stop an agent from calling it
    Revoke(Authorization),
    /// Block every call to it
    Disable(Target),
    /// Let authorized agents call it again
    Enable(Target),
}

impl Tools {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let (method, is, Authorization { tool, agent }) = match self {
            Self::Create {
                key,
                capability,
                name,
                endpoint,
                risk,
                destinations,
                destination_arguments,
                record_arguments,
                marks,
            } => {
                let tool = json!({
                    "key": key, "required_capability": capability, "name": name, "endpoint": endpoint, "risk": risk,
                    "destinations": destinations, "destination_arguments": destination_arguments,
                    "record_arguments": record_arguments, "marks": marks,
                });
                return TOOL.create(remote, tool).await;
            }
            Self::Common(command) => return TOOL.run(remote, command).await,
            Self::Disable(target) => return TOOL.set(remote, target, ("status", "DISABLED"), "Disabled").await,
            Self::Enable(target) => return TOOL.set(remote, target, ("status", "ENABLED"), "Enabled").await,
            Self::Authorize(pair) => ("AuthorizeTool", "is", pair),
            Self::Revoke(pair) => ("RevokeTool", "is not", pair),
        };
        remote
            .write(method, json!({"agent": agent, "tool": tool}), |_| format!("{agent} {is} authorized for {tool}"))
            .await
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Capabilities {
    /// Add an entry to the catalog
    Create {
        /// By convention resource.action, in lower case
        id: String,
        /// A display name
        #[arg(long)]
        name: Option<String>,
        /// What it allows, in Markdown
        #[arg(long)]
        description: Option<String>,
        /// low, medium or high
        #[arg(long)]
        risk: Option<String>,
        /// A capability that comes with it. Repeat it for more
        #[arg(long = "dependency", value_name = "ID")]
        dependencies: Vec<String>,
    },
    #[command(flatten)]
    Common(Common),
}

impl Capabilities {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Create { id, name, description, risk, dependencies } => {
                let entry = json!({"id": id, "name": name, "description": description, "risk_level": risk, "dependencies": dependencies});
                CAPABILITY.create(remote, entry).await
            }
            Self::Common(command) => CAPABILITY.run(remote, command).await,
        }
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Rules {
    /// Create a rule, or replace the one with its id
    Put {
        /// A JSON or YAML file with one rule
        file: PathBuf,
    },
    #[command(flatten)]
    Common(Common),
    /// Take a rule out of force, and keep it
    Disable(Target),
    /// Put a rule back in force
    Enable(Target),
}

impl Rules {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Put { file } => RULE.put(remote, &file).await,
            Self::Common(command) => RULE.run(remote, command).await,
            Self::Disable(target) => RULE.set(remote, target, ("enabled", "false"), "Disabled").await,
            Self::Enable(target) => RULE.set(remote, target, ("enabled", "true"), "Enabled").await,
        }
    }
}
