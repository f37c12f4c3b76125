//! The controller as a black box: what the broker ends up holding, and what the user sees.

mod admin_settings;
mod asynchronous;
mod catalog_changes;
mod catalogs;
mod chaos;
mod deletion;
mod edits;
mod failures;
mod foreign_broker;
mod health;
mod lagging;
mod large_inputs;
mod odd_answers;
mod parameters;
mod policies;
mod process;
mod real_brokers;
mod references;
mod requests;
mod restore;
mod revocation;
mod rotation;
mod secrets;
mod source_access;
mod supplied_ids;
mod unchecked;
mod unreadable;
mod updates;
mod upkeep;
pub mod workloads;
pub mod world;

use catalog_tests::broker::{Gate, Op, Script, ScriptedBroker};
use catalog_tests::{CONTROLLER_USER, Cluster, Sandbox, condition, eventually};
use serde_json::{Value, json};
use world::*;
