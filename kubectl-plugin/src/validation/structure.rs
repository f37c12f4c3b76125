//! What the API server checks before admission: the kind, and each field's name and type.

use std::sync::LazyLock;

use catalog_api::{API_VERSION, GROUP, crd};
use catalog_rules::{
    Findings,
    structure::{check_labels_and_annotations, schema::Schema, unknown_fields},
    syntax,
    wording::{did_you_mean, misspelling_of, nearest, quoted},
};
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use catalog_input::MAX_REQUEST_MIB;

pub struct Kind {
    pub name: String,
    is_namespaced: bool,
    schema: Schema,
}

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| crd::all().map(Kind::of_definition).collect());

/// The catalog kind of a document, or `None` if it belongs to another API group.
pub fn identify(document: &Value) -> Result<Option<&'static Kind>, Findings> {
    let mut found = Findings::default();
    let text = |field| document[field].as_str().filter(|text| !text.is_empty());
    let (Some(version), Some(name)) = (text("apiVersion"), text("kind")) else {
        let missing = if text("kind").is_none() { "kind" } else { "apiVersion" };
        let keys = document.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let misspelled = misspelling_of(missing, keys).filter(|key| *key != missing);
        found.required(misspelled.unwrap_or(missing), format!("every object needs a field {missing:?}"));
        return Err(found);
    };
    let kind = KINDS.iter().find(|kind| kind.name == name);
    let group = version.split('/').next().unwrap_or_default();
    let is_catalog_group = misspelling_of(group, [GROUP]).is_some() || (kind.is_some() && !group.contains('.'));
    match kind {
        _ if !is_catalog_group => return Ok(None),
        _ if version != API_VERSION => found.invalid("apiVersion", format!("must be {API_VERSION}")),
        Some(kind) => return Ok(Some(kind)),
        None => {
            let hint = did_you_mean(nearest(name, KINDS.iter().map(|kind| kind.name.as_str())));
            found.invalid("kind", format!("{API_VERSION} has no kind {}{hint}", quoted(name)));
        }
    }
    Err(found)
}

impl Kind {
    fn of_definition(mut definition: Value) -> Self {
        let spec = &mut definition["spec"];
        let mut schema = spec["versions"][0]["schema"]["openAPIV3Schema"].take();
        let (text, anything) = (json!({"type": "string"}), json!({}));
        let texts = json!({"type": "object", "additionalProperties": text});
        schema["properties"]["apiVersion"] = text.clone();
        schema["properties"]["kind"] = text.clone();
        schema["properties"]["metadata"] = json!({"type": "object", "properties": {
            "name": text, "generateName": text, "namespace": text, "labels": texts, "annotations": texts,
            "finalizers": {"type": "array", "items": text}, "ownerReferences": {"type": "array"},
            "uid": text, "resourceVersion": text, "generation": {"type": "integer"}, "selfLink": text,
            "creationTimestamp": text, "deletionTimestamp": text, "deletionGracePeriodSeconds": anything,
            "managedFields": anything,
        }});
        let mut schema = Schema::deserialize(schema).expect("the definitions have structural schemas");
        // The API server applies the limits only to what admission has made of the object.
        schema.drop_limits();
        let name = spec["names"]["kind"].as_str().unwrap_or_default().into();
        Self { name, is_namespaced: spec["scope"] == "Namespaced", schema }
    }

    /// Checks, prunes and defaults the object as the API server does. Also returns whether it can be deserialized.
    pub fn check(&self, object: &mut Value, namespace: &str) -> (Findings, bool) {
        let mut found = Findings::default();
        if object.to_string().len() > MAX_REQUEST_MIB << 20 {
            found.invalid("spec", format!("the API server takes no object of more than {MAX_REQUEST_MIB} MiB"));
            return (found, false);
        }
        self.schema.drop_nulls(object);
        self.schema.check(object, None, "", &mut found);
        let is_readable = found.errors.is_empty();
        unknown_fields::refuse(object, &self.schema, &mut found);
        if is_readable {
            object.as_object_mut().map(|fields| fields.remove("status"));
            let metadata = &mut object["metadata"];
            let own = metadata["namespace"].as_str().filter(|own| !own.is_empty());
            metadata["namespace"] = json!(self.is_namespaced.then(|| own.unwrap_or(namespace)));
            // Metadata that does not parse is reported when the whole object is deserialized.
            ObjectMeta::deserialize(&*metadata).iter().for_each(|metadata| check_metadata(metadata, &mut found));
        }
        (found, is_readable)
    }
}

fn check_metadata(metadata: &ObjectMeta, found: &mut Findings) {
    match &metadata.name {
        None if metadata.generate_name.is_some() => {}
        None => found.required("metadata.name", "every object needs a name"),
        Some(name) if syntax::is_dns_subdomain(name) => {}
        Some(_) => found.invalid("metadata.name", "must be lower-case letters, digits, '-' and '.', at most 253"),
    }
    check_labels_and_annotations(metadata, found);
}
