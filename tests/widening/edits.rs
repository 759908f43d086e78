//! A random value for each field of each kind. The fields come from the descriptors, so a new one fails every test
//! here until it has a row in `random_value`.

use ed25519_dalek::SigningKey;
use prost_reflect::MessageDescriptor;
use remit::{
    Snapshot,
    internals::model::{Kind, keys, schema},
    pb,
};
use serde_json::{Map, Value, json};

use crate::world::*;

/// Only Remit writes these.
const INTERNAL: [Kind; 3] = [Kind::SigningKey, Kind::Receipt, Kind::Ownership];

/// Setting the first of a pair clears the second.
const EXCLUSIVE: [(&str, &str); 5] = [
    ("url", "command"),
    ("command", "url"),
    ("max", "max_json"),
    ("max_json", "max"),
    ("delegator_person", "delegator_agent"),
];
/// The first of a pair is refused without the second.
const DEPENDENT: [(&str, &str); 3] =
    [("destination_arguments", "destinations"), ("check_arguments", "input_schema"), ("env", "command")];

pub fn kinds() -> Vec<Kind> {
    Kind::ALL.iter().copied().filter(|kind| !INTERNAL.contains(kind)).collect()
}

fn descriptor(kind: Kind) -> MessageDescriptor {
    schema::POOL.get_message_by_name(&format!("remit.v1.{kind:?}")).unwrap()
}

/// The fields that a writer can set.
pub fn fields(kind: Kind) -> Vec<String> {
    let message = descriptor(kind);
    message.fields().filter(|field| !schema::is_marked(field, "output_only")).map(|it| it.name().to_owned()).collect()
}

pub fn random_entry(kind: Kind, dice: &mut Dice, snapshot: &Snapshot) -> Value {
    let mut entry = Value::Object(Map::new());
    for field in fields(kind) {
        set_at_random(&mut entry, kind, &field, dice, snapshot);
    }
    entry
}

/// Sets a field, and mends those that would contradict it.
pub fn set_at_random(entry: &mut Value, kind: Kind, field: &str, dice: &mut Dice, snapshot: &Snapshot) {
    entry[field] = random_value(kind, field, dice, snapshot);
    let is_set = |entry: &Value, field: &str| !entry[field].is_null() && entry[field] != json!([]);
    for (one, other) in EXCLUSIVE {
        if field == one && is_set(entry, one) {
            entry[other] = Value::Null;
        }
    }
    for (dependent, needed) in DEPENDENT {
        if !is_set(entry, needed) {
            entry[dependent] = Value::Null;
        }
    }
    if kind == Kind::Rule && entry["then"]["decision"] != "ALLOW" {
        entry["lifts"] = Value::Null;
    }
    if kind == Kind::Rule && entry["then"]["decision"] == "ALLOW" && !is_set(entry, "lifts") {
        entry["lifts"] = json!([dice.pick(&RESTRICTIONS)]);
    }
    // JSON may leave a bound out, but may not give it empty.
    entry.as_object_mut().unwrap().retain(|_, value| !value.is_null() && *value != json!([]));
}

