//! A client for Remit's gRPC API.

use std::time::Duration;

use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

use crate::model::{
    Error, Result,
    pb::{
        admin_service_client::AdminServiceClient, decide_service_client::DecideServiceClient,
        handshake_service_client::HandshakeServiceClient,
    },
    text::quoted,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A channel that sends the API key with every call.
pub type Authorized = InterceptedService<Channel, Bearer>;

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
    /// `address` is `host:port`. Call this inside a tokio runtime.
    pub fn new(address: &str, api_key: &str) -> Result<Self> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .map_err(|_| Error::invalid("address", format!("must be host:port, not {}", quoted(address))))?;
        let mut bearer: AsciiMetadataValue = format!("Bearer {}", api_key.trim())
            .parse()
            .map_err(|_| Error::invalid("API key", "holds characters that no key has"))?;
        bearer.set_sensitive(true);
        let channel = endpoint.connect_timeout(CONNECT_TIMEOUT).connect_lazy();
        Ok(Self { channel: InterceptedService::new(channel, Bearer(bearer)) })
    }

    pub fn channel(&self) -> Authorized {
        self.channel.clone()
    }

    pub fn admin(&self) -> AdminServiceClient<Authorized> {
        AdminServiceClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    pub fn decisions(&self) -> DecideServiceClient<Authorized> {
        DecideServiceClient::new(self.channel())
    }

    pub fn handshakes(&self) -> HandshakeServiceClient<Authorized> {
        HandshakeServiceClient::new(self.channel())
    }
}
