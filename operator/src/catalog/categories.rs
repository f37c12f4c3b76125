//! The chart's value `includeInCategoryAll`.

use serde_json::Value;

use super::ServiceCatalogSpec;

pub fn apply(spec: &ServiceCatalogSpec, objects: &mut [Value]) {
    if spec.include_in_category_all == Some(false) {
        let lists =
            objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/names/categories")?.as_array_mut());
        lists.for_each(|categories| categories.retain(|category| category != "all"));
    }
}
