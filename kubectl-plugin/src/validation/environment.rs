//! The objects that manifests are validated against, loaded from a cluster or from catalog files.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow};
use catalog_api::{Binding, Broker, BrokerSpec, Class, Instance, Plan, Policy, Scope, Style, Template, UserInfo};
use catalog_input::{Budget, Source};
use catalog_rules::{
    Findings,
    access::{Labels, named_namespaces},
    admission::{Admit, Claim, Claims, Context, InstanceSummary, Requirement, Settings, Verdict},
    offerings::{Offerings, class_name},
    policies::Policies,
    schema::Schemas,
    syntax::is_dns_label,
};
use catalog_template::{Compiled, offering};
use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};
use kube::ResourceExt;
use serde_json::json;

use super::{Objects, exported::Exported};
use crate::{
    catalog::Catalog,
    cluster::{CatalogKind, Cluster, Detail, Query, unless_forbidden},
    policies, terminal,
};

/// About how many bytes a class or a plan takes, apart from its text.
const OFFERING_WEIGHT: usize = 4096;

/// A namespace and a name.
pub type Key = (String, String);

pub fn key(object: &impl CatalogKind) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}

#[derive(Default)]
pub struct Environment<'a> {
    cluster: Option<&'a Cluster>,
    pub offerings: Offerings,
    pub policies: Policies,
    pub schemas: Schemas,
    namespace_labels: HashMap<String, Labels>,
    /// The namespaces that an instance is shared with, and that are known not to exist.
    missing_namespaces: BTreeSet<String>,
    /// The stored objects, which applying a manifest would update.
    pub instances: BTreeMap<Key, Instance>,
    pub bindings: HashMap<Key, Binding>,
    /// The manifests' instances as admission left them.
    admitted: HashMap<Key, InstanceSummary>,
    /// The stored instances, and those of the manifests that were not refused. They count against a limit.
    counted: BTreeMap<Key, InstanceSummary>,
    /// The first object to make each claim.
    owners: HashMap<Claim, Key>,
    ids_given: usize,
}

impl<'a> Environment<'a> {
    pub async fn load(
        cluster: Option<&'a Cluster>,
        catalogs: &[PathBuf],
        objects: &Objects,
        budget: &Budget,
    ) -> Result<Self> {
        let mut environment = Self { cluster, ..Self::default() };
        match cluster {
            Some(cluster) => environment.read_cluster(cluster, objects).await?,
            None => catalogs.iter().try_for_each(|file| environment.read_catalog(file, objects, budget))?,
        }
        for namespace in objects.core.iter().filter(|object| object["kind"] == "Namespace") {
            let name = namespace["metadata"]["name"].as_str().unwrap_or_default();
            let own = environment.namespace_labels.entry(name.into()).or_default();
            own.extend(serde_json::from_value::<Labels>(namespace["metadata"]["labels"].clone()).unwrap_or_default());
            own.insert("kubernetes.io/metadata.name".into(), name.into());
            environment.missing_namespaces.remove(name);
        }
        Ok(environment)
    }

    pub fn labels_of(&self, object: &impl CatalogKind) -> Option<&Labels> {
        self.namespace_labels.get(object.key().0)
    }

