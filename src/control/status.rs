//! How a running Remit is doing, for health checks and metrics.

use super::{Control, decide::observe::Observer};
use crate::clock::now;

impl Control {
    pub fn writes_are_failing(&self) -> bool {
        self.registry.writes_are_failing()
    }

    pub fn ledger_is_failing(&self) -> bool {
        self.ledger.is_failing()
    }

    /// How many decisions are not in a log file yet.
    pub fn log_lag(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.lag())
    }

    pub fn observer(&self) -> &Observer {
        &self.observer
    }

    /// The public keys that check passports.
    pub fn jwks(&self) -> serde_json::Value {
        self.registry.current().signers.jwks(now())
    }
}
