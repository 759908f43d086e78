//! A tool, compiled.

use super::{
    catalog::Catalog,
    destinations::Destinations,
    input_schema::{InputSchema, is_discovered},
};
use crate::{
    engine::{
        document::{
            Cursor, EVERYTHING,
            lookup::{Found, step_into},
        },
        registry::symbols::{Symbol, Symbols},
    },
    model::{
        Report,
        condition::{
            field::{Field, OpenField, Root, TextField},
            path::{Path, Step},
        },
        matching::route::Route,
        names::ids::{self, Name},
        pb::{self, RiskLevel, tool::Status},
        report::Placed,
        schema::json,
    },
};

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
    /// As it was written, for lint.
    pub input_schema: Option<Box<serde_json::Value>>,
    /// Set if calls must fit the schema. A write refuses one that does not compile, but an earlier release did not.
    enforced_schema: Option<Result<Box<InputSchema>, String>>,
    /// Where a retry may differ from the call that was approved.
    pub approval_ignores: Box<[OpenField]>,
    pub destinations: Option<Box<Destinations>>,
    /// Each path as it was written, and parsed unless it is [`EVERYTHING`].
    recorded: Box<[(String, Option<Path>)]>,
}

impl Tool {
    pub fn compile(tool: &pb::Tool, symbols: &mut Symbols, report: &mut Report) -> Option<Self> {
        let key = report.check("key", ids::check_name(&tool.key));
        let capability_id = report.check("required_capability", ids::check_name(&tool.required_capability));
        let destinations = Destinations::compile(tool, report).map(Box::new);
        let recorded = report.each("record_arguments", &tool.record_arguments, |text| {
            let path = (text != EVERYTHING).then(|| Path::in_arguments(text)).transpose()?;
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
        let approval_ignores = report.each("approval_ignores", &tool.approval_ignores, |path| ignored_path(path));
        let input_schema = tool.input_schema.as_ref().map(|schema| Box::new(json::from_struct(schema)));
        let enforced = input_schema.as_deref().filter(|_| tool.check_arguments.unwrap_or_else(|| !is_discovered(tool)));
        let enforced_schema = enforced.map(|schema| InputSchema::compile(schema).map(Box::new));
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
            input_schema,
            enforced_schema,
            approval_ignores: approval_ignores.into(),
            destinations,
            recorded: recorded.into(),
        })
    }

    /// The schema that calls must fit, if any.
    #[inline]
    pub fn enforced_schema(&self) -> Option<&InputSchema> {
        self.enforced_schema.as_ref()?.as_deref().ok()
    }

    pub fn checks_arguments(&self) -> bool {
        self.enforced_schema().is_some()
    }

    /// Why a schema that should be enforced cannot be.
    pub fn schema_fault(&self) -> Option<&str> {
        self.enforced_schema.as_ref()?.as_ref().err().map(String::as_str)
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
    pub fn record_context(&self, context: Cursor<'_>, is_http_request: bool) -> String {
        // A URL's query often carries a token.
        let has_query = || context.children().any(|it| it.key() == "query" && it.children().next().is_some());
        let wanted = self.recorded.iter().any(|(_, path)| path.is_none()) && !(is_http_request && has_query());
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

/// A path in `approval_ignores`. One that names neither `arguments` nor `context` starts inside the arguments.
fn ignored_path(text: &str) -> Result<OpenField, String> {
    let is_rooted =
        [Root::Arguments, Root::Context].iter().any(|root| text.split(['.', '[']).next() == Some(root.name()));
    let rooted = if is_rooted { text.to_owned() } else { format!("arguments{}", Path::parse(text)?) };
    match Field::parse(&rooted)? {
        Field::Open(field) if matches!(field.path.steps.last(), Some(Step::Key(_))) => Ok(field),
        _ => Err("must end in a key, as in context.trace_id or arguments.items[all].nonce".into()),
    }
}
