//! The enabled rules or limits, filed so that a request meets only those that can apply to it.
//!
//! A rule that requires a registry field to have one of some values is filed under each of them. Such
//! fields are never unknown, so for any other value the rule is certainly false.

use std::{cmp::Ordering, sync::Arc};

use smallvec::SmallVec;

use super::sieve::{Probes, Sieve};
use crate::{
    engine::Map,
    model::{
        condition::{
            Condition, Test,
            comparison::Comparison,
            field::{Field, ListField, TextField},
        },
        limit::Limit,
        names::ids::Name,
        rule::{Effect, Rule},
    },
};

/// Something with a condition and a place in an order.
pub(crate) trait Conditional: Clone {
    fn when(&self) -> &Condition;

    /// Exceptions come first in a bucket, since the restrictions after them depend on them.
    fn is_exception(&self) -> bool;

    /// Its place among the other exceptions, or among the rest.
    fn compare(&self, other: &Self) -> Ordering;
}

impl Conditional for Rule {
    fn when(&self) -> &Condition {
        &self.when
    }

    fn is_exception(&self) -> bool {
        self.rank.effect == Effect::Allow
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank)
    }
}

impl Conditional for Limit {
    fn when(&self) -> &Condition {
        &self.when
    }

    fn is_exception(&self) -> bool {
        false
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.id.cmp(&other.id)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Filed<T> {
    pub item: Arc<T>,
    pub sieve: Sieve,
    /// The child of its top `and` that filing has already settled.
    pub settled: Option<usize>,
    pub reads_capabilities: bool,
    pub is_exception: bool,
}

/// In order.
type Bucket<T> = Arc<Vec<Filed<T>>>;
pub(crate) type Candidates<'a, T> = SmallVec<[&'a [Filed<T>]; 6]>;

#[derive(Debug)]
pub(crate) struct Index<T> {
    by_id: Map<Name, Arc<T>>,
    everywhere: Bucket<T>,
    by_field: Vec<(TextField, Map<Name, Bucket<T>>)>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { by_id: Map::default(), everywhere: Arc::default(), by_field: Vec::new() }
    }
}

impl<T> Clone for Index<T> {
    fn clone(&self) -> Self {
        Self { by_id: self.by_id.clone(), everywhere: self.everywhere.clone(), by_field: self.by_field.clone() }
    }
}

impl<T: Conditional> Index<T> {
    pub(crate) fn insert(&mut self, id: Name, item: T, probes: &mut Probes) {
        let guard = guard(item.when()).map(|(_, test)| test);
        let is_guard = |test: &Test| guard.is_some_and(|guard| std::ptr::eq(test, guard));
        let settled = match item.when() {
            Condition::And(children) => children.iter().position(|child| child.test().is_some_and(is_guard)),
            _ => None,
        };
        let needed = item.when().conjuncts().into_iter().filter_map(Condition::test);
        let sieve = probes.sieve(needed.filter(|test| !is_guard(test)));
        let reads_capabilities = item.when().any_test(&|test| {
            matches!(test.field.list(), Some(ListField::AgentCapabilities | ListField::AuthorityCapabilities))
        });
        let filed =
            Filed { is_exception: item.is_exception(), item: Arc::new(item), sieve, settled, reads_capabilities };
        self.edit_buckets(&filed.item, |bucket, place| {
            if let Err(place) = place {
                bucket.insert(place, filed.clone());
            }
        });
        self.by_id.insert(id, filed.item);
    }

    pub(crate) fn remove(&mut self, id: &str) {
        let Some(item) = self.by_id.remove(id) else { return };
        self.edit_buckets(&item, |bucket, place| drop(place.map(|place| bucket.remove(place))));
        self.by_field.retain(|(_, buckets)| !buckets.is_empty());
    }

    /// Calls `edit` on each bucket where `item` belongs, with the result of searching for it there.
    fn edit_buckets(&mut self, item: &T, edit: impl Fn(&mut Vec<Filed<T>>, Result<usize, usize>)) {
        let edit = |bucket: &mut Bucket<T>| {
            let place = bucket
                .binary_search_by(|other| item.is_exception().cmp(&other.is_exception).then(other.item.compare(item)));
            edit(Arc::make_mut(bucket), place);
        };
        let Some((field, test)) = guard(item.when()) else { return edit(&mut self.everywhere) };
        if !self.by_field.iter().any(|(known, _)| known == field) {
            self.by_field.push((field.clone(), Map::default()));
        }
        for (_, buckets) in self.by_field.iter_mut().filter(|(known, _)| known == field) {
            for value in test.comparison.texts() {
                let bucket = buckets.entry(value.clone()).or_default();
                edit(bucket);
                if bucket.is_empty() {
                    buckets.remove(value);
                }
            }
        }
    }

    pub(crate) fn get(&self, id: &str) -> Option<&T> {
        self.by_id.get(id).map(|item| &**item)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.by_id.values().map(|item| &**item)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The buckets for a call whose registry fields have these values.
    #[inline]
    pub(crate) fn buckets<'v>(&self, value_of: impl Fn(&TextField) -> &'v str) -> Candidates<'_, T> {
        let mut found = Candidates::new();
        found.push(&self.everywhere);
        for (field, buckets) in &self.by_field {
            if let Some(bucket) = buckets.get(value_of(field)) {
                found.push(bucket);
            }
        }
        found
    }
}

/// The most selective `eq` or `in` on a registry field that must hold for `when` to.
pub(crate) fn guard(when: &Condition) -> Option<(&TextField, &Test)> {
    let guards = when.conjuncts().into_iter().filter_map(|conjunct| match conjunct {
        Condition::Test(
            test @ Test {
                field: Field::Text(field),
                comparison: Comparison::IsText(_) | Comparison::InTexts(_),
                negated: false,
                ignore_case: false,
                ..
            },
        ) => Some((field, test)),
        _ => None,
    });
    guards.min_by_key(|(field, _)| match field {
        TextField::AgentId | TextField::AgentName => 0,
        TextField::ToolKey => 1,
        TextField::Capability => 2,
        TextField::McpServer | TextField::Delegator => 3,
        TextField::Label(_) | TextField::Workspace | TextField::Environment => 4,
        TextField::ToolRisk | TextField::GrantRisk | TextField::Weekday => 5,
    })
}
