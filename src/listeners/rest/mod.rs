//! The HTTP listener. A REST request becomes a call of a gRPC method in this process, so it has no logic
//! of its own. Only `POST /v1/decide` goes straight to the decider, for speed and to keep its arguments exact.

mod body;
mod forward;
pub(crate) mod openapi;
mod respond;
pub(crate) mod routes;

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Method, StatusCode, header, request::Parts};
use serde_json::json;
use tonic::Status;

use self::{
    body::Unread,
    respond::JSON_TYPE,
    routes::{ROUTES, Route},
};
use super::{grpc::operations, health, metrics};
use crate::{
    formats::json::request,
    model::{Error, ErrorKind, Result, names::scope::Scope, text::quoted},
    transport::{
        Response, ServerState, admin_runtime,
        admission::{Access, Terms, Work},
        connection::{Admitted, Handler, Serving},
        traces::TRACEPARENT,
    },
};

const USUAL_REPLY_BYTES: usize = 256;
const METRICS_READERS: &[Scope] = &[Scope::MetricsRead, Scope::AdminRead, Scope::AuditRead];

static DESCRIPTION: LazyLock<Bytes> = LazyLock::new(|| openapi::describe().to_string().into());

enum Target {
    Decide,
    Health,
    Readiness,
    Jwks,
    Description,
    Metrics,
    Operation(&'static Route),
    Unknown,
}

impl Target {
    #[inline]
    fn of(head: &Parts) -> Self {
        match (&head.method, head.uri.path()) {
            (&Method::POST, "/v1/decide") => Self::Decide,
            (&Method::GET, "/healthz") => Self::Health,
            (&Method::GET, "/readyz") => Self::Readiness,
            (&Method::GET, "/.well-known/jwks.json") => Self::Jwks,
            (&Method::GET, "/openapi.json") => Self::Description,
            (&Method::GET, "/metrics") => Self::Metrics,
            (verb, path) => {
                let route = ROUTES.iter().find(|route| route.verb == verb.as_str() && route.matches(path));
                route.map_or(Self::Unknown, Self::Operation)
            }
        }
    }
}

pub(crate) struct Rest {
    state: Arc<ServerState>,
}

impl Rest {
    pub(crate) fn new(state: Arc<ServerState>) -> Self {
        // Now, so that no deciding thread has to.
        LazyLock::force(&ROUTES);
        Self { state }
    }
}

impl Handler for Rest {
    fn terms(&self, head: &Parts) -> Terms<'_> {
        let (access, work) = match Target::of(head) {
            Target::Decide => (Access::AnyOf(&[Scope::Decide]), Work::Decision),
            // These hold nothing secret, and their readers can send no key.
            Target::Health | Target::Readiness | Target::Jwks | Target::Description => (Access::Anyone, Work::Probe),
            Target::Metrics => (Access::AnyOf(METRICS_READERS), Work::Operation),
            Target::Operation(route) => (route.terms.access, route.terms.work),
            Target::Unknown => (Access::AnyKey, Work::Operation),
        };
        Terms { access, work, refusal: respond::refusal }
    }

    fn serve(self: Arc<Self>, call: Admitted) -> Serving {
        match Target::of(&call.head) {
            Target::Decide => async move { decide(&self.state, call).await }.boxed(),
            Target::Health => when_polled(|| Ok(respond::json(StatusCode::OK, &json!({"status": "ok"})))),
            Target::Readiness => when_polled(move || readiness(&self.state)),
            Target::Jwks => when_polled(move || Ok(respond::json(StatusCode::OK, &self.state.control.jwks()))),
            Target::Metrics => when_polled(move || metrics(&self.state)),
            Target::Unknown => when_polled(move || no_route(&call.head)),
            Target::Description => {
                let (state, account) = (self.state.clone(), call.ticket.account.clone());
                let serving = async { Ok(respond::whole(StatusCode::OK, JSON_TYPE, DESCRIPTION.clone())) };
                admin_runtime::run(state, account, admin_runtime::Effect::Waits, serving.boxed()).boxed()
            }
            Target::Operation(route) => {
                let (state, account) = (self.state.clone(), call.ticket.account.clone());
                let effect = operations::effect(route.terms, &call.ticket);
                let serving = forward::forward(state.clone(), route, call)
                    .map(|response| Ok(response.unwrap_or_else(|error| respond::failure(route.relocate(error)))));
                admin_runtime::run(state, account, effect, serving.boxed()).boxed()
            }
        }
    }
}

fn when_polled(answer: impl FnOnce() -> Result<Response> + Send + 'static) -> Serving {
    async move { Ok(answer().unwrap_or_else(respond::failure)) }.boxed()
}

async fn decide(state: &ServerState, Admitted { head, body, ticket }: Admitted) -> Result<Response, Status> {
    let body = body::read(&head.headers, body, &ticket).await;
    let request = match &body {
        Ok(body) => request::Request::parse(body.bytes()),
        Err(Unread::Refused(status)) => return Err(status.clone()),
        // It still gets a BLOCK and a record in the log.
        Err(fault @ (Unread::TooLarge(_) | Unread::CutShort)) => request::Request::refused(&format!("body: {fault}")),
    };
    let call = request.call().traced(head.headers.get(TRACEPARENT).and_then(|value| value.to_str().ok()));
    let mut reply = Vec::with_capacity(USUAL_REPLY_BYTES);
    state.control.decide_one(ticket.caller()?, call, |it| request::write_reply(it, &mut reply)).await?;
    Ok(respond::whole(StatusCode::OK, JSON_TYPE, reply.into()))
}

fn readiness(state: &ServerState) -> Result<Response> {
    match health::why_unready(state) {
        Some(why) => Err(Error::unavailable(why)),
        None => Ok(respond::json(StatusCode::OK, &json!({"status": "ready"}))),
    }
}

fn metrics(state: &Arc<ServerState>) -> Result<Response> {
    Ok(respond::whole(StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(state)?.into()))
}

fn no_route(head: &Parts) -> Result<Response> {
    let at_path = ROUTES.iter().filter(|route| route.matches(head.uri.path()));
    let allowed = at_path.map(|route| route.verb.as_str()).collect::<Vec<_>>().join(", ");
    if allowed.is_empty() {
        let message = format!("there is no route {}; see /openapi.json", quoted(head.uri.path()));
        return Err(Error::new(ErrorKind::NotFound, "", message));
    }
    let mut response = respond::error(StatusCode::METHOD_NOT_ALLOWED, &format!("this route takes {allowed}"));
    response.headers_mut().extend(allowed.try_into().map(|allowed| (header::ALLOW, allowed)));
    Ok(response)
}
