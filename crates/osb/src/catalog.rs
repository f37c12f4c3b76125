//! A broker's catalog, read leniently: an entry that cannot be used is set aside and the rest are kept.

use std::time::Duration;

use serde_json::value::RawValue;

use crate::json::{Fields, Malformed};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub services: Vec<Service>,
    pub unreadable: Vec<Unreadable>,
}

/// A service offering. Its `dashboard_client` holds a secret and is never read.
#[derive(Clone, Debug)]
pub struct Service {
    pub id: String,
    pub name: String,
    pub description: String,
    pub bindable: bool,
    pub plan_updateable: bool,
    pub instances_retrievable: bool,
    pub bindings_retrievable: bool,
    pub allow_context_updates: bool,
    pub tags: Vec<String>,
    pub requires: Vec<String>,
    pub metadata: Option<RawObject>,
    pub plans: Vec<Plan>,
    pub unreadable_plans: Vec<Unreadable>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub id: String,
    pub name: String,
    pub description: String,
    pub free: bool,
    /// Overrides the service's.
    pub bindable: Option<bool>,
    /// Overrides the service's.
    pub plan_updateable: Option<bool>,
    pub binding_rotatable: bool,
    /// Positive, in whole seconds.
    pub maximum_polling_duration: Option<Duration>,
    pub maintenance_info: Option<MaintenanceInfo>,
    pub metadata: Option<RawObject>,
    pub instance_create_schema: Option<RawObject>,
    pub instance_update_schema: Option<RawObject>,
    pub binding_create_schema: Option<RawObject>,
}

/// A JSON object kept as text, which takes a tenth of the memory of its tree.
pub type RawObject = Box<RawValue>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MaintenanceInfo {
    pub version: String,
    pub description: Option<String>,
}

/// A service or plan that is in the catalog but cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    /// Its place in the list, from 0.
    pub index: usize,
    pub id: Option<String>,
    pub name: Option<String>,
    pub why: Malformed,
}

impl Catalog {
    /// Fails only if there is no list of services, which must never be taken for an empty one.
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        let (services, unreadable) = entries(Fields::parse(text)?.required("services", "a list")?, service);
        Ok(Self { services, unreadable })
    }
}

fn entries<T>(list: Vec<&RawValue>, read: fn(&Fields) -> Result<T, Malformed>) -> (Vec<T>, Vec<Unreadable>) {
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    for (index, raw) in list.into_iter().enumerate() {
        match Fields::parse(raw.get()) {
            Ok(fields) => match read(&fields) {
                Ok(entry) => good.push(entry),
                Err(why) => bad.push(Unreadable { index, id: fields.text("id"), name: fields.text("name"), why }),
            },
            Err(why) => bad.push(Unreadable { index, id: None, name: None, why }),
        }
    }
    (good, bad)
}

fn service(fields: &Fields) -> Result<Service, Malformed> {
    let (plans, unreadable_plans) = entries(fields.optional("plans", "a list")?.unwrap_or_default(), plan);
    let is_set = |name| flag(fields, name).map(Option::unwrap_or_default);
    Ok(Service {
        id: identifier(fields, "id")?,
        name: identifier(fields, "name")?,
        description: fields.text("description").unwrap_or_default(),
        bindable: is_set("bindable")?,
        plan_updateable: is_set("plan_updateable")?,
        instances_retrievable: is_set("instances_retrievable")?,
        bindings_retrievable: is_set("bindings_retrievable")?,
        allow_context_updates: is_set("allow_context_updates")?,
        tags: fields.lenient("tags").unwrap_or_default(),
        requires: fields.lenient("requires").unwrap_or_default(),
        metadata: fields.opaque("metadata")?.map(RawValue::to_owned),
        plans,
        unreadable_plans,
    })
}

