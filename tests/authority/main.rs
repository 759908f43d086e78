//! Identity and authority: who an agent is, what it holds and for how long, and the record of both.

#[path = "../support/mod.rs"]
mod support;

mod fixtures;
mod http;

mod backup;
mod chains;
mod cli;
mod delegations;
mod expiry;
mod guards;
mod handshake;
mod high_risk;
mod history;
mod listeners;
mod passports;
mod rest;
mod secrets;
mod sessions;
