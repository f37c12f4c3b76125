//! The controller of the service catalog.

fn main() {}
