//! Both kinds of store, and fleets of replicas on PostgreSQL.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../authority/fixtures.rs"]
mod fixtures;
#[allow(dead_code)]
#[path = "../authority/http.rs"]
mod http;
#[allow(dead_code)]
#[path = "../state/policy.rs"]
mod policy;

mod conformance;
mod events;
mod urls;

/// `.ci/run postgres interop` runs these.
mod interop {
    pub mod cluster;
    pub mod fleet;
    mod proxy;

    mod connecting;
    mod following;
    mod libpq;
    mod logs;
    mod moving;
    mod outages;
    mod starting;
    mod state;
    mod stores;
    mod writers;
}
