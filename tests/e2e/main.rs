//! The end-to-end tests: one program, so that they can share a cluster. A module for each area.

mod chart;
mod dist;
mod harness;
mod main_path;
mod osb;
mod takeover;
