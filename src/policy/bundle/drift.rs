//! Merging a bundle's version of an entry with what others have done to it since.
//!
//! There are three versions: the bundle's as it was last applied, the bundle's now, and the live one. Where the
//! bundle has changed a part, its version goes in. Where it has not, and the live part differs, someone else changed
//! that part: the change stands if it took something away, and is undone if undoing it widens nothing.

use std::mem;

use foldhash::HashSet;
use prost::DecodeError;

use super::{
    entry::{Entry, Keys},
    ownership::Earlier,
    parts::{self, Digest, Layout, PartName, Parts},
};
use crate::{
    engine::Snapshot,
    model::{names::mcp, schema::resource::Kind, time::Millis},
    policy::transaction::Transaction,
};

/// A bundle's version of an entry.
pub(crate) struct Written<T> {
    /// In the spelling in which it would be stored, and portable. `None` if it has a fault, which staging reports.
    pub settled: Option<T>,
    /// The parts that the file gives.
    given: Parts,
    settled_parts: Parts,
}

impl<T: Entry> Written<T> {
    /// `entry` as the file has it, and as `Managed::prepare` has left it.
    pub(crate) fn new(entry: &T, prepared: Option<&T>, layout: &Layout, transaction: &Transaction<'_>) -> Self {
        let settled = prepared.map(|prepared| prepared.portable(&transaction.draft));
        let settled_parts = settled.as_ref().map(|settled| layout.cut(settled)).unwrap_or_default();
        Self { settled, given: layout.cut(&entry.portable(&transaction.draft)), settled_parts }
    }

    /// The same without staging the entry.
    pub(crate) fn tried(entry: &T, live: Option<&T>, layout: &Layout, transaction: &mut Transaction<'_>) -> Self {
        // Preparing a new MCP server adds its capability, so a trial must not.
        let prepared = (live.is_some() || T::KIND != Kind::McpServer).then(|| prepared(entry, live, transaction));
        Self::new(entry, prepared.flatten().as_ref(), layout, transaction)
    }

    /// Of a part that the file gives. Another spelling of the same value is no change, so this is of the stored one.
    fn digest(&self, name: &PartName) -> Option<Digest> {
        let given = self.given.get(name)?;
        Some(parts::digest(name, self.settled_parts.get(name).unwrap_or(given)))
    }

    /// Sorted.
    pub(crate) fn digests(&self) -> Vec<Digest> {
        let mut digests: Vec<_> = self.given.names().filter_map(|name| self.digest(name)).collect();
        // A member is its own name, so one that is respelled, such as a host in capitals, has another.
        let respelled =
            self.settled_parts.iter().filter(|(name, _)| name.member.is_some() && self.given.get(name).is_none());
        digests.extend(respelled.map(|(name, value)| parts::digest(name, value)));
        digests.sort_unstable();
        digests
    }

    fn has_changed(&self, name: &PartName, earlier: Earlier<'_>) -> bool {
        let respelled = || self.settled_parts.get(name).filter(|_| name.member.is_some());
        match self.digest(name).or_else(|| respelled().map(|value| parts::digest(name, value))) {
            Some(digest) => !earlier.had_value(digest),
            None => !earlier.lacked(name),
        }
    }
}

/// The entry as it would be stored, unless it has a fault. Nothing is reported.
fn prepared<T: Entry>(entry: &T, live: Option<&T>, transaction: &mut Transaction<'_>) -> Option<T> {
    let mut entry = entry.clone();
    entry.inherit(transaction.base);
    let report = mem::take(&mut transaction.report);
    entry.prepare(live, transaction);
    let trial = mem::replace(&mut transaction.report, report);
    (trial.error_count() == 0).then_some(entry)
}

/// The rest of the same apply.
pub(crate) struct Surroundings<'a> {
    pub listed: &'a Keys,
    /// What this apply deletes.
    pub going: &'a Keys,
    /// What the bundle lists, and someone has deleted for good.
    pub absent: &'a Keys,
}

