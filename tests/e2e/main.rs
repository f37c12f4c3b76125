//! The end-to-end tests, with a module for each area. They are one program so that they can share a cluster.

mod admission;
mod chart;
mod compatibility;
mod controller;
mod counts;
mod daemon;
mod dist;
mod example;
mod harness;
mod jsonpath;
mod layout;
mod main_path;
mod manual;
mod monitoring;
mod operator;
mod osb;
mod plugin;
mod policies;
mod takeover;
mod templates;
mod tenants;
