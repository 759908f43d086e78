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
    pub agent: Option<&'s Agent>,
    pub tool: Option<&'s Tool>,
    /// The delegation in force, which may be the session's.
    pub delegation_id: Option<&'s str>,
    /// The JSON text of the tool's `record_arguments`, by path.
    pub recorded: Vec<(&'s str, String)>,
    pub recorded_context: String,
    pub session_grants: bool,
    /// The marks that the call saw, if it was decided with state.
    pub marks: Option<Vec<Name>>,
    pub shadow: Vec<pb::ShadowResult>,
    pub approval_id: String,
    pub retry_after: Duration,
    /// What the answer would change in the state.
    pub effects: Option<Box<Effects>>,
    /// An ALLOW that must not be told before the state behind it is durable.
    pub relies_on_disk: bool,
}

#[derive(Debug)]
pub struct Verdict<'s> {
    pub answer: Answer<'s>,
    pub trail: Trail<'s>,
}

impl<'s> From<Answer<'s>> for Verdict<'s> {
    fn from(answer: Answer<'s>) -> Self {
        Self { answer, trail: Trail::default() }
    }
}
