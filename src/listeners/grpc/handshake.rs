//! `HandshakeService`.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tonic::{Request, Response, Status};

use super::streams::Stream;
use crate::{
    model::{
        names::scope::{Scope, Scopes},
        pb::{self, handshake_service_server::HandshakeService},
    },
    transport::{Shared, auth},
};

/// A view also changes with no write, when a session, delegation or key expires.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A burst of writes costs each watcher one look, not one for each write.
const REST_BETWEEN_LOOKS: Duration = Duration::from_millis(50);

fn with_scopes<T>(reply: T, scopes: Scopes) -> Response<T> {
    let names: Vec<_> = Scope::all().filter(|scope| scopes.has(*scope)).map(Scope::name).collect();
    let mut response = Response::new(reply);
    if let Ok(names) = names.join(",").parse() {
        response.metadata_mut().insert(auth::SCOPES_HEADER, names);
    }
    response
}

pub struct Handshake(pub Arc<Shared>);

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
        let head = self.0.control.registry.head();
        let first = self.0.control.watched_view(&caller, &request, false)?;
        let scopes = caller.key.scopes;
        let watch = (self.0.clone(), caller, request, head);
        let later = stream::try_unfold((watch, first.clone()), |(mut watch, mut last)| async move {
            loop {
                let (shared, caller, request, head) = &mut watch;
                let _ = tokio::time::timeout(LOOK_EVERY, head.changed()).await;
                let view = shared.control.watched_view(caller, request, true)?;
                last.revision = view.revision;
                if view != last {
                    return Ok(Some((view.clone(), (watch, view))));
                }
                tokio::time::sleep(REST_BETWEEN_LOOKS).await;
            }
        });
        Ok(with_scopes(stream::iter([Ok(first)]).chain(later).boxed(), scopes))
    }
}