fn plan(fields: &Fields) -> Result<Plan, Malformed> {
    let (schemas, maintenance) = (fields.child("schemas"), fields.child("maintenance_info"));
    let schema = |resource, action| -> Result<_, Malformed> {
        Ok(schemas.child(resource).child(action).opaque("parameters")?.map(RawValue::to_owned))
    };
    Ok(Plan {
        id: identifier(fields, "id")?,
        name: identifier(fields, "name")?,
        description: fields.text("description").unwrap_or_default(),
        free: flag(fields, "free")?.unwrap_or(true),
        bindable: flag(fields, "bindable")?,
        plan_updateable: flag(fields, "plan_updateable")?,
        binding_rotatable: flag(fields, "binding_rotatable")?.unwrap_or_default(),
        maximum_polling_duration: fields
            .lenient("maximum_polling_duration")
            .filter(|seconds: &f64| *seconds > 0.0)
            .map(|seconds| Duration::from_secs(seconds.ceil().min(i32::MAX.into()) as u64)),
        maintenance_info: maintenance
            .text("version")
            .map(|version| MaintenanceInfo { version, description: maintenance.text("description") }),
        metadata: fields.opaque("metadata")?.map(RawValue::to_owned),
        instance_create_schema: schema("service_instance", "create")?,
        instance_update_schema: schema("service_instance", "update")?,
        binding_create_schema: schema("service_binding", "create")?,
    })
}

fn identifier(fields: &Fields, name: &str) -> Result<String, Malformed> {
    let text: String = fields.required(name, "a string")?;
    if text.is_empty() { Err(Malformed(format!("`{name}` is empty"))) } else { Ok(text) }
}

/// Strict, since a guess could show a paid plan as free.
fn flag(fields: &Fields, name: &str) -> Result<Option<bool>, Malformed> {
    fields.optional(name, "true or false")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_list_of_services_is_a_catalog() {
        for text in ["", "{}", "[]", "[[]]", "null", "<html>", r#"{"services":null}"#, r#"{"services":{}}"#] {
            assert!(Catalog::parse(text).is_err(), "{text}");
        }
        assert!(Catalog::parse("\u{feff}{\"services\": []}\r\n").unwrap().services.is_empty());
    }

    #[test]
    fn odd_optional_fields_count_as_absent() {
        let plan = json!({"id": "p", "name": "p", "metadata": "{}", "maximum_polling_duration": 0, "bindable": null,
            "maintenance_info": {}, "schemas": {"service_instance": {"create": {"parameters": null}, "update": 1}}});
        let text = json!({"services": [{"id": "s", "name": "s", "tags": {"a": 1}, "new": 1, "plans": [plan]}]});
        let catalog = Catalog::parse(&text.to_string()).unwrap();
        let plan = &catalog.services[0].plans[0];
        assert!(plan.free && plan.metadata.is_none() && plan.instance_create_schema.is_none());
        assert_eq!((plan.maximum_polling_duration, plan.bindable, &plan.maintenance_info), (None, None, &None));
    }

    #[test]
    fn one_bad_entry_spoils_no_other() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(100_000), "}".repeat(100_000));
        let text = format!(
            r#"{{"services": [7, {{"name": "no-id"}}, {{"id": "s", "name": "s", "plans": [
                {{"id": "a", "name": "a", "free": "no"}}, {{"id": "b", "name": "b", "metadata": {deep}}},
                {{"id": "c", "name": "c"}}]}}]}}"#
        );
        let catalog = Catalog::parse(&text).unwrap();
        let reasons = |entries: &[Unreadable]| entries.iter().map(|entry| entry.why.to_string()).collect::<Vec<_>>();
        assert_eq!(reasons(&catalog.unreadable), ["it is not a JSON object", "`id` is missing"]);
        assert_eq!(
            reasons(&catalog.services[0].unreadable_plans),
            ["`free` is not true or false", "`metadata` nests deeper than 64 levels"]
        );
        assert_eq!(catalog.services[0].plans[0].id, "c");
    }
}
