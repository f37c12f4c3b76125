//! The metrics and the plugin's JSON output, on a cluster that holds the scenario's objects.

use std::path::Path;

use catalog_tests::{Cluster, Sandbox, measure::series};
use serde_json::{Value, json};

use super::Interface;
use crate::compatibility::{items, members};

/// Each command, and the arguments that it needs.
const COMMANDS: &[(&str, &str)] = &[
    ("get brokers", ""),
    ("get classes", ""),
    ("get plans", ""),
    ("get instances", ""),
    ("get bindings", ""),
    ("marketplace", ""),
    ("usage", ""),
    ("access", ""),
    ("doctor", ""),
    ("version", ""),
    ("export", "ready"),
    ("validate", "-f -"),
    ("provision", "new --class acme --plan small --dry-run=client"),
    ("bind", "ready --name new --dry-run=client"),
];

const INVALID_MANIFEST: &str = "
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata: {name: invalid}
spec: {clusterServiceClassExternalName: acme, clusterServicePlanExternalName: small, parameters: {size: big}}
";

pub async fn metrics(cluster: &Cluster) -> Interface {
    let mut interface = Interface::new();
    for server in ["controller", "webhook", "operator"] {
        let page = cluster.metrics(server).await;
        for (family, type_) in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')) {
            interface.insert(format!("{server} {family}"), json!({"type": [type_]}));
        }
        for line in series(&page) {
            let keywords = interface.entry(format!("{server} {}", line.name)).or_insert(json!({}));
            line.label_names().for_each(|label| add_to_set(&mut keywords["labels"], label));
        }
    }
    interface
}

pub async fn json(shop: &Sandbox, programs: &Path) -> Interface {
    let mut interface = Interface::new();
    for (command, args) in COMMANDS {
        let run = shop.command(programs.join("kubectl-catalog")).args(format!("{command} {args} -o json"));
        // `doctor` and `validate` exit with an error here, because they have findings to print.
        let output = run.stdin(INVALID_MANIFEST).await;
        let printed = serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output}"));
        add_fields(&mut interface, &format!("{command} "), &printed);
    }
    interface
}

fn add_fields(interface: &mut Interface, name: &str, value: &Value) {
    let type_ = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    add_to_set(&mut interface.entry(name.into()).or_default()["type"], type_);
    items(value).iter().for_each(|item| add_fields(interface, &format!("{name}[]"), item));
    members(value).for_each(|(key, member)| add_fields(interface, &format!("{name}.{key}"), member));
}

fn add_to_set(set: &mut Value, item: &str) {
    if !items(set).iter().any(|other| other == item) {
        *set = items(set).iter().cloned().chain([item.into()]).collect();
    }
}
