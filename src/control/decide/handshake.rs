//! Handshakes, and the challenges that earn passports.
//!
//! A challenge carries its own agent and expiry under a MAC, so issuing one stores nothing. Using one is
//! recorded in the ledger, so a recorded handshake is good neither after a restart nor on another replica.

use std::time::Duration;

use crate::{
    clock::now,
    control::{Caller, Control},
    engine::{
        Call, Snapshot,
        answer::{Answer, Checked},
        authority::{identity::identify, subject::Subject},
        decide::view::view,
        registry::compiled::{
            agent::Agent,
            passport::{Claims, Signer},
        },
        state::Spent,
    },
    model::{
        Error, ErrorKind, Result,
        keys::{self, CHALLENGE_PREFIX},
        names::{ids, scope::Scope},
        pb::{self, Code},
        time::Millis,
    },
    storage::ledger::Acknowledge,
};

const MAX_DECLARED_TOOLS: usize = 5000;
const CHALLENGE_LIFETIME: Duration = Duration::from_secs(60);

fn call<'a>(caller: &'a Caller, snapshot: &'a Snapshot, request: &'a pb::HandshakeRequest) -> Result<Call<'a>> {
    if request.agent.is_empty() && request.passport.is_empty() {
        return Err(Error::invalid("agent", "is required"));
    }
    if request.declared_tools.len() > MAX_DECLARED_TOOLS {
        return Err(Error::invalid("declared_tools", format!("has more than the limit of {MAX_DECLARED_TOOLS}")));
    }
    Ok(Call {
        agent: &request.agent,
        session_id: &request.session_id,
        delegation_id: &request.delegation_id,
        passport: &request.passport,
        only_agents: &caller.current(snapshot, now())?.agents,
        ..Call::default()
    })
}

fn subject<'s>(snapshot: &'s Snapshot, call: &Call<'_>) -> Checked<'s, Subject<'s>> {
    let now = now();
    Subject::in_good_standing(snapshot, identify(snapshot, call, now)?, call, now)
}

fn signer(snapshot: &Snapshot) -> Result<&Signer> {
    snapshot.signers.current().ok_or_else(|| Error::unavailable("there is no signing key yet; retry"))
}

fn mac(signer: &Signer, agent: &Agent, body: &str) -> blake3::Hash {
    let key = blake3::derive_key("remit challenge v1", signer.key.as_bytes());
    blake3::keyed_hash(&key, format!("{}/{}/{body}", agent.id, agent.passport_epoch).as_bytes())
}

fn public_key(snapshot: &Snapshot, agent: &Agent) -> Result<ed25519_dalek::VerifyingKey> {
    let stored =
        snapshot.get::<pb::Agent>(&agent.name).and_then(|agent| keys::parse_public_key(&agent.public_key).ok());
    stored
        .ok_or_else(|| Error::new(ErrorKind::Precondition, "agent", "has no public_key, so it cannot earn a passport"))
}

impl Control {
    pub fn challenge(&self, caller: &Caller, request: pb::ChallengeRequest) -> Result<pb::ChallengeResponse> {
        let snapshot = self.read(caller, Scope::Decide)?;
        let request = pb::HandshakeRequest { agent: request.agent, ..Default::default() };
        let agent =
            subject(&snapshot, &Call { proven: true, ..call(caller, &snapshot, &request)? }).map_err(refusal)?.agent;
        public_key(&snapshot, agent)?;
        // The ULID is the nonce, and its time is the expiry.
        let expires = now() + CHALLENGE_LIFETIME;
        let body = ids::generate(CHALLENGE_PREFIX, expires);
        let challenge = format!("{body}.{}", mac(signer(&snapshot)?, agent, &body));
        Ok(pb::ChallengeResponse { challenge, expires_at: Some(expires.into()) })
    }

