//! What lint, the dry run, replay and Explain claim, held against real decisions on seeded random policies.

use remit::{Call, Json, Snapshot, pb::Decision};
use serde_json::{Value, json};

use crate::{
    dice::{Dice, bundle, every_call},
    fixtures::*,
    policy::*,
    support::{Server, column},
};

fn call<'a>((tool, arguments): &'a (&str, String)) -> Call<'a> {
    Call { agent: "a", tool, arguments: Json::Text(arguments), ..Call::default() }
}

fn request((tool, arguments): &(&str, String)) -> Value {
    json!({"agent": "a", "tool": tool, "arguments_json": arguments})
}

fn snapshot(rules: &[Value]) -> Snapshot {
    compile(&bundle(rules, &[])).unwrap().snapshot
}

fn decision(snapshot: &Snapshot, it: &(&str, String)) -> Decision {
    remit::decide(snapshot, &call(it), NOW).answer.decision()
}

#[test]
fn never_true_and_always_hidden_are_never_false() {
    let (calls, mut never, mut hidden) = (every_call(), 0, 0);
    for seed in 0..1500 {
        let mut dice = Dice::new(seed);
        let (when, exception) = (dice.condition(2), dice.condition(1));
        let rules =
            [rule("r", "BLOCK", when.clone()), with(rule("e", "ALLOW", exception.clone()), "lifts", json!(["r"]))];
        // A restriction that can never be true is refused, unless it is meant as written.
        let plain = bundle(&rules, &[]).to_string().replace(r#""as_written":true"#, r#""as_written":false"#);
        let findings = match compile(&serde_json::from_str(&plain).unwrap()) {
            Ok(compiled) => compiled.warnings,
            Err(refusal) => refusal.problems,
        };
        let says = |words| findings.iter().any(|it| it.place.starts_with("rules[0]") && it.message.contains(words));
        let true_for = |when: &Value| {
            let alone = snapshot(&[rule("r", "BLOCK", when.clone())]);
            Vec::from_iter(calls.iter().filter(|it| truth_in(&alone, &call(it)) == YES))
        };
        if says("can never be true") {
            never += 1;
            assert_eq!(true_for(&when).first(), None, "seed {seed}: {when}");
        }
        if says("always hidden") {
            hidden += 1;
            let excepted = true_for(&exception);
            assert_eq!(true_for(&when).iter().find(|it| !excepted.contains(it)), None, "seed {seed}: {}", json!(rules));
        }
    }
    assert!(never > 30 && hidden > 30, "only {never} and {hidden} findings");
}

#[tokio::test]
async fn a_dry_run_that_says_nothing_widens_is_right() {
    let (server, calls, mut silent) = (Server::start(), every_call(), 0);
    let admin = server.admin();
    let mildness = |it| [Decision::Block, Decision::RequireApproval, Decision::Allow].iter().position(|own| *own == it);
    for seed in 0..30 {
        let mut dice = Dice::new(seed);
        let rules = dice.rules();
        admin.apply(bundle(&rules, &[])).await;
        for _ in 0..20 {
            let index = dice.pick(&[0, 2]);
            let (mut edited, rule) = (rules.clone(), &rules[index]);
            let [old, added, other] = [rule["when"].clone(), dice.condition(0), dice.condition(1)];
            let when = dice.pick(&[group("and", &[old.clone(), added.clone()]), group("or", &[old, added]), other]);
            let replaced = dice.rule(&format!("r{index}"));
            edited[index] = dice.pick(&[with(rule.clone(), "when", when), with(rule.clone(), "priority", 0), replaced]);
            let reply = admin.ok("Apply", json!({"bundle": bundle(&edited, &[]), "dry_run": true})).await;
            if reply["plan"]["loosened"] == json!([]) {
                silent += 1;
                let (before, after) = (snapshot(&rules), snapshot(&edited));
                let widened = calls.iter().find(|it| mildness(decision(&after, it)) > mildness(decision(&before, it)));
                assert_eq!(widened, None, "seed {seed}: {} to {}", rule, edited[index]);
            }
        }
    }
    assert!(silent > 100, "only {silent} edits were found harmless");
}

#[tokio::test]
async fn replay_never_contradicts_a_decision_with_the_full_arguments() {
    let (server, calls, mut seen) = (Server::start(), every_call(), [0; 3]);
    let admin = server.admin();
    for seed in 0..50 {
        let mut dice = Dice::new(seed);
        let recorded = dice.pick(&[&[][..], &["a"], &["n.b"], &["n"], &["a", "n.b"], &["*"]]);
        admin.apply(bundle(&dice.rules(), recorded)).await;
        let candidate = dice.rules();
        let in_full = snapshot(&candidate);
        for _ in 0..6 {
            let call = dice.pick(&calls);
            let was = admin.ok("Decide", request(&call)).await;
            let query = json!({"decision_id": was["decision_id"]});
            let report = replay(&admin, json!({"bundle": bundle(&candidate, recorded), "query": query})).await;
            let (changed, cannot_tell) = (count(&report["changed"]), count(&report["cannot_tell"]));
            let context = format!("seed {seed}: {call:?} with {recorded:?} against {}: {report}", json!(candidate));
            assert_eq!(count(&report["decisions"]), 1, "{context}");
            seen[(changed + 2 * cannot_tell) as usize] += 1;
            let said = if changed == 1 { &report["by_rule"][0]["to"] } else { &was["decision"] };
            match cannot_tell {
                0 => assert_eq!(said, decision(&in_full, &call).as_str_name(), "{context}"),
                _ => assert_ne!(recorded, ["*"], "{context}"),
            }
        }
    }
    assert!(seen.iter().all(|it| *it > 20), "unchanged, changed, cannot tell: {seen:?}");
}

#[tokio::test]
async fn explain_agrees_with_the_next_decision_and_spends_nothing() {
    let (server, calls) = (Server::start(), every_call());
    let (admin, mut codes) = (server.admin(), std::collections::BTreeSet::new());
    for seed in 0..25 {
        let mut dice = Dice::new(seed);
        let limit = json!({"id": format!("l{seed}"), "window": "1h", "max": 2});
        let policy = with(bundle(&dice.rules(), &[]), "limits", json!([limit]));
        admin.ok("Apply", json!({"bundle": policy, "prune": true})).await;
        let mut allowed = 0;
        for _ in 0..8 {
            let request = request(&dice.pick(&calls));
            let explanation = admin.ok("Explain", json!({"request": request})).await;
            let answer = admin.ok("Decide", request).await;
            let logged = admin.ok("Explain", json!({"decision_id": answer["decision_id"]})).await;
            for field in ["decision", "code", "rule_id"] {
                assert_eq!([&explanation["answer"][field], &logged["answer"][field]], [&answer[field]; 2], "{seed}");
            }
            allowed += u32::from(answer["code"] == "ALLOWED");
            assert!(answer["code"] != "LIMIT_EXCEEDED" || allowed == 2, "seed {seed}: Explain used the limit up");
            codes.insert(answer["code"].to_string());
        }
    }
    assert_eq!(codes.len(), 5, "{codes:?}");
    assert_eq!(column(&admin.all("ListDecisions", json!({})).await, "code").len(), 25 * 8);
}
