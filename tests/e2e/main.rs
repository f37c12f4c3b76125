//! The end-to-end tests: one program, so that they can share a cluster. A module for each area.

mod admission;
mod chart;
mod controller;
mod counts;
mod daemon;
mod dist;
mod example;
mod harness;
mod main_path;
mod manual;
mod monitoring;
mod operator;
mod osb;
mod plugin;
mod takeover;
mod tenants;
