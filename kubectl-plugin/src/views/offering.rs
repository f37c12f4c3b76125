//! Classes and plans.

use catalog_api::{Class, Plan, RawObject, keys};
use catalog_rules::cost::price;
use catalog_rules::offerings::{is_bindable, is_updatable};
use kube::Resource;
use serde_json::Value;

use super::{Layout, identity, namespace_cell, namespaces, schema, table, yaml_page, yes_or_no};
use crate::{
    catalog::{Catalog, Offering},
    terminal::{Color, Page, Text},
    unreadable::{self, is_unreadable},
};

/// A class's or plan's name, marked if it is retired, unreadable or being deleted.
pub fn named<Spec>(name: &str, offering: &Offering<Spec>) -> Text
where
    Offering<Spec>: Resource,
{
    match state(offering) {
        Some(state) => Text::from(name) + Color::Yellow.of(format!(" ({state})")),
        None => name.into(),
    }
}

fn state<Spec>(offering: &Offering<Spec>) -> Option<&'static str>
where
    Offering<Spec>: Resource,
{
    let retired = offering.status.removed_from_broker_catalog.then_some("retired");
    offering.is_deleting().then_some("deleting").or(is_unreadable(offering).then_some("unreadable")).or(retired)
}

fn status<Spec>(offering: &Offering<Spec>) -> Text
where
    Offering<Spec>: Resource,
{
    match (state(offering), unreadable::field_names(offering)) {
        (Some(state), Some(fields)) => Color::Red.of(state) + format!("; cannot read {fields}"),
        (Some(state), None) => Color::Yellow.of(state) + "; it takes no new instances",
        (None, _) => Color::Green.of("active"),
    }
}

fn metadata(metadata: &Option<RawObject>, key: &str) -> Value {
    metadata.as_ref().and_then(|metadata| metadata.parse().remove(key)).unwrap_or_default()
}

fn bullets(plan: &Plan) -> impl Iterator<Item = String> {
    let bullets = metadata(&plan.spec.external_metadata, "bullets").as_array().cloned();
    bullets.into_iter().flatten().filter_map(|bullet| Some(bullet.as_str()?.to_owned()))
}

pub fn plan_label(plan: &Plan) -> Text {
    let default = if plan.is_annotated(keys::DEFAULT_PLAN) { " (default)" } else { "" };
    named(&plan.spec.external_name, plan) + Color::Dim.of(default)
}

pub fn class_list(classes: &[Class], layout: Layout) -> Page {
    table(
        classes,
        &[
            ("NAME", true, &|class| named(&class.spec.external_name, class)),
            (
                "NAMESPACE",
                layout.all_columns || classes.iter().any(|class| class.namespace().is_some()),
                &namespace_cell,
            ),
            ("BROKER", true, &|class| class.broker_name().into()),
            ("OBJECT", layout.wide, &|class| class.name().into()),
            ("TAGS", layout.wide, &|class| class.spec.tags.join(",").into()),
            ("DESCRIPTION", true, &|class| (&class.spec.description).into()),
        ],
    )
}

pub fn plan_list(plans: &[Plan], catalog: &Catalog, layout: Layout) -> Page {
    let class = |plan: &Plan| catalog.class_of_plan(plan).map(|class| named(&class.spec.external_name, class));
    table(
        plans,
        &[
            ("NAME", true, &|plan| named(&plan.spec.external_name, plan)),
            ("NAMESPACE", layout.all_columns || plans.iter().any(|plan| plan.namespace().is_some()), &namespace_cell),
            ("CLASS", true, &|plan| class(plan).unwrap_or_default()),
            ("BROKER", true, &|plan| plan.broker_name().into()),
            ("COST", layout.wide, &|plan| price(plan).into()),
            ("OBJECT", layout.wide, &|plan| plan.name().into()),
            ("DESCRIPTION", true, &|plan| (&plan.spec.description).into()),
        ],
    )
}

