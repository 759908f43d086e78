//! `remit agents` and `remit init`.

use std::{fs, path::PathBuf};

use ed25519_dalek::{
    SigningKey,
    pkcs8::{EncodePrivateKey, KeypairBytes, spki::der::pem::LineEnding},
};
use serde_json::{Map, Value, json};

use super::entries::{Common, Noun, Target};
use crate::{
    cli::{
        print::output,
        remote::Remote,
        values::{json_or_yaml, pair, read_text},
    },
    model::{Error, ErrorKind, Result, error::Doing, keys},
    storage::files,
};

const AGENT: Noun =
    Noun { names: ("Agent", "Agents"), field: "agent", columns: &["name", "status", "capabilities", "tools", "id"] };

#[derive(clap::Args)]
pub(crate) struct Description {
    /// A capability to grant. Repeat it for more
    #[arg(long = "capability", value_name = "ID")]
    capabilities: Vec<String>,
    /// A tool to authorize. Repeat it for more
    #[arg(long = "tool", value_name = "KEY")]
    tools: Vec<String>,
    /// A label. Repeat it for more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    labels: Vec<(String, String)>,
    /// Its workspace's id
    #[arg(long, value_name = "ID")]
    workspace: Option<String>,
    /// Its environment's id
    #[arg(long, value_name = "ID")]
    environment: Option<String>,
    /// A SPIFFE id by which a mesh knows it. Repeat it for more
    #[arg(long = "identity", value_name = "ID")]
    identities: Vec<String>,
    /// Block its calls unless they carry a passport. An agent that is given a key gets this anyway
    #[arg(long)]
    require_passport: bool,
    /// Block its calls unless they are under a delegation
    #[arg(long)]
    require_delegation: bool,
}

impl Description {
    fn into_agent(self, name: &str, public_key: Option<String>) -> Value {
        let labels: Map<_, _> = self.labels.into_iter().map(|(key, value)| (key, value.into())).collect();
        // A key that calls need not use would prove nothing.
        let require_passport = self.require_passport || public_key.is_some();
        json!({
            "name": name, "public_key": public_key, "labels": labels, "identities": self.identities,
            "capabilities": self.capabilities, "tools": self.tools,
            "workspace_id": self.workspace, "environment_id": self.environment,
            "require_passport": require_passport, "require_delegation": self.require_delegation,
        })
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Agents {
    /// Register an agent
    Create {
        /// Its name, which never changes
        name: String,
        /// A file with its Ed25519 public key
        #[arg(long, value_name = "FILE")]
        public_key_file: Option<PathBuf>,
        #[command(flatten)]
        description: Description,
    },
    #[command(flatten)]
    Common(Common),
    /// Block all its calls, and end its passports
    Suspend(Target),
    /// Lift a suspension
    Resume(Target),
    /// Give it a capability
    Grant {
        /// Its name or id
        agent: String,
        /// The capability's id
        capability: String,
        /// The grant's config, as JSON. Left out, a config that it has already stays; {} clears that
        #[arg(long, value_name = "JSON", value_parser = json_or_yaml)]
        config: Option<Value>,
    },
    /// Take a capability from it
    Revoke {
        /// Its name or id
        agent: String,
        /// The capability's id
        capability: String,
    },
}

impl Agents {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Create { name, public_key_file, description } => {
                let public_key = public_key_file.as_deref().map(read_text).transpose()?;
                if let Some(path) =
                    public_key_file.filter(|_| public_key.as_ref().is_some_and(|it| it.trim().is_empty()))
                {
                    return Err(Error::invalid(
                        path.display().to_string(),
                        "is empty; it must hold an Ed25519 public key",
                    ));
                }
                AGENT.create(remote, description.into_agent(&name, public_key)).await
            }
            Self::Common(command) => AGENT.run(remote, command).await,
            Self::Suspend(target) => AGENT.set(remote, target, ("status", "SUSPENDED"), "Suspended").await,
            Self::Resume(target) => AGENT.set(remote, target, ("status", "ACTIVE"), "Resumed").await,
            Self::Grant { agent, capability, config } => {
                let request = json!({"agent": agent, "capability": {"ref": capability, "config": config}});
                remote.write("GrantCapability", request, |_| format!("{agent} holds {capability}")).await
            }
            Self::Revoke { agent, capability } => {
                let request = json!({"agent": agent, "capability": capability});
                remote.write("RevokeCapability", request, |_| format!("{agent} does not hold {capability}")).await
            }
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The agent's name
    #[arg(long)]
    name: String,
    /// Where to write its private key [default: <name>.key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    #[command(flatten)]
    description: Description,
}

impl Init {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let file_name = self.name.replace(|it: char| !it.is_alphanumeric() && it != '_', "-");
        let path = self.key_file.unwrap_or_else(|| format!("{}.key", file_name.trim_start_matches('-')).into());
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(
                ErrorKind::Exists,
                path.display().to_string(),
                "already exists; choose another --key-file",
            ));
        }
        // Finds an unreachable server before there is a key to wonder about.
        if let Err(error @ Error { kind: ErrorKind::Unavailable, .. }) =
            remote.call("GetAgent", &json!({"id": self.name})).await
        {
            return Err(error);
        }
        let key = SigningKey::from_bytes(&rand::random());
        // Without the public half this is PKCS#8 version 1, which OpenSSL and its users can read.
        let pem = KeypairBytes { secret_key: key.to_bytes(), public_key: None }.to_pkcs8_pem(LineEnding::LF);
        files::write_private(&path, pem.doing("encode the key")?.as_bytes())?;
        let agent = self.description.into_agent(&self.name, Some(keys::public_key_text(&key.verifying_key())));
        match AGENT.create(remote, agent).await {
            // With no clear refusal the agent may have been registered, and this is the only copy of its key.
            Err(error) if error.kind != ErrorKind::Unavailable => {
                fs::remove_file(&path).doing(format_args!("remove {}", path.display())).and(Err(error))
            }
            result => {
                output::note("note", format_args!("the agent's private key is in {}", path.display()));
                result
            }
        }
    }
}
