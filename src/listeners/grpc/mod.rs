//! The gRPC listener: it sends each call to the service that its path names.

pub(crate) mod admin;
pub(crate) mod decide;
pub(crate) mod handshake;
pub(crate) mod methods;
pub(crate) mod operations;
mod reflection;
pub(crate) mod streams;

use std::sync::Arc;

use futures_util::FutureExt;
use http::request::Parts;
use tonic::Status;

use self::{methods::Method, reflection::Reflection};
use super::health::{self, Health};
use crate::{
    model::{Result, names::scope::Scope},
    transport::{
        Request, ServerState,
        admin_runtime::{self, Effect},
        admission::{Access, Terms, Work},
        connection::{Admitted, Handler, Serving},
    },
};

enum Route {
    Decide,
    DecideStream,
    Operation(&'static Method),
    Health,
    Reflection,
    Unknown,
}

impl Route {
    #[inline]
    fn of(head: &Parts) -> Self {
        match head.uri.path() {
            decide::UNARY => Self::Decide,
            decide::STREAM => Self::DecideStream,
            path if path.starts_with(health::SERVICE) => Self::Health,
            path if path.starts_with(reflection::SERVICES) => Self::Reflection,
            path => methods::at(path).map_or(Self::Unknown, Self::Operation),
        }
    }
}

pub(crate) struct Router {
    state: Arc<ServerState>,
    health: Health,
    reflection: Reflection,
}

impl Router {
    pub(crate) fn new(state: Arc<ServerState>, health: Health) -> Result<Self> {
        Ok(Self { state, health, reflection: Reflection::new()? })
    }
}

impl Handler for Router {
    fn terms(&self, head: &Parts) -> Terms<'_> {
        let (access, work) = match Route::of(head) {
            Route::Decide => (Access::AnyOf(&[Scope::Decide]), Work::Decision),
            Route::DecideStream => (Access::AnyOf(&[Scope::Decide]), Work::DecisionStream),
            Route::Operation(method) => (method.access, method.work),
            Route::Health | Route::Unknown => (Access::Anyone, Work::Probe),
            Route::Reflection => (Access::Anyone, Work::Reflection),
        };
        Terms { access, work, refusal: Status::into_http }
    }

    fn serve(self: Arc<Self>, call: Admitted) -> Serving {
        match Route::of(&call.head) {
            Route::Decide => async move { decide::unary(&self.state, call).await }.boxed(),
            Route::DecideStream => async move { decide::stream(self.state.clone(), call) }.boxed(),
            Route::Operation(method) => {
                let (state, Admitted { head, body, ticket }) = (self.state.clone(), call);
                let (account, effect) = (ticket.account.clone(), operations::effect(method, &ticket));
                let serving = operations::serve(state.clone(), method, ticket, Request::from_parts(head, body));
                admin_runtime::run(state, account, effect, serving.boxed()).boxed()
            }
            Route::Health => self.health.serve(call),
            Route::Reflection => {
                let (state, account) = (self.state.clone(), call.ticket.account.clone());
                let serving = async move { Ok(self.reflection.serve(call).await) };
                admin_runtime::run(state, account, Effect::Waits, serving.boxed()).boxed()
            }
            Route::Unknown => async { Err(operations::no_such_method()) }.boxed(),
        }
    }
}
