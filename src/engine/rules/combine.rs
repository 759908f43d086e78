//! Combines the rules that apply into one ruling.
//!
//! An exception that is true lifts the restrictions that it names. Of the others, any BLOCK that is true or unknown
//! blocks, and failing that, any such approval rule asks. Priority only picks whose reason is given.

use std::slice;

use smallvec::SmallVec;

use super::{facts::Facts, reasons::why_unknown};
use crate::{
    engine::{
        answer::Answer,
        registry::index::{Filed, Index},
    },
    model::{
        pb::{self, Code},
        rule::{Effect, Rule},
        truth::Truth,
    },
};

/// A restriction, and whether it is true or unknown.
pub(crate) type Applying<'s> = (&'s Rule, Truth);

pub(crate) enum Ruling<'s> {
    /// With the first exception that is true, if any is.
    Allow(Option<&'s Rule>),
    Block(&'s Rule, Truth),
    /// Every approval rule that applies, in order. Never empty.
    Ask(SmallVec<[Applying<'s>; 1]>),
}

#[inline]
pub(crate) fn ruling<'s>(rules: &'s Index<Rule>, facts: &Facts<'_>) -> Ruling<'s> {
    combine(&rules.candidates(facts), |filed| filed.truth(facts))
}

pub(crate) fn combine<'s>(
    buckets: &[&'s [Filed<Rule>]],
    mut truth: impl FnMut(&'s Filed<Rule>) -> Truth,
) -> Ruling<'s> {
    let mut exceptions = SmallVec::<[&Rule; 2]>::new();
    for bucket in buckets {
        for filed in bucket.iter().take_while(|filed| filed.is_exception) {
            // An exception that is unknown lifts nothing.
            if truth(filed) == Truth::True {
                exceptions.push(&filed.item);
            }
        }
    }

    let mut blocking: Option<(&Rule, Truth)> = None;
    let mut asking = SmallVec::<[(&Rule, Truth); 1]>::new();
    for bucket in buckets {
        for filed in bucket.iter().skip_while(|filed| filed.is_exception) {
            let rule = &*filed.item;
            // A bucket is in order, so the rest of it can change neither the answer nor its reason.
            if blocking.is_some_and(|(earlier, _)| earlier.rank < rule.rank) {
                break;
            }
            let truth = truth(filed);
            if truth == Truth::False || exceptions.iter().any(|exception| exception.lifts(rule)) {
                continue;
            }
            match rule.rank.effect {
                Effect::RequireApproval => asking.push((rule, truth)),
                Effect::Block => blocking = Some((rule, truth)),
                Effect::Allow => {}
            }
        }
    }

    if let Some((rule, truth)) = blocking {
        return Ruling::Block(rule, truth);
    }
    if !asking.is_empty() {
        asking.sort_by_key(|(rule, _)| &rule.rank);
        return Ruling::Ask(asking);
    }
    // Every restriction is false, or was lifted.
    Ruling::Allow(exceptions.into_iter().min_by_key(|rule| &rule.rank))
}

impl<'s> Ruling<'s> {
    /// The ruling for a call that must satisfy both.
    #[cold]
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (block @ Self::Block(..), _) | (_, block @ Self::Block(..)) => block,
            (Self::Ask(mut rules), Self::Ask(more)) => {
                rules.extend(more);
                rules.sort_by_key(|(rule, _)| &rule.rank);
                rules.dedup_by_key(|(rule, _)| &rule.rank);
                Self::Ask(rules)
            }
            (ask @ Self::Ask(_), Self::Allow(_)) | (Self::Allow(_), ask @ Self::Ask(_)) => ask,
            (allow @ Self::Allow(_), Self::Allow(_)) => allow,
        }
    }

    pub(crate) fn effect(&self) -> Effect {
        match self {
            Self::Allow(_) => Effect::Allow,
            Self::Block(..) => Effect::Block,
            Self::Ask(_) => Effect::RequireApproval,
        }
    }

    #[inline]
    pub(crate) fn answer(&self, facts: &Facts<'_>) -> Answer<'s> {
        let undecided = |code, rule: &'s Rule| {
            let reason = format!("Rule {} cannot be decided: {}.", rule.rank.id, why_unknown(&rule.when, facts));
            Answer { reason: reason.into(), ..Answer::by_rule(code, rule) }
        };
        match self {
            Self::Allow(None) => Answer::new(Code::Allowed, ""),
            Self::Allow(Some(rule)) => Answer::by_rule(Code::Allowed, rule),
            Self::Block(rule, Truth::True) => Answer::by_rule(Code::PolicyBlocked, rule),
            Self::Block(rule, _) => undecided(Code::PolicyUndecidable, rule),
            Self::Ask(rules) => match rules.first() {
                Some((rule, Truth::True)) => Answer::by_rule(Code::ApprovalRequired, rule),
                Some((rule, _)) => undecided(Code::ApprovalRequired, rule),
                None => Answer::new(Code::ApprovalRequired, ""),
            },
        }
    }
}

/// For each shadow rule that applies, what the rules would say with that one in force.
pub(crate) fn shadow_results(facts: &Facts<'_>, actual: Effect) -> Vec<pb::ShadowResult> {
    let snapshot = facts.subject.snapshot;
    let mut results = Vec::new();
    for shadow in snapshot.shadow_rules.candidates(facts).into_iter().flatten() {
        let applies = match shadow.truth(facts) {
            Truth::True => true,
            Truth::Unknown => !shadow.is_exception,
            Truth::False => false,
        };
        if applies {
            let mut buckets = snapshot.rules.candidates(facts);
            buckets.push(slice::from_ref(shadow));
            let effect = combine(&buckets, |filed| filed.truth(facts)).effect();
            let (rule_id, decision) = (shadow.item.rank.id.to_string(), pb::Decision::from(effect).into());
            results.push(pb::ShadowResult { rule_id, decision, changes: effect != actual });
        }
    }
    results
}

/// For a missing capability: the first true BLOCK rule about capabilities, whose author has worded the refusal.
pub(crate) fn capability_rule<'s>(rules: &'s Index<Rule>, facts: &Facts<'_>) -> Option<&'s Rule> {
    let blocks = |filed: &&Filed<Rule>| {
        filed.reads_capabilities && filed.item.rank.effect == Effect::Block && filed.truth(facts) == Truth::True
    };
    let firsts = rules.candidates(facts).into_iter().filter_map(|bucket| bucket.iter().find(blocks));
    firsts.map(|filed| &*filed.item).min_by_key(|rule| &rule.rank)
}
