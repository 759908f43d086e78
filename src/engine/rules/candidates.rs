//! The rules or limits that an index offers to one call, and whether each is true of it.

use super::{evaluate::truth, facts::Facts};
use crate::{
    engine::registry::index::{Candidates, Conditional, Filed, Index},
    model::{condition::Condition, truth::Truth},
};

impl<T: Conditional> Index<T> {
    /// The buckets that this call must meet. Nothing is in two of them.
    #[inline]
    pub(crate) fn candidates(&self, facts: &Facts<'_>) -> Candidates<'_, T> {
        self.buckets(|field| facts.text(field))
    }
}

impl<T: Conditional> Filed<T> {
    /// Only for a call that the index offered this to.
    #[inline(always)]
    pub(crate) fn truth(&self, facts: &Facts<'_>) -> Truth {
        let class_of = |probe| facts.probed.class(probe, || facts.probe(probe));
        if self.sieve.rules_out(class_of) { Truth::False } else { self.evaluate(facts) }
    }

    fn evaluate(&self, facts: &Facts<'_>) -> Truth {
        match self.item.when() {
            Condition::And(children) => {
                let open = children.iter().enumerate().filter(|(index, _)| Some(*index) != self.settled);
                Truth::all(open.map(|(_, child)| truth(child, facts)))
            }
            when => truth(when, facts),
        }
    }
}
