//! Updates that would do more, or less, than they read as doing, because something in them is empty.

use super::{kinds::exceptions::is_exception, transaction::Transaction};
use crate::model::{
    pb::{self, agent::Status},
    schema::resource::Item,
    time::Millis,
};

/// Some fields mean "no bound at all" when they are empty. An update that takes the last thing out of one reads as
/// narrowing, and may come of an unset shell variable, so it is refused.
pub(crate) fn refuse_emptied_bounds(before: &Item, after: &Item, transaction: &mut Transaction<'_>) {
    let actor = transaction.actor;
    let mut refuse = |field: &str, would: &str, instead: &str| {
        transaction.report.error(field, format!("cannot be emptied, since {would}; {instead}"));
    };
    match (before, after) {
        (Item::Tool(before), Item::Tool(after)) => {
            let in_a_bundle = "if you mean that, apply a bundle in which the tool has none";
            if is_emptied(&before.destinations, &after.destinations) {
                refuse("destinations", "the tool could then reach any host", in_a_bundle);
            } else if is_emptied(&before.destination_arguments, &after.destination_arguments)
                && !after.destinations.is_empty()
            {
                refuse("destination_arguments", "no argument would be checked", in_a_bundle);
            }
            if let Some((before, after)) = before.route.as_ref().zip(after.route.as_ref())
                && is_emptied(&before.methods, &after.methods)
            {
                refuse("route.methods", "the route would then match every method", "list the methods that you mean");
            }
        }
        (Item::Rule(before), Item::Rule(after)) => {
            let loses_its_condition = before.when.is_some() && after.when.is_none();
            if is_exception(after) && loses_its_condition {
                refuse("when", "the exception would then always apply", "if you mean that, put the whole rule");
            }
        }
        (Item::Delegation(before), Item::Delegation(after)) => {
            let instead = "revoke it, or issue a new one";
            if is_emptied(&before.tools, &after.tools) {
                refuse("tools", "the delegation would then cover every tool", instead);
            }
            if before.constraints.is_some() && after.constraints.is_none() {
                refuse("constraints", "the delegation would then permit every call", instead);
            }
        }
        // For an actor that is bounded itself, the scope check has the better answer.
        (Item::ApiKey(before), Item::ApiKey(after)) => {
            let instead = "revoke it, or create a new one";
            if is_emptied(&before.agents, &after.agents) && actor.agents.is_empty() {
                refuse("agents", "the key would then cover every agent", instead);
            }
            if before.expires_at.is_some() && after.expires_at.is_none() && actor.expires == Millis::NEVER {
                refuse("expires_at", "the key would then never expire", "give a later time, or create a new one");
            }
        }
        // Nothing else is unbounded when empty. If it were, the change would still be reported, and need its scope.
        _ => {}
    }
}

fn is_emptied(before: &[String], after: &[String]) -> bool {
    !before.is_empty() && after.is_empty()
}

/// For an update with no mask. gRPC sends an empty list as it sends no list, so the caller may have meant to empty
/// one that grants something. If the update does nothing else, that is the likely meaning, and it is refused.
/// Otherwise the reply says what was kept.
pub(crate) fn check_unsent_lists(before: &Item, sent: &Item, after: &Item, transaction: &mut Transaction<'_>) {
    let sent_lists = granting_lists(sent);
    let mut kept = granting_lists(before);
    kept.retain(|list| !sent_lists.contains(list));
    if kept.is_empty() {
        return;
    }
    let (lists, mask) = (kept.join(" and "), format!("{{\"paths\": {kept:?}}}"));
    // Suspending must work on a second try too, and leaves no call allowed.
    let suspends = matches!(sent, Item::Agent(agent) if agent.status() == Status::Suspended);
    if before == after && !suspends {
        let message = format!(
            "is needed: this update changes nothing, and gRPC does not send an empty list; to empty {lists}, give {mask}, \
             or else name the fields that you set"
        );
        transaction.report.error("update_mask", message);
    } else {
        let message =
            format!("was not given, so {lists} stayed; an empty list is sent only by naming it, as in {mask}");
        transaction.report.warn("update_mask", message);
    }
}

/// The names of the lists through which `item` grants something now.
fn granting_lists(item: &Item) -> Vec<&'static str> {
    let sizes = match item {
        Item::Agent(pb::Agent { capabilities, tools, identities, .. }) => {
            vec![("capabilities", capabilities.len()), ("tools", tools.len()), ("identities", identities.len())]
        }
        Item::Session(session) => vec![("capabilities", session.capabilities.len())],
        Item::Capability(capability) => vec![("dependencies", capability.dependencies.len())],
        // Their lists either bound, or cannot be empty.
        Item::Tool(_) | Item::McpServer(_) | Item::Rule(_) | Item::Limit(_) | Item::Delegation(_) | Item::ApiKey(_) => {
            Vec::new()
        }
        Item::SigningKey(_) | Item::Receipt(_) | Item::Ownership(_) => Vec::new(),
    };
    sizes.into_iter().filter(|(_, size)| *size > 0).map(|(name, _)| name).collect()
}
