//! The end-to-end tests: one program, so that they can share a cluster. A module for each area.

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
mod main_path;
mod manual;
mod monitoring;
mod operator;
mod osb;
mod plugin;
mod takeover;
mod tenants;
