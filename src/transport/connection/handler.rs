//! What a connection hands its requests to.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::request::Parts;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tonic::{Status, body::Body};

use crate::transport::{
    Response, ServerState,
    admission::{Place, Terms, Ticket, seats::Seat},
};

/// A request that has passed admission.
pub(crate) struct Admitted {
    pub head: Parts,
    pub body: Body,
    pub ticket: Ticket,
}

/// It does nothing until it is polled, so a call that has been cancelled by then has no effect.
pub(crate) type Serving = BoxFuture<'static, Result<Response, Status>>;

/// A listener.
pub(crate) trait Handler: Send + Sync + 'static {
    fn terms(&self, head: &Parts) -> Terms<'_>;

    fn serve(self: Arc<Self>, call: Admitted) -> Serving;

    /// Another handler for a client with this verified certificate, if it makes a difference.
    fn for_peer(&self, _certificate: &CertificateDer<'_>) -> Option<Arc<dyn Handler>> {
        None
    }
}

/// What the requests of one connection pass through.
pub(crate) struct Entrance {
    pub state: Arc<ServerState>,
    pub handler: Arc<dyn Handler>,
    pub seat: Arc<Seat>,
}

pub(crate) enum Entry {
    Admitted(Ticket, Place),
    Refused(Response),
}

impl Entrance {
    #[inline]
    pub(crate) fn admit(&self, head: &Parts) -> Entry {
        let terms = self.handler.terms(head);
        match self.state.admission.admit(&self.state.control, &self.seat, &head.headers, &terms) {
            Ok((ticket, place)) => Entry::Admitted(ticket, place),
            Err(status) => Entry::Refused((terms.refusal)(status)),
        }
    }
}
