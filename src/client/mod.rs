//! A client for Remit's gRPC API. To enforce decisions, use a [`Decider`].

mod backoff;
mod decider;
mod identity;
mod options;
mod stream;

use ed25519_dalek::SigningKey;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};

pub use self::{
    decider::{Decider, Options, fail_closed},
    identity::Identity,
    options::Tls,
};
use crate::model::{
    Error, Result, keys,
    pb::{
        self, admin_service_client::AdminServiceClient, decide_service_client::DecideServiceClient,
        handshake_service_client::HandshakeServiceClient,
    },
};

/// A channel that sends the API key with every call.
pub type Authorized = InterceptedService<Channel, Bearer>;

/// Adds the API key to a request.
#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// One connection to a server, made when first needed and again after it breaks. Clones share it.
#[derive(Clone)]
pub struct Client {
    channel: Authorized,
}

impl Client {
    /// `address` is `host:port` or `unix:PATH`. Beyond loopback the key travels only over TLS, unless the
    /// address starts with `http://`. Call this inside a tokio runtime.
    pub fn new(address: &str, api_key: &str) -> Result<Self> {
        Self::with_tls(address, api_key, Tls::default())
    }

    /// [`Self::new`], with certificates of your own.
    pub fn with_tls(address: &str, api_key: &str, tls: Tls) -> Result<Self> {
        let mut bearer: AsciiMetadataValue = format!("Bearer {}", api_key.trim())
            .parse()
            .map_err(|_| Error::invalid("API key", "holds characters that no key has"))?;
        bearer.set_sensitive(true);
        let channel = options::endpoint(address, tls)?.connect_lazy();
        Ok(Self { channel: InterceptedService::new(channel, Bearer(bearer)) })
    }

    /// The connection, for a generated client.
    pub fn channel(&self) -> Authorized {
        self.channel.clone()
    }

    /// A client of `AdminService`.
    pub fn admin(&self) -> AdminServiceClient<Authorized> {
        AdminServiceClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    /// A client of `DecideService`.
    pub fn decisions(&self) -> DecideServiceClient<Authorized> {
        DecideServiceClient::new(self.channel())
    }

    /// A client of `HandshakeService`.
    pub fn handshakes(&self) -> HandshakeServiceClient<Authorized> {
        HandshakeServiceClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    /// A handshake. With the agent's key it signs a challenge, and the reply holds a passport.
    pub async fn handshake(
        &self,
        mut request: pb::HandshakeRequest,
        key: Option<&SigningKey>,
    ) -> Result<pb::HandshakeResponse, Status> {
        if let Some(key) = key {
            let asked = self.handshakes().challenge(pb::ChallengeRequest { agent: request.agent.clone() }).await?;
            request.challenge = asked.into_inner().challenge;
            request.signature = keys::sign_challenge(key, &request.challenge)
                .ok_or_else(|| Status::unavailable("the server sent something other than a challenge to sign"))?;
        }
        Ok(self.handshakes().handshake(request).await?.into_inner())
    }
}
