//! Reading and writing the catalog's objects.

mod api;
mod connection;
mod errors;
mod plan_list;
mod writes;

use anyhow::{Context, Result, anyhow};
pub use api::{Api, Object};
use catalog_api::{Binding, Broker, Class, Instance, Kind, Plan, Scope, keys};
use catalog_rules::{
    admission::Access,
    wording::{did_you_mean, nearest},
};
pub use connection::Connection;
pub use errors::{describe_error, is_denied, is_forbidden, is_refusal, is_unreachable, status_of, unless_forbidden};
use k8s_openapi::{
    NamespaceResourceScope,
    api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview},
    api::core::v1::{Event, Namespace, Secret},
};
use kube::{
    Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};
pub use writes::{DryRun, FIELD_MANAGER, set_marker};

use crate::terminal::{
    self,
    text::{plural, shell_word},
};

const MANY_PLANS: i64 = 1000;

/// A broker, class, plan, instance or binding.
pub trait CatalogKind: Kind + Object {
    const SINGULAR: &'static str;

    fn has_cluster_kind() -> bool {
        Self::kind_in(Scope::Cluster) != Self::kind_in(Scope::Namespaced)
    }

    /// The scopes that the kind exists in, the cluster's first. `only` picks one if there are two.
    fn scopes(only: Option<Scope>) -> Vec<Scope> {
        match Self::has_cluster_kind() {
            true => only.map_or(Scope::BOTH.into(), |scope| vec![scope]),
            false => vec![Scope::Namespaced],
        }
    }

    fn own_scope(&self) -> Scope {
        self.meta().namespace.as_ref().map_or(Scope::Cluster, |_| Scope::Namespaced)
    }

    fn is_terminating(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// The namespace, which is empty at cluster scope, and the name.
    fn key(&self) -> (&str, &str) {
        (self.meta().namespace.as_deref().unwrap_or_default(), self.meta().name.as_deref().unwrap_or_default())
    }

    /// `shop/orders-db`, or only the name at cluster scope.
    fn namespaced_name(&self) -> String {
        self.namespace().map_or(self.name_any(), |namespace| format!("{namespace}/{}", self.name_any()))
    }

    /// `instance orders-db`
    fn title(&self) -> String {
        format!("{} {}", Self::SINGULAR, self.name_any())
    }
}

macro_rules! catalog_kinds {
    ($($kind:ty: $noun:literal),*) => {
        $(impl CatalogKind for $kind {
            const SINGULAR: &'static str = $noun;
        })*
    };
}
catalog_kinds!(Broker: "broker", Class: "class", Plan: "plan", Instance: "instance", Binding: "binding");

/// Whether plans come with their parameter schemas, which are nearly all of a large catalog.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    Full,
}

/// Which objects to list.
#[derive(Clone, Default)]
pub struct Query {
    /// `None` means both scopes.
    pub scope: Option<Scope>,
    /// `None` means all namespaces.
    pub namespace: Option<String>,
    pub labels: Option<String>,
}

impl Query {
    pub fn cluster_scope() -> Self {
        Self::default().in_scope(Some(Scope::Cluster))
    }

    pub fn in_scope(self, scope: Option<Scope>) -> Self {
        Self { scope, ..self }
    }

    pub fn labelled(self, labels: Option<String>) -> Self {
        Self { labels, ..self }
    }

    fn params(&self) -> ListParams {
        ListParams { label_selector: self.labels.clone(), ..ListParams::default() }
    }

    /// `in namespace shop`
    pub fn location(&self) -> String {
        match (self.scope, &self.namespace) {
            (Some(Scope::Cluster), _) => "at cluster scope".into(),
            (_, Some(namespace)) => format!("in namespace {namespace}"),
            (_, None) => "in any namespace".into(),
        }
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    /// The address of the API server.
    pub server: http::Uri,
    pub namespace: String,
    pub connection: Connection,
    /// Applies to every write that is made through the methods of this type.
    pub dry_run: DryRun,
}

impl Cluster {
    pub fn open(connection: &Connection) -> Result<Self> {
        let (client, server) = connection.open()?;
        let namespace = client.default_namespace().into();
        Ok(Self { client, server, namespace, connection: connection.clone(), dry_run: DryRun::None })
    }

    /// A query for the current namespace and the cluster scope.
    pub fn here(&self) -> Query {
        Query { namespace: Some(self.namespace.clone()), ..Query::default() }
    }

    /// A command line to suggest, with the `-n` and `--context` that make it target this cluster and namespace.
    pub fn command(&self, arguments: impl AsRef<str>) -> String {
        self.command_in(None, arguments)
    }