    /// A broker's own catalog does not give its broker's scope, so it is loaded at cluster scope and in each namespace.
    fn read_catalog(&mut self, file: &Path, objects: &Objects, budget: &Budget) -> Result<()> {
        let source = Source::read(file, budget)?;
        let document = source.single_value(budget)?.0;
        if Exported::is_one(&document) {
            let mut exported = Exported::default();
            exported.add(document).with_context(|| format!("{} cannot be used as a catalog", source.name))?;
            exported.classes.into_iter().for_each(|class| drop(self.offerings.insert_class(class)));
            exported.plans.into_iter().for_each(|plan| drop(self.offerings.insert_plan(plan)));
            return Ok(());
        }
        let text = document.to_string();
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let instances = objects.instances.iter().map(|(_, instance)| instance);
        let namespaced =
            instances.filter(|each| each.spec.class_choice().is_some_and(|class| class.scope == Scope::Namespaced));
        for namespace in BTreeSet::from_iter(namespaced.map(Instance::namespace).chain([None])) {
            let catalog = catalog_osb::Catalog::parse(&text).with_context(|| {
                format!(
                    "{} is not a broker's answer to GET /v2/catalog, nor the output of marketplace -o json",
                    source.name
                )
            })?;
            let mut listing =
                catalog_rules::catalog::convert(catalog, &Broker::new(&name, namespace, BrokerSpec::default()))
                    .map_err(|findings| anyhow!(findings.error_summary().unwrap_or_default()))?;
            let weight = text.len() + OFFERING_WEIGHT * (listing.classes.len() + listing.plans.len());
            budget.charge_values(weight).map_err(|why| anyhow!("{}, read for each namespace: {why}", source.name))?;
            if namespace.is_some() {
                // No check of an instance reads the metadata, which takes many times the memory of its text.
                listing.classes.iter_mut().for_each(|class| class.spec.external_metadata = None);
                listing.plans.iter_mut().for_each(|plan| plan.spec.external_metadata = None);
            }
            listing.skipped.iter().for_each(|entry| terminal::warn(format!("{}: not listed: {entry}", source.name)));
            listing.classes.into_iter().for_each(|class| drop(self.offerings.insert_class(class)));
            listing.plans.into_iter().for_each(|plan| drop(self.offerings.insert_plan(plan)));
        }
        Ok(())
    }

    async fn read_cluster(&mut self, cluster: &Cluster, objects: &Objects) -> Result<()> {
        let bindings = objects.bindings.iter().map(|(_, binding)| binding);
        let namespaces = (objects.brokers.iter().filter_map(|(_, broker)| broker.namespace()))
            .chain(objects.instances.iter().filter_map(|(_, instance)| instance.namespace()))
            .chain(bindings.flat_map(|binding| binding.namespace().into_iter().chain([binding.instance_namespace()])));
        let namespaces = namespaces.chain(objects.core.iter().filter_map(|it| it["metadata"]["namespace"].as_str()));
        let namespaces = namespaces.filter(|name| is_dns_label(name));
        self.policies = policies::list(cluster).await?.into_iter().collect();
        let mut queries = vec![Query::cluster_scope()];
        for namespace in BTreeSet::from_iter(namespaces) {
            let query = Query { namespace: Some(namespace.into()), scope: Some(Scope::Namespaced), labels: None };
            for instance in cluster.list_visible::<Instance>(&query).await? {
                self.record_claims(&instance);
                self.counted.insert(key(&instance), InstanceSummary::of(&instance));
                self.instances.insert(key(&instance), instance);
            }
            for binding in cluster.list_visible::<Binding>(&query).await? {
                self.record_claims(&binding);
                self.bindings.insert(key(&binding), binding);
            }
            let found = cluster.api_everywhere::<Namespace>().get_opt(namespace).await;
            self.namespace_labels
                .extend(unless_forbidden(found)?.flatten().map(|found| (namespace.into(), found.labels().clone())));
            queries.push(query);
        }

        let selectors = objects.instances.iter().filter_map(|(_, instance)| instance.spec.shared_with.as_ref());
        for name in BTreeSet::from_iter(selectors.flat_map(named_namespaces).filter(|name| is_dns_label(name))) {
            if let Some(None) = unless_forbidden(cluster.api_everywhere::<Namespace>().get_opt(name).await)? {
                self.missing_namespaces.insert(name.into());
            }
        }

        // Plans are many and large, so only those of the referenced classes are fetched.
        let instances = objects.instances.iter().map(|(_, instance)| instance).chain(self.instances.values());
        let named = instances.flat_map(|instance| {
            let refs = Scope::BOTH.into_iter().filter_map(|scope| instance.spec.class_ref(scope));
            refs.chain(instance.spec.class_choices().map(|class| class.value))
        });
        let named = named.chain(objects.policies.iter().flat_map(|(_, it)| &it.spec.plans).map(|plan| &*plan.class));
        let named: BTreeSet<_> = named.chain(objects.plans.iter().map(|(_, plan)| plan.class_name())).collect();
        for query in queries {
            let classes = if query.namespace.is_none() {
                cluster.list(&query).await?
            } else {
                cluster.list_visible::<Class>(&query).await?
            };
            let is_named =
                |class: &&Class| Style::ALL.into_iter().any(|style| named.contains(class_name(class, style)));
            let used = classes.iter().filter(is_named).cloned().collect();
            let catalog = Catalog::of_classes(cluster, used, &query, Detail::Full).await?;
            let brokers = cluster.list_visible::<Broker>(&query).await?;
            catalog.plans.into_iter().for_each(|plan| drop(self.offerings.insert_plan(plan)));
            classes.into_iter().for_each(|class| drop(self.offerings.insert_class(class)));
            brokers.into_iter().for_each(|broker| drop(self.offerings.insert_broker(broker)));
        }
        Ok(())
    }

