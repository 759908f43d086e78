//! One spelling for each JSON value.

use std::{borrow::Cow, io::Write};

use super::{Cursor, Value};
use crate::model::number::Number;

const USUAL_BYTES: usize = 256;

impl Cursor<'_> {
    /// JSON text that is the same for the same value, whatever its spacing, key order or source.
    pub fn canonical(self) -> String {
        let mut text = Vec::with_capacity(USUAL_BYTES);
        self.write_canonical(&mut text);
        String::from_utf8(text).unwrap_or_default()
    }

    fn write_canonical(self, out: &mut Vec<u8>) {
        let string = |out: &mut Vec<u8>, text: &str| serde_json::to_writer(out, text).map_err(Into::into);
        let _ = match self.value() {
            Value::Null => out.write_all(b"null"),
            Value::Bool(value) => write!(out, "{value}"),
            Value::Number(digits) => out.write_all(canonical_number(digits).as_bytes()),
            Value::Double(value) if value.is_finite() => out.write_all(canonical_number(&value.to_string()).as_bytes()),
            Value::Double(value) => write!(out, "\"{value}\""),
            Value::Text(text) => string(out, text),
            container @ (Value::List | Value::Object { .. }) => {
                let is_object = matches!(container, Value::Object { .. });
                let mut children: Vec<_> = self.children().collect();
                children.sort_by_key(|child| child.key());
                out.push(if is_object { b'{' } else { b'[' });
                for (index, child) in children.into_iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    if is_object {
                        let _ = string(out, child.key());
                        out.push(b':');
                    }
                    child.write_canonical(out);
                }
                out.write_all(if is_object { b"}" } else { b"]" })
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
