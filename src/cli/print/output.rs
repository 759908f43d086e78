//! Printing, for people and for scripts.

use std::{
    fmt::Display,
    io::{self, Write},
};

use serde_json::Value;

use crate::model::{Result, error::Doing, text::printable};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Output {
    /// For people
    #[default]
    Text,
    /// For scripts
    Json,
}

/// Writes to stdout. A reader that has seen enough, such as `head`, ends the command quietly.
pub(crate) fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
        result => result.doing("write to stdout"),
    }
}

pub(crate) fn line(text: impl Display) -> Result<()> {
    write(format!("{}\n", printable(&text.to_string())).as_bytes())
}

/// Many lines in one write.
pub(crate) fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    write(lines.into_iter().map(|line| printable(line.as_ref()) + "\n").collect::<String>().as_bytes())
}

pub(crate) fn json(value: &Value) -> Result<()> {
    write(format!("{value:#}\n").as_bytes())
}

/// Writes to stderr.
pub(crate) fn note(label: &str, text: impl Display) {
    let _ = writeln!(io::stderr(), "{label}: {}", printable(&text.to_string()));
}

/// Prints what a write's reply says it widened, if anything.
pub(crate) fn widens(ways: &[impl AsRef<str>]) -> Result<()> {
    if ways.is_empty() {
        return Ok(());
    }
    line("What widens:")?;
    lines(ways.iter().map(|way| format!("  {}", way.as_ref())))
}

impl Output {
    /// Prints a whole value: as YAML for people.
    pub(crate) fn value(self, value: &Value) -> Result<()> {
        match self {
            Self::Json => json(value),
            Self::Text => serde_saphyr::to_string(value).doing("write YAML")?.trim_end().split('\n').try_for_each(line),
        }
    }

    pub(crate) fn either(self, text: &str, value: &Value) -> Result<()> {
        if self == Self::Json { json(value) } else { line(text) }
    }
}

/// Says whose decision log an answer came from, where there may be several.
pub(crate) fn replica(name: &str) {
    if !name.is_empty() {
        note("note", format_args!("this covers the decisions of the replica {name} only"));
    }
}
