//! What the property test does not reach: reasons, shadow results and the limits on a request.

use remit::pb::{Code, Decision};
use serde_json::json;

use crate::{policy::*, support::assert_mentions};

#[test]
fn a_shadow_rule_is_reported_and_changes_no_answer() {
    let rules = json!([{"id": "trial", "shadow": true, "then": {"decision": "BLOCK"}}]);
    let snapshot = compile(&shop(rules)).unwrap().snapshot;
    let verdict = remit::decide(&snapshot, &refund("{}"), NOW);
    assert_eq!((verdict.answer.code, verdict.answer.rule_id), (Code::Allowed, ""));
    let shadow: Vec<_> = verdict.trail.shadow.iter().map(|it| (&*it.rule_id, it.decision(), it.changes)).collect();
    assert_eq!(shadow, [("trial", Decision::Block, true)]);
}

#[test]
fn only_a_rule_on_capabilities_explains_a_missing_one() {
    let lacks = test("agent.capabilities", "not_contains", json!("refund.create"));
    let mut bundle = shop(json!([
        {"id": "always", "priority": 9, "then": {"decision": "BLOCK", "reason": "Closed."}},
        {"id": "lacks", "when": lacks, "then": {"decision": "BLOCK", "reason": "Ask finance."}},
    ]));
    bundle["agents"][0]["capabilities"] = json!([]);
    let snapshot = compile(&bundle).unwrap().snapshot;
    let answer = remit::decide(&snapshot, &refund("{}"), NOW).answer;
    assert_eq!((answer.code, answer.rule_id, &*answer.reason), (Code::CapabilityNotGranted, "lacks", "Ask finance."));
}

#[test]
fn malformed_arguments_are_refused_even_if_no_rule_reads_them() {
    let snapshot = compile(&shop(json!([]))).unwrap().snapshot;
    let answer = |arguments: &str| remit::decide(&snapshot, &refund(arguments), NOW).answer;
    let many: String = (0..100).map(|key| format!(r#""k{key}":0,"#)).collect();
    let late_repeat = format!(r#"{{{many}"k3":1}}"#);
    for arguments in ["[]", "null", "{", "{} {}", r#"{"a":NaN}"#, r#"{"a":[{"b":1,"\u0062":2}]}"#, &late_repeat] {
        assert_eq!(answer(arguments).code, Code::InvalidRequest, "{arguments}");
    }
    let nested = |depth: usize| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    assert_eq!(answer(&nested(64)).code, Code::Allowed);
    for depth in [65, 100_000] {
        let refused = answer(&nested(depth));
        assert_eq!(refused.code, Code::InvalidRequest);
        assert_mentions(&refused.reason, &["64"]);
    }
}
