//! Rules, sums and digests read numbers as an independent big-decimal library does, however they are spelled.

use std::str::FromStr;

use bigdecimal::{BigDecimal, RoundingMode};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use remit::{State, decide_with, pb::Code};
use serde_json::{Value, json};

use crate::policy::*;

fn digits(dice: &mut StdRng, most: usize) -> String {
    let alphabet: &[u8] = [&b"0123456789"[..], b"0", b"9", b"0000001"][dice.random_range(0..4)];
    (0..dice.random_range(1..=most)).map(|_| alphabet[dice.random_range(0..alphabet.len())] as char).collect()
}

fn value(dice: &mut StdRng) -> BigDecimal {
    let most = [3, 17, 21, 36][dice.random_range(0..4)];
    let sign = if dice.random_bool(0.2) { "-" } else { "" };
    BigDecimal::from_str(&format!("{sign}{}e{}", digits(dice, most), dice.random_range(-25..4))).unwrap()
}

/// The same value, or one that differs from it only far down.
fn neighbour(dice: &mut StdRng, of: &BigDecimal) -> BigDecimal {
    of + BigDecimal::from_str(&format!("{}e{}", dice.random_range(-1..=1), dice.random_range(-60..0))).unwrap()
}

/// A JSON number, with its point moved and its zeros padded.
fn spelled(dice: &mut StdRng, value: &BigDecimal) -> String {
    let exponent = if dice.random_bool(0.4) { 0 } else { dice.random_range(-45..45) };
    let shifted = (value * BigDecimal::from_str(&format!("1e{}", -exponent)).unwrap()).normalized().to_plain_string();
    let point = if shifted.contains('.') { "" } else { "." };
    let padding =
        if dice.random_bool(0.5) { format!("{point}{}", "0".repeat(dice.random_range(1..30))) } else { "".into() };
    match (exponent, dice.random_bool(0.5)) {
        (0, _) => format!("{shifted}{padding}"),
        (_, true) => format!("{shifted}{padding}e{exponent}"),
        (_, false) => format!("{shifted}{padding}E{exponent:+04}"),
    }
}

fn amount(text: &str) -> String {
    format!(r#"{{"amount": {text}}}"#)
}

#[test]
fn comparisons_are_exact() {
    let mut dice = StdRng::seed_from_u64(1);
    for _ in 0..150 {
        let bound = value(&mut dice);
        let met: Vec<_> =
            (0..30).map(|index| if index < 20 { neighbour(&mut dice, &bound) } else { value(&mut dice) }).collect();
        for operator in ["gt", "lte", "eq", "in"] {
            let written = spelled(&mut dice, &bound);
            let written = if operator == "in" { format!("[1e99, {written}]") } else { written };
            let holds = |met: &BigDecimal| match operator {
                "gt" => *met > bound,
                "lte" => *met <= bound,
                _ => *met == bound,
            };
            let rows: Vec<_> = met.iter().map(|met| (amount(&spelled(&mut dice, met)), Some(holds(met)))).collect();
            assert_truths(&json!({"field": "arguments.amount", "operator": operator, "value_json": written}), &rows);
        }
    }
    assert_truths(
        &test("arguments.amount", "gt", json!(500)),
        &[(amount("500.00000000000001"), YES), (amount("1e400"), YES)],
    );
    assert_truths(&test("arguments.amount", "eq", json!(0.1)), &[(amount("0.10"), YES), (amount("1e-400"), NO)]);
}

fn limited(max: &str) -> Value {
    with(shop(json!([])), "limits", json!([{"id": "l", "sum": "arguments.amount", "max": max, "window": "1h"}]))
}

#[test]
fn sums_are_exact_and_round_up() {
    let mut dice = StdRng::seed_from_u64(2);
    let mut codes = std::collections::BTreeSet::new();
    for _ in 0..300 {
        let asked = value(&mut dice).abs() / BigDecimal::from(10u64.pow(12));
        let charged = asked.with_scale_round(9, RoundingMode::Up);
        // Room for exactly two such calls, or a billionth less.
        let is_short = dice.random_bool(0.5) && charged > 0;
        let max = &charged * 2u8 - BigDecimal::new(u8::from(is_short).into(), 9);
        let (snapshot, mut state) = (compile(&limited(&max.to_plain_string())).unwrap().snapshot, State::default());
        let mut ask = || {
            let arguments = amount(&spelled(&mut dice, &asked));
            decide_with(&snapshot, &refund(&arguments), NOW, &mut state).answer.code
        };
        let second = if is_short { Code::LimitExceeded } else { Code::Allowed };
        assert_eq!([ask(), ask()], [Code::Allowed, second], "{asked} against {max}");
        codes.insert(second);
    }
    assert_eq!(codes.len(), 2);

    let (snapshot, mut state) = (compile(&limited("1")).unwrap().snapshot, State::default());
    let almost_half = amount("0.000000000000000000000000000049e28");
    let allowed =
        (0..10).filter(|_| decide_with(&snapshot, &refund(&almost_half), NOW, &mut state).answer.code == Code::Allowed);
    assert_eq!(allowed.count(), 2);
}

#[test]
fn an_approval_is_found_by_the_value_of_a_number() {
    let snapshot = compile(&shop(json!([{"id": "ask", "then": {"decision": "REQUIRE_APPROVAL"}}]))).unwrap().snapshot;
    let mut dice = StdRng::seed_from_u64(3);
    for _ in 0..1000 {
        let (first, mut state) = (value(&mut dice), State::default());
        let second = neighbour(&mut dice, &first);
        let [ours, theirs] = [&first, &second].map(|value| {
            let arguments = amount(&spelled(&mut dice, value));
            decide_with(&snapshot, &refund(&arguments), NOW, &mut state).trail.approval_id
        });
        assert_eq!(ours == theirs, first == second, "{first} and {second}");
    }
}
