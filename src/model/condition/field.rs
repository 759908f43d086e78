//! The fields that a condition can read.

use std::fmt;

use super::path::{Path, Step};
use crate::model::{names::ids::Name, text};

/// Text from the registry or the clock. It is never unknown: unset, it reads as "".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TextField {
    Capability,
    AgentId,
    AgentName,
    Workspace,
    Environment,
    Label(Name),
    Delegator,
    ToolKey,
    ToolRisk,
    McpServer,
    GrantRisk,
    Weekday,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListField {
    AgentCapabilities,
    AuthorityCapabilities,
    Marks,
}

/// Where open JSON comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Arguments,
    Context,
    GrantConfig,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenField {
    pub root: Root,
    pub path: Path,
    /// Set for a path that names one value. See [`Path::fingerprint`].
    pub fingerprint: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    Text(TextField),
    List(ListField),
    /// The elements of a list, with [`Step::Any`] or [`Step::All`].
    Each(ListField, Step),
    Delegated,
    Hour,
    Open(OpenField),
}

pub(crate) const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const LABELS: &str = "agent.labels";
const ROOTS: [Root; 3] = [Root::Arguments, Root::Context, Root::GrantConfig];

static NAMED: [(&str, Field); 16] = [
    ("capability", Field::Text(TextField::Capability)),
    ("agent.id", Field::Text(TextField::AgentId)),
    ("agent.name", Field::Text(TextField::AgentName)),
    ("agent.workspace_id", Field::Text(TextField::Workspace)),
    ("agent.environment_id", Field::Text(TextField::Environment)),
    ("agent.capabilities", Field::List(ListField::AgentCapabilities)),
    ("authority.capabilities", Field::List(ListField::AuthorityCapabilities)),
    ("authority.delegated", Field::Delegated),
    ("authority.delegator", Field::Text(TextField::Delegator)),
    ("tool.key", Field::Text(TextField::ToolKey)),
    ("tool.risk", Field::Text(TextField::ToolRisk)),
    ("tool.mcp_server", Field::Text(TextField::McpServer)),
    ("grant.risk_level", Field::Text(TextField::GrantRisk)),
    ("session.marks", Field::List(ListField::Marks)),
    ("time.hour", Field::Hour),
    ("time.weekday", Field::Text(TextField::Weekday)),
];

impl Root {
    pub fn name(self) -> &'static str {
        match self {
            Self::Arguments => "arguments",
            Self::Context => "context",
            Self::GrantConfig => "grant.config",
        }
    }
}

impl TextField {
    /// Every value that the field can have, if there are few.
    pub fn choices(&self) -> Option<&'static [&'static str]> {
        match self {
            Self::ToolRisk | Self::GrantRisk => Some(&["low", "medium", "high"]),
            Self::Weekday => Some(&WEEKDAYS),
            _ => None,
        }
    }
}

impl Field {
    pub fn parse(name: &str) -> Result<Self, String> {
        let under = |root: &str| name.strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        for root in ROOTS {
            if let Some(rest) = under(root.name()) {
                let path = Path::parse_steps(rest)?;
                let fingerprint = path.is_single().then(|| path.fingerprint(root.name()));
                return Ok(Self::Open(OpenField { root, path, fingerprint }));
            }
        }
        if let Some(rest) = under(LABELS) {
            return label(rest).map(|key| Self::Text(TextField::Label(key)));
        }
        for (known, field) in &NAMED {
            match (name.strip_prefix(known), field) {
                (Some(""), _) => return Ok(field.clone()),
                (Some("[any]"), Self::List(list)) => return Ok(Self::Each(*list, Step::Any)),
                (Some("[all]"), Self::List(list)) => return Ok(Self::Each(*list, Step::All)),
                _ => {}
            }
        }
        Err(unknown(name))
    }

    pub fn is_single(&self) -> bool {
        match self {
            Self::Open(open) => open.fingerprint.is_some(),
            _ => self.list().is_none(),
        }
    }

    /// The list that this field reads, whole or by element.
    pub fn list(&self) -> Option<ListField> {
        match self {
            Self::List(list) | Self::Each(list, _) => Some(*list),
            _ => None,
        }
    }
}

/// Each field's name, or how it starts.
pub(crate) fn examples() -> impl Iterator<Item = String> {
    let roots = ROOTS.map(Root::name).into_iter().chain([LABELS]).map(|root| format!("{root}."));
    NAMED.iter().map(|(name, _)| (*name).to_owned()).chain(roots)
}

/// Labels are flat, so dots after the prefix belong to the key.
fn label(rest: &str) -> Result<Name, String> {
    match (rest.strip_prefix('.'), Path::parse_steps(rest).as_ref().map(|path| &*path.steps)) {
        (_, Ok([Step::Key(key)])) => Ok(key.name.clone()),
        (Some(key), Ok(_)) if !key.contains('[') => Ok(key.into()),
        _ => Err("name one label, as in agent.labels.team".into()),
    }
}

fn unknown(name: &str) -> String {
    if name.starts_with("tool.annotations") {
        let advice = "rules cannot read a tool's annotations, so test tool.key or tool.risk";
        return format!("unknown field {}; {advice}", text::quoted(name));
    }
    let mut choices: Vec<String> = NAMED.iter().map(|(known, _)| (*known).to_owned()).collect();
    for root in ROOTS.map(Root::name).into_iter().chain([LABELS]) {
        let root_parts = root.split('.').count();
        let head = name.split('.').take(root_parts).collect::<Vec<_>>().join(".");
        // A long shared tail must not make `context.x`, which the caller controls, pass for a fix of `tool.x`.
        let rest = name.splitn(root_parts + 1, '.').nth(root_parts).filter(|_| text::nearest(&head, [root]).is_some());
        choices.push(format!("{root}.{}", rest.map_or("<key>".into(), |rest| text::printable(text::clip(rest, 60)))));
    }
    text::unknown("field", name, choices.iter().map(String::as_str))
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open(open) => write!(f, "{}{}", open.root.name(), open.path),
            Self::Text(TextField::Label(key)) => write!(f, "{LABELS}{}", Step::Key(key.clone().into())),
            Self::Each(list, step) => write!(f, "{}{step}", Self::List(*list)),
            _ => f.write_str(NAMED.iter().find(|(_, field)| field == self).map_or("", |(name, _)| name)),
        }
    }
}
