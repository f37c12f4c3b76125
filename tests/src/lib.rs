//! End-to-end tests, their harness, a scripted broker and benchmarks.
