//! What admins set on brokers, classes and plans outlasts a deletion or a bad catalog.
