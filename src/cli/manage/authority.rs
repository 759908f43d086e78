//! `remit sessions`, `remit delegations` and `remit keys`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::entries::{Common, Noun, Target};
use crate::{
    cli::{
        print::table::cell,
        remote::{Remote, set, without_unset},
        storage::Location,
        values::{future_time, json_or_yaml},
    },
    model::{Error, ErrorKind, Result},
    storage::files,
};

const SESSION: Noun = Noun {
    names: ("Session", "Sessions"),
    field: "session",
    columns: &["id", "agent_id", "capabilities", "delegation_id", "expires_at"],
};
const DELEGATION: Noun = Noun {
    names: ("Delegation", "Delegations"),
    field: "delegation",
    columns: &["id", "delegator_person", "delegator_agent", "delegate", "capabilities", "expires_at"],
};
const KEY: Noun =
    Noun { names: ("ApiKey", "ApiKeys"), field: "api_key", columns: &["id", "name", "scopes", "agents", "expires_at"] };

#[derive(clap::Subcommand)]
pub(crate) enum Sessions {
    /// Open a session
    #[command(visible_alias = "open")]
    Create {
        /// The agent's name or id
        #[arg(long)]
        agent: String,
        /// A capability to add to the agent's. Repeat it for more
        #[arg(long = "capability", value_name = "ID")]
        capabilities: Vec<String>,
        /// Put every call in it under this delegation
        #[arg(long, value_name = "ID")]
        delegation: Option<String>,
        /// When it ends, as a span such as 8h or as a time [default: 24h]
        #[arg(long, value_name = "WHEN", value_parser = future_time)]
        expires: Option<String>,
    },
    #[command(flatten)]
    Common(Common),
    /// End a session
    Close(Target),
}

impl Sessions {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Create { agent, capabilities, delegation, expires } => {
                let session = json!({"agent_id": agent, "capabilities": capabilities, "delegation_id": delegation, "expires_at": expires});
                SESSION.create(remote, session).await
            }
            Self::Common(command) => SESSION.run(remote, command).await,
            Self::Close(target) => SESSION.delete(remote, target, "Closed").await,
        }
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Delegations {
    /// Issue a delegation
    Create {
        /// The agent that will act under it
        #[arg(long, value_name = "AGENT")]
        to: String,
        /// The agent that delegates
        #[arg(long, value_name = "AGENT", required_unless_present_any = ["from_person", "parent"])]
        from_agent: Option<String>,
        /// The person who delegates
        #[arg(long, value_name = "TEXT", conflicts_with_all = ["from_agent", "parent"])]
        from_person: Option<String>,
        /// The delegation that it passes on
        #[arg(long, value_name = "ID")]
        parent: Option<String>,
        /// A capability that may be used. Repeat it for more
        #[arg(long = "capability", value_name = "ID", required = true)]
        capabilities: Vec<String>,
        /// Allow only this tool. Repeat it for more
        #[arg(long = "tool", value_name = "KEY")]
        tools: Vec<String>,
        /// A condition that must be true of every call, as JSON or YAML
        #[arg(long, value_name = "CONDITION", value_parser = json_or_yaml)]
        constraints: Option<Value>,
        /// When it ends, as a span such as 8h or as a time: in 366 days at most
        #[arg(long, value_name = "WHEN", value_parser = future_time)]
        expires: String,
    },
    #[command(flatten)]
    Common(Common),
    /// Revoke a delegation, and those that pass it on
    Revoke(Target),
}

impl Delegations {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Create { to, from_agent, from_person, parent, capabilities, tools, constraints, expires } => {
                let mut delegation = json!({
                    "delegate": to, "delegator_agent": from_agent, "delegator_person": from_person, "parent_id": parent,
                    "capabilities": capabilities, "tools": tools, "expires_at": expires,
                });
                // Null is what a blank or commented-out condition reads as, and must not pass for no constraints.
                match constraints {
                    Some(Value::Null) => {
                        return Err(Error::invalid(
                            "--constraints",
                            "is empty; write a condition, or leave the flag out",
                        ));
                    }
                    Some(condition) => set(&mut delegation, "constraints", condition),
                    None => {}
                }
                DELEGATION.create(remote, delegation).await
            }
            Self::Common(command) => DELEGATION.run(remote, command).await,
            Self::Revoke(target) => DELEGATION.delete(remote, target, "Revoked").await,
        }
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Keys {
    /// Make an API key, and show its secret once
    Create {
        /// What it is for
        name: String,
        /// Something that it may do, such as decide. Repeat it for more
        #[arg(long = "scope", value_name = "SCOPE", required = true)]
        scopes: Vec<String>,
        /// Limit it to this agent. Repeat it for more
        #[arg(long = "agent", value_name = "AGENT")]
        agents: Vec<String>,
        /// When it stops working, as a span such as 90d or as a time
        #[arg(long, value_name = "WHEN", value_parser = future_time)]
        expires: Option<String>,
        /// Write its secret to this new file, which only you can read, instead of showing it
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    #[command(flatten)]
    Common(Common),
    /// Revoke an API key
    Revoke(Target),
    /// Replace a lost admin key, while the server is stopped
    Recover(Location),
    /// Replace the key that signs passports
    RotateSigning {
        /// Void every passport now, instead of letting each run out
        #[arg(long)]
        revoke_passports: bool,
    },
}

async fn create_key_file(remote: &Remote, key: Value, path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(Error::new(ErrorKind::Exists, path.display().to_string(), "already exists; choose another --out"));
    }
    // Finds a path that cannot be written before there is a secret to lose.
    files::write_private(path, b"")?;
    let created = remote.call("CreateApiKey", &json!({KEY.field: without_unset(key)})).await;
    let mut reply = created.inspect_err(|_| drop(fs::remove_file(path)))?;
    files::write_private(path, format!("{}\n", cell(&reply, "secret")).as_bytes())?;
    reply.as_object_mut().map(|fields| fields.shift_remove("secret"));
    remote.report(reply, |reply| {
        format!("Created the API key {}, with its secret in {}", cell(reply, "id"), path.display())
    })
}

impl Keys {
    /// Takes a way to connect and not a connection, since whoever runs `recover` has no key.
    pub(crate) async fn run(self, remote: impl FnOnce() -> Result<Remote>) -> Result<()> {
        match self {
            Self::Create { name, scopes, agents, expires, out } => {
                let key = json!({"name": name, "scopes": scopes, "agents": agents, "expires_at": expires});
                match out {
                    Some(path) => create_key_file(&remote()?, key, &path).await,
                    None => KEY.create(&remote()?, key).await,
                }
            }
            Self::Common(command) => KEY.run(&remote()?, command).await,
            Self::Revoke(target) => KEY.delete(&remote()?, target, "Revoked").await,
            Self::Recover(location) => location.recover_admin_key().await,
            Self::RotateSigning { revoke_passports } => {
                let request = json!({"revoke_passports": revoke_passports});
                remote()?.write("RotateSigningKey", request, |_| "Replaced the signing key".into()).await
            }
        }
    }
}
