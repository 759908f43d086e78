//! Server CPU for a streamed decision when each agent has a passport, a session and a chain of two delegations.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use ::remit::{internals::model::keys, pb};
use anyhow::{Context, Result};
use ed25519_dalek::SigningKey;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{STREAM_IN_FLIGHT, UNARY_IN_FLIGHT};
use crate::{
    Bench,
    engines::remit::{self, ABOVE_ANY_AMOUNT, Admin, json_arguments},
    measure::{self, Contender},
    report::Table,
    workload::{Agent, Bundle},
};

/// Holds everything, and is the middle of every chain.
const LEAD: &str = "lead";
const LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let mut bundle = bench.workload.bundle.clone();
    let capabilities = bundle.capabilities.iter().map(|it| it.id.clone()).collect();
    let tools = bundle.tools.iter().map(|it| it.key.clone()).collect();
    let labels = bundle.agents[0].labels.clone();
    bundle.agents.push(Agent { name: LEAD.into(), capabilities, tools, labels });
    let remit = remit::Installed::holding(bench, &with_keys(&bundle), &["--passport-lifetime", "1h"]).await?;
    let remit = remit.start(bench)?;

    let (admin, client) = (remit.admin()?, remit.client()?);
    let equip = async |(number, agent): (usize, &Agent)| -> Result<_> {
        let hello = pb::HandshakeRequest { agent: agent.name.clone(), ..Default::default() };
        let passport = client.handshake(hello, Some(&agent_key(number))).await?.passport;
        let (session, delegation) = delegate(admin.clone(), agent).await?;
        Ok((agent.name.clone(), [passport, session, delegation]))
    };
    let agents = stream::iter(bench.workload.bundle.agents.iter().enumerate());
    let held: HashMap<_, _> = agents.map(equip).buffer_unordered(UNARY_IN_FLIGHT).try_collect().await?;
    let cases = bench.workload.cases().map(|(request, code)| {
        let [passport, session_id, delegation_id] = held.get(&request.agent).cloned().unwrap_or_default();
        (pb::DecideRequest { passport, session_id, delegation_id, ..json_arguments(request) }, code)
    });
    let contenders = [
        Contender::new("Plain", &remit.server, remit.stream(json_arguments)?, STREAM_IN_FLIGHT),
        Contender::new("Passport, session and delegation", &remit.server, remit.stream_of(cases)?, STREAM_IN_FLIGHT),
    ];
    measure::server_cpu(bench, &contenders).await
}

pub fn agent_key(number: usize) -> SigningKey {
    let mut seed = [1; 32];
    seed[..size_of::<usize>()].copy_from_slice(&number.to_le_bytes());
    SigningKey::from_bytes(&seed)
}

/// Gives each agent the [`agent_key`] of its place in the list.
pub fn with_keys(bundle: &Bundle) -> Value {
    let mut keyed = json!(bundle);
    for number in 0..bundle.agents.len() {
        keyed["agents"][number]["public_key"] = keys::public_key_text(&agent_key(number).verifying_key()).into();
    }
    keyed
}

/// The ids of a session and of its delegation, whose bounds change no answer.
async fn delegate(mut admin: Admin, agent: &Agent) -> Result<(String, String)> {
    let constraint = pb::Condition {
        field: "arguments.amount".into(),
        operator: "lt".into(),
        value_json: ABOVE_ANY_AMOUNT.to_string(),
        ..Default::default()
    };
    let bounds = pb::Delegation {
        capabilities: agent.capabilities.clone(),
        expires_at: Some((SystemTime::now() + LIFETIME).into()),
        ..Default::default()
    };
    let mut create = async |link| -> Result<String> {
        let reply =
            admin.create_delegation(pb::DelegationRequest { delegation: Some(link), ..Default::default() }).await?;
        Ok(reply.into_inner().delegation.context("no delegation was made")?.id)
    };
    let parent_id =
        create(pb::Delegation { delegator_person: "owner".into(), delegate: LEAD.into(), ..bounds.clone() }).await?;
    let id =
        create(pb::Delegation { parent_id, delegate: agent.name.clone(), constraints: Some(constraint), ..bounds })
            .await?;
    let session = pb::Session { agent_id: agent.name.clone(), delegation_id: id.clone(), ..Default::default() };
    let reply = admin.create_session(pb::SessionRequest { session: Some(session), ..Default::default() }).await?;
    Ok((reply.into_inner().session.context("no session was made")?.id, id))
}
