//! Which bundle owns which entry.

use crate::{
    control::{Caller, Control, admin::listing::Page},
    model::{Result, names::scope::Scope, pb},
};

pub fn list(control: &Control, caller: &Caller, query: pb::OwnerQuery) -> Result<pb::OwnedEntryList> {
    let snapshot = control.read(caller, Scope::AdminRead)?;
    let page = Page::new(query.page_size);
    drop(snapshot);
    Ok(pb::OwnedEntryList { items: page.items, next_page_token: String::new() })
}
