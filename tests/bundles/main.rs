//! A bundle owns what it applied.

#[path = "../support/mod.rs"]
mod support;

mod drift;
mod files;
mod fixture;
mod leaving;
mod live;
mod names;
mod start_up;
mod upgrade;

/// `.ci/run postgres interop` runs these.
mod interop {
    #[allow(dead_code)]
    #[path = "../../replicas/interop/cluster.rs"]
    mod cluster;
    mod superseded;
}
