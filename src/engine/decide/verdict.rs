//! What the pipeline says about a call.

use std::time::Duration;

use crate::{
    engine::{
        answer::Answer,
        registry::compiled::{agent::Agent, tool::Tool},
        state::Effects,
    },
    model::{names::ids::Name, pb},
};

/// What the pipeline learned on its way, for the reply and the decision log.
#[derive(Debug, Default)]
pub struct Trail<'s> {
    pub(crate) agent: Option<&'s Agent>,
    pub(crate) tool: Option<&'s Tool>,
    /// The delegation in force, which may be the session's.
    pub(crate) delegation_id: Option<&'s str>,
    /// The JSON text of the tool's `record_arguments`, by path.
    pub(crate) recorded: Vec<(&'s str, String)>,
    pub(crate) recorded_context: String,
    pub(crate) session_grants: bool,
    /// The marks that the call saw, if it was decided with state.
    pub(crate) marks: Option<Vec<Name>>,
    /// What each shadow rule that applies would have done.
    pub shadow: Vec<pb::ShadowResult>,
    /// The approval that the call waits for, was denied by, or has just spent.
    pub approval_id: String,
    /// For `LimitExceeded`: how long until the same call would fit, if waiting can help.
    pub retry_after: Duration,
    /// What the answer would change in the state.
    pub(crate) effects: Option<Box<Effects>>,
    /// An ALLOW that must not be told before the state behind it is durable.
    pub(crate) relies_on_disk: bool,
}

/// The outcome of deciding one call.
#[derive(Debug)]
pub struct Verdict<'s> {
    /// What the call is told.
    pub answer: Answer<'s>,
    /// What was learnt on the way.
    pub trail: Trail<'s>,
}

impl<'s> From<Answer<'s>> for Verdict<'s> {
    fn from(answer: Answer<'s>) -> Self {
        Self { answer, trail: Trail::default() }
    }
}
