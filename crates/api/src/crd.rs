//! The CustomResourceDefinitions, generated from the types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use crate::{Binding, Broker, Class, Directory, GROUP, Instance, Kind, Object, Plan, Policy, Scope, Template, VERSION};

pub const PRESERVE_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

/// All definitions, as JSON. `selectableFields` needs Kubernetes 1.31.
///
/// Each is built when it is asked for, because the webhook would keep the memory that all of them take at once.
pub fn all() -> impl Iterator<Item = Value> {
    let in_both_scopes =
        Scope::BOTH.into_iter().flat_map(|scope| [broker, class, plan].into_iter().map(move |define| define(scope)));
    let in_one_scope = [instance, binding, template, policy, directory].into_iter().map(|define| define());
    in_both_scopes.chain(in_one_scope).map(Definition::build)
}

/// Only instances and bindings are in `all`, because `kubectl delete all --all` would also delete the cluster-scoped
/// kinds.
const WITH_CATEGORY_ALL: &[&str] = &["all", "svcat"];
const STATUS_COLUMN: (&str, &str) = ("Status", ".status.lastConditionState");
const WARNING_PATH: &str = ".status.warning";
const NAME_COLUMN: (&str, &str) = ("External-Name", ".spec.externalName");
const MESSAGE_COLUMN: WideColumn = ("Message", "string", r#".status.conditions[?(@.type=="Ready")].message"#);
const RETIRED_COLUMN: WideColumn = ("Retired", "boolean", ".status.removedFromBrokerCatalog");
const DESCRIPTION_COLUMN: WideColumn = ("Description", "string", ".spec.description");

/// The name, type and path of a column that only `-o wide` shows.
type WideColumn = (&'static str, &'static str, &'static str);

/// `sinstance`, `csplan` and so on. Initials such as `sc`, `csi` and `sb` are taken by Kubernetes or by common add-ons.
pub fn short_name(kind: &str) -> String {
    kind.replace("Cluster", "c").replace("Service", "s").to_lowercase()
}

fn broker(scope: Scope) -> Definition {
    let mut definition = Definition::of(
        &Broker::default(),
        scope,
        scope.pick(
            "An Open Service Broker whose services every namespace can order.",
            "An Open Service Broker whose services only this namespace can order.",
        ),
    );
    definition.columns = vec![("URL", ".spec.url"), STATUS_COLUMN];
    definition.wide_columns = vec![("Fetched", "date", ".status.lastCatalogRetrievalTime"), MESSAGE_COLUMN];
    definition.omit(scope.pick(&[], &["spec.namespaceSelector"]));
    definition.with_default_status().preserving_unknown_fields()
}

fn class(scope: Scope) -> Definition {
    let mut definition = Definition::of(&Class::default(), scope, "A service in a broker's catalog.").offering();
    definition.wide_columns = vec![
        ("Plans", "integer", ".spec.planCount"),
        ("Bindable", "boolean", ".spec.bindable"),
        RETIRED_COLUMN,
        DESCRIPTION_COLUMN,
    ];
    definition.omit(&["status.schemaErrors"]);
    definition
}

fn plan(scope: Scope) -> Definition {
    let mut definition = Definition::of(&Plan::default(), scope, "A size or tier of a service.").offering();
    let class = scope.pick(".spec.clusterServiceClassRef.name", ".spec.serviceClassRef.name");
    definition.columns.push(("Class", class));
    definition.wide_columns = vec![
        ("Free", "boolean", ".spec.free"),
        ("Version", "string", ".spec.maintenanceInfo.version"),
        RETIRED_COLUMN,
        DESCRIPTION_COLUMN,
    ];
    definition.selectable.push(class);
    definition.omit(&[scope.pick("spec.serviceClassRef", "spec.clusterServiceClassRef")]);
    definition
}

fn instance() -> Definition {
    let description = "A service ordered from a broker: a database, a queue, a bucket.";
    let mut definition = Definition::of(&Instance::default(), Scope::Namespaced, description);
    definition.columns =
        vec![("Class", ".status.userSpecifiedClassName"), ("Plan", ".status.userSpecifiedPlanName"), STATUS_COLUMN];
    definition.wide_columns = vec![
        ("Broker", "string", ".status.target.brokerName"),
        ("Version", "string", ".status.externalProperties.maintenanceVersion"),
        ("Upgrade", "string", ".status.upgradeAvailable.version"),
        ("External-ID", "string", ".spec.externalID"),
        MESSAGE_COLUMN,
    ];
    definition.selectable = vec![
        ".spec.externalID",
        ".spec.brokerName",
        ".spec.clusterServiceClassRef.name",
        ".spec.clusterServicePlanRef.name",
        ".spec.serviceClassRef.name",
        ".spec.servicePlanRef.name",
    ];
    definition.omit(&["status.target.instanceID"]);
    definition.categories = WITH_CATEGORY_ALL;
    definition.with_default_status().preserving_unknown_fields()
}

fn binding() -> Definition {
    let description = "Credentials for a ServiceInstance, kept in a Secret.";
    let mut definition = Definition::of(&Binding::default(), Scope::Namespaced, description);
    definition.columns =
        vec![("Service-Instance", ".spec.instanceRef.name"), ("Secret-Name", ".spec.secretName"), STATUS_COLUMN];
    definition.wide_columns = vec![
        ("Instance-Namespace", "string", ".spec.instanceRef.namespace"),
        ("Rotation", "string", ".spec.rotation.every"),
        ("Issued", "date", ".status.credentials.issuedAt"),
        MESSAGE_COLUMN,
    ];
    definition.selectable = vec![".spec.externalID", ".spec.instanceRef.name"];
    definition.labels["servicebinding.io/provisioned-service"] = "true".into();
    definition.categories = WITH_CATEGORY_ALL;
    definition.with_default_status().preserving_unknown_fields()
}

fn template() -> Definition {
    let description = "A class of services that the built-in broker makes from Kubernetes resources.";
    let mut definition = Definition::of(&Template::default(), Scope::Cluster, description);
    definition.columns = vec![("Version", ".spec.version"), STATUS_COLUMN];
    definition.wide_columns = vec![("Namespace", "string", ".spec.namespace"), DESCRIPTION_COLUMN, MESSAGE_COLUMN];
    definition.with_default_status().preserving_unknown_fields()
}

fn policy() -> Definition {
    let description = "Limits, approval, a deletion delay or a deprecation for the instances of some plans.";
    let mut definition = Definition::of(&Policy::default(), Scope::Cluster, description);
    definition.columns = vec![
        ("Max-Instances", ".spec.maxInstances"),
        ("Max-Monthly-Cost", ".spec.maxMonthlyCost"),
        ("Approval", ".spec.requireApproval"),
        ("Deletion-Delay", ".spec.deletionDelay"),
        ("Deadline", ".spec.deprecated.deadline"),
    ];
    definition.wide_columns = vec![("Plans", "string", ".spec.plans")];
    definition.without_status().preserving_unknown_fields()
}

fn directory() -> Definition {
    let description = "The instances that other namespaces share with this one.";
    Definition::of(&Directory::default(), Scope::Namespaced, description).without_status()
}

struct Definition {
    kind: &'static str,
    plural: &'static str,
    scope: Scope,
    schema: Value,
    labels: Value,
    categories: &'static [&'static str],
    columns: Vec<(&'static str, &'static str)>,
    wide_columns: Vec<WideColumn>,
    selectable: Vec<&'static str>,
}

impl Definition {
    fn of<Spec: JsonSchema, Status: JsonSchema>(_: &Object<Spec, Status>, scope: Scope, description: &str) -> Self
    where
        Object<Spec, Status>: Kind,
    {
        Self {
            kind: Object::<Spec, Status>::kind_in(scope),
            plural: Object::<Spec, Status>::plural_in(scope),
            scope,
            schema: json!({
                "type": "object",
                "description": description,
                "properties": { "spec": structural::<Spec>(), "status": structural::<Status>() },
            }),
            labels: json!({ "svcat": "true" }),
            categories: &["svcat"],
            columns: Vec::new(),
            wide_columns: Vec::new(),
            selectable: Vec::new(),
        }
    }

    fn offering(mut self) -> Self {
        let broker = self.scope.pick(".spec.clusterServiceBrokerName", ".spec.serviceBrokerName");
        self.columns = vec![NAME_COLUMN, ("Broker", broker)];
        self.selectable = vec![".spec.externalName", ".spec.externalID", broker];
        self.omit(
            self.scope.pick(&["spec.serviceBrokerName"], &["spec.clusterServiceBrokerName", "spec.namespaceSelector"]),
        );
        self
    }

    /// Helm and Flux treat an object with no status as ready.
    fn with_default_status(mut self) -> Self {
        self.schema["properties"]["status"]["default"] = json!({ "observedGeneration": -1 });
        self
    }

    fn without_status(mut self) -> Self {
        self.schema["properties"].as_object_mut().map(|properties| properties.remove("status"));
        self
    }

    /// The API server answers a patch that has an unknown field with 422 before it calls any webhook, and
    /// `kubectl apply --force` then deletes the object. So the webhook refuses or prunes such fields in its place.
    /// The status is left to the API server, because writes to it do not reach the webhook.
    fn preserving_unknown_fields(mut self) -> Self {
        self.schema[PRESERVE_UNKNOWN_FIELDS] = true.into();
        preserve_in_structs(&mut self.schema["properties"]["spec"]);
        self
    }

    /// Leaves out fields that the shared type has only for another kind.
    fn omit(&mut self, paths: &[&str]) {
        for (parents, field) in paths.iter().filter_map(|path| path.rsplit_once('.')) {
            let parent = parents.split('.').fold(&mut self.schema, |schema, name| &mut schema["properties"][name]);
            parent["properties"].as_object_mut().map(|properties| properties.remove(field));
        }
    }

    fn build(self) -> Value {
        let columns =
            self.columns.iter().map(|(name, path)| json!({ "name": name, "type": "string", "jsonPath": path }));
        let age = json!({ "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" });
        // It follows the age, so that scripts find the earlier columns where they were.
        let has_warning = self.schema.pointer("/properties/status/properties/warning").is_some();
        let warning = has_warning.then(|| json!({ "name": "Warning", "type": "string", "jsonPath": WARNING_PATH }));
        let wide = (self.wide_columns.iter())
            .map(|(name, type_, path)| json!({ "name": name, "type": type_, "jsonPath": path, "priority": 1 }));
        let mut version = json!({
            "name": VERSION,
            "served": true,
            "storage": true,
            "additionalPrinterColumns": columns.chain([age]).chain(warning).chain(wide).collect::<Value>(),
            "schema": { "openAPIV3Schema": self.schema },
        });
        if self.schema["properties"].get("status").is_some() {
            version["subresources"] = json!({ "status": {} });
        }
        if !self.selectable.is_empty() {
            version["selectableFields"] = self.selectable.iter().map(|path| json!({ "jsonPath": path })).collect();
        }
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{}.{GROUP}", self.plural),
                "labels": self.labels,
                "annotations": { "api-approved.kubernetes.io": "unapproved, the API of the archived Service Catalog" },
            },
            "spec": {
                "group": GROUP,
                "scope": self.scope,
                "names": {
                    "kind": self.kind,
                    "listKind": format!("{}List", self.kind),
                    "plural": self.plural,
                    "singular": self.kind.to_lowercase(),
                    "shortNames": [short_name(self.kind)],
                    "categories": self.categories,
                },
                // The Go release's definitions are stored with true, and an upgrade that omits the field leaves it so.
                "preserveUnknownFields": false,
                "versions": [version],
            },
        })
    }
}

