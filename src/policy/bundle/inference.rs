//! Ownership for a store from before there was any, worked out from its audit events.
//!
//! The events tell what the start-up bundle wrote, but not an apply from an edit by hand. So each entry is given a
//! listing with every value that it has had: a bundle that has one of those may well be unchanged, and then it
//! must not undo what came after. Such a guess never leaves a restriction weaker than a bundle has it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    entry::{Entry, Names},
    ownership::START_UP,
    parts::{Digest, Layout, digest_of_absence, name_in},
};
use crate::{
    engine::registry::compiled::api_key::ApiKey,
    model::{
        pb,
        schema::resource::{Item, Kind},
    },
};

/// The versions of one entry.
#[derive(Default)]
struct Versions {
    /// Sorted.
    values: Vec<Digest>,
    /// The names of the parts that every version had.
    always: Vec<u32>,
    is_start_ups: bool,
}

#[derive(Default)]
struct ServerNames(HashMap<String, String>);

impl Names for ServerNames {
    fn server_name<'a>(&'a self, id: &str) -> Option<&'a str> {
        self.0.get(id).map(String::as_str)
    }

    fn tool_key<'a>(&'a self, key: &'a str) -> &'a str {
        key
    }
}

pub struct Inference {
    /// The revision at which a start-up bundle was last applied. What Remit wrote after it was no bundle's.
    last_start_up: u64,
    system: ApiKey,
    servers: ServerNames,
    layouts: HashMap<Kind, Layout>,
    entries: BTreeMap<String, Versions>,
}

impl Inference {
    pub fn new(last_start_up: u64) -> Self {
        let (servers, layouts, entries) = Default::default();
        Self { last_start_up, system: ApiKey::system(), servers, layouts, entries }
    }

    /// Takes the events in order, oldest first.
    pub fn note(&mut self, event: &pb::AuditEvent) {
        match event.after.as_ref().and_then(|after| after.item.as_ref()) {
            Some(Item::McpServer(server)) => {
                self.servers.0.insert(server.id.clone(), server.name.clone());
                self.note_version(server, event);
            }
            Some(Item::Capability(capability)) => self.note_version(capability, event),
            Some(Item::Tool(tool)) => self.note_version(tool, event),
            Some(Item::Agent(agent)) => self.note_version(agent, event),
            Some(Item::Rule(rule)) => self.note_version(rule, event),
            Some(Item::Limit(limit)) => self.note_version(limit, event),
            // A deletion leaves the versions as they are, and so it stands, unless it is of a restriction.
            // No bundle holds any other kind.
            Some(_) | None => {}
        }
    }

    fn note_version<T: Entry>(&mut self, entry: &T, event: &pb::AuditEvent) {
        if !entry.can_be_owned() {
            return;
        }
        let layout = self.layouts.entry(T::KIND).or_insert_with(Layout::of::<T>);
        let digests = layout.cut(&entry.portable(&self.servers)).digests();
        let names: Vec<_> = digests.iter().copied().map(name_in).collect();
        let is_start_up = event.actor == self.system.id && event.revision <= self.last_start_up;
        let versions = self.entries.entry(T::KIND.record_name(entry.key())).or_default();
        if is_start_up || versions.values.is_empty() {
            *versions = Versions { values: digests, always: names, is_start_ups: is_start_up };
            return;
        }
        // An entry that someone has deleted and made again is theirs.
        versions.is_start_ups &= event.before.is_some();
        versions.always.retain(|name| names.binary_search(name).is_ok());
        versions.values.extend(digests);
        versions.values.sort_unstable();
        versions.values.dedup();
    }

    pub fn records(self) -> impl Iterator<Item = pb::Ownership> {
        self.entries.into_iter().map(|(id, Versions { values, always, is_start_ups })| {
            let sometimes = values.iter().copied().map(name_in).filter(|name| always.binary_search(name).is_err());
            let mut parts: Vec<_> = sometimes.map(digest_of_absence).chain(values.iter().copied()).collect();
            parts.sort_unstable();
            parts.dedup();
            let owner = if is_start_ups { START_UP.to_owned() } else { String::new() };
            let listings = vec![pb::Listing { bundle: owner.clone(), parts, inferred: true }];
            pb::Ownership { id, owner, listings, ..Default::default() }
        })
    }
}
