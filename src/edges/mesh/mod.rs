//! Envoy's `ext_authz`, on a listener of its own.
//!
//! Every outcome is a `CheckResponse` with an explicit status, faults included: Envoy allows a request when the
//! status is unset, and with `failure_mode_allow`, after any gRPC error.

mod check;
pub mod envoy;
mod plain;
mod received;
mod respond;

use std::{convert::Infallible, sync::Arc};

use futures_util::future::BoxFuture;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tonic::{Status, server::Grpc};
use tonic_prost::ProstCodec;
use tower::{Service, service_fn};

use self::{check::Hook, envoy::CheckRequest};
use super::{
    grpc::{Boxed, Request, Response, Shared, auth, guarded},
    server::connection::Handler,
};
use crate::control::Caller;

const CHECK: &str = "/envoy.service.auth.v3.Authorization/Check";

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
        let hook = Arc::new(Hook::new(shared.clone()));
        let service = service_fn(move |request| serve(hook.clone(), request));
        let service =
            guarded(service, shared.limits.max_in_flight, shared.limits.decide_timeout, respond::fault_response);
        Self { service, peers: peers.into(), admitted: trust_network.then(Caller::mesh) }
    }
}

impl Handler for Mesh {
    fn handle(&self, mut request: Request) -> BoxFuture<'static, Result<Response, Infallible>> {
        request.extensions_mut().insert(self.admitted.clone());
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
    let admitted = request.extensions_mut().remove::<Option<Caller>>().flatten();
    let caller = match admitted.map_or_else(|| auth::authenticate(&hook.shared.control, request.headers()), Ok) {
        Ok(caller) => caller,
        Err(error) => return Ok(respond::fault_response(error.into())),
    };
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(hook.shared.limits.max_request_bytes);
    let check = service_fn(|request: tonic::Request<CheckRequest>| {
        let (hook, caller) = (&hook, &caller);
        async move { Ok(tonic::Response::new(hook.check(caller, request.into_inner()).await?)) }
    });
    let mut response = grpc.unary(check, request).await;
    Ok(response.extensions_mut().remove::<Status>().map_or(response, respond::fault_response))
}
