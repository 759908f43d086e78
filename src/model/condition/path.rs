//! Paths into open JSON: `items[any].qty`, `headers["x.y"]`.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::model::{
    names::ids::Name,
    text::{key_shape, quoted},
};

/// Evaluation recurses once for each list step, so a path has a bound of its own.
const MAX_STEPS: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub name: Name,
    /// Its [`key_shape`], if it is ASCII.
    pub ascii_shape: Option<u32>,
}

impl<T: Into<Name>> From<T> for Key {
    fn from(name: T) -> Self {
        let name: Name = name.into();
        Self { ascii_shape: name.is_ascii().then(|| key_shape(&name)), name }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(Key),
    Any,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub steps: Box<[Step]>,
}

impl Path {
    /// Reads a path whose first key may be written bare: `url`, `["a.b"]`.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.starts_with('[') { Self::parse_steps(text) } else { Self::parse_steps(&format!(".{text}")) }
    }

    /// Reads a path that starts inside the arguments. Rules spell one `arguments.url`, which here would name a key
    /// that no call has, and check nothing.
    pub fn in_arguments(text: &str) -> Result<Self, String> {
        match text.strip_prefix("arguments.") {
            Some(rest) => Err(format!(
                "paths here start inside the arguments: write {rest:?}, or [\"arguments\"].{rest} for a key of that name"
            )),
            None => Self::parse(text),
        }
    }

    /// Reads what follows a root such as `arguments`: each step starts with `.` or `[`.
    pub fn parse_steps(mut rest: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if steps.len() == MAX_STEPS {
                return Err(format!("a path has at most {MAX_STEPS} steps"));
            }
            let (step, after) = next_step(rest)?;
            steps.push(step);
            rest = after;
        }
        match steps.first() {
            Some(Step::Key(_)) => Ok(Self { steps: steps.into() }),
            _ => Err("a path starts with a key, as in arguments.amount".into()),
        }
    }

    /// Whether the path names one value, with no `[any]` or `[all]`.
    pub fn is_single(&self) -> bool {
        self.steps.iter().all(|step| matches!(step, Step::Key(_)))
    }

    /// Identifies this path under `root`, so that one request looks it up once for all its rules.
    pub fn fingerprint(&self, root: &str) -> u64 {
        let digest: [u8; 32] = Sha256::digest(format!("{root}{self}")).into();
        digest.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}

fn next_step(text: &str) -> Result<(Step, &str), String> {
    if let Some(rest) = text.strip_prefix('.') {
        let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        if key == "*" {
            return Err("a path has no wildcards; range over a list with [any] or [all]".into());
        }
        if !is_plain(key) {
            return Err(format!("{} is not a plain key; write an odd key as [\"a.b\"]", quoted(key)));
        }
        return Ok((Step::Key(key.into()), rest));
    }
    for (spelling, step) in [("[any]", Step::Any), ("[all]", Step::All)] {
        if let Some(rest) = text.strip_prefix(spelling) {
            return Ok((step, rest));
        }
    }
    if let Some(inner) = text.strip_prefix('[').filter(|inner| inner.starts_with('"')) {
        let mut strings = serde_json::Deserializer::from_str(inner).into_iter::<String>();
        if let Some(Ok(key)) = strings.next()
            && let Some(rest) = inner.get(strings.byte_offset()..).and_then(|rest| rest.strip_prefix(']'))
        {
            return Ok((Step::Key(key.into()), rest));
        }
    }
    Err(format!("cannot read {}; expected .key, [\"key\"], [any] or [all]", quoted(text)))
}

fn is_plain(key: &str) -> bool {
    !key.is_empty()
        && key != "*"
        && !key.contains(|it: char| matches!(it, '.' | '[' | ']' | '"') || it.is_whitespace() || it.is_control())
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(Key { name, .. }) if is_plain(name) => write!(f, ".{name}"),
            Self::Key(key) => write!(f, "[{}]", serde_json::Value::from(key.name.as_str())),
            Self::Any => f.write_str("[any]"),
            Self::All => f.write_str("[all]"),
        }
    }
}

/// Written as it follows a root: `.items[any].qty`.
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| step.fmt(f))
    }
}
