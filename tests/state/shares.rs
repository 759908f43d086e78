//! One agent cannot make itself more budgets, nor take the room that others need.

use remit::{Call, Json, Settings, State, decide_with, pb::Code};
use serde_json::{Value, json};

use crate::{
    memory::{Memory, compile},
    policy::{budget, policy},
};

fn per_address() -> Value {
    policy(&[budget(json!({"per": ["arguments.to"], "sum": "", "max": 1}))])
}

#[test]
fn spellings_of_one_value_share_a_budget() {
    let mut memory = Memory::of(&per_address(), Settings::default());
    let mut code = |to: &str| memory.code(0, "refund", &json!({"to": to}).to_string());
    assert_eq!([code("Zoë@shop.test"), code("zoe@shop.test")], [Code::Allowed; 2]);
    for same in ["zoë@shop.test ", "\tZOË@SHOP.TEST", "zoe\u{308}@shop.test", "ｚoë\u{200b}@shop.test"] {
        assert_eq!(code(same), Code::LimitExceeded, "{same}");
    }
}

#[test]
fn an_agent_that_fills_a_limit_shuts_out_only_itself() {
    let snapshot = compile(&per_address(), Settings { max_limit_keys: 100, ..Settings::default() }).unwrap();
    let mut state = State::default();
    let mut opened = |agent: &str| {
        let is_allowed = |number: &u32| {
            let arguments = json!({"to": format!("{agent}{number}")}).to_string();
            let call = Call { agent, tool: "refund", arguments: Json::Text(&arguments), ..Call::default() };
            decide_with(&snapshot, &call, remit::now(), &mut state).answer.code == Code::Allowed
        };
        (0..1000).filter(is_allowed).count()
    };
    assert_eq!([opened("finance"), opened("lead"), opened("finance")], [100, 34, 0]);
}

#[test]
fn open_approvals_are_bounded_over_all_agents_and_small_ones_still_fit() {
    let mut bundle = policy(&[]);
    let agent = |number| json!({"name": format!("a{number}"), "capabilities": ["refund.create"], "tools": ["wire"]});
    bundle["agents"] = (0..20).map(agent).collect();
    let (snapshot, mut state) = (compile(&bundle, Settings::default()).unwrap(), State::default());
    let mut ask = |agent: usize, size: usize| {
        let arguments = format!(r#"{{"text": "{}"}}"#, "x".repeat(size));
        let call =
            Call { agent: &format!("a{agent}"), tool: "wire", arguments: Json::Text(&arguments), ..Call::default() };
        decide_with(&snapshot, &call, remit::now(), &mut state).answer.code
    };
    let held = (0..10).filter(|agent| ask(*agent, 4_000_000) == Code::ApprovalRequired).count();
    assert_eq!(held, 8);
    assert_eq!([ask(18, 3_000_000), ask(19, 10_000)], [Code::LimitExceeded, Code::ApprovalRequired]);
}
