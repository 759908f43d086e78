//! `HandshakeService`.

use std::sync::Arc;

use tonic::{Request, Response, Status};

use super::{Shared, auth};
use crate::model::pb::{self, handshake_service_server::HandshakeService};

pub struct Handshake(pub Arc<Shared>);

#[tonic::async_trait]
impl HandshakeService for Handshake {
    async fn handshake(
        &self,
        request: Request<pb::HandshakeRequest>,
    ) -> Result<Response<pb::HandshakeResponse>, Status> {
        let (caller, request) = auth::split(request)?;
        Ok(Response::new(self.0.control.handshake(&caller, &request)?))
    }
}
