//! Brokers as they behave in the field.

mod api_versions;
mod certificates;
mod redirects;
mod unusual_answers;

use catalog_api::Scope;

use super::*;
