//! A small Open Service Broker that hands out PostgreSQL databases.

fn main() {}
