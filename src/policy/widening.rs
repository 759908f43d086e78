//! What a change lets through that was stopped before. Where that cannot be ruled out, it is reported.

use std::mem::discriminant;

use super::{change::Change, logic::Cases};
use crate::{
    engine::{Call, Snapshot, registry::agent::Agent, subject::Subject},
    model::{
        condition::{
            Condition, Test,
            field::{Field, ListField, Root, TextField},
        },
        pb,
        rule::Effect,
        schema::resource::Item,
        text::quoted,
        time::Millis,
        truth::Truth,
    },
};

/// The keys of the tools that an agent gets past stage 6 with.
fn callable<'s>(snapshot: &'s Snapshot, agent: &'s Agent) -> Vec<&'s str> {
    let Ok(subject) = Subject::in_good_standing(snapshot, agent, &Call::default(), Millis(0)) else {
        return Vec::new();
    };
    let tools = agent.tools.as_slice().iter().filter_map(|symbol| snapshot.tool(snapshot.symbols.name(*symbol)));
    let mut keys: Vec<_> = tools.filter(|tool| subject.may_call(tool).is_ok()).map(|tool| tool.key.as_str()).collect();
    keys.sort_unstable();
    keys
}

pub fn reach(base: &Snapshot, draft: &Snapshot) -> Vec<pb::Reach> {
    let gains = draft.agents().filter_map(|agent| {
        let before = base.agent(&agent.name).map(|agent| callable(base, agent)).unwrap_or_default();
        let tools: Vec<_> = callable(draft, agent)
            .into_iter()
            .filter(|key| before.binary_search(key).is_err())
            .map(String::from)
            .collect();
        (!tools.is_empty()).then(|| pb::Reach { agent: agent.name.to_string(), tools })
    });
    let mut gains: Vec<_> = gains.collect();
    gains.sort_by(|a, b| a.agent.cmp(&b.agent));
    gains
}

pub fn loosened(base: &Snapshot, draft: &Snapshot, changes: &[Change]) -> Vec<String> {
    let mut read = Vec::new();
    for when in draft.rules.iter().map(|it| &it.when).chain(draft.limits.iter().map(|it| &it.when)) {
        when.visit(&mut Default::default(), &mut |test, _| {
            let kinds =
                test.fields().filter(|field| !matches!(field, Field::Open(open) if open.root != Root::GrantConfig));
            kinds.for_each(|field| read.extend((!read.contains(field)).then(|| field.clone())));
        });
    }
    let marks_earn = draft.rules.iter().any(|it| mark_could_make(&it.when, it.rank.effect == Effect::Allow))
        || draft.limits.iter().any(|it| mark_could_make(&it.when, false));
    let compare = Compare { base, draft, read, marks_earn };
    let lines = changes.iter().flat_map(|change| {
        let subject = format!("The {} {}", change.kind.name().replace("mcp_", "MCP "), quoted(&change.key));
        compare
            .change(change)
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(move |(_, what)| format!("{subject} {what}."))
    });
    lines.collect()
}

struct Compare<'a> {
    base: &'a Snapshot,
    draft: &'a Snapshot,
    /// The registry fields and configs that some rule or limit reads.
    read: Vec<Field>,
    /// Whether a mark can lift a restriction, as in "no refund before an identity check".
    marks_earn: bool,
}

/// Each way in which something could loosen, and whether it does.
type Ways = Vec<(bool, &'static str)>;

fn drops<T: PartialEq>(before: &[T], after: &[T]) -> bool {
    before.iter().any(|it| !after.contains(it))
}

fn is_same(first: &Condition, second: &Condition) -> bool {
    if let (Condition::Test(first), Condition::Test(second)) = (first, second) {
        return first.signature == second.signature;
    }
    let (ours, theirs) = (first.children(), second.children());
    discriminant(first) == discriminant(second)
        && ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(first, second)| is_same(first, second))
}

/// Whether one more mark could give `when` the result `wanted`.
fn mark_could_make(when: &Condition, wanted: bool) -> bool {
    match when {
        Condition::Test(test @ Test { field: Field::List(ListField::Marks), .. }) => test.negated != wanted,
        Condition::Test(test) => test.fields().any(|field| field.list() == Some(ListField::Marks)),
        Condition::Not(child) => mark_could_make(child, !wanted),
        group => group.children().iter().any(|child| mark_could_make(child, wanted)),
    }
}

