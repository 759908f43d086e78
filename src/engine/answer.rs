//! What a call is told.

use std::borrow::Cow;

use crate::model::{
    pb::{Code, Decision},
    rule::Rule,
};

/// What a stage of the pipeline finds, or its refusal.
pub(crate) type Checked<'s, T = ()> = Result<T, Answer<'s>>;

/// What a call is told.
#[derive(Clone, Debug)]
pub struct Answer<'s> {
    /// Which stage decided. Run the call only if this is `Allowed`.
    pub code: Code,
    /// Why, in words that a model can act on.
    pub reason: Cow<'s, str>,
    /// The rule or limit that decided, if one did.
    pub rule_id: &'s str,
}

impl<'s> Answer<'s> {
    pub(crate) fn new(code: Code, reason: impl Into<Cow<'s, str>>) -> Self {
        Self { code, reason: reason.into(), rule_id: "" }
    }

    pub(crate) fn by_rule(code: Code, rule: &'s Rule) -> Self {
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
