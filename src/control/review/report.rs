//! One pass over the decision log, with what it finds counted into a bounded number of groups.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use crate::{
    control::{
        Caller, Control,
        audit::history::{Search, decision_log},
    },
    model::{
        Result,
        names::ids::Name,
        pb::{self, Decision},
    },
    storage::log::{logged::Logged, query::Order, segment},
};

const MAX_GROUPS: usize = 10_000;
const REPORT_EVERY: Duration = Duration::from_millis(250);
/// Reading the clock for every record would cost a tenth of the pass.
const RECORDS_PER_LOOK: u64 = 4096;

/// Takes each report, and says whether anyone is still listening.
pub(crate) type Progress<'a> = &'a mut dyn FnMut(pb::LogReport) -> bool;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    Becomes(Decision),
    /// With what the log lacks.
    CannotTell(Name),
}

/// How one decision would have differed, and the rule or code behind that.
pub(crate) struct Difference {
    pub from: Decision,
    pub outcome: Outcome,
    pub cause: Name,
}

#[derive(Default)]
struct Groups(HashMap<(Name, Decision, Outcome), (u64, Name)>);

impl Groups {
    fn add(&mut self, name: &str, difference: &Difference, decision_id: &str) {
        let mut key = (Name::from(name), difference.from, difference.outcome.clone());
        if self.0.len() >= MAX_GROUPS && !self.0.contains_key(&key) {
            key.0 = "(others)".into();
        }
        self.0.entry(key).or_insert_with(|| (0, decision_id.into())).0 += 1;
    }

    fn largest_first(self) -> Vec<pb::ChangeGroup> {
        let groups = self.0.into_iter().map(|((name, from, outcome), (count, example))| {
            let (to, cannot_tell) = match outcome {
                Outcome::Becomes(to) => (to.into(), String::new()),
                Outcome::CannotTell(lacks) => (0, lacks.into()),
            };
            pb::ChangeGroup { name: name.into(), from: from.into(), to, cannot_tell, count, example: example.into() }
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by(|a, b| (b.count, &a.name, &a.example).cmp(&(a.count, &b.name, &b.example)));
        groups
    }
}

/// Asks `differences` about each decision that `query` selects, oldest first.
pub(crate) fn run<D: IntoIterator<Item = Difference>>(
    control: &Control,
    caller: &Caller,
    query: pb::AuditQuery,
    progress: Progress<'_>,
    mut differences: impl FnMut(&Logged<'_>) -> D,
) -> Result<()> {
    let (search, log) = (Search::new(control, caller, query)?, decision_log(control)?);
    let (first, last) = (segment::list(log.dir())?.first().copied().unwrap_or(1), log.flush());
    let (mut report, mut reported) =
        (pb::LogReport { replica: control.replica.clone(), ..Default::default() }, Instant::now());
    let [mut by_rule, mut by_tool, mut by_agent] = <[Groups; 3]>::default();
    search.decisions(control, first..=last, Order::OldestFirst, |number, logged| {
        report.decisions += 1;
        for (index, difference) in differences(logged).into_iter().enumerate() {
            by_rule.add(&difference.cause, &difference, logged.decision_id);
            if index == 0 {
                match difference.outcome {
                    Outcome::Becomes(_) => report.changed += 1,
                    Outcome::CannotTell(_) => report.cannot_tell += 1,
                }
                by_tool.add(logged.call().tool, &difference, logged.decision_id);
                by_agent.add(logged.call().agent, &difference, logged.decision_id);
            }
        }
        if report.decisions % RECORDS_PER_LOOK == 0 && reported.elapsed() >= REPORT_EVERY {
            (reported, report.percent) = (Instant::now(), ((number - first) * 100 / (last + 1 - first)) as u32);
            if !progress(report.clone()) {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    })?;
    let [by_rule, by_tool, by_agent] = [by_rule, by_tool, by_agent].map(Groups::largest_first);
    progress(pb::LogReport { done: true, percent: 100, by_rule, by_tool, by_agent, ..report });
    Ok(())
}

/// What each shadow rule would have changed, as worked out when the call was decided.
pub(crate) fn shadow_rules(
    control: &Control,
    caller: &Caller,
    mut query: pb::AuditQuery,
    progress: Progress<'_>,
) -> Result<()> {
    let only = std::mem::take(&mut query.rule_id);
    run(control, caller, query, progress, |logged| {
        // A limit would have refused the call whatever the rules said.
        let shadows = logged.shadow.iter().filter(|_| logged.code != pb::Code::LimitExceeded);
        let changing = shadows.filter(|it| it.changes && [&it.rule_id, ""].contains(&only.as_str()));
        let from = super::replay::by_rules(logged);
        let differences = changing.map(|it| Difference {
            from,
            outcome: Outcome::Becomes(it.decision()),
            cause: it.rule_id.as_str().into(),
        });
        differences.filter(|it| it.outcome != Outcome::Becomes(from)).collect::<Vec<_>>()
    })
}