    fn admit<K: Admit + kube::Resource>(
        &self,
        object: &mut K,
        old: Option<&K>,
        instance: Option<&InstanceSummary>,
    ) -> Verdict {
        let namespace = object.namespace().unwrap_or_default();
        let instances_in_namespace = || {
            let from_first = self.counted.range((namespace.clone(), String::new())..);
            let own = from_first.take_while(|((other, _), _)| *other == namespace);
            own.map(|((_, name), summary)| (name.clone(), summary.clone())).collect()
        };
        let context = Context {
            policies: &self.policies,
            field_manager: "",
            now: Timestamp::now(),
            instances_in_namespace: &instances_in_namespace,
            settings: &Settings::default(),
            offerings: &self.offerings,
            schemas: &self.schemas,
            user: &UserInfo::default(),
            namespace_labels: self.namespace_labels.get(&namespace),
            has_namespace: &|name| !self.missing_namespaces.contains(name),
            instance,
            fresh_id: &format!("{:08x}-generated", self.ids_given),
        };
        object.admit(old, &context)
    }

    /// A valid template's class and plans are listed, so that the instances beside it are checked against them.
    pub async fn admit_template(&mut self, template: Template) -> Result<Findings> {
        let mut old = None;
        if let Some(cluster) = self.cluster.filter(|_| is_dns_label(template.name())) {
            old = unless_forbidden(cluster.api_everywhere::<Template>().get_opt(template.name()).await)?.flatten();
        }
        if let Ok((compiled, _)) = Compiled::checked(&template, &self.schemas) {
            let catalog = json!({"services": [offering::service(&template, &compiled)]}).to_string();
            let broker = Broker::new(offering::BROKER_NAME, None, BrokerSpec::default());
            let listing = catalog_rules::catalog::convert(catalog_osb::Catalog::parse(&catalog)?, &broker);
            let listing = listing.map_err(|findings| anyhow!(findings.error_summary().unwrap_or_default()))?;
            listing.classes.into_iter().for_each(|class| drop(self.offerings.insert_class(class)));
            listing.plans.into_iter().for_each(|plan| drop(self.offerings.insert_plan(plan)));
        }
        let verdict = catalog_template::admit(&template, old.as_ref(), &self.schemas);
        self.check_requirements((String::new(), template.name().into()), verdict).await
    }

    pub async fn admit_broker(&self, mut broker: Broker) -> Result<Findings> {
        let old = self.offerings.broker(broker.namespace(), broker.name()).cloned();
        let verdict = self.admit(&mut broker, old.as_deref(), None);
        self.check_requirements(key(&broker), verdict).await
    }

