//! A tool, compiled, with the two things that it does to a call's arguments: check where they lead,
//! and pick those that the log keeps.

use super::{
    catalog::Catalog,
    symbols::{Symbol, Symbols},
};
use crate::{
    engine::{
        document::{Cursor, Value},
        rules::evaluate::{Found, step_into},
    },
    model::{
        Report,
        condition::{
            field::TextField,
            path::{Path, Step},
        },
        matching::{host::HostPatterns, route::Route},
        names::ids::{self, Name},
        pb::{self, RiskLevel, tool::Status},
        report::Placed,
        schema::json,
        truth::Truth,
    },
};

/// In `record_arguments`, and in the log: all the arguments.
pub const EVERYTHING: &str = "*";

/// Larger values would let a few calls push all history out of the log.
const MAX_RECORDED_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub struct Tool {
    pub id: Name,
    pub key: Name,
    pub symbol: Symbol,
    pub name: String,
    pub capability_id: Name,
    pub capability: Symbol,
    pub status: Status,
    pub risk: RiskLevel,
    pub version: u64,
    /// Empty unless it is an MCP server's.
    pub mcp_server: Name,
    /// Empty unless a definition was approved.
    pub fingerprint: String,
    pub route: Option<Box<Route>>,
    pub marks: Box<[Name]>,
    /// Only warnings read this.
    pub input_schema: Option<Box<serde_json::Value>>,
    pub destinations: Option<Box<Destinations>>,
    /// Each path as it was written, and parsed unless it is [`EVERYTHING`].
    recorded: Box<[(String, Option<Path>)]>,
}

#[derive(Debug)]
pub struct Destinations {
    patterns: HostPatterns,
    pub arguments: Vec<Path>,
    endpoint: String,
}

impl Tool {
    pub fn compile(tool: &pb::Tool, symbols: &mut Symbols, report: &mut Report) -> Option<Self> {
        let key = report.check("key", ids::check_name(&tool.key));
        let capability_id = report.check("required_capability", ids::check_name(&tool.required_capability));
        let destinations = Destinations::compile(tool, report).map(Box::new);
        let recorded = report.each("record_arguments", &tool.record_arguments, |text| {
            let path = (text != EVERYTHING).then(|| argument_path(text)).transpose()?;
            match path {
                Some(path) if !path.is_single() => Err("name the whole list, without [any] or [all]".into()),
                path => Ok((text.clone(), path)),
            }
        });
        let marks = report.each("marks", &tool.marks, |mark| match mark.contains('/') {
            true => Err("a mark cannot hold a /".into()),
            false => ids::check_name(mark),
        });
        let route = tool.route.as_ref().and_then(|route| report.at("route", |report| Route::parse(route, report)));
        let (key, capability_id) = (key?, capability_id?);
        Some(Self {
            id: tool.id.as_str().into(),
            symbol: symbols.intern(&key),
            key,
            name: tool.name.clone(),
            capability: symbols.intern(&capability_id),
            capability_id,
            status: tool.status(),
            risk: tool.risk(),
            version: tool.version,
            mcp_server: tool.mcp_server.as_str().into(),
            fingerprint: tool.approved_fingerprint.clone(),
            route: route.map(Box::new),
            marks: marks.into(),
            input_schema: tool.input_schema.as_ref().map(|schema| Box::new(json::from_struct(schema))),
            destinations,
            recorded: recorded.into(),
        })
    }

    /// The value of a field that the tool alone settles.
    #[inline]
    pub fn text(&self, field: &TextField, catalog: &Catalog) -> Option<&str> {
        match field {
            TextField::Capability => Some(&self.capability_id),
            TextField::McpServer => Some(&self.mcp_server),
            TextField::ToolKey => Some(&self.key),
            TextField::ToolRisk => Some(self.risk.as_str_name()),
            TextField::GrantRisk => Some(catalog.risk(self.capability).as_str_name()),
            _ => None,
        }
    }

    /// The context's JSON text, for a tool that records everything.
    #[inline]
    pub fn record_context(&self, context: Cursor<'_>) -> String {
        let wanted = self.recorded.iter().any(|(_, path)| path.is_none());
        wanted.then(|| context.canonical()).filter(|json| json.len() <= MAX_RECORDED_BYTES).unwrap_or_default()
    }

    /// The JSON text of each argument that the log keeps. One that is unclear or too long is left out.
    #[inline]
    pub fn record(&self, arguments: Cursor<'_>) -> Vec<(&str, String)> {
        if self.recorded.is_empty() {
            return Vec::new();
        }
        let value = |path: &Option<Path>| match step_into(arguments, path.as_ref().map_or(&[], |path| &path.steps)) {
            (Found::Value(value), _) => Some(value.canonical()).filter(|json| json.len() <= MAX_RECORDED_BYTES),
            (Found::Absent, _) => Some("null".into()),
            (Found::Unclear(_), _) => None,
        };
        self.recorded.iter().filter_map(|(name, path)| Some((name.as_str(), value(path)?))).collect()
    }
}

/// Rules spell a path `arguments.url`. Here that would name a key that no call has, and check nothing.
fn argument_path(text: &str) -> Result<Path, String> {
    match text.strip_prefix("arguments.") {
        Some(rest) => Err(format!(
            "paths here start inside the arguments: write {rest:?}, or [\"arguments\"].{rest} for a key of that name"
        )),
        None => Path::parse(text),
    }
}

impl Destinations {
    fn compile(tool: &pb::Tool, report: &mut Report) -> Option<Self> {
        let mut patterns = HostPatterns::default();
        report.each("destinations", &tool.destinations, |pattern| patterns.add(pattern));
        let arguments = report.each("destination_arguments", &tool.destination_arguments, |path| argument_path(path));
        (!tool.destinations.is_empty()).then(|| Self { patterns, arguments, endpoint: tool.endpoint.clone() })
    }

    /// Checks every destination that a call names, or else the endpoint. The error says which failed.
    pub fn check(&self, destination: &str, arguments: Cursor<'_>) -> Result<(), String> {
        let mut named = !destination.is_empty();
        if named && !self.allow(destination) {
            return Err("The request's destination".into());
        }
        if let Some(path) = self.arguments.iter().find(|path| !self.allow_all(arguments, &path.steps, &mut named)) {
            return Err(format!("arguments{path}"));
        }
        if named || self.allow(&self.endpoint) {
            return Ok(());
        }
        Err("The call names no destination, and the tool's endpoint".into())
    }

    fn allow(&self, destination: &str) -> bool {
        self.patterns.contain(destination) == Truth::True
    }

    fn allow_all(&self, from: Cursor<'_>, steps: &[Step], named: &mut bool) -> bool {
        match step_into(from, steps) {
            (Found::Absent, _) => true,
            (Found::Unclear(_), _) => false,
            (Found::Value(found), rest) => match (found.value(), rest) {
                (Value::Text(text), []) => {
                    *named = true;
                    self.allow(text)
                }
                (Value::List, [_, rest @ ..] | rest @ []) => found.children().all(|it| self.allow_all(it, rest, named)),
                _ => false,
            },
        }
    }
}
