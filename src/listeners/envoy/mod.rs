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

use std::{convert::Infallible, sync::Arc};

use futures_util::future::BoxFuture;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tonic::Status;
use tower::{Service, service_fn};

use self::{
    check::Check,
    mcp::SessionOwners,
    received::{MAX_HEADERS, Received},
};
use crate::{
    control::Caller,
    transport::{
        Boxed, Request, Response, Shared, auth,
        connection::Handler,
        frames::{self, Messages},
        guarded,
    },
};

const CHECK: &str = "/envoy.service.auth.v3.Authorization/Check";

struct Hook {
    shared: Arc<Shared>,
    sessions: SessionOwners,
}

#[derive(Clone)]
pub struct Mesh {
    service: Boxed,
    /// The certificate names that admit a proxy with no API key.
    peers: Arc<[String]>,
    /// Set when whoever is on this connection needs no API key.
    admitted: Option<Caller>,
}

impl Mesh {
    pub fn new(shared: &Arc<Shared>, peers: Vec<String>, trust_network: bool) -> Self {
        let hook = Arc::new(Hook { shared: shared.clone(), sessions: SessionOwners::default() });
        let service = service_fn(move |request| serve(hook.clone(), request));
        let service =
            guarded(service, shared.limits.max_in_flight, shared.limits.decide_timeout, respond::fault_response);
        Self { service, peers: peers.into(), admitted: trust_network.then(Caller::mesh) }
    }
}

impl Handler for Mesh {
    fn handle(&self, mut request: Request) -> BoxFuture<'static, Result<Response, Infallible>> {
        self.admitted.clone().map(|caller| request.extensions_mut().insert(caller));
        self.service.clone().call(request)
    }

    /// A mesh's CA signs agents' certificates too, so having one is not enough.
    fn for_peer(&self, certificate: &CertificateDer<'_>) -> Option<Arc<dyn Handler>> {
        let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
        let mut names = certificate.valid_uri_names().chain(certificate.valid_dns_names());
        let is_proxy = names.any(|name| self.peers.iter().any(|peer| peer == name));
        is_proxy.then(|| Arc::new(Self { admitted: Some(Caller::mesh()), ..self.clone() }) as _)
    }
}

async fn serve(hook: Arc<Hook>, mut request: Request) -> Result<Response, Infallible> {
    if request.uri().path() != CHECK {
        return Ok(Status::unimplemented("this listener serves only Envoy's Authorization/Check").into_http());
    }
    let served = async {
        let admitted = request.extensions_mut().remove::<Caller>();
        let caller = admitted.map_or_else(|| auth::authenticate(&hook.shared.control, request.headers()), Ok)?;
        let mut messages = Messages::new(request.into_body(), hook.shared.limits.max_request_bytes);
        let received = Received::decode(messages.only().await?).ok_or_else(|| {
            Status::internal(format!("cannot decode the message as a CheckRequest with at most {MAX_HEADERS} headers"))
        })?;
        let (control, sessions) = (&hook.shared.control, &hook.sessions);
        let snapshot = &control.snapshot_to_decide_in().await;
        Ok(frames::single(Check { control, snapshot, sessions, caller: &caller, received: &received }.run().await?))
    };
    Ok(served.await.unwrap_or_else(respond::fault_response))
}
