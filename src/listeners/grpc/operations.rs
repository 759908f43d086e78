//! Every method of the API but the two that decide. gRPC and REST both end here, on the admin runtime.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use tonic::{Status, body::Body};
use tower::ServiceExt;

use super::{admin::Admin, decide, handshake::Handshake, methods::Method};
use crate::{
    model::{
        names::scope::Scope,
        pb::{admin_service_server::AdminServiceServer, handshake_service_server::HandshakeServiceServer},
    },
    transport::{
        Request, Response, ServerState,
        admin_runtime::Effect,
        admission::{Access, ENCODED_COPIES, Ticket, budget::Hold, weight},
        frames::{ENCODING_HEADER, HEADER_BYTES, Messages},
    },
};

pub(crate) fn effect(method: &Method, ticket: &Ticket) -> Effect {
    let name = method.descriptor.name();
    if name == "AwaitApproval" {
        return Effect::Waits;
    }
    let (Access::AnyOf(scopes), Ok(caller)) = (method.access, ticket.caller()) else { return Effect::Reads };
    // With these scopes alone, even `Apply` changes nothing.
    let only_reads = |scope| matches!(scope, Scope::AdminRead | Scope::AuditRead | Scope::Decide);
    let may_write = scopes.iter().any(|&scope| caller.key.scopes.has(scope) && !only_reads(scope));
    let is_query = ["Get", "List", "Watch"].iter().any(|verb| name.starts_with(verb));
    if may_write && !is_query { Effect::Writes } else { Effect::Reads }
}

/// Reads a gRPC request, and answers it.
pub(crate) async fn serve(
    state: Arc<ServerState>,
    method: &Method,
    ticket: Ticket,
    request: Request,
) -> Result<Response, Status> {
    let (mut head, body) = request.into_parts();
    let (frame, hold) = Messages::new(&head.headers, body, &ticket).into_only_frame().await?;
    head.headers.remove(ENCODING_HEADER);
    call(state, method, &ticket, http::Request::from_parts(head, frame), hold).await
}

/// Answers a request whose body is one message in its frame. `hold` counts it for as long as it is in use.
pub(crate) async fn call(
    state: Arc<ServerState>,
    method: &Method,
    ticket: &Ticket,
    request: http::Request<Bytes>,
    mut hold: Hold,
) -> Result<Response, Status> {
    let message = request.body().get(HEADER_BYTES..).unwrap_or_default();
    let decoded = weight::of_protobuf(&method.descriptor.input(), message, ticket.max_weight);
    ticket.make_room(&mut hold, ENCODED_COPIES * message.len() + decoded)?;
    ticket.deadline.check()?;
    ticket.account.check_not_overdrawn()?;

    let mut request = request.map(|frame| Body::new(Full::new(frame)));
    request.extensions_mut().insert(ticket.caller()?.clone());
    let _span = state.traces.as_ref().and_then(|traces| traces.call(&request));
    let Ok(response) = match (method.descriptor.parent_service().name(), method.descriptor.name()) {
        ("AdminService", _) => {
            AdminServiceServer::new(Admin(state)).max_decoding_message_size(usize::MAX).oneshot(request).await
        }
        ("HandshakeService", _) => {
            HandshakeServiceServer::new(Handshake(state)).max_decoding_message_size(usize::MAX).oneshot(request).await
        }
        ("DecideService", "AwaitApproval") => Ok(decide::await_approval(&state, request).await),
        _ => return Err(no_such_method()),
    };
    if !method.descriptor.is_server_streaming() {
        return Ok(response);
    }
    // A stream keeps its request until it ends.
    Ok(response.map(|body| hold.keep_with(body)))
}

pub(crate) fn no_such_method() -> Status {
    Status::unimplemented("no such method")
}
