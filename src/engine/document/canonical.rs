//! One spelling for each JSON value.

use std::{borrow::Cow, fmt::Write};

use super::{Cursor, Value};
use crate::model::number::Number;

impl Cursor<'_> {
    /// JSON text that is the same for the same value, whatever its spacing, key order or source.
    pub fn canonical(self) -> String {
        let mut text = String::new();
        self.write_canonical(&mut text);
        text
    }

    fn write_canonical(self, out: &mut String) {
        let string = |text: &str| serde_json::Value::from(text);
        let _ = match self.value() {
            Value::Null => out.write_str("null"),
            Value::Bool(value) => write!(out, "{value}"),
            Value::Number(digits) => out.write_str(&canonical_number(digits)),
            Value::Double(value) if value.is_finite() => out.write_str(&canonical_number(&value.to_string())),
            Value::Double(value) => write!(out, "\"{value}\""),
            Value::Text(text) => write!(out, "{}", string(text)),
            container @ (Value::List | Value::Object { .. }) => {
                let is_object = matches!(container, Value::Object { .. });
                let mut children: Vec<_> = self.children().collect();
                children.sort_by_key(|child| child.key());
                out.push(if is_object { '{' } else { '[' });
                for (index, child) in children.into_iter().enumerate() {
                    out.push_str(if index == 0 { "" } else { "," });
                    if is_object {
                        let _ = write!(out, "{}:", string(child.key()));
                    }
                    child.write_canonical(out);
                }
                out.write_char(if is_object { '}' } else { ']' })
            }
        };
    }
}

/// `5.0` and `5` are one number, but digits that a double would drop still tell two numbers apart.
fn canonical_number(digits: &str) -> Cow<'_, str> {
    let significant = digits.split(['e', 'E']).next().unwrap_or(digits).trim_matches(['-', '0', '.']);
    match Number::from_text(digits) {
        Some(number @ (Number::Integer(_) | Number::Fraction(_)))
            if significant.len() <= 15 && (significant.is_empty() || number.to_double().is_normal()) =>
        {
            number.to_string().into()
        }
        _ => digits.into(),
    }
}
