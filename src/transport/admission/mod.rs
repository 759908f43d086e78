//! The one way in, for gRPC, REST and Envoy.
//!
//! On its headers alone, a request is authenticated, checked for its scope, counted and charged to the [`budget`].
//! Only then does it get a [`Ticket`], without which a listener cannot read its body.

pub(crate) mod budget;
pub(crate) mod deadline;
pub(crate) mod seats;
mod terms;
pub(crate) mod weight;

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::{Either, select};
use http::HeaderMap;
use tonic::Status;

pub(crate) use self::terms::{Access, Terms, Work};
use self::{
    budget::{Account, Budget, Hold, Oversize},
    deadline::Deadline,
    seats::{Seat, Seats},
};
use super::{Response, auth};
use crate::{
    control::{Caller, Control, require_any},
    model::{Error, Result, names::scope::Scope},
};

/// About what a call's task, stream and small buffers take.
const CALL_BYTES: usize = 8 << 10;
const HEADER_BYTES: usize = 100;
/// The largest message of a call that needs no key.
const MAX_KEYLESS_BYTES: usize = 4096;
/// For each key. These calls are few, and share two threads.
const MAX_UNANSWERED_OTHERS: usize = 1024;
/// Each connection has this many outside the budget, so that no flood fails a health check.
const FREE_PROBES: usize = 4;
const MAX_STALL: Duration = Duration::from_mins(1);
/// A message that is not a decision's is in memory as it came, and as tonic's copy of that.
pub(crate) const ENCODED_COPIES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub max_connections: usize,
    /// Unary decisions, for each key.
    pub max_in_flight: usize,
    pub budget_bytes: usize,
    pub decide_timeout: Duration,
    pub admin_timeout: Duration,
    pub max_bundle_bytes: usize,
    /// Well above the limit on arguments, so that oversized ones get a BLOCK and not a broken stream.
    pub max_request_bytes: usize,
}

pub(crate) struct Admission {
    pub budget: Budget,
    pub seats: Arc<Seats>,
    /// How long a reply may go unread, or a stream's message unfinished.
    pub stall_timeout: Duration,
    limits: Limits,
}

impl Admission {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            budget: Budget::new(limits.budget_bytes),
            seats: Arc::new(Seats::new(limits.max_connections)),
            stall_timeout: limits.admin_timeout.min(MAX_STALL),
            limits,
        }
    }

    #[inline]
    pub(crate) fn admit(
        &self,
        control: &Control,
        seat: &Arc<Seat>,
        headers: &HeaderMap,
        terms: &Terms<'_>,
    ) -> Result<(Ticket, Place), Status> {
        let caller = identify(control, headers, terms.access)?;
        let account = match &caller {
            Some(caller) => seat.account_of(&caller.key, &self.budget),
            None => self.budget.keyless(),
        };
        check_scope(caller.as_ref(), terms.access)?;
        let deadline = Deadline::of(headers);
        let mut place = self.take_place(&account, seat, headers, terms, deadline)?;
        let mut ticket = self.ticket(caller, account, terms.work, deadline);
        if matches!(place.counted, Counted::Other) {
            ticket.work_place = Some(Box::new(place.split_off_count()));
        }
        Ok((ticket, place))
    }

    #[inline]
    fn take_place(
        &self,
        account: &Arc<Account>,
        seat: &Arc<Seat>,
        headers: &HeaderMap,
        terms: &Terms<'_>,
        deadline: Deadline,
    ) -> Result<Place, Status> {
        let Limits { max_in_flight, decide_timeout, admin_timeout, .. } = self.limits;
        let (counted, most, timeout) = match terms.work {
            Work::Probe => (Counted::Probe(seat.clone()), FREE_PROBES, decide_timeout),
            Work::Decision => (Counted::Decision, max_in_flight, decide_timeout),
            Work::DecisionStream | Work::Reflection => (Counted::No, usize::MAX, decide_timeout),
            Work::Operation | Work::Bundle => (Counted::Other, MAX_UNANSWERED_OTHERS, admin_timeout),
        };
        let hold = Hold::new(account.clone(), Oversize::Refused);
        let mut place = Place { hold, counted, deadline, timeout, refusal: terms.refusal };
        // From here on, dropping the place takes it off the count again.
        let ahead = match place.counter() {
            Some(counter) => counter.fetch_add(1, Relaxed),
            None => 0,
        };
        let is_probe = terms.work == Work::Probe;
        if is_probe && ahead < most {
            return Ok(place);
        }
        if !is_probe && ahead >= most {
            let message = format!("this API key is over the limit of {most} calls in flight; retry");
            return Err(Status::resource_exhausted(message));
        }
        let header_bytes: usize = headers.values().map(|value| HEADER_BYTES + value.len()).sum();
        place.hold.resize(CALL_BYTES + header_bytes)?;
        Ok(place)
    }

    #[inline]
    fn ticket(&self, caller: Option<Caller>, account: Arc<Account>, work: Work, deadline: Deadline) -> Ticket {
        let Limits { budget_bytes, max_bundle_bytes, max_request_bytes, .. } = self.limits;
        let (max_bytes, max_weight, oversize) = match work {
            Work::Probe | Work::Reflection => (MAX_KEYLESS_BYTES, budget_bytes / 2, Oversize::Refused),
            Work::Decision | Work::DecisionStream | Work::Operation => {
                (max_request_bytes, budget_bytes / 2, Oversize::Refused)
            }
            Work::Bundle => {
                let max_weight = max_bundle_bytes.max(budget_bytes);
                // A larger one could not be decoded within `max_weight`, so it is not worth reading.
                (max_bundle_bytes.min(max_weight / ENCODED_COPIES), max_weight, Oversize::Allowed)
            }
        };
        let message_timeout = match work {
            Work::Operation | Work::Bundle => self.limits.admin_timeout,
            Work::Probe | Work::Reflection | Work::Decision | Work::DecisionStream => self.stall_timeout,
        };
        Ticket { caller, account, deadline, max_bytes, max_weight, message_timeout, oversize, work_place: None }
    }
}

