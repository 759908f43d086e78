//! What the pipeline says about a call.

use std::{borrow::Cow, time::Duration};

use crate::{
    engine::{
        registry::{agent::Agent, tool::Tool},
        state::Effects,
    },
    model::{
        names::ids::Name,
        pb::{self, Code, Decision},
        rule::Rule,
    },
};

#[derive(Clone, Debug)]
pub struct Answer<'s> {
    pub code: Code,
    pub reason: Cow<'s, str>,
    pub rule_id: &'s str,
}

impl<'s> Answer<'s> {
    pub fn new(code: Code, reason: impl Into<Cow<'s, str>>) -> Self {
        Self { code, reason: reason.into(), rule_id: "" }
    }

    pub fn by_rule(code: Code, rule: &'s Rule) -> Self {
        Self { code, reason: Cow::Borrowed(&rule.reason), rule_id: &rule.rank.id }
    }

    /// Follows from the code, so that the two can never disagree.
    pub fn decision(&self) -> Decision {
        match self.code {
            Code::Allowed => Decision::Allow,
            Code::ApprovalRequired => Decision::RequireApproval,
            // Whatever code is added later refuses, unless it is listed above.
            _ => Decision::Block,
        }
    }
}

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
    /// The call was decided without state, and needs it. It has not been allowed.
    pub needs_state: bool,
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
