//! JSONPath in a transform gives what kubectl gives.
