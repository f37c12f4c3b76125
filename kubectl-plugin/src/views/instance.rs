use catalog_api::{Binding, DeletionPolicy, Instance, InstanceResource, Origin, UpgradePolicy, keys};
use k8s_openapi::{api::core::v1::Event, jiff::Timestamp};

use super::{
    Layout, age_cell, approval, identity, namespace_cell, namespaces, offering::named, relative, sources_page, status,
    table, yaml_page,
};
use crate::{
    catalog::Catalog,
    state::HasStatus,
    terminal::{Color, Page, Text},
};

pub fn list(instances: &[Instance], catalog: &Catalog, layout: Layout) -> Page {
    let some_can_upgrade =
        layout.all_columns || instances.iter().any(|instance| instance.status.upgrade_available.is_some());
    let upgrade = |instance: &Instance| {
        instance.status.upgrade_available.as_ref().map(|to| Color::Yellow.of(&to.version)).unwrap_or_default()
    };
    table(
        instances,
        &[
            ("NAME", true, &|instance| instance.name().into()),
            ("NAMESPACE", layout.namespaces, &namespace_cell),
            ("CLASS", true, &|instance| class(instance, catalog)),
            ("PLAN", true, &|instance| plan(instance, catalog)),
            ("STATUS", true, &Instance::status_label),
            ("AGE", true, &age_cell),
            ("UPGRADE", some_can_upgrade, &upgrade),
            ("BROKER", layout.wide, &|instance| catalog.broker_name(instance).into()),
            ("VERSION", layout.wide, &|instance| version(instance).into()),
            ("ID", layout.wide, &|instance| (&instance.spec.external_id).into()),
            ("MESSAGE", layout.wide, &|instance| instance.status_message().into()),
        ],
    )
}

fn class(instance: &Instance, catalog: &Catalog) -> Text {
    let name = catalog.class_name(instance);
    catalog.class_of(instance).map_or_else(|| name.into(), |class| named(name, class))
}

pub fn plan(instance: &Instance, catalog: &Catalog) -> Text {
    let name = catalog.plan_name(instance);
    catalog.plan_of(instance).map_or_else(|| name.into(), |plan| named(name, plan))
}

/// The maintenance version that the broker has accepted.
pub fn version(instance: &Instance) -> &str {
    instance.status.progress.external_properties.as_ref().map_or("", |accepted| &accepted.maintenance_version)
}

pub fn summary(instance: &Instance, catalog: &Catalog) -> Page {
    let mut page = identity(instance.name(), instance.namespace());
    page.field("Status", instance.status_label());
    page.field("Class", class(instance, catalog));
    page.field("Plan", plan(instance, catalog));
    page.field_if("Dashboard", instance.status.dashboard_url.as_ref());
    page
}

pub fn details(instance: &Instance, catalog: &Catalog, bindings: &[Binding], events: Option<&[Event]>) -> Page {
    let (spec, mut page) = (&instance.spec, status::heading(instance));
    page.field("Class", class(instance, catalog));
    page.field("Plan", plan(instance, catalog));
    let accepted = instance.status.progress.external_properties.as_ref();
    let previous_plan = accepted
        .filter(|accepted| catalog.plan_of(instance).is_some_and(|plan| plan.spec.external_id != accepted.plan_id()));
    page.field_if("Plan at broker", previous_plan.map(|accepted| accepted.plan_name()));
    page.field("Broker", catalog.broker_name(instance));
    let origin = match instance.origin() {
        _ if instance.is_annotated(keys::ADOPT) => " (adopted)",
        Some(Origin::Restored) => " (restored)",
        _ => "",
    };
    page.field("ID", format!("{}{origin}", spec.external_id));
    page.field_if("Dashboard", instance.status.dashboard_url.as_ref());
    page.field("Version", version(instance));
    if let Some(upgrade) = &instance.status.upgrade_available {
        let about = if upgrade.description.is_empty() { String::new() } else { format!(": {}", upgrade.description) };
        page.field("Upgrade", Color::Yellow.of(format!("{} is available", upgrade.version)) + about);
    }
    page.field_if("Upgrade policy", (spec.upgrade_policy == Some(UpgradePolicy::Automatic)).then_some("Automatic"));
    let retained = spec.deletion_policy == Some(DeletionPolicy::Retain);
    page.field_if(
        "Deletion policy",
        retained.then_some("Retain; deleting this object leaves the service at the broker"),
    );
    page.field_if("Protected", instance.is_protected().then_some("yes; it cannot be deleted"));
    page.field_if(
        "Unusable",
        instance.status.unusable.then_some("yes, according to the broker; it accepts no new bindings"),
    );
    page.field_if("Shared with", spec.shared_with.as_ref().map(namespaces));
    let delay =
        instance.status.deletion_delay.as_ref().filter(|delay| delay.of_deletion_at(Timestamp::now()).is_some());
    page.field_if("Deletion delay", delay.map(|delay| &delay.duration.0));
    page.field_if("Last request", instance.status.approval.as_deref().and_then(approval::decision));
    page.field_if(
        "Kept until",
        instance.status.kept_until.as_ref().map(|until| format!("{} ({})", until.0, relative(until.0))),
    );
    page.field_if("Last changed by", spec.user_info.as_ref().map(|user| &user.username));

    page.section("Parameters", yaml_page(spec.parameters.as_ref()));
    let watched = if spec.watch_parameters_from_changes { " (watched for changes)" } else { "" };
    page.section(&format!("Parameters from{watched}"), sources_page(&spec.parameters_from));
    page.section("Default parameters", yaml_page(instance.status.default_provision_parameters.as_ref()));
    page.section("Parameters of bindings from other namespaces", yaml_page(spec.shared_binding_parameters.as_ref()));
    page.section("Resources", resource_table(&instance.status.resources));
    page.section("Bindings", binding_table(instance, bindings));
    status::history(&mut page, instance, events);
    page
}

fn resource_table(resources: &[InstanceResource]) -> Page {
    let or_dash = |text: &str| Text::from(if text.is_empty() { "-" } else { text });
    let row =
        |it: &InstanceResource| [or_dash(&it.kind), or_dash(&it.namespace), or_dash(&it.name), resource_state(it)];
    Page::table(&["KIND", "NAMESPACE", "NAME", "STATUS"], resources.iter().map(row))
}

pub fn resource_state(resource: &InstanceResource) -> Text {
    let color = match resource.state.as_str() {
        "Ready" => Color::Green,
        "Failed" => Color::Red,
        "Pending" => Color::Dim,
        _ => Color::Yellow,
    };
    color.of(&resource.state)
}

fn binding_table(instance: &Instance, bindings: &[Binding]) -> Page {
    let own =
        bindings.iter().map(|binding| [binding.name().into(), binding.secret_name().into(), binding.status_label()]);
    let shared = instance.status.shared_bindings.iter().map(|shared| {
        [format!("{}/{}", shared.namespace, shared.name).into(), "-".into(), sharing_status(shared.consented)]
    });
    Page::table(&["NAME", "SECRET", "STATUS"], own.chain(shared))
}

pub fn sharing_status(consented: bool) -> Text {
    if consented { "Shared".into() } else { Color::Yellow.of("SharingWithdrawn") }
}
