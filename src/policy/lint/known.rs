//! The names that the registry holds, gathered when a check first needs them and then kept for the whole write.

use std::cell::{Cell, OnceCell};

use foldhash::{HashMap, HashSet};

use super::near::Words;
use crate::{
    engine::{
        Snapshot,
        registry::compiled::{agent::Agent, api_key::ApiKey},
    },
    model::{
        condition::field::{Field, ListField, TextField, WEEKDAYS},
        names::{
            ids::Name,
            mcp::{self, Member},
        },
        pb,
        rule::Rule,
        schema::resource::Kind,
    },
};

/// How many names one write may try against prefixes and patterns, which no index can answer for.
const MAX_TRIED: usize = 2_000_000;

const SAMPLE: usize = 256;

/// A kind of name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space<'a> {
    Tool,
    Capability,
    McpServer,
    AgentName,
    AgentId,
    Workspace,
    Environment,
    LabelKey,
    /// The values of one label.
    Label(&'a str),
    Delegator,
    Mark,
    Risk,
    Weekday,
}

impl<'a> Space<'a> {
    /// What the values of `field` are names of.
    pub(crate) fn of(field: &'a Field) -> Option<Self> {
        Some(match field {
            Field::Text(TextField::ToolKey) => Self::Tool,
            Field::Text(TextField::Capability) => Self::Capability,
            Field::Text(TextField::McpServer) => Self::McpServer,
            Field::Text(TextField::AgentName) => Self::AgentName,
            Field::Text(TextField::AgentId) => Self::AgentId,
            Field::Text(TextField::Workspace) => Self::Workspace,
            Field::Text(TextField::Environment) => Self::Environment,
            Field::Text(TextField::Label(key)) => Self::Label(key),
            Field::Text(TextField::Delegator) => Self::Delegator,
            Field::Text(TextField::ToolRisk | TextField::GrantRisk) => Self::Risk,
            Field::Text(TextField::Weekday) => Self::Weekday,
            Field::List(list) | Field::Each(list, _) => match list {
                ListField::AgentCapabilities | ListField::AuthorityCapabilities => Self::Capability,
                ListField::Marks => Self::Mark,
            },
            Field::Delegated | Field::Hour | Field::Open(_) => return None,
        })
    }
}

#[derive(Default)]
struct Names {
    all: HashSet<Name>,
    index: OnceCell<Index>,
}

impl<T: Into<Name>> FromIterator<T> for Names {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Self {
        Self { all: names.into_iter().map(Into::into).collect(), index: OnceCell::new() }
    }
}

/// Each way to spell each name, found by [`Words::keys`].
#[derive(Default)]
struct Index {
    spellings: Vec<(Words, Name)>,
    /// Sorted.
    by_key: Vec<(u64, usize)>,
}

impl Index {
    fn new(space: Space<'_>, names: &HashSet<Name>) -> Self {
        let mut index = Self::default();
        for name in names {
            let short_forms = if space == Space::Tool { short_forms(name) } else { Vec::new() };
            for spelling in short_forms.into_iter().chain([name.as_str()]) {
                let words = Words::of(spelling);
                index.by_key.extend(words.keys().into_iter().map(|key| (key, index.spellings.len())));
                index.spellings.push((words, name.clone()));
            }
        }
        index.by_key.sort_unstable();
        index
    }

    fn with_key(&self, key: u64) -> impl Iterator<Item = &(Words, Name)> {
        let from = self.by_key.get(self.by_key.partition_point(|(it, _)| *it < key)..).unwrap_or_default();
        from.iter().take_while(move |(it, _)| *it == key).filter_map(|(_, place)| self.spellings.get(*place))
    }
}

/// For `mcp_files__write_file`: `write_file` and `files__write_file`.
pub(crate) fn short_forms(key: &str) -> Vec<&str> {
    match (mcp::split_key(key), key.split_once('_')) {
        (Some((_, Member::Tool(name))), Some((_, with_server))) => vec![name, with_server],
        _ => Vec::new(),
    }
}

/// What the checks of one write have gathered from the registry, so that a bundle gathers it once.
#[derive(Default)]
pub struct Memo {
    tools: OnceCell<Names>,
    capabilities: OnceCell<Names>,
    servers: OnceCell<Names>,
    agent_names: OnceCell<Names>,
    agent_ids: OnceCell<Names>,
    workspaces: OnceCell<Names>,
    environments: OnceCell<Names>,
    label_keys: OnceCell<Names>,
    labels: OnceCell<HashMap<Name, Names>>,
    delegators: OnceCell<Names>,
    marks: OnceCell<Names>,
    risks: OnceCell<Names>,
    weekdays: OnceCell<Names>,
    /// The ids of the exceptions in force, by the id of each restriction that they lift.
    exceptions: OnceCell<HashMap<Name, Vec<Name>>>,
    tried: Cell<usize>,
}

/// The registry as the author of a write may know it.
#[derive(Clone, Copy)]
pub(crate) struct Known<'a> {
    pub snapshot: &'a Snapshot,
    pub author: &'a ApiKey,
    pub memo: &'a Memo,
}

impl<'a> Known<'a> {
    pub(crate) fn has(self, space: Space<'_>, name: &str) -> bool {
        match space {
            Space::Tool => self.snapshot.has(Kind::Tool, name),
            Space::Capability => self.snapshot.has(Kind::Capability, name),
            Space::AgentName => self.agent(name).is_some_and(|agent| agent.name == name),
            Space::AgentId => self.agent(name).is_some_and(|agent| agent.id == name),
            Space::Delegator if self.has(Space::AgentName, name) => true,
            _ => self.is_common(space, name) || self.names(space).is_some_and(|names| names.all.contains(name)),
        }
    }