    pub fn admit_class(&mut self, mut class: Class) -> Findings {
        let old = self.offerings.class(class.namespace(), class.name()).cloned();
        let verdict = self.admit(&mut class, old.as_deref(), None);
        self.offerings.insert_class(old.unwrap_or_else(|| Arc::new(class)));
        verdict.findings
    }

    pub fn admit_plan(&mut self, mut plan: Plan) -> Findings {
        let old = self.offerings.plan(plan.namespace(), plan.name()).cloned();
        let verdict = self.admit(&mut plan, old.as_deref(), None);
        self.offerings.insert_plan(old.unwrap_or_else(|| Arc::new(plan)));
        verdict.findings
    }

    /// A valid policy applies to the instances beside it.
    pub fn admit_policy(&mut self, mut policy: Policy) -> Findings {
        let findings = self.admit(&mut policy, None, None).findings;
        if findings.errors.is_empty() {
            self.policies.set(policy.name(), Some(Arc::new(policy.clone())));
        }
        findings
    }

    pub async fn admit_instance(&mut self, instance: &mut Instance) -> Result<Findings> {
        self.ids_given += 1;
        let is_offline = self.cluster.is_none();
        if is_offline && self.offerings.classes_of_broker(None, &instance.spec.broker_name).is_empty() {
            // A catalog file does not give the name that its broker is registered under.
            instance.spec.broker_name.clear();
        }
        let old = self.instances.get(&key(instance));
        let mut verdict = self.admit(instance, old, None);
        // In a cluster a missing class may appear later, so it is a warning. With catalog files it is an error.
        if let Some(why) = self.offerings.resolve(instance, None).err().filter(|why| is_offline && why.is_pending()) {
            verdict.findings.warnings.retain(|warning| !warning.contains(&why.to_string()));
            verdict.findings.invalid(why.field(&instance.spec), why.to_string());
        }
        self.admitted.insert(key(instance), InstanceSummary::of(instance));
        if verdict.findings.errors.is_empty() {
            self.counted.insert(key(instance), InstanceSummary::of(instance));
        }
        self.record_claims(instance);
        self.check_requirements(key(instance), verdict).await
    }

    pub async fn admit_binding(&mut self, binding: &mut Binding) -> Result<Findings> {
        self.ids_given += 1;
        let instance_key = (binding.instance_namespace().to_owned(), binding.spec.instance_ref.name.clone());
        let stored = self.instances.get(&instance_key).map(InstanceSummary::of);
        let instance = self.admitted.get(&instance_key).or(stored.as_ref());
        let old = self.bindings.get(&key(binding));
        let mut verdict = self.admit(binding, old, instance);
        // The user may be unable to read an instance in another namespace, so its absence is not an error.
        if instance.is_none() && binding.namespace() != Some(binding.instance_namespace()) {
            verdict.findings.errors.retain(|fault| fault.field != "spec.instanceRef");
            verdict
                .findings
                .warn("spec.instanceRef", "not checked: that instance is in another namespace, and could not be read");
        }
        self.record_claims(binding);
        self.check_requirements(key(binding), verdict).await
    }

    fn record_claims(&mut self, object: &(impl CatalogKind + Claims)) {
        for claim in object.claims() {
            self.owners.entry(claim).or_insert_with(|| key(object));
        }
    }

    /// The verdict's findings, and an error for each requirement that is not met.
    async fn check_requirements(&self, object: Key, verdict: Verdict) -> Result<Findings> {
        let mut findings = verdict.findings;
        for requirement in verdict.requirements {
            findings.errors.extend(match requirement {
                Requirement::Access { access, otherwise } => match self.cluster {
                    Some(cluster) => (!cluster.allows(access).await?).then_some(otherwise),
                    // Without a cluster there is no user to check.
                    None => None,
                },
                Requirement::Unique(claim) => {
                    let rival = self.owners.get(&claim).filter(|owner| **owner != object);
                    rival.map(|(namespace, name)| claim.fault((*namespace == object.0).then_some(name)))
                }
            });
        }
        Ok(findings)
    }
}
