//! Under which name a bundle is applied, and what it is told to do.

use super::ownership;
use crate::{
    engine::registry::compiled::api_key::ApiKey,
    model::{Error, Result, names::ids, pb, text::quoted},
};

/// What to do with the entries that a bundle owns and no longer lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leavers {
    Refuse,
    Delete,
    /// Delete them, and every other entry that the bundle does not list.
    DeleteAll,
    Disown,
    /// Leave them as they are, and say so.
    Mention,
}

/// What to do with changes that others have made to a bundle's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drift {
    Stands,
    IsOverwritten,
}

/// The file or folder that a bundle was read from.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: String,
    /// The bundle has no name but the one that the path gave it, which an unrelated path may give too.
    pub gave_the_name: bool,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// `None` where nothing is stored, so that there is nothing to remember.
    pub owner: Option<String>,
    /// For the start-up bundle, the name that `remit apply` would give the same files.
    pub also_called: Option<String>,
    pub source: Option<Source>,
    pub leavers: Leavers,
    pub drift: Drift,
}

impl Options {
    pub const OFFLINE: Self =
        Self { owner: None, also_called: None, source: None, leavers: Leavers::Mention, drift: Drift::Stands };

    pub fn start_up() -> Self {
        Self {
            owner: Some(ownership::START_UP.into()),
            also_called: None,
            source: None,
            leavers: Leavers::Delete,
            drift: Drift::Stands,
        }
    }

    /// What `caller` asks for in this request.
    pub fn of(request: &pb::ApplyRequest, caller: &ApiKey) -> Result<Self> {
        let own_name = request.bundle.as_ref().map_or("", |bundle| &bundle.name);
        let name = if own_name.is_empty() { &request.default_name } else { own_name };
        let leavers = match (request.prune_all, request.prune, request.keep) {
            (true, _, true) | (_, true, true) => return Err(Error::invalid("keep", "give prune or keep, not both")),
            (true, _, false) => Leavers::DeleteAll,
            (false, true, false) => Leavers::Delete,
            (false, false, true) => Leavers::Disown,
            // With no name, nothing says that this is the same bundle as the key's last.
            (false, false, false) if name.is_empty() => Leavers::Mention,
            (false, false, false) => Leavers::Refuse,
        };
        let source = Source { path: request.source.clone(), gave_the_name: own_name.is_empty() };
        Ok(Self {
            owner: Some(if name.is_empty() { ownership::of_key(&caller.name) } else { checked_name(name)? }),
            also_called: None,
            source: (!source.path.is_empty() && !name.is_empty()).then_some(source),
            leavers,
            drift: if request.force { Drift::IsOverwritten } else { Drift::Stands },
        })
    }
}

pub fn checked_name(name: &str) -> Result<String> {
    let fault = match ids::check_name(name) {
        Ok(_) if name.starts_with('(') => {
            format!("{} starts with a bracket, as only Remit's own names do", quoted(name))
        }
        Ok(_) => return Ok(name.to_owned()),
        Err(fault) => fault.to_string(),
    };
    Err(Error::invalid("name", format!("{fault}; give the bundle a top-level name, such as `name: shop`")))
}
