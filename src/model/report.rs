//! Collects every fault and warning of one input, each with its place.

use std::fmt::Write;

use super::{Error, ErrorKind, Problem, Result};

/// More faults than this help nobody, and would not fit a gRPC status.
const MAX_ERRORS: usize = 20;

#[derive(Debug, Default)]
pub struct Report {
    place: String,
    kind: Option<ErrorKind>,
    errors: Vec<Problem>,
    error_count: usize,
    pub warnings: Vec<Problem>,
    /// What a write did beside what it was asked to. Unlike a warning, it points at nothing wrong.
    pub notes: Vec<Problem>,
}

/// Something that carries a [`Report`], and so can step into the parts of an input.
pub(crate) trait Placed: Sized {
    fn report(&mut self) -> &mut Report;

    /// Runs `check` with places relative to the field `name`.
    fn at<T>(&mut self, name: &str, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.report().place.len();
        push_field(&mut self.report().place, name);
        let result = check(self);
        self.report().place.truncate(outer);
        result
    }

    /// Runs `check` with places relative to element `index` of the list `name`.
    fn item<T>(&mut self, name: &str, index: usize, check: impl FnOnce(&mut Self) -> T) -> T {
        self.at(name, |this| {
            let _ = write!(this.report().place, "[{index}]");
            check(this)
        })
    }
}

impl Placed for Report {
    fn report(&mut self) -> &mut Report {
        self
    }
}

impl Report {
    pub fn error(&mut self, field: &str, message: impl Into<String>) {
        self.refuse(ErrorKind::Invalid, field, message);
    }

    /// Records a fault. The first one's kind is the kind of the whole error.
    pub fn refuse(&mut self, kind: ErrorKind, field: &str, message: impl Into<String>) {
        self.kind.get_or_insert(kind);
        self.error_count += 1;
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(self.problem(field, message.into()));
        }
    }

    pub fn warn(&mut self, field: &str, message: impl Into<String>) {
        self.warnings.push(self.problem(field, message.into()));
    }

    pub fn note(&mut self, field: &str, message: impl Into<String>) {
        self.notes.push(self.problem(field, message.into()));
    }

    /// The value of `result`, with its fault recorded at `field`.
    pub fn check<T>(&mut self, field: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.error(field, message)).ok()
    }

    /// Parses each element of the list `name`, recording every fault.
    pub fn each<I, T>(&mut self, name: &str, items: &[I], mut parse: impl FnMut(&I) -> Result<T, String>) -> Vec<T> {
        let parsed = items.iter().map(&mut parse).enumerate();
        parsed
            .filter_map(|(index, result)| {
                result.map_err(|message| self.item(name, index, |report| report.error("", message))).ok()
            })
            .collect()
    }

    pub fn error_count(&self) -> usize {
        self.error_count
    }

    /// Fails if any fault has been recorded.
    pub fn result(&self) -> Result<()> {
        let Some(kind) = self.kind else { return Ok(()) };
        let mut problems = self.errors.clone();
        if self.error_count > MAX_ERRORS {
            let message = format!("and {} more faults", self.error_count - MAX_ERRORS);
            problems.push(Problem { place: String::new(), message });
        }
        Err(Error { kind, problems })
    }

    /// The value that a check built, unless it recorded a fault.
    pub fn outcome<T>(&self, value: Option<T>) -> Result<T> {
        self.result()?;
        value.ok_or_else(|| Error::invalid(&self.place, "is not valid"))
    }

    fn problem(&self, field: &str, message: String) -> Problem {
        let mut place = self.place.clone();
        push_field(&mut place, field);
        Problem { place, message }
    }
}

fn push_field(place: &mut String, name: &str) {
    if !place.is_empty() && !name.is_empty() {
        place.push('.');
    }
    place.push_str(name);
}
