//! Installs, upgrades and repairs the service catalog.
//!
//! [`catalog`] turns a ServiceCatalog into manifests, without any I/O. [`engine`] reconciles the cluster with them.

pub mod catalog;
pub mod engine;
