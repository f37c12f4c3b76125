//! A refused update never makes a tool delete and recreate the object.
