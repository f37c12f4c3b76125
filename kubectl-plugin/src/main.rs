//! Order and look after services from kubectl.

fn main() {}
