//! `charts/catalog`: what it renders, and what it lets whom do.

mod rendering;
mod roles;
