//! A scenario's figures, as Markdown or JSON.

use std::fmt;

use serde::Serialize;

/// A figure that a row does not have.
pub const BLANK: f64 = f64::NAN;

#[derive(Serialize)]
pub struct Table {
    columns: Vec<&'static str>,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    values: Vec<f64>,
}

impl Table {
    pub fn new<const N: usize>(
        columns: [&'static str; N],
        rows: impl IntoIterator<Item = (impl ToString, [f64; N])>,
    ) -> Self {
        let rows = rows.into_iter().map(|(name, values)| Row { name: name.to_string(), values: values.into() });
        Self { columns: columns.into(), rows: rows.collect() }
    }

    /// Each row's name, with its figure under `heading`.
    pub fn column(&self, heading: &str) -> Vec<(String, f64)> {
        self.rows.iter().map(|row| (row.name.clone(), row.values[self.position(heading)])).collect()
    }

    fn position(&self, heading: &str) -> usize {
        self.columns.iter().position(|&name| name == heading).expect("the table has that column")
    }

    /// Follows the column `of` with its ratio to the first row.
    pub fn with_ratio(mut self, of: &str, heading: &'static str) -> Self {
        let column = self.position(of);
        let base = self.rows[0].values[column];
        self.columns.insert(column + 1, heading);
        self.rows.iter_mut().for_each(|row| row.values.insert(column + 1, row.values[column] / base));
        self
    }
}

#[derive(Serialize)]
pub struct Report<'a> {
    pub scenario: &'a str,
    pub workload: &'a str,
    #[serde(flatten)]
    pub table: Table,
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Table { columns, rows } = &self.table;
        writeln!(out, "| {} ({}) | {} |", self.scenario, self.workload, columns.join(" | "))?;
        writeln!(out, "|---|{}", "--:|".repeat(columns.len()))?;
        for Row { name, values } in rows {
            let cells: Vec<_> = values.iter().map(|&value| rounded(value)).collect();
            writeln!(out, "| {name} | {} |", cells.join(" | "))?;
        }
        Ok(())
    }
}

pub fn rounded(value: f64) -> String {
    if value.is_nan() {
        return String::new();
    }
    let decimals = match value.abs() {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}