    /// Like [`Self::command`], for an object that may be in another namespace.
    pub fn command_in(&self, namespace: Option<&str>, arguments: impl AsRef<str>) -> String {
        let namespace = namespace.unwrap_or(&self.namespace);
        let is_implied = self.connection.namespace.is_none() && namespace == self.namespace;
        let flags = [("-n", (!is_implied).then_some(namespace)), ("--context", self.connection.context.as_deref())];
        let given = flags.into_iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(value?))));
        terminal::command(arguments) + &given.collect::<String>()
    }

    /// Prints a hint with a command that is likely to come next.
    pub fn suggest(&self, purpose: &str, arguments: impl AsRef<str>) {
        terminal::suggest(purpose, self.command(arguments));
    }

    /// The API of a built-in kind in one namespace.
    pub fn api_in<K: Object<Scope = NamespaceResourceScope, DynamicType = ()>>(&self, namespace: &str) -> Api<K> {
        kube::Api::namespaced(self.client.clone(), namespace).into()
    }

    /// The API of a built-in kind in every namespace, or at cluster scope.
    pub fn api_everywhere<K: Object<DynamicType = ()>>(&self) -> Api<K> {
        kube::Api::all(self.client.clone()).into()
    }

    /// The API of any kind in one namespace, or in all.
    pub fn dynamic_api(&self, kind: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        kube::Api::all_with(self.client.clone(), kind).constrain(namespace.unwrap_or_default()).into()
    }

    pub fn api<K: CatalogKind>(&self, scope: Scope) -> Api<K> {
        K::api(&self.client, scope, Some(&self.namespace)).into()
    }

    pub fn api_of<K: CatalogKind>(&self, object: &K) -> Api<K> {
        K::api(&self.client, object.own_scope(), object.meta().namespace.as_deref()).into()
    }

    /// The API of each scope that the query covers.
    pub fn apis<K: CatalogKind>(&self, query: &Query) -> Vec<Api<K>> {
        let api = |scope| K::api(&self.client, scope, query.namespace.as_deref()).into();
        K::scopes(query.scope).into_iter().map(api).collect()
    }

    pub async fn list<K: CatalogKind>(&self, query: &Query) -> Result<Vec<K>> {
        self.in_each_scope(query, async |api: Api<K>| Ok(api.list(&query.params()).await?.items)).await
    }

    /// Lists every namespace and the cluster scope. Unlike [`Self::list`], it fails if either is forbidden.
    pub async fn list_everywhere<K: CatalogKind>(&self) -> Result<Vec<K>> {
        let mut objects = Vec::new();
        for scope in K::scopes(None).into_iter().rev() {
            objects.extend(self.list::<K>(&Query::default().in_scope(Some(scope))).await?);
        }
        Ok(objects)
    }

    /// Like [`Self::list`], but empty if the user may not list the kind.
    pub async fn list_visible<K: CatalogKind>(&self, query: &Query) -> Result<Vec<K>> {
        Ok(unless_forbidden(self.list(query).await)?.unwrap_or_default())
    }

    pub async fn list_plans(&self, query: &Query, detail: Detail) -> Result<Vec<Plan>> {
        let list = async |api: Api<Plan>| {
            // For a consistent list the API server may decode every plan, whatever the selector. Its watch cache is
            // five times as fast but may be slightly stale, so the cache is used only for a large catalog.
            let params =
                if api.estimate_count().await? >= MANY_PLANS { query.params().match_any() } else { query.params() };
            match detail {
                Detail::Brief => plan_list::list(&api, &params).await,
                Detail::Full => Ok(api.list(&params).await?.items),
            }
        };
        self.in_each_scope(query, list).await
    }

    pub async fn with_schemas(&self, brief: &Plan) -> Result<Plan> {
        Ok(self.api_of(brief).get(brief.name()).await?)
    }

    /// Lists the cluster-scoped and the namespaced kind. If only one is forbidden, it warns and returns the other.
    async fn in_each_scope<K: CatalogKind>(
        &self,
        query: &Query,
        list: impl AsyncFn(Api<K>) -> Result<Vec<K>>,
    ) -> Result<Vec<K>> {
        let lists = futures::future::join_all(self.apis(query).into_iter().map(|api| list(api))).await;
        let some_are_visible = lists.iter().any(Result::is_ok);
        let mut objects = Vec::new();
        for (scope, list) in K::scopes(query.scope).into_iter().zip(lists) {
            match list {
                Err(error) if some_are_visible && is_forbidden(&error) => {
                    let location = query.clone().in_scope(Some(scope)).location();
                    terminal::warn(format!(
                        "you may not list {} {location}, so they are left out",
                        plural(K::SINGULAR)
                    ));
                }
                list => objects.extend(list.map_err(errors::on_collection)?),
            }
        }
        Ok(objects)
    }

    /// The object of that name in the current namespace, else at cluster scope, as far as `scope` allows.
    pub async fn get_in<K: CatalogKind>(&self, scope: Option<Scope>, name: &str) -> Result<K> {
        let mut failure = None;
        for scope in K::scopes(scope).into_iter().rev() {
            match self.api::<K>(scope).get_opt(name).await {
                Ok(Some(object)) => return Ok(object),
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
        }
        match failure {
            Some(error) => Err(error.into()),
            None => Err(self.not_found::<K>(scope, name).await),
        }
    }

    pub async fn get<K: CatalogKind>(&self, name: &str) -> Result<K> {
        self.get_in(None, name).await
    }

    /// Whether the current namespace has the object, as far as the user may see.
    pub async fn has<K: CatalogKind>(&self, name: &str) -> Result<bool> {
        Ok(unless_forbidden(self.api::<K>(Scope::Namespaced).get_opt(name).await)?.flatten().is_some())
    }

    async fn not_found<K: CatalogKind>(&self, scope: Option<Scope>, name: &str) -> anyhow::Error {
        let others = match self.list_visible::<K>(&self.here()).await {
            Ok(others) => others,
            Err(error) => return error,
        };
        let hint = match others.iter().find(|other| other.name_any() == name) {
            Some(other) => format!("; it exists with --scope {}", other.own_scope().pick("cluster", "namespace")),
            None => did_you_mean(nearest(name, others.iter().filter_map(|other| other.meta().name.as_deref()))),
        };
        anyhow!("no {} {name:?} {}{hint}", K::SINGULAR, self.here().in_scope(scope).location())
    }

    /// The bindings in the instance's namespace. Bindings from other namespaces are listed in its status.
    pub async fn bindings_of(&self, instance: &Instance) -> Result<Vec<Binding>> {
        let query = Query { namespace: instance.metadata.namespace.clone(), ..Query::default() };
        let mut bindings = self.list::<Binding>(&query).await?;
        bindings.retain(|binding| instance_key(binding) == instance.key());
        Ok(bindings)
    }

    /// The binding's Secret. `None` if it is missing or belongs to something else.
    pub async fn secret_of(&self, binding: &Binding) -> Result<Option<Secret>> {
        let api = self.api_in::<Secret>(binding.namespace().unwrap_or(&self.namespace));
        let is_its_own = |secret: &Secret| {
            secret.owner_references().iter().any(|owner| Some(&owner.uid) == binding.metadata.uid.as_ref())
                || secret.annotations().get(keys::SECRET_BINDING) == Some(&binding.spec.external_id)
        };
        Ok(api.get_opt(binding.secret_name()).await?.filter(is_its_own))
    }

    /// The Events about the object, or `None` if the user may not list them.
    pub async fn events_of<K: CatalogKind>(&self, object: &K) -> Result<Option<Vec<Event>>> {
        let about = ListParams::default().fields(&format!("involvedObject.uid={}", object.uid().unwrap_or_default()));
        let events_in = async |namespace: &str| unless_forbidden(self.api_in::<Event>(namespace).list(&about).await);
        // The Events of a cluster-scoped object are in `default`, or on Kubernetes 1.21 in `kube-system`.
        let namespace = object.meta().namespace.as_deref();
        let Some(mut events) = events_in(namespace.unwrap_or("default")).await? else { return Ok(None) };
        if namespace.is_none() {
            events.items.extend(events_in("kube-system").await?.into_iter().flatten());
        }
        Ok(Some(events.items))
    }

    /// Whether RBAC grants the user the access.
    pub async fn allows(&self, access: Access) -> Result<bool> {
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some(access.verb.into()),
            group: Some(access.group.into()),
            resource: Some(access.resource.into()),
            namespace: Some(access.namespace),
            name: Some(access.name),
            ..ResourceAttributes::default()
        });
        let review = self.api_everywhere().create(&Default::default(), &review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    pub async fn own_namespace(&self) -> Result<Namespace> {
        let namespace = self.api_everywhere::<Namespace>().get_opt(&self.namespace).await?;
        namespace.with_context(|| format!("there is no namespace {:?}", self.namespace))
    }
}

/// The namespace and name of a binding's instance.
pub fn instance_key(binding: &Binding) -> (&str, &str) {
    (binding.instance_namespace(), &binding.spec.instance_ref.name)
}
