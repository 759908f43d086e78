//! The capability catalog, with dependencies resolved to symbols in both directions.
//!
//! Agents store only what was selected for them, so an edit here recompiles no agent.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{
    engine::{
        Map,
        registry::symbols::{Symbol, Symbols},
    },
    model::{
        Report,
        names::ids,
        pb::{self, RiskLevel},
    },
};

#[derive(Debug)]
pub struct Capability {
    pub risk: RiskLevel,
    pub deprecated: bool,
    pub dependencies: Box<[Symbol]>,
    pub features: Box<[String]>,
}

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    entries: Map<Symbol, Arc<Capability>>,
    dependents: Map<Symbol, imbl::OrdSet<Symbol>>,
}

impl Catalog {
    pub fn put(&mut self, entry: &pb::Capability, symbols: &mut Symbols, report: &mut Report) -> Option<()> {
        let dependencies = report.each("dependencies", &entry.dependencies, |id| ids::check_name(id));
        let symbol = symbols.intern(&report.check("id", ids::check_name(&entry.id))?);
        let dependencies: Box<[Symbol]> = dependencies.iter().map(|id| symbols.intern(id)).collect();
        for dependency in &dependencies {
            self.dependents.entry(*dependency).or_default().insert(symbol);
        }
        let deprecated = entry.status() == pb::capability::Status::Deprecated;
        let features = entry.features.as_slice().into();
        self.entries
            .insert(symbol, Arc::new(Capability { risk: entry.risk_level(), deprecated, dependencies, features }));
        Some(())
    }

    pub fn remove(&mut self, symbol: Symbol) {
        for dependency in self.entries.remove(&symbol).iter().flat_map(|entry| &entry.dependencies) {
            self.dependents.entry(*dependency).or_default().remove(&symbol);
        }
    }

    pub fn get(&self, symbol: Symbol) -> Option<&Capability> {
        self.entries.get(&symbol).map(|entry| &**entry)
    }

    pub fn risk(&self, symbol: Symbol) -> RiskLevel {
        self.get(symbol).map_or(RiskLevel::Low, |entry| entry.risk)
    }

    pub fn dependencies(&self, symbol: Symbol) -> &[Symbol] {
        self.get(symbol).map_or(&[], |entry| &entry.dependencies)
    }

    pub fn dependents(&self, symbol: Symbol) -> impl Iterator<Item = Symbol> {
        self.dependents.get(&symbol).into_iter().flatten().copied()
    }

    /// `wanted` itself, or else something that needs it however indirectly, that `is_selected` accepts.
    #[inline]
    pub fn provider(&self, wanted: Symbol, is_selected: impl Fn(Symbol) -> bool) -> Option<Symbol> {
        if is_selected(wanted) {
            return Some(wanted);
        }
        self.dependents.get(&wanted)?;
        let (mut pending, mut seen) = (vec![wanted], HashSet::default());
        while let Some(symbol) = pending.pop() {
            if is_selected(symbol) {
                return Some(symbol);
            }
            pending.extend(self.dependents(symbol).filter(|dependent| seen.insert(*dependent)));
        }
        None
    }

    /// `selected` and all that they need, each after its dependencies. A cycle comes back as its path.
    pub fn resolve(&self, selected: impl IntoIterator<Item = Symbol>) -> Result<Vec<Symbol>, Vec<Symbol>> {
        let (mut ordered, mut finished) = (Vec::new(), HashMap::<Symbol, bool>::default());
        // The stack is explicit because a chain of dependencies can be as long as the catalog.
        let mut path: Vec<(Symbol, std::slice::Iter<'_, Symbol>)> = Vec::new();
        let mut selected = selected.into_iter();
        loop {
            let next = path.last_mut().map_or_else(|| selected.next(), |(_, rest)| rest.next().copied());
            match next.map(|symbol| (symbol, finished.get(&symbol))) {
                Some((_, Some(true))) => {}
                Some((symbol, Some(false))) => {
                    return Err(path
                        .iter()
                        .map(|(it, _)| *it)
                        .skip_while(|it| *it != symbol)
                        .chain([symbol])
                        .collect());
                }
                Some((symbol, None)) => {
                    finished.insert(symbol, false);
                    path.push((symbol, self.dependencies(symbol).iter()));
                }
                None => {
                    let Some((symbol, _)) = path.pop() else { return Ok(ordered) };
                    finished.insert(symbol, true);
                    ordered.push(symbol);
                }
            }
        }
    }

    /// [`Self::resolve`] for a committed catalog, which has no cycle.
    pub fn closure(&self, selected: impl IntoIterator<Item = Symbol>) -> Vec<Symbol> {
        self.resolve(selected).unwrap_or_default()
    }
}