/// What becomes of a part in which the bundle's version and the live one differ.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    /// The bundle has changed it, so the bundle's version goes in.
    Applied,
    /// Someone else's change stands, and is reported.
    Stands,
    /// It went when the restriction that it names was deleted, which is no drift of this entry's.
    Lapsed,
    /// Someone else's change is undone, and is reported.
    Undone,
    /// As `Undone` if that widens nothing, and otherwise as `Stands`.
    Undecided,
}

pub(crate) struct Merged<T> {
    /// The entry to store, if that is not the bundle's version.
    pub entry: Option<T>,
    /// Each change that stands, as the rest of a sentence about the entry.
    pub drift: Vec<String>,
    /// Each part in which someone else's change is undone.
    pub undone: Vec<String>,
    /// The two versions have no destination in common, and an empty list would allow any.
    pub has_no_destination_left: bool,
}

pub(crate) struct Merge<'a, T> {
    pub written: &'a Written<T>,
    pub earlier: Earlier<'a>,
    /// Portable.
    pub live: &'a T,
    pub around: &'a Surroundings<'a>,
}

impl<T: Entry> Merge<'_, T> {
    /// `None` if the bundle's version goes in, and there is nothing to say.
    pub(crate) fn run(&self, layout: &Layout, transaction: &Transaction<'_>) -> Result<Option<Merged<T>>, DecodeError> {
        let Some(mut wanted) = self.written.settled.clone() else { return Ok(None) };
        wanted.forget(self.around.absent);
        if wanted == *self.live {
            return Ok(None);
        }
        let (wanted, live) = (layout.cut(&wanted), layout.cut(self.live));
        let only_wanted = wanted.names().filter(|name| live.get(name).is_none());
        let names: Vec<_> = live.names().chain(only_wanted).collect();
        let differing = names.iter().copied().filter(|name| live.get(name) != wanted.get(name));
        let mut fates: Vec<_> = differing.map(|name| (name, self.fate(name, &wanted, &live, transaction))).collect();
        self.keep_servers_of_approvals(&mut fates, &wanted);

        // The live entry, with the bundle's version of each part whose fate is one of these.
        let with = |fates: &[(&PartName, Fate)], chosen: &[Fate]| {
            let taken: HashSet<_> =
                fates.iter().filter(|(_, fate)| chosen.contains(fate)).map(|(name, _)| *name).collect();
            parts::join::<T>(
                names.iter().filter_map(|name| if taken.contains(name) { &wanted } else { &live }.get(name)),
            )
        };
        if fates.iter().any(|(_, fate)| *fate == Fate::Undecided) {
            // All together, since fields such as a limit's max and window mean something only as a pair.
            let is_harmless = widens_nothing(with(&fates, &[Fate::Undecided])?, transaction.base, transaction.now);
            for (_, fate) in fates.iter_mut().filter(|(_, fate)| *fate == Fate::Undecided) {
                *fate = if is_harmless { Fate::Undone } else { Fate::Stands };
            }
        }

        let keeps_any = fates.iter().any(|(_, fate)| matches!(fate, Fate::Stands | Fate::Lapsed));
        let entry = if keeps_any { Some(with(&fates, &[Fate::Applied, Fate::Undone])?) } else { None };
        if entry.as_ref().is_some_and(|entry| self.weakens_on_a_guess(entry, transaction)) {
            let overruled = fates.iter().filter(|(_, fate)| *fate != Fate::Applied);
            let undone = overruled.map(|(name, _)| name.to_string()).collect();
            return Ok(Some(Merged { entry: None, drift: Vec::new(), undone, has_no_destination_left: false }));
        }
        let is_bounded = |parts: &Parts| parts.names().any(|name| name.field == "destinations");
        let having = |wanted: Fate| fates.iter().filter(move |(_, fate)| *fate == wanted).map(|(name, _)| *name);
        Ok(Some(Merged {
            has_no_destination_left: is_bounded(&wanted)
                && entry.as_ref().is_some_and(|it| !is_bounded(&layout.cut(it))),
            entry,
            drift: having(Fate::Stands).map(|name| self.describe(name, &wanted, &live)).collect(),
            undone: having(Fate::Undone).map(PartName::to_string).collect(),
        }))
    }

    /// Whether `merged` may stop less than the bundle's restriction does, though nobody is known to have changed it.
    fn weakens_on_a_guess(&self, merged: &T, transaction: &Transaction<'_>) -> bool {
        let Some(wanted) = self.written.settled.as_ref().filter(|it| it.restricts() && self.earlier.is_inferred())
        else {
            return false;
        };
        let as_written = Transaction::simulate(transaction.base, transaction.now, |it| Ok(it.stage(wanted.clone())));
        !as_written.is_ok_and(|(_, outcome)| widens_nothing(merged.clone(), &outcome.snapshot, transaction.now))
    }

    fn fate(&self, name: &PartName, wanted: &Parts, live: &Parts, transaction: &Transaction<'_>) -> Fate {
        let (is_wanted, is_live) = (wanted.get(name).is_some(), live.get(name).is_some());
        if name.field == "lifts" && is_wanted && !transaction.base.has(Kind::Rule, name.member()) {
            let has_lapsed = self.earlier.had(name) && !self.around.listed.has(Kind::Rule, name.member());
            return if has_lapsed { Fate::Lapsed } else { Fate::Applied };
        }
        // A revoked grant stays revoked, even if the bundle has since given it another config.
        if name.is_permission() && !is_live && self.earlier.had(name) {
            return Fate::Stands;
        }
        if !is_wanted && self.is_mcp_approval(name) {
            return Fate::Stands;
        }
        if self.written.has_changed(name, self.earlier) {
            return Fate::Applied;
        }
        if name.is_permission() && !is_wanted {
            return Fate::Undone;
        }
        if is_switch(name) && self.live.switched_off().is_some() { Fate::Stands } else { Fate::Undecided }
    }

    /// Whether `mcp approve` gave it: the bundle neither lists that tool nor has authorized the agent for it.
    fn is_mcp_approval(&self, name: &PartName) -> bool {
        let key = name.member();
        name.field == "tools"
            && mcp::split_key(key).is_some()
            && self.was_never_listed(name)
            && !self.around.listed.has(Kind::Tool, key)
            && !self.around.going.has_tool_or_its_server(key)
    }

    fn was_never_listed(&self, name: &PartName) -> bool {
        !self.earlier.is_known() || self.earlier.lacked(name)
    }

    /// `mcp approve` grants the server's capability along with its tools.
    fn keep_servers_of_approvals(&self, fates: &mut [(&PartName, Fate)], wanted: &Parts) {
        let approvals = fates.iter().filter(|(name, _)| wanted.get(name).is_none() && self.is_mcp_approval(name));
        let servers = approvals.filter_map(|(name, _)| mcp::split_key(name.member()));
        let needed: HashSet<_> = servers.map(|(server, _)| mcp::capability_id(server)).collect();
        for (name, fate) in fates {
            let is_needed = name.field == "capabilities" && needed.contains(name.member());
            if is_needed && wanted.get(name).is_none() && self.was_never_listed(name) {
                *fate = Fate::Stands;
            }
        }
    }

    fn describe(&self, name: &PartName, wanted: &Parts, live: &Parts) -> String {
        match (self.live.switched_off(), wanted.get(name), live.get(name)) {
            (Some(state), ..) if is_switch(name) => format!("is {state}"),
            (_, _, None) if name.is_permission() => format!("has had {name} revoked"),
            (_, _, None) => format!("has had {name} removed"),
            (_, None, _) => format!("has had {name} added"),
            _ => format!("has had {name} changed"),
        }
    }
}

fn is_switch(name: &PartName) -> bool {
    name.field == "status" || name.field == "enabled"
}

/// Tries storing `entry` in place of the one in `base`. What cannot be tried is not known to be harmless.
fn widens_nothing<T: Entry>(entry: T, base: &Snapshot, now: Millis) -> bool {
    let trial = Transaction::simulate(base, now, |trial| {
        trial.stage(entry);
        Ok(trial.widens())
    });
    trial.is_ok_and(|(widens, _)| widens.is_empty())
}