fn preserve_in_structs(schema: &mut Value) {
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(preserve_in_structs);
        schema[PRESERVE_UNKNOWN_FIELDS] = true.into();
    }
    for keyword in ["items", "additionalProperties"] {
        schema.get_mut(keyword).into_iter().for_each(preserve_in_structs);
    }
}

fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(adapt_to_crd));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn adapt_to_crd(schema: &mut Schema) {
    // A default here would be written into every stored object.
    schema.remove("default");
    schema.remove("title");
    // The API server would prune the content of a free-form object without this marker.
    if schema.get("additionalProperties") == Some(&Value::Bool(true)) {
        schema.remove("additionalProperties");
        schema.insert(PRESERVE_UNKNOWN_FIELDS.into(), true.into());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
        // The API server checks a null against the list even where null is allowed; without the flag it drops it.
        schema.remove("nullable");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(schema: &Value, path: &str) {
        let is_any_value = schema["x-kubernetes-preserve-unknown-fields"] == true;
        assert!(schema["type"].is_string() || is_any_value, "{path} is not structural: {schema}");
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{path}.{name} has no description");
            check(field, &format!("{path}.{name}"));
        }
        if let Some(items) = schema.get("items") {
            check(items, path);
        }
    }

    #[test]
    fn every_field_has_a_type_and_a_description() {
        assert_eq!(all().count(), 11);
        for definition in all() {
            let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            check(schema, definition["spec"]["names"]["kind"].as_str().unwrap());
        }
    }

    #[test]
    fn a_twin_has_only_the_fields_of_its_scope() {
        let fields = |scope| plan(scope).schema["properties"]["spec"]["properties"].clone();
        assert!(fields(Scope::Cluster).get("clusterServiceClassRef").is_some());
        assert!(fields(Scope::Cluster).get("serviceClassRef").is_none());
        assert!(fields(Scope::Namespaced).get("serviceBrokerName").is_some());
        assert!(fields(Scope::Namespaced).get("clusterServiceBrokerName").is_none());
    }
}
