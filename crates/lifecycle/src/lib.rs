//! The pure decision core of instances and bindings.
