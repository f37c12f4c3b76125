//! Brokers as they behave in the field.
