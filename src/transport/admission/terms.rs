//! What a listener says about a request, from its headers, before any of its body is read.

use tonic::Status;

use crate::{control::Caller, model::names::scope::Scope, transport::Response};

pub(crate) struct Terms<'a> {
    pub access: Access<'a>,
    pub work: Work,
    /// How to say no to this request.
    pub refusal: fn(Status) -> Response,
}

/// Who may make a call. Each operation checks again, since what it needs can depend on the request.
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    /// With a valid key the call counts as that key's, so that it does not compete with callers who have none.
    Anyone,
    AnyKey,
    AnyOf(&'a [Scope]),
    EveryScope,
    /// The connection itself has been admitted as this caller.
    Granted(&'a Caller),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// A health check, or a small public document.
    Probe,
    Reflection,
    Decision,
    DecisionStream,
    /// Any other call, unless it carries a bundle.
    Operation,
    Bundle,
}
