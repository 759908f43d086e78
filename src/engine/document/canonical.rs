//! One spelling for each JSON value.

use std::borrow::Cow;

use super::{Cursor, Value};
use crate::model::{
    condition::path::Step,
    number::{EXACT_DOUBLE_LIMIT, spelling::Spelling},
};

const USUAL_BYTES: usize = 256;

/// How a number is written.
type Respell = fn(&str) -> Cow<'_, str>;

impl Cursor<'_> {
    /// JSON text that is the same for the same value, whatever its spacing, key order or source.
    pub fn canonical(self) -> String {
        self.canonical_without(&[])
    }

    /// [`Self::canonical`], without the members that these paths lead to.
    pub fn canonical_without(self, left_out: &[&[Step]]) -> String {
        let mut text = String::with_capacity(USUAL_BYTES);
        self.write(exactly, left_out, &mut text);
        text
    }

    /// The form that fingerprints of MCP definitions are made from, and the approvals of format 1 were. Their digests
    /// are stored, so it never changes. Two values never share it, but a very long number can have several.
    pub fn canonical_v1(self) -> String {
        let mut text = String::with_capacity(USUAL_BYTES);
        self.write(as_in_format_1, &[], &mut text);
        text
    }

    fn write(self, respell: Respell, left_out: &[&[Step]], out: &mut String) {
        match self.value() {
            Value::Null => out.push_str("null"),
            Value::Bool(flag) => out.push_str(if flag { "true" } else { "false" }),
            Value::Number(digits) => out.push_str(&respell(digits)),
            Value::Double(value) if value.is_finite() => out.push_str(&respell(&value.to_string())),
            Value::Double(value) => write_text(&value.to_string(), out),
            Value::Text(text) => write_text(text, out),
            Value::List => {
                let left_out = paths_under(left_out, |step| matches!(step, Step::Any | Step::All));
                out.push('[');
                for (index, element) in self.children().enumerate() {
                    out.extend((index > 0).then_some(','));
                    element.write(respell, &left_out, out);
                }
                out.push(']');
            }
            Value::Object { .. } => self.write_object(respell, left_out, out),
        }
    }

    fn write_object(self, respell: Respell, left_out: &[&[Step]], out: &mut String) {
        let mut members: Vec<_> = self.children().collect();
        members.sort_by_key(|member| member.key());
        let mut separator = "";
        out.push('{');
        for member in members {
            let left_out = paths_under(left_out, |step| matches!(step, Step::Key(key) if key.name == member.key()));
            if left_out.iter().any(|rest| rest.is_empty()) {
                continue;
            }
            out.push_str(separator);
            write_text(member.key(), out);
            out.push(':');
            member.write(respell, &left_out, out);
            separator = ",";
        }
        out.push('}');
    }
}

/// The rest of each path whose first step leads in here.
fn paths_under<'p>(paths: &[&'p [Step]], leads_here: impl Fn(&Step) -> bool) -> Vec<&'p [Step]> {
    paths.iter().filter_map(|path| path.split_first()).filter(|(first, _)| leads_here(first)).map(|it| it.1).collect()
}

fn write_text(text: &str, out: &mut String) {
    out.push_str(&serde_json::to_string(text).unwrap_or_default());
}

fn exactly(digits: &str) -> Cow<'_, str> {
    Spelling::parse(digits).map_or(digits.into(), |spelling| spelling.to_string().into())
}

/// A number that a double surely holds is written as that double, and any other as it came.
fn as_in_format_1(digits: &str) -> Cow<'_, str> {
    let significant = digits.split(['e', 'E']).next().unwrap_or(digits).trim_matches(['-', '0', '.']);
    match digits.parse::<f64>() {
        Ok(_) if significant.is_empty() => "0".into(),
        Ok(double) if significant.len() <= 15 && double.is_normal() && double.abs() < EXACT_DOUBLE_LIMIT => {
            double.to_string().into()
        }
        _ => digits.into(),
    }
}
