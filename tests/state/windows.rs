//! Sliding windows, under clocks good and bad.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::{
    memory::{HOUR, MINUTE, Memory},
    policy::budget,
    support::assert_mentions,
};

#[test]
fn each_charge_leaves_a_window_after_it_was_made() {
    let mut memory = Memory::new(&[budget(json!({}))]);
    assert!(memory.admits(0, 60) && memory.admits(40 * MINUTE, 40));
    assert!(!memory.admits(HOUR - 1, 1));
    assert!(!memory.admits(HOUR, 61));
    assert!(memory.admits(HOUR, 60));
    assert!(!memory.admits(HOUR + 40 * MINUTE - 1, 1));
    assert!(memory.admits(HOUR + 40 * MINUTE, 40));
}

#[test]
fn a_refusal_names_the_limit_and_the_time_to_retry() {
    let mut memory = Memory::new(&[budget(json!({}))]);
    assert!(memory.admits(0, 30) && memory.admits(10 * MINUTE, 70));
    let verdict = memory.decide(20 * MINUTE, "refund", r#"{"amount": 31}"#);
    assert_eq!((verdict.answer.rule_id, verdict.trail.retry_after), ("budget", Duration::from_mins(50)));
    assert_mentions(&verdict.answer.reason, &["budget", "100", "1h", "Retry in 50m"]);
    let verdict = memory.decide(20 * MINUTE, "refund", r#"{"amount": 101}"#);
    assert_eq!(verdict.trail.retry_after, Duration::ZERO);
    assert_mentions(&verdict.answer.reason, &["waiting will not help"]);
}

#[test]
fn a_clock_that_steps_back_frees_nothing() {
    for restarts in [false, true] {
        let mut memory = Memory::new(&[budget(json!({}))]);
        assert!(memory.admits(0, 60));
        restarts.then(|| memory.restart());
        assert!(!memory.admits(-5 * HOUR, 41));
        assert!(memory.admits(-5 * HOUR, 40));
        assert!(!memory.admits(HOUR - 1, 1), "the second charge was made after the first, whatever the clock said");
        assert!(memory.admits(HOUR, 100));
    }
}

/// The engine reads a clock that may lose time, and spans are measured on the true one.
#[test]
fn no_span_admits_more_than_max() {
    const WINDOW: i64 = 10_000;
    for seed in 0..40 {
        let mut dice = StdRng::seed_from_u64(seed);
        let (max, pace, is_steady) = (dice.random_range(20..600), dice.random_range(20..900), seed % 2 == 0);
        let mut memory = Memory::new(&[budget(json!({"max": max, "window": "10s"}))]);
        let (mut time, mut lost, mut admitted) = (0_i64, 0, Vec::<(i64, i64)>::new());
        for _ in 0..500 {
            time += dice.random_range(0..pace);
            match dice.random_range(0..100) {
                0 => memory.restart(),
                1 if !is_steady => lost += dice.random_range(0..2 * WINDOW),
                _ => {}
            }
            let amount: i64 = dice.random_range(1..10);
            let within = |span: i64| admitted.iter().filter(|(at, _)| at + span > time).map(|(_, it)| it).sum::<i64>();
            if memory.admits(time - lost, amount) {
                assert!(within(WINDOW) + amount <= max, "seed {seed}: overspent at {time}");
                admitted.push((time, amount));
            } else if is_steady {
                assert!(within(WINDOW + WINDOW / 64) + amount > max, "seed {seed}: refused with room at {time}");
            }
        }
    }
}

#[test]
fn a_busy_budget_stays_small_and_an_idle_one_is_forgotten() {
    let mut memory = Memory::new(&[budget(json!({"max": 1_000_000}))]);
    assert!((0..5000).all(|second| memory.admits(second * 1000, 1)));
    assert!((1..2048).contains(&memory.stored_bytes()));
    memory.decide(3 * HOUR, "lookup", "{}");
    assert_eq!(memory.stored_bytes(), 0);
}