fn random_value(kind: Kind, field: &str, dice: &mut Dice, snapshot: &Snapshot) -> Value {
    let rarely = |dice: &mut Dice, value: Value| if dice.chance(0.2) { value } else { Value::Null };
    let risk = |dice: &mut Dice| json!(dice.pick(&["low", "low", "medium", "high"]));
    match (kind, field) {
        // What something is stored under. Another value makes another thing.
        (Kind::Capability, "id") => json!(dice.pick(&["c.a", "c.b", "c.new"])),
        (Kind::Tool, "key") => json!(dice.pick(&["t0", "t1", "t2", "new"])),
        (Kind::Agent, "name") => json!(dice.pick(&["ann", "bob", "new"])),
        (Kind::Rule, "id") => json!(dice.pick(&["r0", "exception", "new"])),
        (Kind::Limit, "id") => json!(dice.pick(&["limit", "new"])),
        (Kind::McpServer, "name") => json!(dice.pick(&["srv", "new"])),
        (Kind::McpServer, "id") => Value::Null,

        (_, "name") | (Kind::Capability, "description" | "icon" | "category") | (Kind::Agent, "system_prompt") => {
            json!(dice.pick(&["one", "another"]))
        }
        (Kind::Capability, "status") => json!(dice.pick(&["available", "experimental", "deprecated"])),
        (Kind::Capability, "features") => json!(dice.some_of(&["file_system"], 0.5)),
        (Kind::Capability, "dependencies") => json!(dice.some_of(&CAPABILITIES, 0.15)),
        (Kind::Capability, "risk_level") | (Kind::Tool, "risk") => risk(dice),

        (Kind::Tool, "required_capability") => json!(dice.pick(&["c.a", "c.a", "c.b", "c.c", "mcp:srv"])),
        (Kind::Tool, "endpoint") => dice.one_of(json!([null, "https://a.test", "https://a.test", "https://b.test"])),
        (Kind::Tool, "status") => {
            json!(dice.pick(&["ENABLED", "ENABLED", "ENABLED", "ENABLED", "DISABLED", "PENDING"]))
        }
        (Kind::Tool, "destinations") => json!(dice.some_of(&["a.test", "b.test"], 0.3)),
        (Kind::Tool, "destination_arguments") => json!(dice.some_of(&["url", "link"], 0.5)),
        (Kind::Tool, "input_schema") => {
            let properties = json!({"n": {"maximum": dice.pick(&[1, 2])}, "url": {}, "link": {}, "nonce": {}});
            if dice.chance(0.4) { json!({"properties": properties}) } else { Value::Null }
        }
        (Kind::Tool, "check_arguments") => dice.one_of(json!([null, true, false])),
        (Kind::Tool, "marks") => json!(dice.some_of(&["m"], 0.4)),
        (Kind::Tool, "record_arguments") => json!(dice.some_of(&["n", "*"], 0.3)),
        (Kind::Tool, "approval_ignores") => json!(dice.some_of(&["arguments.nonce"], 0.3)),
        (Kind::Tool, "definition") => dice.one_of(json!([null, null, r#"{"name": "find", "title": "Find"}"#])),
        (Kind::Tool, "route") => {
            let host = dice.pick(&["api.test", "api.test", "api.test", HOSTS[1], WORKLOAD]);
            let mut route =
                json!({"host": host, "path": dice.pick(&["/**", "/**", "/admin/**", "/Admin/{id}", "/open"])});
            if dice.chance(0.3) {
                route["methods"] = json!([dice.pick(&["GET", "HEAD", "DELETE"])]);
            }
            if dice.chance(0.8) { route } else { Value::Null }
        }

        (Kind::McpServer, "url") => json!(dice.pick(&["https://a.test/mcp", "https://b.test/mcp"])),
        (Kind::McpServer, "command") => dice.one_of(json!([null, ["one"], ["another"]])),
        (Kind::McpServer, "env") => json!(dice.some_of(&["TOKEN"], 0.5)),
        (Kind::McpServer, "hosts") => json!(dice.some_of(&HOSTS, 0.15)),
        (Kind::McpServer, "status") => json!(dice.pick(&["ENABLED", "ENABLED", "DISABLED"])),

        (Kind::Agent, "workspace_id" | "environment_id") => dice.one_of(json!([null, "eu", "us"])),
        (Kind::Agent, "labels") => dice.one_of(json!([null, {"team": "red"}, {"team": "blue"}, {"other": "x"}])),
        (Kind::Agent, "status") => json!(if dice.chance(0.1) { "SUSPENDED" } else { "ACTIVE" }),
        (Kind::Agent | Kind::Session, "capabilities") => {
            let probability = if kind == Kind::Agent { 0.7 } else { 0.3 };
            let ids = dice.some_of(&["c.a", "c.b", "c.c", "mcp:srv"], probability);
            let configs = json!([null, {"max": 1}, {"max": 3}]);
            ids.iter().map(|id| json!({"ref": id, "config": dice.one_of(configs.clone())})).collect()
        }
        // One tool is seldom authorized, so that its route guards the others'.
        (Kind::Agent, "tools") => {
            json!([dice.some_of(&["t0", "t1", TOOLS[3]], 0.8), dice.some_of(&["t2"], 0.1)].concat())
        }
        (Kind::Agent, "public_key") => {
            let key = SigningKey::from_bytes(&[dice.pick(&[1, 2]); 32]).verifying_key();
            rarely(dice, keys::public_key_text(&key).into())
        }
        (Kind::Agent, "identities") => json!(dice.some_of(&IDENTITIES, 0.15)),
        (Kind::Agent, "require_passport" | "require_delegation") => json!(dice.chance(0.12)),

        (Kind::Rule | Kind::Limit, "when") => dice.condition(),
        (Kind::Rule | Kind::Limit, "enabled") => json!(dice.chance(0.85)),
        (Kind::Rule, "shadow") => json!(dice.chance(0.15)),
        (Kind::Rule, "priority") => json!(dice.pick(&[0, 1, 2])),
        (Kind::Rule, "then") => {
            json!({"decision": dice.pick(&["BLOCK", "REQUIRE_APPROVAL", "ALLOW"]), "reason": dice.pick(&["", "No."])})
        }
        (Kind::Rule, "lifts") => json!(dice.some_of(&RESTRICTIONS, 0.5)),

        (Kind::Limit, "per") => {
            json!([dice.pick(&[
                "agent.id",
                "everyone",
                "session.id",
                "agent.labels.team",
                "tool.risk",
                "authority.delegator"
            ])])
        }
        (Kind::Limit, "window") => json!(dice.pick(&["1h", "24h"])),
        (Kind::Limit, "max") => json!(dice.pick(&[1, 3, 1000, 1000])),
        (Kind::Limit, "max_json") => rarely(dice, json!("8")),
        (Kind::Limit, "sum") => dice.one_of(json!([null, null, null, "arguments.n", "grant.config.max"])),

        (Kind::Session | Kind::Delegation | Kind::ApiKey, "expires_at") => json!(dice.pick(&EXPIRIES)),
        (Kind::Session, "agent_id") | (Kind::Delegation, "delegate" | "delegator_agent") => json!(dice.pick(&AGENTS)),
        (Kind::Session, "delegation_id") | (Kind::Delegation, "parent_id") => {
            let ids = crate::world::keys(snapshot, Kind::Delegation);
            let ids: Vec<_> = ids.into_iter().map(Value::from).chain([Value::Null]).collect();
            let id = dice.pick(&ids);
            rarely(dice, id)
        }
        (Kind::Delegation, "delegator_person") => dice.one_of(json!([null, "boss"])),
        (Kind::Delegation, "capabilities") => json!([dice.some_of(&["c.b", "c.c"], 0.5), vec!["c.a".into()]].concat()),
        (Kind::Delegation, "tools") => json!(dice.some_of(&TOOLS, 0.3)),
        (Kind::Delegation, "constraints") => {
            if dice.chance(0.5) {
                dice.condition()
            } else {
                Value::Null
            }
        }

        (Kind::ApiKey, "scopes") => json!([dice.pick(&["decide", "decide", "admin:read"])]),
        (Kind::ApiKey, "agents") => json!(dice.some_of(&AGENTS, 0.5)),

        _ => panic!("{kind:?}.{field} has no random value; give it one, and calls that it bears on"),
    }
}

/// `random_value` sets these messages whole, so it would not notice a new field in one.
#[test]
fn the_messages_inside_entries_have_no_field_that_is_never_set() {
    let names = |message: MessageDescriptor| Vec::from_iter(message.fields().map(|field| field.name().to_owned()));
    assert_eq!(names(schema::descriptor::<pb::HttpRoute>()), ["host", "methods", "path"]);
    assert_eq!(names(schema::descriptor::<pb::Effect>()), ["decision", "reason"]);
    assert_eq!(names(schema::descriptor::<pb::Grant>()), ["ref", "config", "config_json"]);
}