    pub async fn handshake(&self, caller: &Caller, request: &pb::HandshakeRequest) -> Result<pb::HandshakeResponse> {
        let snapshot = self.read(caller, Scope::Decide)?;
        let proven = !(request.challenge.is_empty() && request.signature.is_empty());
        let subject = subject(&snapshot, &Call { proven, ..call(caller, &snapshot, request)? }).map_err(refusal)?;
        let mut view = view(&subject, &request.declared_tools);
        if proven {
            self.spend_challenge(&snapshot, subject.agent, request).await?;
            let issued = now();
            let expires = Millis((issued + snapshot.settings.passport_lifetime).0 / 1000 * 1000);
            view.passport =
                signer(&snapshot)?.issue(&Claims::new(subject.agent, view.capabilities.clone(), issued, expires));
            view.passport_expires_at = Some(expires.into());
        }
        Ok(view)
    }

    async fn spend_challenge(&self, snapshot: &Snapshot, agent: &Agent, request: &pb::HandshakeRequest) -> Result<()> {
        let invalid = |place, fault| Error::new(ErrorKind::Denied, place, format!("IDENTITY_INVALID: {fault}"));
        let (body, given) = request.challenge.rsplit_once('.').unwrap_or_default();
        // `Hash` compares in constant time.
        let is_ours =
            |given: blake3::Hash| snapshot.signers.live(now()).any(|signer| mac(signer, agent, body) == given);
        let expires = ids::time_of(CHALLENGE_PREFIX, body).filter(|_| given.parse().is_ok_and(is_ours));
        let expires =
            expires.ok_or_else(|| invalid("challenge", "it was not issued to this agent; ask for a new one"))?;
        if !keys::has_signed(&public_key(snapshot, agent)?, &request.challenge, &request.signature) {
            return Err(invalid("signature", "it is not the agent's signature of the challenge, in base64"));
        }
        let key = ids::Name::from(body);
        let spent = self.ledger.transact(move |state| {
            // The expiry is checked here, where no sweep can come between it and the lookup.
            let is_fresh = expires > now() && state.challenges.get(&key).is_none();
            is_fresh.then(|| state.challenges.put(key, Spent { expires: expires.0 }));
            (is_fresh, if is_fresh { Acknowledge::WhenDurable } else { Acknowledge::AtOnce })
        });
        spent.await?.then_some(()).ok_or_else(|| invalid("challenge", "it has expired or been used; ask for a new one"))
    }
}

/// The view for a watcher. Once a watch is open, a refusal is a view with nothing in it, since the agent may be
/// resumed.
pub(crate) fn watched_view(
    snapshot: &Snapshot,
    caller: &Caller,
    request: &pb::HandshakeRequest,
    look: Look,
) -> Result<pb::HandshakeResponse> {
    match (subject(snapshot, &call(caller, snapshot, request)?), look) {
        (Ok(subject), _) => Ok(view(&subject, &request.declared_tools)),
        (Err(answer), Look::First) => Err(refusal(answer)),
        (Err(answer), Look::Later) => {
            let (code, reason) = (answer.code.into(), answer.reason);
            let refused = |key: &String| pb::UnauthorizedTool { key: key.clone(), code, reason: reason.to_string() };
            let unauthorized_tools = request.declared_tools.iter().map(refused).collect();
            let revision = snapshot.revision;
            Ok(pb::HandshakeResponse { refusal: code, unauthorized_tools, revision, ..Default::default() })
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Look {
    First,
    Later,
}

/// A stage's refusal as the error of an operation that is not a decision.
fn refusal(answer: Answer<'_>) -> Error {
    let (kind, place) = match answer.code {
        Code::AgentUnknown => (ErrorKind::NotFound, "agent"),
        Code::SessionInvalid => (ErrorKind::Denied, "session_id"),
        _ => (ErrorKind::Denied, "agent"),
    };
    Error::new(kind, place, format!("{}: {}", answer.code.as_str_name(), answer.reason))
}
