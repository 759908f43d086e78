//! A rule, and its place in the order in which reasons are picked.

use std::{cmp::Reverse, sync::Arc};

use super::{
    Report,
    condition::Condition,
    names::ids::{self, Name},
    pb::{self, Decision},
    report::Placed,
};

/// A reason travels in every reply and log record that its rule decides.
const MAX_REASON_BYTES: usize = 4096;

/// In the order that rules of equal priority take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Block,
    RequireApproval,
    Allow,
}

impl From<Effect> for Decision {
    fn from(effect: Effect) -> Self {
        match effect {
            Effect::Block => Self::Block,
            Effect::RequireApproval => Self::RequireApproval,
            Effect::Allow => Self::Allow,
        }
    }
}

/// Rules that come first compare as less.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub priority: Reverse<i32>,
    pub effect: Effect,
    pub id: Name,
}

impl Rank {
    /// `None` for a rule with no decision.
    pub fn of(rule: &pb::Rule) -> Option<Self> {
        let effect = match rule.then.as_ref()?.decision() {
            Decision::Block => Effect::Block,
            Decision::RequireApproval => Effect::RequireApproval,
            Decision::Allow => Effect::Allow,
            Decision::Unspecified => return None,
        };
        Some(Self { priority: Reverse(rule.priority), effect, id: rule.id.as_str().into() })
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub rank: Rank,
    pub when: Condition,
    pub reason: Box<str>,
    /// For an ALLOW rule, the ids of the restrictions that it lifts. Sorted.
    pub lifts: Arc<[Name]>,
    pub enabled: bool,
    pub shadow: bool,
    pub version: u64,
}

impl Rule {
    pub fn lifts(&self, restriction: &Self) -> bool {
        self.lifts.binary_search(&restriction.rank.id).is_ok()
    }

    pub fn parse(rule: &pb::Rule, report: &mut Report) -> Option<Self> {
        let id = report.check("id", ids::check_name(&rule.id));
        let when = report.at("when", |report| Condition::parse(rule.when.as_ref(), report));
        let then = rule.then.clone().unwrap_or_default();
        let rank = Rank::of(rule).ok_or_else(|| "is required: ALLOW, BLOCK or REQUIRE_APPROVAL".to_owned());
        let rank = report.check("then.decision", rank)?;
        let does = match rank.effect {
            Effect::Block => "blocks this call",
            Effect::RequireApproval => "requires approval for this call",
            Effect::Allow => "allows this call",
        };
        if then.reason.len() > MAX_REASON_BYTES {
            report.error("then.reason", format!("is longer than the limit of {MAX_REASON_BYTES} bytes"));
        }
        let reason = if then.reason.is_empty() { format!("Rule {} {does}.", rule.id) } else { then.reason };
        let mut lifts: Vec<Name> = rule.lifts.iter().map(Name::from).collect();
        lifts.sort_unstable();
        Some(Self {
            lifts: lifts.into(),
            rank: Rank { id: id?, ..rank },
            when: when?,
            reason: reason.into(),
            enabled: rule.enabled.unwrap_or(true),
            shadow: rule.shadow,
            version: rule.version,
        })
    }
}
