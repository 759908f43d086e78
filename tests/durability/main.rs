//! What is acknowledged survives kills and failing disks.

#[path = "../support/mod.rs"]
mod support;

mod disk;
mod kills;
mod writes;
