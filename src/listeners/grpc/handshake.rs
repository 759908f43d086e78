//! `HandshakeService`.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tonic::{Request, Response, Status};

use super::streams::Stream;
use crate::{
    control::decide::watch::Watch,
    model::{
        names::scope::{Scope, Scopes},
        pb::{self, handshake_service_server::HandshakeService},
    },
    transport::{ServerState, auth},
};

fn with_scopes<T>(reply: T, scopes: Scopes) -> Response<T> {
    let names: Vec<_> = Scope::all().filter(|scope| scopes.has(*scope)).map(Scope::name).collect();
    let mut response = Response::new(reply);
    if let Ok(names) = names.join(",").parse() {
        response.metadata_mut().insert(auth::SCOPES_HEADER, names);
    }
    response
}

pub(crate) struct Handshake(pub Arc<ServerState>);

#[tonic::async_trait]
impl HandshakeService for Handshake {
    type WatchStream = Stream<pb::HandshakeResponse>;

    async fn handshake(
        &self,
        request: Request<pb::HandshakeRequest>,
    ) -> Result<Response<pb::HandshakeResponse>, Status> {
        let (caller, request) = auth::split(request)?;
        Ok(with_scopes(self.0.control.handshake(&caller, &request).await?, caller.key.scopes))
    }

    async fn challenge(
        &self,
        request: Request<pb::ChallengeRequest>,
    ) -> Result<Response<pb::ChallengeResponse>, Status> {
        let (caller, request) = auth::split(request)?;
        Ok(Response::new(self.0.control.challenge(&caller, request)?))
    }

    async fn watch(&self, request: Request<pb::HandshakeRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let (caller, request) = auth::split(request)?;
        let (state, scopes) = (self.0.clone(), caller.key.scopes);
        let (watch, first) = Watch::open(&state.control, state.watchers.subscribe(), caller, request)?;
        let later = stream::try_unfold((state, watch), |(state, mut watch)| async move {
            let view = watch.next(&state.control).await?;
            Ok(Some((view, (state, watch))))
        });
        Ok(with_scopes(stream::iter([Ok(first)]).chain(later).boxed(), scopes))
    }
}
