//! What the servers share: logs, health, metrics, shutdown and leader election.
