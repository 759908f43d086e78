//! The hosts that a tool may reach, and the arguments that say where a call leads.

use crate::{
    engine::document::{
        Cursor, Value,
        lookup::{Found, step_into},
    },
    model::{
        Report,
        condition::path::{Path, Step},
        matching::host::HostPatterns,
        pb,
        truth::Truth,
    },
};

#[derive(Debug)]
pub struct Destinations {
    patterns: HostPatterns,
    pub arguments: Vec<Path>,
    endpoint: String,
}

impl Destinations {
    pub fn compile(tool: &pb::Tool, report: &mut Report) -> Option<Self> {
        let mut patterns = HostPatterns::default();
        report.each("destinations", &tool.destinations, |pattern| patterns.add(pattern));
        let arguments =
            report.each("destination_arguments", &tool.destination_arguments, |path| Path::in_arguments(path));
        (!tool.destinations.is_empty()).then(|| Self { patterns, arguments, endpoint: tool.endpoint.clone() })
    }

    /// Checks every destination that a call names. The error says which failed.
    pub fn check(&self, destination: &str, arguments: Cursor<'_>) -> Result<(), String> {
        const ELSEWHERE: &str = "is not among the hosts that this tool may reach.";
        let mut is_named = !destination.is_empty();
        if is_named && !self.allow(destination) {
            return Err(format!("The request's destination {ELSEWHERE}"));
        }
        for path in &self.arguments {
            if !self.allow_all(arguments, &path.steps, &mut is_named) {
                return Err(format!("arguments{path} {ELSEWHERE}"));
            }
        }
        match self.arguments.first() {
            _ if is_named => Ok(()),
            // The call may lead anywhere, through an argument of another name. The endpoint says nothing of that.
            Some(path) => Err(format!("The call names no destination; give one in arguments{path}.")),
            None if self.allow(&self.endpoint) => Ok(()),
            None => Err(format!("The call names no destination, and the tool's endpoint {ELSEWHERE}")),
        }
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
