//! The Open Service Broker protocol: wire types, a client, and what each answer means.
