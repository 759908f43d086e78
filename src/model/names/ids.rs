//! Ids that Remit makes, and the names that users choose.

use arrayvec::ArrayString;
use ulid::{ULID_LEN, Ulid};

use crate::model::{text::quoted, time::Millis};

pub const AGENT: &str = "agt_";
pub const TOOL: &str = "tool_";
pub const API_KEY: &str = "key_";
pub const SESSION: &str = "ses_";
pub const DELEGATION: &str = "dlg_";
pub const APPROVAL: &str = "apr_";
pub const DECISION: &str = "dec_";

/// The longest name, key or id. It keeps the store's keys and the log's records small.
pub const MAX_NAME_BYTES: usize = 256;

/// A name or key. Most are short enough to sit inline, with no pointer to follow.
pub type Name = smol_str::SmolStr;

/// An id that Remit made, or none. It is too long to sit inside a [`Name`], and a call may compare a dozen.
pub type Id = ArrayString<32>;

pub fn check_id(id: &str) -> Result<Id, String> {
    Id::from(id).map_err(|_| format!("{} is not the id of anything", quoted(id)))
}

pub fn ulid_at(now: Millis) -> Ulid {
    Ulid::from_parts(now.0.unsigned_abs(), rand::random())
}

pub fn generate(prefix: &str, now: Millis) -> String {
    format!("{prefix}{}", ulid_at(now))
}

/// When an id with this prefix was made, or `None` if `text` is no such id.
pub fn time_of(prefix: &str, text: &str) -> Option<Millis> {
    let ulid = Ulid::from_string(text.strip_prefix(prefix)?).ok()?;
    i64::try_from(ulid.timestamp_ms()).ok().map(Millis)
}

pub fn check_name(name: &str) -> Result<Name, String> {
    if name.is_empty() {
        Err("is required".into())
    } else if name.len() > MAX_NAME_BYTES {
        Err(format!("is {} bytes long; the limit is {MAX_NAME_BYTES}", name.len()))
    } else if name.trim() != name || name.contains(char::is_control) {
        Err(format!("{} has a control character, or a space at one end", quoted(name)))
    } else if time_of(AGENT, name).or(time_of(TOOL, name)).is_some() {
        Err(format!("{} looks like an id that Remit makes; choose another name", quoted(name)))
    } else {
        Ok(name.into())
    }
}

/// Whether a capability's id is `resource.action` in lower case.
pub fn is_conventional_capability(id: &str) -> bool {
    let word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    };
    id.contains('.') && id.split('.').all(word)
}

/// On the stack, since there is one for every call.
pub struct DecisionId(Id);

impl DecisionId {
    #[inline]
    pub fn new(now: Millis) -> Self {
        let mut id = Id::new();
        id.push_str(DECISION);
        id.push_str(ulid_at(now).array_to_str(&mut [0; ULID_LEN]));
        Self(id)
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
