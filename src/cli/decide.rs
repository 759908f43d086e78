//! `remit decide` and `remit handshake`.

use std::{path::PathBuf, process::ExitCode};

use serde_json::Value;

use super::{
    print::output::{self, Output},
    remote::Remote,
    values::{json_or_yaml, read_agent_key},
};
use crate::{
    client::{self, Decider, Options},
    formats::json::write::{self, Style},
    model::{
        Error, Result,
        pb::{self, Decision},
        schema::json,
    },
};

/// Who is calling.
#[derive(clap::Args)]
pub(crate) struct Identity {
    /// The agent's name or id
    #[arg(long)]
    pub agent: String,
    /// The session that it acts in
    #[arg(long, value_name = "ID", env = "REMIT_SESSION_ID")]
    pub session: Option<String>,
    /// The delegation that it acts under
    #[arg(long, value_name = "ID", env = "REMIT_DELEGATION_ID")]
    pub delegation: Option<String>,
    /// Its private key, to earn a passport with
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}

impl Identity {
    fn unproven(&self) -> client::Identity {
        client::Identity {
            agent: self.agent.clone(),
            session_id: self.session.clone().unwrap_or_default(),
            delegation_id: self.delegation.clone().unwrap_or_default(),
            key: None,
        }
    }

    pub(crate) fn request(&self) -> pb::HandshakeRequest {
        self.unproven().request()
    }

    pub(crate) fn decider(&self, remote: &Remote) -> Result<Decider> {
        let key = self.key_file.as_deref().map(read_agent_key).transpose()?;
        let identity = client::Identity { key, ..self.unproven() };
        Ok(Decider::new(remote.client.clone(), Options { identity, ..Options::default() }))
    }

    async fn handshake(&self, remote: &Remote, declared_tools: Vec<String>) -> Result<pb::HandshakeResponse> {
        let key = self.key_file.as_deref().map(read_agent_key).transpose()?;
        let reply =
            remote.client.handshake(pb::HandshakeRequest { declared_tools, ..self.request() }, key.as_ref()).await;
        reply.map_err(|status| remote.connect.explain(status))
    }
}

#[derive(clap::Args)]
pub(crate) struct Handshake {
    #[command(flatten)]
    identity: Identity,
    /// A tool that it expects to call. Repeat it for more
    #[arg(long = "tool", value_name = "KEY")]
    tools: Vec<String>,
}

impl Handshake {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        remote.output.value(&write::message(&self.identity.handshake(remote, self.tools).await?, Style::Api)?)
    }
}

/// A tool call, in flags.
#[derive(clap::Args)]
pub(crate) struct Decide {
    #[command(flatten)]
    identity: Identity,
    /// The tool's key
    #[arg(long, value_name = "KEY")]
    tool: String,
    /// The call's arguments, as a JSON object
    #[arg(long, visible_alias = "args", value_name = "JSON")]
    arguments: Option<String>,
    /// What rules read as context.*, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = json_or_yaml)]
    context: Option<Value>,
    /// The URL or host:port that the call will reach
    #[arg(long)]
    destination: Option<String>,
    /// The revision of a write that the decision must meet
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    min_revision: u64,
}

impl Decide {
    /// The request, with no passport.
    pub(crate) fn request(&self) -> Result<pb::DecideRequest> {
        let context = self
            .context
            .as_ref()
            .map(|it| it.as_object().ok_or_else(|| Error::invalid("--context", "must be an object")));
        let pb::HandshakeRequest { agent, session_id, delegation_id, .. } = self.identity.request();
        Ok(pb::DecideRequest {
            agent,
            session_id,
            delegation_id,
            tool: self.tool.clone(),
            arguments_json: self.arguments.clone().unwrap_or_default(),
            context: context.transpose()?.map(json::to_struct),
            destination: self.destination.clone().unwrap_or_default(),
            min_revision: self.min_revision,
            ..Default::default()
        })
    }

    /// Empty unless the agent's key was given.
    pub(crate) async fn passport(&self, remote: &Remote) -> Result<String> {
        if self.identity.key_file.is_none() {
            return Ok(String::new());
        }
        Ok(self.identity.handshake(remote, Vec::new()).await?.passport)
    }

    pub(crate) async fn run(self, remote: &Remote) -> Result<ExitCode> {
        let reply = self.identity.decider(remote)?.try_decide(self.request()?).await;
        let reply = reply.map_err(|status| remote.connect.explain(status))?;
        match remote.output {
            Output::Json => output::json(&write::message(&reply, Style::Api)?)?,
            Output::Text => output::lines(reply_lines(&reply))?,
        }
        Ok(ExitCode::from(match reply.decision() {
            Decision::Allow => 0,
            Decision::RequireApproval => 4,
            Decision::Block | Decision::Unspecified => 3,
        }))
    }
}

pub(crate) fn reply_lines(reply: &pb::DecideResponse) -> Vec<String> {
    let details = [
        ("reason", &reply.reason),
        ("rule", &reply.rule_id),
        ("approval", &reply.approval_id),
        ("decision", &reply.decision_id),
    ];
    let details = details.iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| format!("  {label}: {text}"));
    [format!("{} ({})", reply.decision().as_str_name(), reply.code().as_str_name())]
        .into_iter()
        .chain(details)
        .collect()
}
