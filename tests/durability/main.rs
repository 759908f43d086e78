//! What is acknowledged survives kills, power cuts and failing disks, and damage is never taken for an earlier state.

#[path = "../support/mod.rs"]
mod support;

mod damage;
mod disk;
mod flips;
#[cfg(target_os = "linux")]
mod full;
mod kills;
#[cfg(target_os = "linux")]
mod power;
mod privacy;
mod replica;
mod tree;
mod writes;
