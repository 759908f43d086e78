//! Wording that warnings and errors share.

use crate::{
    engine::Snapshot,
    model::{
        Problem, Report,
        schema::resource::Kind,
        text::{nearest, quoted},
    },
};

const MAX_IN_REPLY: usize = 200;
/// A suggestion compares a word with every name, so a bundle full of typos gets only a few.
const MAX_HINTED: usize = 50;
const MAX_CANDIDATES: usize = 5000;

pub(crate) fn for_reply(warnings: &[Problem]) -> Vec<String> {
    let more = warnings.len().checked_sub(MAX_IN_REPLY + 1).map(|more| format!("and {} more warnings", more + 1));
    warnings.iter().take(MAX_IN_REPLY).map(Problem::to_string).chain(more).collect()
}

/// "; did you mean ...?", or nothing.
pub(crate) fn hint_in(snapshot: &Snapshot, kind: Kind, word: &str, report: &Report) -> String {
    let candidates =
        if report.warnings.len() + report.notes.len() + report.error_count() < MAX_HINTED { MAX_CANDIDATES } else { 0 };
    let found = nearest(word, snapshot.records.keys(kind).take(candidates));
    found.map(|found| format!("; did you mean {}?", quoted(found))).unwrap_or_default()
}
