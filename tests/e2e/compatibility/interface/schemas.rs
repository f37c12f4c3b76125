//! The interface that CRDs and the charts' values describe.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::Interface;
use crate::compatibility::{items, members, objects::of_kind, text};

pub fn crds(objects: &[Value]) -> Interface {
    let mut interface = Interface::new();
    for crd in of_kind(objects, "CustomResourceDefinition") {
        let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
        let kind = text(&names["kind"]);
        let resource = json!({
            "group": spec["group"], "scope": spec["scope"], "plural": names["plural"], "singular": names["singular"],
            "categories": names["categories"], "shortNames": names["shortNames"],
        });
        interface.insert(kind.into(), resource);
        for version in items(&spec["versions"]) {
            let name = format!("{kind} {}", text(&version["name"]));
            let subresources = Vec::from_iter(members(&version["subresources"]).map(|(name, _)| name));
            interface.insert(name.clone(), json!({"served": version["served"], "subresources": subresources}));
            for column in items(&version["additionalPrinterColumns"]) {
                let shown =
                    json!({"jsonPath": column["jsonPath"], "type": [column["type"]], "priority": column["priority"]});
                interface.insert(format!("{name} column {}", text(&column["name"])), shown);
            }
            let schema = &version["schema"]["openAPIV3Schema"];
            add_schema(&mut interface, &format!("{name} "), schema, schema);
        }
    }
    interface
}

/// The values of both charts in a checkout, with their defaults.
pub fn chart_values(checkout: &Path) -> Interface {
    let mut interface = Interface::new();
    for chart in ["catalog", "catalog-operator"] {
        let read = |file| fs::read_to_string(checkout.join("charts").join(chart).join(file)).unwrap();
        let schema = serde_json::from_str(&read("values.schema.json")).unwrap();
        add_schema(&mut interface, &format!("{chart} "), &schema, &schema);
        add_defaults(&mut interface, &format!("{chart} "), &serde_saphyr::from_str(&read("values.yaml")).unwrap());
    }
    interface
}

fn add_schema(interface: &mut Interface, name: &str, schema: &Value, root: &Value) {
    let target = schema["$ref"].as_str().map(|target| root.pointer(target.trim_start_matches('#')).unwrap());
    let mut keywords = json!({});
    for (keyword, value) in members(target.unwrap_or(schema)) {
        match keyword.as_str() {
            "description" | "title" | "definitions" | "$schema" => {}
            "properties" => {
                members(value).for_each(|(key, field)| add_schema(interface, &format!("{name}.{key}"), field, root));
            }
            "items" | "additionalProperties" if value.is_object() => {
                // The parent notes that its elements are restricted, since an entry that is new is never compared.
                keywords[keyword] = json!("restricted");
                add_schema(interface, &format!("{name}[]"), value, root);
            }
            "type" if value.is_string() => keywords[keyword] = json!([value]),
            _ => keywords[keyword] = value.clone(),
        }
    }
    interface.insert(name.into(), keywords);
}

/// Resource requests and the like are free-form to the schema, and their defaults are tuning rather than interface.
fn add_defaults(interface: &mut Interface, name: &str, value: &Value) {
    if value.is_object() {
        members(value).for_each(|(key, member)| add_defaults(interface, &format!("{name}.{key}"), member));
    } else if let Some(keywords) = interface.get_mut(name) {
        keywords["default"] = value.clone();
    }
}
