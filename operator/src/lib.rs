//! Installs, upgrades and repairs the service catalog.
//!
//! [`engine`] runs the lifecycle of any set of manifests. [`catalog`] says which those are, and fills in the hooks.

pub mod catalog;
pub mod engine;
