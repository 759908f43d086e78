//! Names in a condition that the registry lacks.

use crate::{
    engine::Snapshot,
    model::{
        Report,
        condition::{
            Condition, Test,
            comparison::Comparison,
            field::{Field, ListField, TextField},
        },
        schema::resource::Kind,
        text::quoted,
    },
    policy::warnings::hint_in,
};

pub fn unknown_names(when: &Condition, snapshot: &Snapshot, report: &mut Report) {
    when.visit(report, &mut |test, report| {
        let kind = match (&test.field, &test.comparison) {
            _ if test.ignore_case => return,
            (Field::List(list), _) if *list != ListField::Marks => Kind::Capability,
            (Field::List(_), _) => return unknown_marks(test, snapshot, report),
            (_, Comparison::Contains(_)) => return,
            (Field::Each(list, _), _) if *list != ListField::Marks => Kind::Capability,
            (Field::Text(TextField::Capability), _) => Kind::Capability,
            (Field::Text(TextField::ToolKey), _) => Kind::Tool,
            (Field::Text(TextField::McpServer), _) => Kind::McpServer,
            (Field::Text(TextField::AgentName | TextField::AgentId), _) => Kind::Agent,
            _ => return,
        };
        for name in test.comparison.texts() {
            let key = if test.field == Field::Text(TextField::AgentId) {
                snapshot.agent(name).filter(|agent| agent.id == *name).map_or("", |agent| &agent.name)
            } else {
                name
            };
            if !snapshot.has(kind, key) && !name.is_empty() {
                let hint = hint_in(snapshot, kind, name, report);
                let hint = if hint.is_empty() { "; add it, or fix the name".into() } else { hint };
                report.warn("value", format!("there is no {} {}{hint}", kind.name(), quoted(name)));
            }
        }
    });
}

fn unknown_marks(test: &Test, snapshot: &Snapshot, report: &mut Report) {
    for mark in
        test.comparison.texts().into_iter().filter(|mark| !snapshot.tools().any(|tool| tool.marks.contains(mark)))
    {
        report.warn(
            "value",
            format!("no tool leaves the mark {}; add it to a tool's marks, or fix the name", quoted(mark)),
        );
    }
}
