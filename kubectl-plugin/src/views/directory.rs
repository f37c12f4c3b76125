//! The instances that other namespaces share with this one.

use catalog_api::SharedInstance;

use super::table;
use crate::terminal::Page;

pub fn list(instances: &[SharedInstance]) -> Page {
    table(
        instances,
        &[
            ("INSTANCE", true, &|shared| format!("{}/{}", shared.namespace, shared.name).into()),
            ("CLASS", true, &|shared| (&shared.class).into()),
            ("PLAN", true, &|shared| (&shared.plan).into()),
            ("PARAMETERS", true, &|shared| if shared.fixed_parameters { "fixed by the owner" } else { "yours" }.into()),
        ],
    )
}
