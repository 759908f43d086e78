//! What an apply or a rollback does, or would do, as text.

use similar::{ChangeTag, TextDiff};

use super::output;
use crate::{
    formats::json::write::{self, Style},
    model::{Result, error::Doing, pb},
};

/// Past this many of a kind, a person is better served by `--output json`.
const SHOWN: usize = 200;

fn more(total: usize, what: &str) -> Option<String> {
    (total > SHOWN).then(|| format!("  ... and {} more {what}; --output json lists all", total - SHOWN))
}

/// Prints nothing if there are no lines.
pub(crate) fn print_section(heading: &str, lines: &[String]) -> Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let shown = lines.iter().take(SHOWN).map(|line| format!("  {line}"));
    let rest = (lines.len() > SHOWN).then(|| "  ... and more; --output json lists more".to_owned());
    output::lines([heading.to_owned()].into_iter().chain(shown).chain(rest))
}

pub(crate) fn print_drift(drift: &[String]) -> Result<()> {
    print_section("This drift stands; to end it, change the bundle to match, or undo it with --force:", drift)
}

pub(crate) fn print_diff(plan: &pb::Plan) -> Result<()> {
    let mut lines = Vec::new();
    for change in plan.changes.iter().take(SHOWN) {
        let sign = match change.action.rsplit('.').next() {
            Some("create") => '+',
            Some("delete") => '-',
            _ => '~',
        };
        lines.push(format!("{sign} {} {}", change.action.split('.').next().unwrap_or_default(), change.target));
        let (before, after) = (yaml(change.before.as_ref())?, yaml(change.after.as_ref())?);
        let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(200)).diff_lines(&before, &after);
        for line in diff.grouped_ops(2).iter().flatten().flat_map(|op| diff.iter_changes(op)) {
            let sign = if line.tag() == ChangeTag::Equal { " ".into() } else { line.tag().to_string() };
            lines.push(format!("    {sign} {}", line.value().trim_end()));
        }
    }
    lines.extend(more(plan.changes.len(), "changes"));
    output::lines(lines)
}

pub(crate) fn print_widening(plan: &pb::Plan) -> Result<()> {
    let mut lines = Vec::<String>::new();
    lines.push(
        if plan.reach.is_empty() && plan.loosened.is_empty() { "Nothing widens." } else { "What widens:" }.into(),
    );
    lines
        .extend(plan.reach.iter().take(SHOWN).map(|it| format!("  {} can now call {}", it.agent, it.tools.join(", "))));
    lines.extend(more(plan.reach.len(), "agents"));
    lines.extend(plan.loosened.iter().take(SHOWN).map(|line| format!("  {line}")));
    lines.extend(more(plan.loosened.len(), "restrictions"));
    output::lines(lines)
}

/// The thing as its author would write it.
fn yaml(resource: Option<&pb::Resource>) -> Result<String> {
    let wrapped = resource.map(|resource| write::message(resource, Style::Bundle)).transpose()?;
    let Some(mut item) = wrapped.and_then(|it| it.as_object()?.values().next()?.as_object().cloned()) else {
        return Ok(String::new());
    };
    item.shift_remove("version");
    serde_saphyr::to_string(&item).doing("write YAML")
}
