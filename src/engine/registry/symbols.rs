//! Small numbers for capability ids and tool keys, so that an agent's grants fit a cache line.

use crate::{engine::Map, model::names::ids::Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(u32);

/// Grows by one for each distinct name since start-up. A number is never reused.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    numbers: Map<Name, Symbol>,
    names: imbl::Vector<Name>,
}

impl Symbols {
    pub fn intern(&mut self, name: &str) -> Symbol {
        self.find(name).unwrap_or_else(|| {
            let (symbol, name) = (Symbol(self.names.len() as u32), Name::from(name));
            self.names.push_back(name.clone());
            self.numbers.insert(name, symbol);
            symbol
        })
    }

    pub fn find(&self, name: &str) -> Option<Symbol> {
        self.numbers.get(name).copied()
    }

    pub fn name(&self, symbol: Symbol) -> &str {
        self.names.get(symbol.0 as usize).map_or("", Name::as_str)
    }
}

/// How many things refer to each symbol, so that "is it in use?" needs no scan of the fleet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally(Map<Symbol, usize>);

impl Tally {
    pub(crate) fn add(&mut self, symbols: &[Symbol]) {
        for symbol in symbols {
            *self.0.entry(*symbol).or_default() += 1;
        }
    }

    pub(crate) fn subtract(&mut self, symbols: &[Symbol]) {
        for symbol in symbols {
            self.0.entry(*symbol).and_modify(|count| *count = count.saturating_sub(1));
        }
    }

    pub(crate) fn count(&self, symbol: Symbol) -> usize {
        self.0.get(&symbol).copied().unwrap_or(0)
    }
}
