//! Tables for people.

use comfy_table::{Table, presets};
use serde_json::Value;

use super::output;
use crate::model::{
    Result,
    text::{clip, printable},
};

const MAX_CELL_BYTES: usize = 72;

/// The field that each column shows. Its last word is the heading.
pub(crate) type Columns = &'static [&'static str];

/// The field at a dotted path, as one line of text.
pub(crate) fn cell(item: &Value, path: &str) -> String {
    path.split('.').try_fold(item, |value, key| value.get(key)).map(text).unwrap_or_default()
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        Value::Object(object) => object.get("ref").map_or_else(
            || object.iter().map(|(key, value)| format!("{key}={}", text(value))).collect::<Vec<_>>().join(", "),
            text,
        ),
        other => other.to_string(),
    }
}

pub(crate) fn row(columns: Columns, item: &Value) -> Vec<String> {
    let shown = |path: &&str| {
        let whole = printable(&cell(item, path));
        if whole.len() > MAX_CELL_BYTES { format!("{}...", clip(&whole, MAX_CELL_BYTES - 3)) } else { whole }
    };
    columns.iter().map(shown).collect()
}

pub(crate) fn print(columns: Columns, items: &[Value]) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(columns.iter().map(|path| path.rsplit('.').next().unwrap_or(path).to_uppercase()));
    table.add_rows(items.iter().map(|item| row(columns, item)));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    output::write(format!("{}\n", table.trim_fmt()).as_bytes())
}
