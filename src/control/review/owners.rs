//! Which bundle owns which entry.

use crate::{
    control::{
        Caller, Control,
        page::{Page, key_in},
    },
    model::{Result, names::scope::Scope, pb},
    policy::bundle::ownership,
};

pub(crate) fn list(control: &Control, caller: &Caller, query: pb::OwnerQuery) -> Result<pb::OwnedEntryList> {
    let snapshot = control.read(caller, Scope::AdminRead)?;
    let (mut page, mut last) = (Page::new(query.page_size), String::new());
    for record in snapshot.records.after::<pb::Ownership>(&key_in(&query.page_token)?) {
        let Some((kind, key)) = ownership::entry_in(&record.id) else { continue };
        let is_wanted = [&record.owner, ""].contains(&query.owner.as_str()) && [key, ""].contains(&query.key.as_str());
        if record.owner.is_empty() || !is_wanted {
            continue;
        }
        let entry = snapshot.records.item(kind, key);
        if !entry.as_ref().map_or(caller.key.agents.is_empty(), |entry| caller.key.may_see(entry)) {
            continue;
        }
        let owned = pb::OwnedEntry {
            kind: kind.name().into(),
            key: key.into(),
            owner: record.owner.clone(),
            also_listed_by: record.others().map(str::to_owned).collect(),
            deleted: entry.is_none(),
        };
        if !page.offer(owned) {
            break;
        }
        last = record.id;
    }
    let next_page_token = if page.is_followed { hex::encode(last) } else { String::new() };
    Ok(pb::OwnedEntryList { items: page.items, next_page_token })
}
