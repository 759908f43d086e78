//! How much of each budget is used.

use crate::{
    clock::now,
    control::{
        Caller, Control,
        page::{Page, key_in},
    },
    engine::state::usage::limit_id,
    model::{Result, names::scope::Scope, number::amount::Amount, pb},
    policy::transaction::find,
};

/// Calls wait while the ledger is read, so a page may come back short, with a token to go on from.
const MAX_READ: usize = 20_000;

pub(crate) async fn list(control: &Control, caller: Caller, query: pb::LimitUsageQuery) -> Result<pb::LimitUsageList> {
    let snapshot = control.read(&caller, Scope::AuditRead)?;
    let first = key_in(&query.page_token)?;
    let limit = (!query.limit_id.is_empty())
        .then(|| find::<pb::Limit>(&snapshot, &caller.key, "limit_id", &query.limit_id))
        .transpose()?;
    let agent = (!query.agent.is_empty())
        .then(|| find::<pb::Agent>(&snapshot, &caller.key, "agent", &query.agent))
        .transpose()?;
    let listed = control.ledger.read(move |state| {
        let (prefix, now, mut page) =
            (limit.map(|limit| limit.id + "/").unwrap_or_default(), now(), Page::new(query.page_size));
        let next = state.usage.from(&prefix, &first).enumerate().find(|(index, (key, usage))| {
            let is_wanted =
                caller.key.covers(&usage.agent_id) && agent.as_ref().is_none_or(|agent| agent.id == usage.agent_id);
            let shown = snapshot.limits.get(limit_id(key)).filter(|_| is_wanted).and_then(|limit| {
                let (frees_at, _) = usage.live(limit.window, now).next()?;
                let mut per = usage.per.clone();
                per.extend(snapshot.agent(&usage.agent_id).map(|agent| ("agent.name".into(), agent.name.to_string())));
                Some(pb::LimitUsage {
                    limit_id: limit.id.to_string(),
                    per,
                    used: usage.live(limit.window, now).map(|(_, amount)| amount).sum::<Amount>().to_string(),
                    max: limit.max.to_string(),
                    window: limit.window_text.clone(),
                    frees_at: Some(frees_at.into()),
                })
            });
            *index == MAX_READ || shown.is_some_and(|shown| !page.offer(shown))
        });
        pb::LimitUsageList {
            next_page_token: next.map(|(_, (key, _))| hex::encode(key)).unwrap_or_default(),
            items: page.items,
        }
    });
    listed.await
}
