//! The value of each field, for one call.

use std::cell::{Cell, OnceCell};

use crate::{
    engine::{
        authority::subject::Subject,
        document::{
            Cursor, Document,
            lookup::{Seen, step_into},
        },
        registry::{compiled::tool::Tool, sieve::Probed, symbols::Symbol},
    },
    model::{
        condition::field::{Field, ListField, OpenField, Root, TextField, WEEKDAYS},
        number::Number,
        time::Millis,
    },
};

static UTC: jiff::tz::TimeZone = jiff::tz::TimeZone::UTC;
const REMEMBERED: usize = 16;

/// Whether a condition has asked for marks that the call was not given, and what depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MarksWanted {
    No,
    /// Only a shadow rule or an explanation.
    ByAReport,
    ByTheAnswer,
}

pub struct Facts<'a> {
    pub subject: &'a Subject<'a>,
    pub tool: &'a Tool,
    pub arguments: Cursor<'a>,
    pub context: Cursor<'a>,
    pub now: Millis,
    /// `None` when deciding without state.
    pub marks: Option<&'a [&'a str]>,
    marks_wanted: Cell<MarksWanted>,
    pub probed: Probed,
    held: OnceCell<Vec<&'a str>>,
    authority: OnceCell<Vec<&'a str>>,
    /// Lookups by the path's fingerprint: many rules read the same few arguments.
    remembered: [Cell<Option<(u64, Seen<'a>)>>; REMEMBERED],
}

impl<'a> Facts<'a> {
    #[inline]
    pub fn new(
        subject: &'a Subject<'a>,
        tool: &'a Tool,
        arguments: Cursor<'a>,
        context: Cursor<'a>,
        now: Millis,
    ) -> Self {
        let remembered = [const { Cell::new(None) }; REMEMBERED];
        Self {
            subject,
            tool,
            arguments,
            context,
            now,
            marks: None,
            marks_wanted: Cell::new(MarksWanted::No),
            probed: Probed::default(),
            held: OnceCell::new(),
            authority: OnceCell::new(),
            remembered,
        }
    }

    /// The same call, seen with other marks.
    #[cold]
    pub(crate) fn with_marks(&self, marks: &'a [&'a str]) -> Self {
        Self { marks: Some(marks), ..Self::new(self.subject, self.tool, self.arguments, self.context, self.now) }
    }

    pub fn marks_wanted(&self) -> MarksWanted {
        self.marks_wanted.get()
    }

    pub fn want_marks(&self) {
        self.marks_wanted.set(MarksWanted::ByTheAnswer);
    }

    /// Evaluates conditions that have no part in the answer.
    #[inline]
    pub fn for_a_report<T>(&self, evaluate: impl FnOnce() -> T) -> T {
        let before = self.marks_wanted.get();
        let report = evaluate();
        self.marks_wanted.set(before.max(self.marks_wanted.get().min(MarksWanted::ByAReport)));
        report
    }

    #[inline(never)]
    pub fn probe(&self, probe: u16) -> u8 {
        self.subject.snapshot.probes.run(probe, |field| self.value(field))
    }

    #[inline]
    pub fn text(&self, field: &TextField) -> &'a str {
        let agent = self.subject.agent;
        match field {
            TextField::AgentId => &agent.id,
            TextField::AgentName => &agent.name,
            TextField::Workspace => &agent.workspace,
            TextField::Environment => &agent.environment,
            TextField::Label(key) => agent.label(key),
            TextField::Delegator => self.subject.chain.first().map_or("", |link| link.delegator_name()),
            TextField::Weekday => self.weekday(),
            TextField::Capability
            | TextField::McpServer
            | TextField::ToolKey
            | TextField::ToolRisk
            | TextField::GrantRisk => self.tool.text(field, &self.subject.snapshot.catalog).unwrap_or_default(),
        }
    }

    pub fn list(&self, field: ListField) -> &[&'a str] {
        let names = |held: Vec<Symbol>| held.into_iter().map(|it| self.subject.snapshot.symbols.name(it)).collect();
        match field {
            ListField::AgentCapabilities => self.held.get_or_init(|| names(self.subject.capabilities())),
            ListField::AuthorityCapabilities => self.authority.get_or_init(|| names(self.subject.authority())),
            ListField::Marks => self.marks.unwrap_or_default(),
        }
    }

    /// The value of a field that has one.
    #[inline]
    pub fn value(&self, field: &Field) -> Seen<'a> {
        match field {
            Field::Text(field) => Seen::Text(self.text(field)),
            Field::Delegated => Seen::Bool(!self.subject.chain.is_empty()),
            Field::Hour => Seen::Number(Number::Integer(self.local_time().hour().into())),
            Field::Open(open @ OpenField { fingerprint: Some(fingerprint), .. }) => self.single(open, *fingerprint),
            Field::Open(_) | Field::List(_) | Field::Each(..) => Seen::Absent,
        }
    }

    #[cold]
    fn weekday(&self) -> &'static str {
        WEEKDAYS.get(self.local_time().weekday().to_monday_zero_offset() as usize).unwrap_or(&"")
    }

    #[cold]
    fn local_time(&self) -> jiff::civil::DateTime {
        // Only a rule that was stored before a zone had to be chosen can get here without one.
        let zone = self.subject.snapshot.settings.time_zone.as_ref().unwrap_or(&UTC);
        zone.to_datetime(self.now.to_jiff())
    }

    pub fn root(&self, root: Root) -> Cursor<'a> {
        match root {
            Root::Arguments => self.arguments,
            Root::Context => self.context,
            Root::GrantConfig => {
                self.subject.config(self.tool.capability).map_or(Document::EMPTY, |config| &config.document).root()
            }
        }
    }

    /// The value at a path that names one value.
    #[inline(always)]
    pub fn single(&self, field: &OpenField, fingerprint: u64) -> Seen<'a> {
        let slot = self.remembered.get(fingerprint as usize % REMEMBERED);
        if let Some((known, seen)) = slot.and_then(Cell::get)
            && known == fingerprint
        {
            return seen;
        }
        let seen = self.look_up(field);
        if let Some(slot) = slot {
            slot.set(Some((fingerprint, seen)));
        }
        seen
    }

    #[inline(never)]
    fn look_up(&self, field: &OpenField) -> Seen<'a> {
        step_into(self.root(field.root), &field.path.steps).0.into()
    }
}
