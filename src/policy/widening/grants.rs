//! How a change to the capabilities that something holds widens access.

use foldhash::{HashMap, HashSet};
use prost_types::Struct;

use super::review::{Review, Ways, named, only_in};
use crate::{
    engine::{
        Snapshot,
        registry::{reads::Input, symbols::Symbol},
    },
    model::{
        names::scope::Scope,
        pb::{self, RiskLevel},
        text::quoted,
    },
    policy::change::{Sort, Widening},
};

/// An agent or a session.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    /// What it takes to give it a capability.
    pub scope: Scope,
    /// Whether calls can use its grants together with another's, and so outlive one of its configs.
    pub shares_configs: bool,
}

pub(crate) fn compare(review: &Review<'_>, holder: Holder, before: &[pb::Grant], after: &[pb::Grant], ways: &mut Ways) {
    let (held, holds) = (closure(review.base, before), closure(review.draft, after));
    report(review, holder.scope, "gains", only_in(&holds, &held), ways);

    // A rule, or the agent's own runtime, may bound a grant by its config. With another, or none, it is another grant.
    let (old_configs, new_configs) = (configs(review.base, before), configs(review.draft, after));
    let still_held: HashSet<_> = holds.iter().collect();
    let may_be_held = |it| still_held.contains(it) || (holder.shares_configs && review.reads(&Input::GrantConfig));
    let reconfigured = held.iter().filter(|it| old_configs.get(*it) != new_configs.get(*it) && may_be_held(*it));
    report(review, holder.scope, "gets another config for", reconfigured.collect(), ways);

    report_lost(review, holder.scope, &only_in(&held, &holds), ways);
}

/// Reports capabilities that are newly within something's reach. `verb` says how, as in "gains".
pub(crate) fn report(review: &Review<'_>, scope: Scope, verb: &str, capabilities: Vec<&Symbol>, ways: &mut Ways) {
    let mut plain = Vec::new();
    for &capability in capabilities {
        let id = review.draft.symbols.name(capability);
        // The higher of the two, so that one write cannot lower a risk and grant the capability as if it were low.
        let risk = review.base.catalog.risk(capability).max(review.draft.catalog.risk(capability));
        let scopes = match risk {
            RiskLevel::Low => {
                plain.push(id);
                continue;
            }
            RiskLevel::Medium => vec![scope],
            RiskLevel::High => vec![scope, Scope::GrantHighRisk],
        };
        let risk = risk.as_str_name();
        let what = format!("{verb} the {risk}-risk capability {}", quoted(id));
        ways.push(Widening { what, scopes, sort: Sort::RiskyGrant { flag: format!("{risk}_risk:{id}") } });
    }
    if !plain.is_empty() {
        let noun = if plain.len() == 1 { "capability" } else { "capabilities" };
        ways.add(scope, format!("{verb} the {noun} {}", named(&plain)));
    }
}

/// Holding less widens under a rule such as "whoever can read secrets may not send mail".
pub(crate) fn report_lost(review: &Review<'_>, scope: Scope, lost: &[&Symbol], ways: &mut Ways) {
    if !lost.is_empty() && review.reads(&Input::FewerCapabilities) {
        let ids: Vec<_> = lost.iter().map(|capability| review.draft.symbols.name(**capability)).collect();
        ways.add(scope, format!("loses {}, and the policy restricts the holders of some capabilities", named(&ids)));
    }
}

/// The capabilities granted, with all that they bring.
fn closure(snapshot: &Snapshot, grants: &[pb::Grant]) -> Vec<Symbol> {
    snapshot.catalog.closure(grants.iter().filter_map(|grant| snapshot.symbols.find(&grant.r#ref)))
}

/// Both forms of the config, for each grant that has one.
fn configs<'g>(snapshot: &Snapshot, grants: &'g [pb::Grant]) -> HashMap<Symbol, (Option<&'g Struct>, &'g str)> {
    let mut configs = HashMap::default();
    for pb::Grant { r#ref, config, config_json } in grants {
        if (config.is_some() || !config_json.is_empty())
            && let Some(capability) = snapshot.symbols.find(r#ref)
        {
            configs.insert(capability, (config.as_ref(), config_json.as_str()));
        }
    }
    configs
}