/// A class's plans, one to a row, for comparing them.
pub fn comparison(class: &Class, plans: &[&Plan]) -> Page {
    let version =
        |plan: &Plan| plan.spec.maintenance_info.as_ref().map(|info| info.version.clone()).unwrap_or_default();
    let about =
        |plan: &Plan| Vec::from_iter([plan.spec.description.clone()].into_iter().chain(bullets(plan))).join("; ");
    table(
        plans.iter().copied(),
        &[
            ("PLAN", true, &plan_label),
            ("COST", true, &|plan| price(plan).into()),
            ("BINDABLE", true, &|plan| yes_or_no(is_bindable(class, plan)).into()),
            ("CHANGEABLE", true, &|plan| yes_or_no(is_updatable(class, plan)).into()),
            ("VERSION", plans.iter().any(|plan| plan.spec.maintenance_info.is_some()), &|plan| version(plan).into()),
            ("DESCRIPTION", true, &|plan| about(plan).into()),
        ],
    )
}

pub fn class_heading(class: &Class) -> Page {
    let mut page = Page::default();
    page.field("Class", Color::Bold.of(&class.spec.external_name) + named("", class));
    page.field("Description", &class.spec.description);
    page.field("Broker", class.broker_name());
    page.field_if("Documentation", metadata(&class.spec.external_metadata, "documentationUrl").as_str());
    page
}

pub fn class_details(class: &Class, catalog: &Catalog) -> Page {
    let spec = &class.spec;
    let mut page = identity(Color::Bold.of(&spec.external_name), class.namespace());
    page.field("Scope", class.scope().pick("cluster", "namespace"));
    page.field("Status", status(class));
    page.field("Description", &spec.description);
    page.field("Broker", class.broker_name());
    page.field("Object name", class.name());
    page.field("Tags", spec.tags.join(", "));
    for (label, key) in
        [("Provider", "providerDisplayName"), ("Documentation", "documentationUrl"), ("Support", "supportUrl")]
    {
        page.field_if(label, metadata(&spec.external_metadata, key).as_str());
    }
    page.field_if("Open to", spec.namespace_selector.as_ref().map(namespaces));
    page.field_if("Shareable", (!catalog_rules::access::is_shareable(class)).then_some("no"));
    page.section("Default parameters", yaml_page(spec.default_provision_parameters.as_ref()));
    page.section("Plans", comparison(class, &Vec::from_iter(catalog.plans_of(class))));
    page
}

pub fn plan_details(plan: &Plan, catalog: &Catalog, instances: Page, with_schemas: bool) -> Page {
    let (spec, class) = (&plan.spec, catalog.class_of_plan(plan));
    let mut page = identity(Color::Bold.of(&spec.external_name), plan.namespace());
    page.field("Status", status(plan));
    page.field("Description", &spec.description);
    page.field_if("Class", class.map(|class| named(&class.spec.external_name, class)));
    page.field("Broker", plan.broker_name());
    page.field("Object name", plan.name());
    page.field("Cost", price(plan));
    page.field_if("Bindable", spec.bindable.or(class.map(|class| class.spec.bindable)).map(yes_or_no));
    page.field_if("Changeable", spec.plan_updatable.or(class.map(|class| class.spec.plan_updatable)).map(yes_or_no));
    page.field_if("Default plan", plan.is_annotated(keys::DEFAULT_PLAN).then_some("yes"));
    page.field_if("Version", spec.maintenance_info.as_ref().map(|info| &info.version));
    page.field_if("Open to", spec.namespace_selector.as_ref().map(namespaces));
    page.section("Features", Page::of_lines(bullets(plan)));
    page.section("Default parameters", yaml_page(spec.default_provision_parameters.as_ref()));
    page.section("Schemas that are broken, and not enforced", Page::of_lines(&plan.status.schema_errors));
    page.section("Instances", instances);
    if with_schemas {
        schema::sections(&mut page, class, plan, "");
    }
    page
}
