//! Who claims each identity or host.

use crate::{engine::Map, model::names::ids::Name};

/// While a bundle is being applied, something that moves has two claimants for a moment.
#[derive(Clone, Debug, Default)]
pub struct Claims(Map<Name, imbl::OrdSet<Name>>);

impl Claims {
    pub fn add<'a>(&mut self, claimant: &str, claimed: impl IntoIterator<Item = &'a String>) {
        for thing in claimed {
            self.0.entry(thing.into()).or_default().insert(claimant.into());
        }
    }

    pub fn remove<'a>(&mut self, claimant: &str, claimed: impl IntoIterator<Item = &'a String>) {
        for thing in claimed {
            let rest = self.0.remove(thing.as_str()).unwrap_or_default().without(claimant);
            self.0.extend((!rest.is_empty()).then(|| (Name::from(thing), rest)));
        }
    }

    pub fn on<'a>(&'a self, thing: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0.get(thing).into_iter().flatten().map(Name::as_str)
    }
}
