//! The engine and its state in process, at times of the test's choosing.

use remit::{Call, Json, Millis, Settings, Snapshot, State, Verdict, decide_with, internals::policy::bundle, pb::Code};
use serde_json::Value;

use crate::{policy::policy, support::from_json};

pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;
const START: i64 = 1_704_151_800_000;

pub fn compile(policy: &Value, settings: Settings) -> remit::Result<Snapshot> {
    Ok(bundle::compile(from_json(policy), settings, Millis(START))?.snapshot)
}

pub struct Memory {
    snapshot: Snapshot,
    state: State,
}

impl Memory {
    pub fn new(limits: &[Value]) -> Self {
        Self::of(&policy(limits), Settings::default())
    }

    pub fn of(policy: &Value, settings: Settings) -> Self {
        Self { snapshot: compile(policy, settings).unwrap(), state: State::default() }
    }

    /// Sweeps first, as a server might have. `time` is in milliseconds from the start.
    pub fn decide(&mut self, time: i64, tool: &str, arguments: &str) -> Verdict<'_> {
        let now = Millis(START + time);
        while self.state.sweep(&self.snapshot, now) {}
        let call = Call { agent: "finance", tool, arguments: Json::Text(arguments), ..Call::default() };
        decide_with(&self.snapshot, &call, now, &mut self.state)
    }

    pub fn code(&mut self, time: i64, tool: &str, arguments: &str) -> Code {
        self.decide(time, tool, arguments).answer.code
    }

    /// Whether a refund is allowed. Only a limit may refuse it.
    #[track_caller]
    pub fn admits(&mut self, time: i64, amount: impl std::fmt::Display) -> bool {
        let code = self.code(time, "refund", &format!(r#"{{"amount": {amount}}}"#));
        assert!([Code::Allowed, Code::LimitExceeded].contains(&code), "{code:?}");
        code == Code::Allowed
    }

    /// Keeps only what a ledger would have stored.
    pub fn restart(&mut self) {
        let records = self.state.records();
        self.state = State::default();
        self.state.load(records).unwrap();
    }

    pub fn stored_bytes(&mut self) -> usize {
        self.state.records().iter().map(|(key, bytes)| key.len() + bytes.as_ref().map_or(0, Vec::len)).sum()
    }
}
