//! What release 0.4.0 stored and offered keeps working.
