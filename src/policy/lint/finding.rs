//! What a check is given, and what it finds.

use serde_json::Value;

use crate::model::{
    condition::{Test, comparison::Operator},
    pb,
    schema::json,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// It cannot do what it reads as doing, so a write is refused.
    Fault,
    /// It may be meant, so a write only warns.
    Doubt,
}

#[derive(Debug)]
pub(crate) struct Finding {
    pub severity: Severity,
    /// The key to blame, such as `value`.
    pub key: &'static str,
    /// What is wrong, and what to type.
    pub message: String,
}

impl Finding {
    pub(crate) fn fault(key: &'static str, message: String) -> Self {
        Self { severity: Severity::Fault, key, message }
    }

    pub(crate) fn doubt(key: &'static str, message: String) -> Self {
        Self { severity: Severity::Doubt, key, message }
    }
}

/// Which way access moves when a condition is true less often than its author thinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lean {
    Widens,
    Narrows,
}

impl Lean {
    pub(crate) fn reversed(self) -> Self {
        match self {
            Self::Widens => Self::Narrows,
            Self::Narrows => Self::Widens,
        }
    }
}

/// One test, as compiled and as its author wrote it.
pub(crate) struct Site<'a> {
    pub test: &'a Test,
    pub node: &'a pb::Condition,
    pub operator: Operator,
    /// The texts in its value, with their letter case.
    pub texts: Vec<String>,
    /// What follows from the whole test being false.
    pub if_false: Lean,
}

impl<'a> Site<'a> {
    pub(crate) fn new(test: &'a Test, node: &'a pb::Condition, if_false: Lean) -> Option<Self> {
        let (operator, _) = Operator::parse(&node.operator).ok()?;
        let value = json::either("value", node.value.as_ref().map(json::from_proto), &node.value_json).ok()?;
        let members = match value {
            Some(Value::Array(members)) => members,
            single => single.into_iter().collect(),
        };
        let texts = members.iter().filter_map(Value::as_str).map(str::to_owned).collect();
        Some(Self { test, node, operator, texts, if_false })
    }

    /// What follows from its value matching less than it seems to.
    pub(crate) fn if_missed(&self) -> Lean {
        if self.test.negated { self.if_false.reversed() } else { self.if_false }
    }

    /// The name of another operator, negated if this test is.
    pub(crate) fn spell(&self, operator: &str) -> String {
        if self.test.negated { format!("not_{operator}") } else { operator.to_owned() }
    }
}
