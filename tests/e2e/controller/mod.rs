//! The controller as a black box: what the broker ends up holding, and what the user sees.

mod admin_settings;
mod asynchronous;
mod catalog_changes;
mod catalogs;
mod chaos;
mod deletion;
mod failures;
mod foreign_broker;
mod lagging;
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
mod updates;
mod upkeep;
mod world;

use catalog_tests::broker::{Gate, Op, Script, ScriptedBroker};
use catalog_tests::{Cluster, Sandbox, condition, eventually};
use serde_json::{Value, json};
use world::*;
