//! A test's view of the cluster: one user in one namespace. Objects are named as for kubectl: `serviceinstance/db`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{
    Cluster,
    kubeconfig::{self, service_account_token},
    must,
    run::{Args, Run},
    wait::{WAIT_TIMEOUT, eventually, poll},
};

pub const CONTROLLER_USER: &str = "system:serviceaccount:catalog:service-catalog-controller-manager";

#[derive(Clone)]
pub struct Sandbox {
    /// The namespace. It is unique, so it also makes a good name for cluster-scoped objects.
    pub name: String,
    /// The name under which the API server knows this user.
    pub username: String,
    pub cluster: Cluster,
    pub client: Client,
    /// This user's kubeconfig, with this namespace as the default.
    pub kubeconfig: PathBuf,
    token: String,
}

impl Cluster {
    /// Creates a namespace with a unique name, and acts in it as the cluster admin.
    pub async fn sandbox(&self) -> Sandbox {
        self.namespace(&format!("test-{}", crate::random_suffix())).await
    }

    /// Acts as the cluster admin in this namespace, which is created if it is missing.
    pub async fn namespace(&self, name: &str) -> Sandbox {
        let sandbox = must(Sandbox::connect(self, name, "admin", &must(self.admin_token())).await);
        let namespaces = Api::<Namespace>::all(sandbox.client.clone());
        if must(namespaces.get_opt(name).await).is_none() {
            let namespace = must(serde_json::from_value(json!({"metadata": {"name": name}})));
            must(namespaces.create(&PostParams::default(), &namespace).await);
        }
        sandbox
    }
}

impl Sandbox {
    /// A new namespace in the shared cluster, as an admin.
    pub async fn new() -> Self {
        Cluster::shared().await.sandbox().await
    }

    async fn connect(cluster: &Cluster, name: &str, username: &str, token: &str) -> Result<Self> {
        let kubeconfig = cluster.write_kubeconfig(token, name)?;
        let client = kubeconfig::client(&kubeconfig).await?;
        Ok(Self {
            name: name.into(),
            username: username.into(),
            cluster: cluster.clone(),
            client,
            kubeconfig,
            token: token.into(),
        })
    }

