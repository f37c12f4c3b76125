//! What the API server checks in an object's structure. The webhook and `kubectl catalog validate` both repeat it.

pub mod schema;
pub mod unknown_fields;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::wording::printable;
use crate::{Findings, syntax};

pub const MAX_ERRORS: usize = 50;

/// Checks the syntax of the labels, and of the annotations' keys.
pub fn check_labels_and_annotations(metadata: &ObjectMeta, found: &mut Findings) {
    let path = |map: &str, key: &str| format!("metadata.{map}[{}]", printable(key, 200));
    for (key, value) in metadata.labels.iter().flatten() {
        if !syntax::is_qualified_name(key) {
            found.invalid(path("labels", key), format!("the key must be {}", syntax::QUALIFIED_NAME));
        } else if !syntax::is_label_value(value) {
            found.invalid(path("labels", key), format!("must be {}", syntax::LABEL_VALUE));
        }
    }
    for (key, _) in metadata.annotations.iter().flatten().filter(|(key, _)| !syntax::is_annotation_key(key)) {
        found.invalid(path("annotations", key), format!("the key must be {}", syntax::QUALIFIED_NAME));
    }
}
