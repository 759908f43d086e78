//! Random registries, over so few names and values that their parts often bear on each other.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use remit::{
    Millis, Result, Settings, Snapshot,
    internals::{
        formats::read,
        model::{Item, Kind},
        policy::{Managed, Transaction},
    },
    pb,
};
use serde_json::{Value, json};

/// 2030-01-07, 12:00 UTC.
pub const NOW: Millis = Millis(1_894_017_600_000);
pub const EXPIRIES: [&str; 3] = ["2030-01-07T13:00:00Z", "2030-01-07T15:00:00Z", "2030-01-09T12:00:00Z"];

pub const AGENTS: [&str; 3] = ["ann", "bob", "cy"];
pub const CAPABILITIES: [&str; 3] = ["c.a", "c.b", "c.c"];
pub const TOOLS: [&str; 4] = ["t0", "t1", "t2", "mcp_srv__find"];
pub const RESTRICTIONS: [&str; 2] = ["r0", "r1"];
pub const HOSTS: [&str; 3] = ["api.test", "api.test:8080", WORKLOAD];
pub const WORKLOAD: &str = "spiffe://test/api";
pub const IDENTITIES: [&str; 2] = ["spiffe://test/one", "spiffe://test/two"];

pub struct Dice {
    random: StdRng,
    /// The sort of test that half of all tests are, so that edits to what it reads often matter.
    favourite: u64,
}

const SORTS_OF_TEST: u64 = 16;

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), favourite: seed % SORTS_OF_TEST }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())].clone()
    }

    /// One element of a JSON list.
    pub fn one_of(&mut self, choices: Value) -> Value {
        self.pick(choices.as_array().unwrap())
    }

    pub fn some_of(&mut self, choices: &[&str], probability: f64) -> Vec<String> {
        choices.iter().filter(|_| self.chance(probability)).map(|it| it.to_string()).collect()
    }

    fn test(&mut self) -> Value {
        let sort = if self.chance(0.5) { self.favourite } else { self.random.random_range(0..SORTS_OF_TEST) };
        let (field, operators, values): (_, &[_], _) = match sort {
            0 => ("agent.labels.team", &["eq", "neq"], json!(["red", "blue"])),
            1 => (self.pick(&["agent.workspace_id", "agent.environment_id"]), &["eq", "neq"], json!(["eu", "us"])),
            2 => ("tool.risk", &["eq", "neq"], json!(["low", "medium", "high"])),
            3 => ("grant.risk_level", &["eq", "neq"], json!(["low", "medium", "high"])),
            4 => ("agent.capabilities", &["contains", "not_contains"], json!(CAPABILITIES)),
            5 => ("authority.capabilities", &["contains", "not_contains"], json!(CAPABILITIES)),
            6 | 7 => ("session.marks", &["contains", "not_contains"], json!(["m"])),
            8 => ("authority.delegated", &["eq"], json!([true, false])),
            9 => ("authority.delegator", &["eq", "neq"], json!(["ann", "boss"])),
            10 => ("tool.key", &["eq", "neq"], json!(TOOLS)),
            11 => ("capability", &["eq", "neq"], json!(CAPABILITIES)),
            12 => {
                return json!({"field": "grant.config.max", "operator": "lt", "value": 2, "optional": self.chance(0.5), "as_written": true});
            }
            13 => return json!({"field": "arguments.n", "operator": "gt", "value_field": "grant.config.max"}),
            _ => ("arguments.n", &["gt", "lt", "eq"], json!([1, 2])),
        };
        json!({"field": field, "operator": self.pick(operators), "value": self.one_of(values), "as_written": true})
    }

    pub fn condition(&mut self) -> Value {
        match self.pick(&["", "", "", "", "and", "or", "not"]) {
            "" => self.test(),
            "not" => json!({"operator": "not", "children": [self.test()]}),
            operator => json!({"operator": operator, "children": [self.test(), self.test()]}),
        }
    }
}