    /// A new user who holds only this ClusterRole (`view`, `edit`, `admin`), and only in this namespace.
    pub async fn user(&self, role: &str) -> Self {
        let account = format!("user-{}", crate::random_suffix());
        self.create(json!({"kind": "ServiceAccount", "metadata": {"name": account}})).await;
        // The authorizer sees RoleBindings in order, so once the marker binding is in effect, the real one is too.
        let marker = format!("{account}-marker");
        let rule =
            json!({"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": [account], "verbs": ["get"]});
        self.create(json!({"kind": "Role", "metadata": {"name": marker}, "rules": [rule]})).await;
        for (name, kind, role) in [(&account, "ClusterRole", role), (&marker, "Role", &marker)] {
            self.create(json!({
                "kind": "RoleBinding",
                "metadata": {"name": name},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.name}],
            }))
            .await;
        }
        let username = format!("system:serviceaccount:{}:{account}", self.name);
        let token = must(service_account_token(&self.client, &self.name, &account).await);
        let user = must(Self::connect(&self.cluster, &self.name, &username, &token).await);
        let own_account = format!("serviceaccount/{account}");
        eventually("the user's role is in effect", || async { user.fetch(&own_account).await.is_ok() }).await;
        user
    }

    /// The same user in another namespace.
    pub async fn in_namespace(&self, name: &str) -> Self {
        must(Self::connect(&self.cluster, name, &self.username, &self.token).await)
    }

    /// Prepares a command with this user's KUBECONFIG.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Run {
        self.cluster.command(program).env("KUBECONFIG", &self.kubeconfig)
    }

    pub fn kubectl(&self, args: impl Args) -> Run {
        self.command("kubectl").args(args)
    }

    /// `kubectl catalog ARGS`
    pub fn catalog(&self, args: impl Args) -> Run {
        self.kubectl("catalog").args(args)
    }

    /// `kubectl apply` of YAML or JSON. More flags may follow: `.args("--dry-run=server")`.
    pub fn apply(&self, manifest: impl ToString) -> Run {
        self.kubectl("apply -f -").stdin(manifest.to_string())
    }

    /// Creates an object without the cost of starting kubectl. `apiVersion` may be left out.
    pub async fn create(&self, object: Value) -> Value {
        must(self.try_create(object).await)
    }

    pub async fn try_create(&self, object: Value) -> Result<Value> {
        self.create_with(&PostParams::default(), object).await
    }

    pub(crate) async fn create_with(&self, params: &PostParams, mut object: Value) -> Result<Value> {
        let kind = object["kind"].as_str().context("the object has no kind")?.to_owned();
        let (api, version) = self.cluster.kinds().api(&self.client, &self.name, &kind).await?;
        object["apiVersion"] = version.into();
        Ok(serde_json::to_value(api.create(params, &serde_json::from_value(object)?).await?)?)
    }

    /// A JSON merge patch.
    pub async fn patch(&self, object: &str, patch: Value) -> Value {
        let (api, name) = must(self.locate(object).await);
        json!(must(api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await))
    }

    /// A merge patch that the webhook does not see, because it is made in the controller's name. It stores what only an
    /// earlier release would have admitted.
    pub async fn patch_unchecked(&self, object: &str, patch: &str) {
        let command =
            self.kubectl(["patch", object, "--type=merge", "--patch-file=/dev/stdin", "--as", CONTROLLER_USER]);
        command.stdin(patch).await.ok();
    }

    pub async fn patch_status(&self, object: &str, status: Value) -> Value {
        let (api, name) = must(self.locate(object).await);
        json!(must(api.patch_status(name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await))
    }

    /// Deletes the object, and does not wait for its finalizers.
    pub async fn delete(&self, object: &str) {
        let (api, name) = must(self.locate(object).await);
        must(api.delete(name, &DeleteParams::default()).await);
    }

    /// Deletes an object that was read earlier, unless it is gone or another has taken its name.
    pub async fn delete_if_same(&self, seen: &Value) {
        let seen: DynamicObject = must(serde_json::from_value(seen.clone()));
        let object = format!("{}/{}", seen.types.unwrap_or_default().kind, seen.metadata.name.unwrap_or_default());
        let (api, name) = must(self.locate(&object).await);
        let same_uid = Preconditions { uid: seen.metadata.uid, resource_version: None };
        match api.delete(name, &DeleteParams::default().preconditions(same_uid)).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            outcome => drop(must(outcome)),
        }
    }

    pub async fn get(&self, object: &str) -> Value {
        self.try_get(object).await.unwrap_or_else(|| panic!("there is no {object} in {}", self.name))
    }

    pub async fn try_get(&self, object: &str) -> Option<Value> {
        must(self.fetch(object).await)
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        let (api, _) = must(self.cluster.kinds().api(&self.client, &self.name, kind).await);
        must(api.list(&Default::default()).await).iter().map(|object| json!(object)).collect()
    }

    /// A Secret's data, as text.
    pub async fn secret(&self, name: &str) -> BTreeMap<String, String> {
        let secret = must(Api::<Secret>::namespaced(self.client.clone(), &self.name).get(name).await);
        let text =
            |(key, bytes): (String, k8s_openapi::ByteString)| (key, String::from_utf8_lossy(&bytes.0).into_owned());
        secret.data.into_iter().flatten().map(text).collect()
    }

    /// Waits until the object satisfies `predicate`, and returns it. A timeout prints the object and the logs.
    pub async fn wait_for(&self, object: &str, what: &str, predicate: impl Fn(&Value) -> bool) -> Value {
        self.watch(object, what, |found| found.filter(|found| predicate(found)).cloned()).await
    }

    /// Waits until `Ready` is True for the current generation.
    pub async fn wait_ready(&self, object: &str) -> Value {
        self.wait_for(object, "is Ready", |found| {
            let observed = &found["status"]["observedGeneration"];
            condition(found, "Ready")["status"] == "True"
                && (observed.is_null() || *observed == found["metadata"]["generation"])
        })
        .await
    }

    pub async fn wait_condition(&self, object: &str, type_: &str, status: &str) -> Value {
        self.wait_for(object, &format!("has {type_}={status}"), |found| condition(found, type_)["status"] == status)
            .await
    }

    pub async fn wait_reason(&self, object: &str, type_: &str, reason: &str) -> Value {
        self.wait_for(object, &format!("has {type_} for {reason}"), |found| condition(found, type_)["reason"] == reason)
            .await
    }

    pub async fn wait_gone(&self, object: &str) {
        self.watch(object, "is gone", |found| found.is_none().then_some(())).await;
    }

    async fn watch<T>(&self, object: &str, what: &str, check: impl Fn(Option<&Value>) -> Option<T>) -> T {
        let outcome = poll(|| async {
            let found = self.fetch(object).await?;
            check(found.as_ref()).ok_or_else(|| match found {
                Some(mut found) => {
                    found["metadata"]["managedFields"].take();
                    anyhow!("{found:#}")
                }
                None => anyhow!("it does not exist"),
            })
        });
        outcome.await.unwrap_or_else(|last| {
            let logs = Some(self.cluster.log_tails(&self.name)).filter(|own| !own.is_empty());
            let logs = logs.unwrap_or_else(|| self.cluster.log_tails(""));
            panic!("timed out after {WAIT_TIMEOUT:?} waiting until {object} in {} {what}: {last:#}{logs}", self.name)
        })
    }

    async fn fetch(&self, object: &str) -> Result<Option<Value>> {
        let (api, name) = self.locate(object).await?;
        Ok(api.get_opt(name).await?.map(|found| json!(found)))
    }

    async fn locate<'a>(&self, object: &'a str) -> Result<(Api<DynamicObject>, &'a str)> {
        let (kind, name) = object.split_once('/').with_context(|| format!("`{object}` is not KIND/NAME"))?;
        Ok((self.cluster.kinds().api(&self.client, &self.name, kind).await?.0, name))
    }
}

/// The condition of that type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}
