//! Envoy's `ext_authz`, on a listener of its own.
//!
//! Every outcome is a `CheckResponse` with an explicit status, faults included: Envoy allows a request when the
//! status is unset, and with `failure_mode_allow`, after any gRPC error.

mod check;
mod fields;
mod mcp;
pub mod pb;
mod plain;
mod received;
mod respond;

use std::sync::Arc;

use futures_util::FutureExt;
use http::request::Parts;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tonic::Status;

use self::{
    check::Check,
    mcp::SessionOwners,
    received::{MAX_HEADERS, Received},
};
use super::health::{self, Health};
use crate::{
    control::Caller,
    model::names::scope::Scope,
    transport::{
        Response, ServerState,
        admission::{Access, Terms, Work},
        connection::{Admitted, Handler, Serving},
        frames::{self, Messages},
    },
};

const CHECK: &str = "/envoy.service.auth.v3.Authorization/Check";

#[derive(Clone)]
pub(crate) struct Mesh {
    state: Arc<ServerState>,
    health: Health,
    sessions: Arc<SessionOwners>,
    /// The certificate names that admit a proxy with no API key.
    peers: Arc<[String]>,
    /// Set when whoever is on this connection needs no API key.
    admitted: Option<Caller>,
}

impl Mesh {
    pub(crate) fn new(state: Arc<ServerState>, health: Health, peers: Vec<String>, trust_network: bool) -> Self {
        Self {
            state,
            health,
            sessions: Arc::default(),
            peers: peers.into(),
            admitted: trust_network.then(Caller::mesh),
        }
    }

    async fn check(self: Arc<Self>, Admitted { head, body, ticket }: Admitted) -> Result<Response, Status> {
        let mut messages = Messages::new(&head.headers, body, &ticket);
        let received = Received::decode(messages.only().await?).ok_or_else(|| {
            Status::internal(format!("cannot decode the message as a CheckRequest with at most {MAX_HEADERS} headers"))
        })?;
        let control = &self.state.control;
        let snapshot = &control.snapshot_to_decide_in().await;
        ticket.deadline.check()?;
        let check =
            Check { control, snapshot, sessions: &self.sessions, caller: ticket.caller()?, received: &received };
        Ok(frames::single(frames::counted(&ticket.account, check.run().await?)))
    }
}

impl Handler for Mesh {
    fn terms(&self, head: &Parts) -> Terms<'_> {
        if head.uri.path() != CHECK {
            return Terms { access: Access::Anyone, work: Work::Probe, refusal: Status::into_http };
        }
        let access = self.admitted.as_ref().map_or(Access::AnyOf(&[Scope::Decide]), Access::Granted);
        Terms { access, work: Work::Decision, refusal: respond::fault_response }
    }

    fn serve(self: Arc<Self>, call: Admitted) -> Serving {
        match call.head.uri.path() {
            CHECK => self.check(call).boxed(),
            path if path.starts_with(health::SERVICE) => self.health.serve(call),
            _ => async {
                Err(Status::unimplemented("this listener serves only Envoy's Authorization/Check, and health"))
            }
            .boxed(),
        }
    }

    /// A mesh's CA signs agents' certificates too, so having one is not enough.
    fn for_peer(&self, certificate: &CertificateDer<'_>) -> Option<Arc<dyn Handler>> {
        let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
        let mut names = certificate.valid_uri_names().chain(certificate.valid_dns_names());
        let is_proxy = names.any(|name| self.peers.iter().any(|peer| peer == name));
        is_proxy.then(|| Arc::new(Self { admitted: Some(Caller::mesh()), ..self.clone() }) as _)
    }
}
