//! What a write did to one stored thing.

use crate::model::schema::resource::{Item, Kind};

#[derive(Debug)]
pub struct Change {
    pub kind: Kind,
    pub key: String,
    pub before: Option<Item>,
    pub after: Option<Item>,
    /// A consequence of another change in the same write, which needs no scope of its own.
    pub implied: bool,
    /// For the audit event.
    pub flags: Vec<String>,
    /// Each way in which it widens access.
    pub widens: Vec<String>,
}

impl Change {
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "create",
            (_, None) => "delete",
            _ => "update",
        }
    }

    /// Each way in which it widens access, as a sentence.
    pub fn sentences(&self) -> Vec<String> {
        self.widens.clone()
    }
}
