//! How a change to the catalog widens access.

use super::{
    grants,
    review::{Review, Sides, Ways, named, only_in},
};
use crate::{
    engine::registry::{reads::Input, symbols::Symbol},
    model::{
        names::scope::Scope,
        pb::{self, RiskLevel},
    },
    policy::in_use,
};

pub(crate) fn compare(review: &Review<'_>, sides: Sides<pb::Capability>, ways: &mut Ways) {
    match sides {
        // Nothing held or required it before. Whatever does now has changed, and is examined itself.
        (None, _) => {}
        // Nothing can hold or require it any more, but the next grant would bring the id back as low risk.
        (Some(before), None) => {
            if before.risk_level() == RiskLevel::High {
                ways.add(Scope::GrantHighRisk, "goes away, and could come back as low risk");
            }
        }
        (Some(before), Some(after)) => compare_fields(review, &before, &after, ways),
    }
}

fn compare_fields(review: &Review<'_>, before: &pb::Capability, after: &pb::Capability, ways: &mut Ways) {
    let pb::Capability {
        id,
        dependencies,
        risk_level,
        // No decision reads these.
        name: _,
        description: _,
        status: _,
        icon: _,
        category: _,
        is_mcp: _,
        features: _,
        version: _,
    } = before;
    // An entry with no symbol did not compile, and the write fails.
    let Some(symbol) = review.draft.symbols.find(id) else { return };

    if *risk_level != after.risk_level {
        if before.risk_level() == RiskLevel::High {
            ways.add(Scope::GrantHighRisk, "is no longer high risk");
        } else if after.risk_level() < before.risk_level() {
            ways.add(Scope::ToolManage, "gets a lower risk level");
        }
        // In either direction: a rule may be about medium risk alone.
        if review.reads(&Input::GrantRisk) && review.base.requirers.count(symbol) > 0 {
            ways.add(Scope::ToolAuthorize, "gets another risk level, which the policy reads");
        }
    }
    if *dependencies != after.dependencies {
        compare_dependencies(review, symbol, ways);
    }
}

fn compare_dependencies(review: &Review<'_>, capability: Symbol, ways: &mut Ways) {
    let (brought, brings) = (review.base.catalog.closure([capability]), review.draft.catalog.closure([capability]));
    let gained = only_in(&brings, &brought);
    if in_use::capability(review.base, capability) {
        let scope = Scope::AgentManageCapabilities;
        grants::report(review, scope, "gives its holders", gained, ways);
        grants::report_lost(review, scope, &only_in(&brought, &brings), ways);
    } else if !gained.is_empty() {
        let ids: Vec<_> = gained.into_iter().map(|it| review.draft.symbols.name(*it)).collect();
        ways.add(Scope::ToolManage, format!("brings more capabilities with it: {}", named(&ids)));
    }
}
