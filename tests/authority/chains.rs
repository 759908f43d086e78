//! Random chains of delegations, against a model in bit masks.

use proptest::{collection::vec, prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::support::Server;

const CAPABILITIES: usize = 4;
const AGENTS: usize = 5;
const CASES: usize = 40;

fn names(mask: u8) -> Vec<String> {
    (0..CAPABILITIES).filter(|bit| mask >> bit & 1 == 1).map(|bit| format!("thing.c{bit}")).collect()
}

/// Capability 3 needs 2, which needs 1.
fn with_dependencies(mask: u8) -> u8 {
    mask | (mask >> 1 & 0b0110) | (mask >> 2 & 0b0010)
}

fn bundle(holdings: &[u8]) -> Value {
    let all = names(u8::MAX);
    let capabilities =
        (0..CAPABILITIES).map(|bit| json!({"id": all[bit], "dependencies": names(1 << bit >> 1 & 0b0110)}));
    let agents = holdings.iter().enumerate();
    json!({
        "capabilities": Vec::from_iter(capabilities),
        "tools": Vec::from_iter(all.iter().map(|id| json!({"key": id, "required_capability": id}))),
        "agents": Vec::from_iter(agents.map(|(n, mask)| json!({"name": format!("a{n}"), "capabilities": names(*mask), "tools": all}))),
    })
}

#[tokio::test]
async fn a_chain_allows_exactly_what_every_link_and_every_agent_in_it_holds() {
    let server = Server::start();
    let admin = server.admin();
    let (mut runner, mut outcomes) = (TestRunner::deterministic(), [0; 2]);
    let holdings = || vec(0..16_u8, AGENTS);
    let cases = (holdings(), holdings(), proptest::option::of(0..AGENTS), vec((0..AGENTS, 1..16_u8), 1..=4));
    for _ in 0..CASES {
        let case = cases.new_tree(&mut runner).unwrap().current();
        let (at_issue, later, first_delegator, links) = &case;
        admin.apply(bundle(at_issue)).await;
        let mut origin = first_delegator.map_or(json!({}), |n| json!({"delegator_agent": format!("a{n}")}));
        let mut leaf = String::new();
        for (delegate, mask) in links {
            origin["delegate"] = format!("a{delegate}").into();
            origin["capabilities"] = names(*mask).into();
            leaf = admin.delegate(origin).await;
            origin = json!({"parent_id": leaf});
        }
        for holdings in [at_issue, later] {
            admin.apply(bundle(holdings)).await;
            let agents = first_delegator.iter().chain(links.iter().map(|(delegate, _)| delegate));
            let masks = agents.map(|n| holdings[*n]).chain(links.iter().map(|(_, mask)| *mask));
            let authority = names(masks.map(with_dependencies).fold(u8::MAX, |all, mask| all & mask));
            let agent = format!("a{}", links.last().unwrap().0);
            for tool in names(u8::MAX) {
                let code = admin.refund(json!({"agent": agent, "tool": tool, "delegation_id": leaf})).await;
                assert_eq!(code == "ALLOWED", authority.contains(&tool), "{tool} got {code} in {case:?}");
                outcomes[usize::from(code == "ALLOWED")] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|count| *count >= CASES), "too one-sided to show anything: {outcomes:?}");
}
