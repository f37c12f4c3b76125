//! The admission webhook of the service catalog.

fn main() {}