impl Compare<'_> {
    fn change(&self, change: &Change) -> Ways {
        match (&change.before, &change.after) {
            (Some(Item::Rule(_)), _) | (_, Some(Item::Rule(_))) => self.rule(&change.key),
            (Some(Item::Limit(_)), _) => self.limit(&change.key),
            (Some(Item::Tool(before)), Some(Item::Tool(after))) => self.tool(before, after),
            (Some(Item::Tool(before)), None) => {
                vec![(before.route.is_some(), "goes away, so its requests may match another tool's route")]
            }
            (Some(Item::Agent(before)), Some(Item::Agent(after))) => self.agent(before, after),
            (None, Some(Item::Agent(after))) => vec![self.dormant_tools(&[], after)],
            (Some(Item::Capability(before)), Some(Item::Capability(after))) => vec![
                (after.risk_level < before.risk_level, "gets a lower risk level"),
                (
                    after.risk_level > before.risk_level && self.reads(TextField::GrantRisk),
                    "gets another risk level, which rules read",
                ),
                (drops(&after.dependencies, &before.dependencies), "brings more capabilities with it"),
            ],
            (Some(Item::McpServer(before)), Some(Item::McpServer(after))) => {
                vec![(drops(&after.hosts, &before.hosts), "covers more hosts")]
            }
            _ => Vec::new(),
        }
    }

    fn implies(&self, first: &Condition, second: &Condition) -> bool {
        is_same(first, second) || Cases::of(first, self.draft).is_some_and(|cases| cases.imply(second))
    }

    /// Whether `after` stops all that `before` did. Unknown stops a call too, so only false lets one through.
    fn covers(&self, before: &Condition, after: &Condition) -> bool {
        is_same(before, after)
            || Cases::in_which(after, false, self.draft).is_some_and(|cases| cases.force(before, Truth::False))
    }

    fn rule(&self, id: &str) -> Ways {
        match (self.base.rules.get(id), self.draft.rules.get(id)) {
            (Some(before), None) => {
                vec![(before.rank.effect != Effect::Allow, "goes away: it is deleted, disabled or made a shadow")]
            }
            (before, Some(after)) if after.rank.effect == Effect::Allow => {
                let is_narrower = before.is_some_and(|it| {
                    it.rank.effect == Effect::Allow && it.rank <= after.rank && self.implies(&after.when, &it.when)
                });
                vec![(!is_narrower, "makes a new or wider exception to every restriction after it")]
            }
            (Some(before), Some(after)) if before.rank.effect != Effect::Allow => {
                let passed = |it: &&crate::model::rule::Rule| {
                    it.rank.effect == Effect::Allow && before.rank < it.rank && it.rank < after.rank
                };
                vec![
                    (after.rank.effect > before.rank.effect, "asks a person where it used to block"),
                    (!self.covers(&before.when, &after.when), "may no longer stop some calls: its condition changes"),
                    (
                        before.rank < after.rank && self.draft.rules.iter().any(|it| passed(&it)),
                        "now comes after an ALLOW rule",
                    ),
                ]
            }
            _ => Vec::new(),
        }
    }

    fn limit(&self, id: &str) -> Ways {
        match (self.base.limits.get(id), self.draft.limits.get(id)) {
            (Some(_), None) => vec![(true, "goes away: it is deleted or disabled")],
            (Some(before), Some(after)) => vec![
                (after.max > before.max, "gets a higher max"),
                (after.window < before.window, "gets a shorter window"),
                (
                    after.per != before.per || after.sum != before.sum,
                    "counts differently, and starts again from nothing",
                ),
                (!self.covers(&before.when, &after.when), "may no longer count some calls: its condition changes"),
            ],
            _ => Vec::new(),
        }
    }

    fn reads(&self, field: TextField) -> bool {
        self.read.contains(&Field::Text(field))
    }

    fn tool(&self, before: &pb::Tool, after: &pb::Tool) -> Ways {
        let was_bounded = !before.destinations.is_empty();
        vec![
            (was_bounded && after.destinations.is_empty(), "may reach any host"),
            (was_bounded && drops(&after.destinations, &before.destinations), "may reach more hosts"),
            (
                was_bounded && drops(&before.destination_arguments, &after.destination_arguments),
                "has fewer of its arguments checked as destinations",
            ),
            (drops(&before.marks, &after.marks), "leaves fewer marks"),
            (self.marks_earn && drops(&after.marks, &before.marks), "leaves a new mark, which may lift a restriction"),
            (before.endpoint != after.endpoint || before.route != after.route, "gets another endpoint or route"),
            (before.approved_fingerprint != after.approved_fingerprint, "gets another approved definition"),
            (
                before.required_capability != after.required_capability,
                "requires another capability, so other rules may apply to it",
            ),
            (before.risk != after.risk && self.reads(TextField::ToolRisk), "gets another risk, which rules read"),
        ]
    }

    /// `reach` leaves these out, though a session's capabilities are enough to wake them.
    fn dormant_tools(&self, before: &[String], after: &pb::Agent) -> (bool, &'static str) {
        let callable = self.draft.agent(&after.name).map(|agent| callable(self.draft, agent)).unwrap_or_default();
        (
            after.tools.iter().any(|key| callable.binary_search(&key.as_str()).is_err() && !before.contains(key)),
            "is authorized for tools that it cannot call yet, but could once a session or a later change lets it",
        )
    }

    fn agent(&self, before: &pb::Agent, after: &pb::Agent) -> Ways {
        let mut labels = before
            .labels
            .keys()
            .chain(after.labels.keys())
            .filter(|key| before.labels.get(*key) != after.labels.get(*key));
        let is_moved = labels.any(|key| self.reads(TextField::Label(key.into())))
            || (before.workspace_id != after.workspace_id && self.reads(TextField::Workspace))
            || (before.environment_id != after.environment_id && self.reads(TextField::Environment));
        let reads_grants = self
            .read
            .iter()
            .any(|it| matches!(it, Field::Open(_)) || it.list().is_some_and(|list| list != ListField::Marks));
        vec![
            self.dormant_tools(&before.tools, after),
            (before.require_passport() && !after.require_passport(), "no longer needs a passport"),
            (before.require_delegation() && !after.require_delegation(), "no longer needs a delegation"),
            (
                before.public_key != after.public_key || drops(&after.identities, &before.identities),
                "can be spoken for by another key or identity",
            ),
            (is_moved, "gets another label, workspace or environment that rules read"),
            (
                reads_grants && before.capabilities != after.capabilities,
                "gets other grants or configs, which rules read",
            ),
        ]
    }
}