/// One of everything, with each field that `edits` can set drawn at random. `None` if the draw is not a valid registry.
pub fn draw(dice: &mut Dice) -> Option<Snapshot> {
    let mut snapshot = Snapshot::new(Settings::default());
    let mut add = |kind: Kind, fixed: Value, dice: &mut Dice| {
        for _ in 0..8 {
            let mut entry = crate::edits::random_entry(kind, dice, &snapshot);
            entry.as_object_mut().unwrap().extend(fixed.as_object().unwrap().clone());
            if let Ok(((), outcome)) = Transaction::simulate(&snapshot, NOW, |it| save(kind, &entry, it)) {
                snapshot = outcome.snapshot;
                return Some(());
            }
        }
        None
    };
    add(Kind::McpServer, json!({"name": "srv"}), dice)?;
    for id in CAPABILITIES {
        add(Kind::Capability, json!({"id": id}), dice)?;
    }
    for key in TOOLS {
        let definition = key.starts_with("mcp_").then_some(r#"{"name": "find"}"#);
        add(Kind::Tool, json!({"key": key, "definition": definition}), dice)?;
    }
    for name in AGENTS {
        add(Kind::Agent, json!({"name": name}), dice)?;
    }
    for id in RESTRICTIONS {
        let then = json!({"decision": dice.pick(&["BLOCK", "REQUIRE_APPROVAL"])});
        add(Kind::Rule, json!({"id": id, "then": then, "lifts": []}), dice)?;
    }
    add(
        Kind::Rule,
        json!({"id": "exception", "then": {"decision": "ALLOW"}, "lifts": [dice.pick(&RESTRICTIONS)]}),
        dice,
    )?;
    add(Kind::Limit, json!({"id": "limit"}), dice)?;
    for kind in [Kind::Delegation, Kind::Delegation, Kind::Session, Kind::Session] {
        add(kind, json!({}), dice)?;
    }
    add(Kind::ApiKey, json!({}), dice)?;
    Some(snapshot)
}

/// The keys of a kind, in an order that the seed settles. Generated ids are random, so those go by their last write.
pub fn keys(snapshot: &Snapshot, kind: Kind) -> Vec<&str> {
    let mut keys = Vec::from_iter(snapshot.records.keys(kind));
    keys.retain(|key| kind != Kind::Capability || key.starts_with("c."));
    keys.sort_by_cached_key(|key| match snapshot.records.item(kind, key) {
        Some(Item::Session(it)) => it.version,
        Some(Item::Delegation(it)) => it.version,
        Some(Item::ApiKey(it)) => it.version,
        _ => 0,
    });
    keys
}

pub fn save(kind: Kind, entry: &Value, transaction: &mut Transaction<'_>) -> Result<()> {
    fn save_as<T: Managed>(entry: &Value, transaction: &mut Transaction<'_>) -> Result<()> {
        transaction.save(read::message::<T>(entry)?);
        Ok(())
    }
    match kind {
        Kind::Capability => {
            // Through the operation, which also refuses a cycle.
            let request = pb::CapabilityRequest { capability: Some(read::message(entry)?), ..Default::default() };
            remit::internals::policy::put::<pb::Capability>(transaction, request).map(drop)
        }
        Kind::Tool => save_as::<pb::Tool>(entry, transaction),
        Kind::Agent => save_as::<pb::Agent>(entry, transaction),
        Kind::Rule => save_as::<pb::Rule>(entry, transaction),
        Kind::Limit => save_as::<pb::Limit>(entry, transaction),
        Kind::McpServer => save_as::<pb::McpServer>(entry, transaction),
        Kind::Session => save_as::<pb::Session>(entry, transaction),
        Kind::Delegation => save_as::<pb::Delegation>(entry, transaction),
        Kind::ApiKey if entry.get("id").is_some() => save_as::<pb::ApiKey>(entry, transaction),
        Kind::ApiKey => {
            let request = pb::ApiKeyRequest { api_key: Some(read::message(entry)?), ..Default::default() };
            remit::internals::policy::create(transaction, request).map(drop)
        }
        Kind::SigningKey | Kind::Receipt | Kind::Ownership => unreachable!("no request writes a {}", kind.name()),
    }
}

pub fn delete(item: &Item, transaction: &mut Transaction<'_>) {
    match item {
        Item::Capability(it) => transaction.delete(it),
        Item::Tool(it) => transaction.delete(it),
        Item::Agent(it) => transaction.delete(it),
        Item::Rule(it) => transaction.delete(it),
        Item::Limit(it) => transaction.delete(it),
        Item::McpServer(it) => transaction.delete(it),
        Item::Session(it) => transaction.delete(it),
        Item::Delegation(it) => transaction.delete(it),
        Item::ApiKey(it) => transaction.delete(it),
        Item::SigningKey(_) | Item::Receipt(_) | Item::Ownership(_) => unreachable!("no request deletes {item:?}"),
    }
}