    /// Whether one of the first few agents has the name, which spares most single writes a pass over the fleet.
    fn is_common(self, space: Space<'_>, name: &str) -> bool {
        let mut first = self.snapshot.agents().take(SAMPLE).filter(|agent| self.author.covers(&agent.id));
        match space {
            Space::Workspace if self.memo.workspaces.get().is_none() => first.any(|agent| agent.workspace == name),
            Space::Environment if self.memo.environments.get().is_none() => {
                first.any(|agent| agent.environment == name)
            }
            _ if self.memo.labels.get().is_some() => false,
            Space::LabelKey => first.flat_map(Agent::labels).any(|(key, _)| key == name),
            Space::Label(label) => first.flat_map(Agent::labels).any(|(key, value)| key == label && value == name),
            _ => false,
        }
    }

    pub(crate) fn is_empty(self, space: Space<'_>) -> bool {
        self.names(space).is_none_or(|names| names.all.is_empty())
    }

    /// The names that `name` may be a slip for, in order.
    pub(crate) fn near(self, space: Space<'_>, name: &str) -> Vec<&'a str> {
        let Some(names) = self.names(space) else { return Vec::new() };
        let index = names.index.get_or_init(|| Index::new(space, &names.all));
        let is_abbreviated = matches!(space, Space::Workspace | Space::Environment | Space::LabelKey | Space::Label(_));
        let words = Words::of(name);
        let candidates = words.keys().into_iter().flat_map(|key| index.with_key(key));
        let near = candidates.filter(|(it, _)| words.is_near(it) || is_abbreviated && words.is_abbreviation(it));
        let mut near: Vec<_> = near.map(|(_, name)| name.as_str()).collect();
        near.sort_unstable();
        near.dedup();
        near
    }

    /// A name that `wanted` accepts. Once the write has tried [`MAX_TRIED`] names, there is none.
    pub(crate) fn find(self, space: Space<'_>, wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        for name in &self.names(space)?.all {
            if self.is_spent() {
                break;
            }
            self.memo.tried.set(self.memo.tried.get() + 1);
            if wanted(name) {
                return Some(name);
            }
        }
        None
    }

    pub(crate) fn is_spent(self) -> bool {
        self.memo.tried.get() >= MAX_TRIED
    }

    /// By name or id.
    pub(crate) fn agent(self, name_or_id: &str) -> Option<&'a Agent> {
        self.snapshot.agent(name_or_id).filter(|agent| self.author.covers(&agent.id))
    }

    /// The exceptions in force that lift `restriction`.
    pub(crate) fn exceptions_to(self, restriction: &Rule) -> impl Iterator<Item = &'a Rule> + use<'a> {
        let by_restriction = self.memo.exceptions.get_or_init(|| {
            let mut by_restriction = HashMap::<Name, Vec<Name>>::default();
            for exception in self.snapshot.rules.iter() {
                for lifted in exception.lifts.iter() {
                    by_restriction.entry(lifted.clone()).or_default().push(exception.rank.id.clone());
                }
            }
            by_restriction
        });
        by_restriction.get(&restriction.rank.id).into_iter().flatten().filter_map(move |id| self.snapshot.rules.get(id))
    }

    fn agents(self) -> impl Iterator<Item = &'a Agent> {
        self.snapshot.agents().filter(move |agent| self.author.covers(&agent.id))
    }

    fn names(self, space: Space<'_>) -> Option<&'a Names> {
        let Self { snapshot, memo, .. } = self;
        let keys = |kind| snapshot.records.keys(kind).collect();
        let of_agents =
            |name: fn(&Agent) -> &Name| self.agents().map(name).filter(|it| !it.is_empty()).cloned().collect();
        Some(match space {
            Space::Tool => memo.tools.get_or_init(|| keys(Kind::Tool)),
            Space::Capability => memo.capabilities.get_or_init(|| keys(Kind::Capability)),
            Space::McpServer => memo.servers.get_or_init(|| keys(Kind::McpServer)),
            Space::AgentName => memo.agent_names.get_or_init(|| of_agents(|agent| &agent.name)),
            Space::AgentId => memo.agent_ids.get_or_init(|| of_agents(|agent| &agent.id)),
            Space::Workspace => memo.workspaces.get_or_init(|| of_agents(|agent| &agent.workspace)),
            Space::Environment => memo.environments.get_or_init(|| of_agents(|agent| &agent.environment)),
            Space::LabelKey => memo.label_keys.get_or_init(|| self.labels().keys().cloned().collect()),
            Space::Label(key) => self.labels().get(key)?,
            Space::Delegator => memo.delegators.get_or_init(|| self.delegators()),
            Space::Mark => memo.marks.get_or_init(|| snapshot.tools().flat_map(|tool| &tool.marks).cloned().collect()),
            Space::Risk => {
                memo.risks.get_or_init(|| TextField::ToolRisk.choices().into_iter().flatten().copied().collect())
            }
            Space::Weekday => memo.weekdays.get_or_init(|| WEEKDAYS.into_iter().collect()),
        })
    }

    fn labels(self) -> &'a HashMap<Name, Names> {
        self.memo.labels.get_or_init(|| {
            let mut labels = HashMap::<Name, Names>::default();
            for (key, value) in self.agents().flat_map(Agent::labels) {
                labels.entry(key.clone()).or_default().all.insert(value.clone());
            }
            labels
        })
    }

    /// Any agent, and each person who has a delegation out.
    fn delegators(self) -> Names {
        let delegations = self.snapshot.records.all::<pb::Delegation>().filter(|it| self.author.covers(&it.delegate));
        let people = delegations.map(|it| Name::from(it.delegator_person)).filter(|name| !name.is_empty());
        self.agents().map(|agent| agent.name.clone()).chain(people).collect()
    }
}
