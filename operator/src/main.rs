//! Installs, upgrades and repairs the service catalog.

fn main() {}