#[inline]
fn identify(control: &Control, headers: &HeaderMap, access: Access<'_>) -> Result<Option<Caller>> {
    match access {
        Access::Anyone => Ok(auth::authenticate(control, headers).ok()),
        Access::AnyKey | Access::AnyOf(_) | Access::EveryScope => auth::authenticate(control, headers).map(Some),
        Access::Granted(caller) => Ok(Some(caller.clone())),
    }
}

#[inline]
fn check_scope(caller: Option<&Caller>, access: Access<'_>) -> Result<()> {
    let key = || caller.map(|caller| &caller.key).ok_or_else(auth::no_key);
    match access {
        Access::Anyone | Access::AnyKey | Access::Granted(_) => Ok(()),
        Access::AnyOf(scopes) => require_any(key()?, scopes),
        Access::EveryScope => {
            // A key from before `metrics:read` existed is left for the operation to judge.
            let (held, mut needed) = (key()?.scopes, Scope::all().filter(|scope| *scope != Scope::MetricsRead));
            match needed.find(|scope| !held.has(*scope)) {
                Some(scope) => Err(Error::denied(format!(
                    "this needs an API key with every scope, and this one lacks {}",
                    scope.name()
                ))),
                None => Ok(()),
            }
        }
    }
}

/// What an admitted call is served with.
pub(crate) struct Ticket {
    caller: Option<Caller>,
    pub account: Arc<Account>,
    pub deadline: Deadline,
    /// The largest message, as sent and also once it is decompressed.
    pub max_bytes: usize,
    /// The most memory that a message may take once it is decoded.
    pub max_weight: usize,
    /// How long a message may take to arrive, once it has begun.
    pub message_timeout: Duration,
    oversize: Oversize,
    /// An operation goes on when its caller hangs up, so it is counted for as long as its work has this ticket.
    work_place: Option<Box<Place>>,
}

impl Ticket {
    #[inline]
    pub(crate) fn caller(&self) -> Result<&Caller> {
        self.caller.as_ref().ok_or_else(auth::no_key)
    }

    /// An empty hold, for the call's message.
    #[inline]
    pub(crate) fn hold(&self) -> Hold {
        Hold::new(self.account.clone(), self.oversize)
    }

    /// Makes room for a message that will take `weight` bytes once it is decoded.
    pub(crate) fn make_room(&self, hold: &mut Hold, weight: usize) -> Result<(), Status> {
        if weight > self.max_weight {
            let setting = if self.oversize == Oversize::Allowed { "max_bundle_size" } else { "max_in_flight_size" };
            return Err(Status::out_of_range(format!(
                "decoding this message would take more than the limit of {} bytes of memory; \
                 send less at a time, or raise the server's {setting}",
                self.max_weight
            )));
        }
        Ok(hold.resize(weight)?)
    }
}

enum Counted {
    No,
    Probe(Arc<Seat>),
    Decision,
    Other,
}

/// An admitted call's place among those in flight. Its connection keeps it until the response has been sent.
pub(crate) struct Place {
    hold: Hold,
    counted: Counted,
    deadline: Deadline,
    timeout: Duration,
    refusal: fn(Status) -> Response,
}

impl Place {
    /// Waits for the head of the response. A stream is timed and counted only until it opens.
    pub(crate) async fn answer(
        &mut self,
        mut serving: impl Future<Output = Result<Response, Status>> + Unpin,
    ) -> Response {
        // The expiry is polled second, so a call that is answered at once never sets a timer.
        let answer = match select(&mut serving, pin!(self.deadline.expiry(self.timeout))).await {
            Either::Left((answer, _)) => answer,
            Either::Right((expired, _)) => Err(expired),
        };
        if !matches!(self.counted, Counted::Probe(_)) {
            self.stop_counting();
        }
        answer.unwrap_or_else(self.refusal)
    }

    /// A place that is counted among the unanswered instead of this one, which keeps the bytes.
    fn split_off_count(&mut self) -> Self {
        Self { hold: self.hold.another(), counted: std::mem::replace(&mut self.counted, Counted::No), ..*self }
    }

    #[inline]
    fn counter(&self) -> Option<&AtomicUsize> {
        match &self.counted {
            Counted::No => None,
            Counted::Probe(seat) => Some(&seat.probes),
            Counted::Decision => Some(&self.hold.account().unanswered_decisions),
            Counted::Other => Some(&self.hold.account().unanswered_others),
        }
    }

    #[inline]
    fn stop_counting(&mut self) {
        if let Some(counter) = self.counter() {
            counter.fetch_sub(1, Relaxed);
        }
        self.counted = Counted::No;
    }
}

impl Drop for Place {
    #[inline]
    fn drop(&mut self) {
        self.stop_counting();
    }
}
