//! What a write did to one stored thing.

use crate::model::{
    names::scope::Scope,
    schema::resource::{Item, Kind, Stored},
    text::quoted,
};

#[derive(Debug)]
pub struct Change {
    pub kind: Kind,
    pub key: String,
    pub before: Option<Item>,
    pub after: Option<Item>,
    /// A consequence of another change in the same write. It needs no scope of its own unless it widens access.
    pub implied: bool,
    /// For the audit event.
    pub flags: Vec<String>,
    /// Filled in from `widening`, once the write's operation has run.
    pub widenings: Vec<Widening>,
}

/// One way in which a change lets through what was stopped before, or may.
#[derive(Debug)]
pub struct Widening {
    /// What the changed thing does now, as in "may reach more hosts".
    pub what: String,
    /// The writer needs all of these.
    pub scopes: Vec<Scope>,
    pub sort: Sort,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Sort {
    /// An agent can call tools that it could not. A plan lists those by agent, apart from the rest.
    Reach,
    /// A capability of more than low risk is granted, which gives the audit event this flag.
    RiskyGrant {
        flag: String,
    },
    Other,
}

impl Change {
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "create",
            (_, None) => "delete",
            (Some(_), Some(_)) => "update",
        }
    }

    /// It before and after, for a `T` of this change's kind.
    pub fn sides<T: Stored>(&self) -> (Option<T>, Option<T>) {
        (self.before.clone().and_then(T::from_item), self.after.clone().and_then(T::from_item))
    }

    /// Each way in which it widens access, as a sentence.
    pub fn sentences(&self) -> Vec<String> {
        self.widenings.iter().map(|widening| self.sentence(widening)).collect()
    }

    pub fn sentence(&self, widening: &Widening) -> String {
        let noun = match self.kind {
            Kind::McpServer => "MCP server",
            Kind::ApiKey => "API key",
            Kind::SigningKey => "signing key",
            kind => kind.name(),
        };
        format!("The {noun} {} {}.", quoted(&self.key), widening.what)
    }

    /// Adds the flags that its widenings earn.
    pub fn flag_widenings(&mut self) {
        for widening in &self.widenings {
            if let Sort::RiskyGrant { flag } = &widening.sort {
                self.flags.push(flag.clone());
            }
        }
        if !self.widenings.is_empty() {
            self.flags.push("widens".into());
        }
    }
}
