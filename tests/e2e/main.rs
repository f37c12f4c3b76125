//! The end-to-end tests: one program, so that they can share a cluster. A module for each area.

mod chart;
mod harness;
mod osb;
