//! A test that tolerates an argument's absence never applies to a tool that calls the argument something else.

use serde_json::Value;

use super::{
    Use, as_argument, is_tied_to_tools, schema_of,
    shape::{Found, properties, types},
    tolerates_absence,
};
use crate::{
    model::{
        condition::{Test, path::Step},
        text::{fold, quoted},
    },
    policy::lint::{finding::Finding, near::Words},
};

impl Use<'_> {
    /// No tool has the argument, and one has nearly that. A test that tolerates absence then never applies.
    pub(super) fn misspelt(&self) -> Option<Finding> {
        if !self.is_lacking_everywhere() {
            return None;
        }
        self.found.iter().find_map(|(tool, found)| {
            let Found::Lacks { key, object } = found else { return None };
            let words = Words::of(key);
            let (meant, _) =
                properties(object).find(|(name, _)| words.is_near(&Words::of(name)) && !self.is_read(name))?;
            let (path, schema) = (&self.field.path, schema_of(tool, 0));
            let message =
                format!("reads arguments{path}, and {schema} has no {}; did you mean {}?", quoted(key), quoted(meant));
            Some(Finding::fault(self.key, message))
        })
    }

    /// The tools that the test never applies to, though they take something that it may have been meant for.
    pub(super) fn exempt_tools(&self) -> Option<Finding> {
        let mut exempt: Vec<_> = Vec::new();
        for (tool, found) in &self.found {
            if let Found::Lacks { key, object } = found
                && let Some(instead) = self.taken_instead(key, object)
            {
                exempt.push((tool, key, instead));
            }
        }
        exempt.sort_by_key(|(_, key, instead)| !is_alike(key, instead));
        let (tool, key, instead) = exempt.first()?;
        let others: Vec<_> = exempt.iter().skip(1).take(5).map(|(tool, ..)| quoted(&tool.key)).collect();
        let more = if exempt.len() > others.len() + 1 { " and more" } else { "" };
        let others = if others.is_empty() { String::new() } else { format!(" (as are {}{more})", others.join(", ")) };
        let message = format!(
            "{} takes {} and no {}, so it is wholly exempt from this test{others}; test that argument too, \
             or leave the tool out. If it is meant as it stands, add as_written: true",
            quoted(&tool.key),
            quoted(instead),
            quoted(key),
        );
        Some(Finding::doubt(self.key, message))
    }

    /// An argument of `object` that may hold what `key` holds for other tools, and that the condition does not read.
    fn taken_instead<'s>(&self, key: &str, object: &'s Value) -> Option<&'s str> {
        let mut unread = properties(object).filter(|(name, _)| !self.is_read(name));
        if let Some((alike, _)) = properties(object).find(|(name, _)| is_alike(key, name) && !self.is_read(name)) {
            return Some(alike);
        }
        // An author who reads another of its arguments in this way has thought of the tool.
        let is_covered = properties(object).any(|(name, _)| self.is_read_where(name, tolerates_absence));
        if is_covered || !is_tied_to_tools(self.when) || self.is_lacking_everywhere() {
            return None;
        }
        let could_hold_it = |schema: &Value| types(schema).iter().any(|it| *it == "array" || self.types.contains(it));
        unread.find(|(_, schema)| !self.types.is_empty() && could_hold_it(schema)).map(|(name, _)| name)
    }

    fn is_read(&self, name: &str) -> bool {
        self.is_read_where(name, |_| true)
    }

    fn is_read_where(&self, name: &str, wanted: impl Fn(&Test) -> bool) -> bool {
        self.when.any_test(&|test| {
            let steps = as_argument(&test.field).into_iter().flat_map(|field| &field.path.steps);
            wanted(test) && steps.into_iter().any(|step| matches!(step, Step::Key(key) if key.name == name))
        })
    }
}

/// `path` beside `paths`, `file_path` or `filePath`.
fn is_alike(key: &str, other: &str) -> bool {
    let (folded, other_folded) = (fold(key), fold(other));
    let is_within =
        key.len().min(other.len()) >= 3 && (folded.contains(&*other_folded) || other_folded.contains(&*folded));
    is_within || Words::of(key).is_near(&Words::of(other))
}
