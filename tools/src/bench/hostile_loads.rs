//! The costly inputs of one team. Each is sent until the controller has dealt with it, and fails if it was not treated as
//! its description says.

use anyhow::{Result, ensure};
use k8s_openapi::ByteString;
use scripted_broker::{Op, Script, ScriptedBroker, service};
use serde_json::{Value, json};

use crate::{Sandbox, condition, poll};

#[derive(Clone, Copy)]
pub enum Load {
    Zeros,
    LargeMetadata,
    Patterns,
    LargeCatalogs,
    FullNamespace,
    ParametersWithoutBroker,
    LargestParameters,
    Renames,
    LargeCredentials,
    ManagedFields,
    Rotations,
    Limits,
}

impl Load {
    pub const ALL: [Self; 12] = [
        Self::Zeros,
        Self::LargeMetadata,
        Self::Patterns,
        Self::LargeCatalogs,
        Self::FullNamespace,
        Self::ParametersWithoutBroker,
        Self::LargestParameters,
        Self::Renames,
        Self::LargeCredentials,
        Self::ManagedFields,
        Self::Rotations,
        Self::Limits,
    ];

    pub fn description(self) -> &'static str {
        match self {
            Self::Zeros => "catalogs of 8 MiB of `0,` (refused), and of 99,000 (each skipped)",
            Self::LargeMetadata => {
                "8 plans with 0.9 MiB of small objects (skipped), and 6 with the most that is listed"
            }
            Self::Patterns => "schemas with 250 large patterns, and with 250 KiB of them, and orders that use them",
            Self::LargeCatalogs => "8 brokers with catalogs of 30 MiB (refused)",
            Self::FullNamespace => "20 brokers that list 2,000 entries and nearly 8 MiB",
            Self::ParametersWithoutBroker => "30 instances with 240 KiB of small objects, and no broker",
            Self::LargestParameters => "6 instances with the costliest parameters, provisioned and updated",
            Self::Renames => "3 bindings with 20,000 renames (refused, then stored), and 3 with 4,900 of a 1 MB key",
            Self::LargeCredentials => "100 bindings whose broker returns 1.9 MiB of credentials",
            Self::ManagedFields => "a binding and its Secret with the year 9999 and 500 KiB in managedFields, deleted",
            Self::Rotations => "4 such bindings that ask for new credentials every second, for 20 s",
            Self::Limits => {
                "80 instances of a plan with 60,000 currencies under a limit, and 100 more at once (refused)"
            }
        }
    }

    pub async fn send(self, tenant: Sandbox) -> Result<()> {
        let tenant = &tenant;
        match self {
            Self::Zeros => {
                for (name, count, words) in [("refused", 4 << 20, "JSON values"), ("skipped", 99_000, "Skipped 99001")]
                {
                    let _broker =
                        register(tenant, name, &format!(r#"{{"services": [{}0]}}"#, "0,".repeat(count))).await;
                    wait_until_it_says(tenant, &format!("servicebroker/{name}"), words).await?;
                }
            }
            Self::LargeMetadata => {
                let skipped = catalog("skipped", 8, |_| json!({"metadata": small_objects(900 << 10)}));
                let listed = catalog("listed", 6, |_| json!({"metadata": nested_objects(480 << 10, 0)}));
                for (name, catalog, words) in [("skipped", skipped, "JSON values"), ("listed", listed, "Successfully")]
                {
                    let _broker = register(tenant, name, &catalog).await;
                    wait_until_it_says(tenant, &format!("servicebroker/{name}"), words).await?;
                }
                ensure!(tenant.list("serviceplans").await.len() == 6, "the largest plans are not listed");
            }
            Self::Patterns => patterns(tenant).await?,
            Self::LargeCatalogs => {
                let (text, mut brokers) =
                    (catalog("large", 30, |_| json!({"description": "x".repeat(1_040_000)})), Vec::new());
                for number in 0..8 {
                    brokers.push(register(tenant, &format!("b{number}"), &text).await);
                }
                for number in 0..8 {
                    wait_until_it_says(tenant, &format!("servicebroker/b{number}"), "it does not fit").await?;
                }
            }
            Self::FullNamespace => {
                let mut brokers = Vec::new();
                for name in (0..20).map(|number| format!("b{number}")) {
                    let schema = |plan| schemas(json!({"description": format!("{name} {plan} {}", "x".repeat(3500))}));
                    brokers.push(register(tenant, &name, &catalog(&name, 99, schema)).await);
                }
                for number in 0..20 {
                    wait_until_it_says(tenant, &format!("servicebroker/b{number}"), "Successfully").await?;
                }
            }
            Self::ParametersWithoutBroker => {
                for number in 0..30 {
                    tenant.create(instance(number, 0, small_objects(240 << 10))).await;
                }
                for number in 0..30 {
                    wait_until_it_says(tenant, &format!("serviceinstance/i{number}"), "class").await?;
                }
            }
            Self::LargestParameters => largest_parameters(tenant).await?,
            Self::Renames => renames(tenant).await?,
            Self::LargeCredentials => {
                let broker = provisioned(tenant).await?;
                broker.always(Op::Bind, Script::answer(201, json!({"credentials": {"blob": "x".repeat(1900 << 10)}})));
                for number in 0..100 {
                    tenant.create(binding(&format!("b{number}"), json!([]))).await;
                }
                for number in 0..100 {
                    wait_until_it_says(tenant, &format!("servicebinding/b{number}"), "larger than the 1 MiB").await?;
                }
            }
            Self::ManagedFields => managed_fields(tenant).await?,
            Self::Rotations => rotations(tenant).await?,
            Self::Limits => limits(tenant).await?,
        }
        Ok(())
    }
}

async fn patterns(tenant: &Sandbox) -> Result<()> {
    // The first letter keeps the validator from recognising a plain count of characters.
    let field = |plan: usize, index: usize| {
        (format!("p{index}"), json!({"pattern": format!(r"^x\p{{L}}{{1,{}}}$", 100 + plan)}))
    };
    let schema = |plan| {
        schemas(json!({"properties": (0..[250, 6000][plan % 2]).map(|index| field(plan, index)).collect::<Value>()}))
    };
    let _broker = register(tenant, "db", &catalog("db", 6, schema)).await;
    wait_until_it_says(tenant, "servicebroker/db", "Successfully").await?;
    for plan in 0..6 {
        tenant.create(instance(plan, plan, (0..250).map(|index| (format!("p{index}"), "xé")).collect())).await;
    }
    for plan in 0..6 {
        wait_until_it_says(tenant, &format!("serviceinstance/i{plan}"), "provisioned successfully").await?;
    }
    Ok(())
}

async fn largest_parameters(tenant: &Sandbox) -> Result<()> {
    let schema = json!({"properties": {"list": {"items": {"type": "object"}}}});
    let both = json!({"service_instance": {"create": {"parameters": schema}, "update": {"parameters": schema}}});
    let _broker = register(tenant, "db", &catalog("db", 1, |_| json!({"schemas": both}))).await;
    wait_until_it_says(tenant, "servicebroker/db", "Successfully").await?;
    tenant.create(json!({"kind": "Secret", "metadata": {"name": "more"}, "stringData": {"json": json!({"more": small_objects(150 << 10)}).to_string()}})).await;
    for number in 0..6 {
        let mut instance = instance(number, 0, nested_objects(255 << 10, 0));
        instance["spec"]["parametersFrom"] = json!([{"secretKeyRef": {"name": "more", "key": "json"}}]);
        tenant.create(instance).await;
    }
    let objects: Vec<_> = (0..6).map(|number| format!("serviceinstance/i{number}")).collect();
    for object in &objects {
        wait_until_it_says(tenant, object, "provisioned successfully").await?;
        tenant.patch(object, json!({"spec": {"parameters": nested_objects(255 << 10, 1)}})).await;
    }
    for object in &objects {
        wait_until_it_says(tenant, object, "updated successfully").await?;
    }
    Ok(())
}

async fn renames(tenant: &Sandbox) -> Result<()> {
    let _broker = provisioned(tenant).await?;
    let key = |bytes| ByteString(vec![0xff; bytes]);
    tenant.create(json!({"kind": "Secret", "metadata": {"name": "key"}, "data": {"k0": key(1_000_000)}})).await;
    let transforms = |first: Value, renames: usize| -> Value {
        let rename =
            |index| json!({"renameKey": {"from": format!("k{}", index % 2), "to": format!("k{}", (index + 1) % 2)}});
        [first].into_iter().chain((0..renames).map(rename)).collect()
    };
    let (copy, add) = (
        json!({"addKeysFrom": {"secretRef": {"name": "key"}}}),
        json!({"addKey": {"key": "k0", "value": key(300_000)}}),
    );
    for number in 0..3 {
        let stored = format!("stored{number}");
        ensure!(
            tenant.try_create(binding(&stored, transforms(copy.clone(), 20_000))).await.is_err(),
            "it was admitted"
        );
        tenant.create(binding(&stored, json!([]))).await;
        tenant.create(binding(&format!("admitted{number}"), transforms(copy.clone(), 4900))).await;
        let stored = format!("servicebinding/{stored}");
        wait_until_it_says(tenant, &stored, "Injected").await?;
        tenant
            .patch_unchecked(
                &stored,
                &json!({"spec": {"secretTransforms": transforms(add.clone(), 20_000)}}).to_string(),
            )
            .await;
        tenant.patch(&stored, json!({"spec": {"rotateRequests": 1}})).await;
    }
    for number in 0..3 {
        wait_until_it_says(tenant, &format!("servicebinding/admitted{number}"), "Injected").await?;
        tenant
            .wait_for(&format!("secret/stored{number}"), "has the key", |secret| secret["data"]["k0"].is_string())
            .await;
    }
    Ok(())
}

async fn managed_fields(tenant: &Sandbox) -> Result<()> {
    let broker = provisioned(tenant).await?;
    bind_with_large_managed_fields(tenant, "app").await?;
    tenant.kubectl("delete servicebinding/app --timeout=100s").checked().await?;
    ensure!(broker.bindings().is_empty(), "the credentials were not revoked");
    Ok(())
}

/// Once it is set up, the team sends nothing. The load on the API server is the controller's own writes.
async fn rotations(tenant: &Sandbox) -> Result<()> {
    let (broker, names) = (provisioned(tenant).await?, ["b0", "b1", "b2", "b3"]);
    for name in names {
        bind_with_large_managed_fields(tenant, name).await?;
    }
    let rotation = json!({"spec": {"rotation": {"every": "1s", "keepOld": "1s"}}}).to_string();
    for name in names {
        // The sandbox's own client cannot parse the year 9999 in the response.
        tenant.kubectl(["patch", "servicebinding", name, "--type=merge", "-p", &rotation]).checked().await?;
    }
    tokio::time::sleep(std::time::Duration::from_secs(20)).await;
    ensure!(broker.calls_of(Op::Bind).len() > names.len(), "no credentials were rotated");
    tenant.kubectl("delete servicebindings --all --timeout=100s").checked().await?;
    ensure!(broker.bindings().is_empty(), "the credentials were not revoked");
    Ok(())
}

async fn bind_with_large_managed_fields(tenant: &Sandbox, name: &str) -> Result<()> {
    tenant.create(binding(name, json!([]))).await;
    wait_until_it_says(tenant, &format!("servicebinding/{name}"), "Injected").await?;
    let fields: Value = (0..22_000).map(|number| (format!("f:{number}"), json!({"f:a": {}}))).collect();
    for (kind, version) in [("secret", "v1"), ("servicebinding", catalog_api::API_VERSION)] {
        let entry = json!({"manager": "x", "operation": "Update", "apiVersion": version, "time": "9999-12-31T23:59:59Z",
            "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:annotations": fields}}});
        let patch = tenant.kubectl(["patch", kind, name, "--type=merge", "--patch-file=/dev/stdin"]);
        patch.stdin(json!({"metadata": {"managedFields": [entry]}}).to_string()).checked().await?;
    }
    Ok(())
}

async fn limits(tenant: &Sandbox) -> Result<()> {
    const ALLOWED: usize = 80;
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": tenant.name}});
    let spec = json!({"namespaceSelector": selector, "maxInstances": ALLOWED, "maxMonthlyCost": {"usd": 500}});
    tenant.create(json!({"kind": "ClusterServicePolicy", "metadata": {"name": tenant.name}, "spec": spec})).await;
    let amount: Value = (0..60_000).map(|number| (format!("c{number}"), 1)).collect();
    let priced = catalog("db", 1, |_| json!({"metadata": {"costs": [{"amount": amount, "unit": "MONTHLY"}]}}));
    let _broker = register(tenant, "db", &priced).await;
    wait_until_it_says(tenant, "servicebroker/db", "Successfully").await?;
    for number in 0..ALLOWED {
        tenant.create(instance(number, 0, json!({}))).await;
    }
    for number in 0..ALLOWED {
        wait_until_it_says(tenant, &format!("serviceinstance/i{number}"), "provisioned successfully").await?;
    }
    let more = (ALLOWED..ALLOWED + 100).map(|number| tenant.try_create(instance(number, 0, json!({}))));
    ensure!(futures::future::join_all(more).await.iter().all(Result::is_err), "an order past the limit was admitted");
    Ok(())
}

/// About so many bytes of `{"a":0}`.
fn small_objects(bytes: usize) -> Value {
    json!({"list": vec![json!({"a": 0}); bytes / 8]})
}

/// Nearly so many bytes of the JSON that takes the most memory when parsed: objects with one empty key, nested.
fn nested_objects(bytes: usize, leaf: u8) -> Value {
    let nested = (0..50).fold(json!(leaf), |inner, _| json!({"": inner}));
    json!({"list": vec![nested; bytes / 252]})
}

fn schemas(create: Value) -> Value {
    json!({"schemas": {"service_instance": {"create": {"parameters": create}}}})
}

/// One service, whose plans `p0`, `p1` and so on have the fields that `extra` gives.
fn catalog(name: &str, plans: usize, extra: impl Fn(usize) -> Value) -> String {
    let names: Vec<_> = (0..plans).map(|number| format!("p{number}")).collect();
    let mut service = service(name, &names.iter().map(String::as_str).collect::<Vec<_>>());
    for (number, plan) in service["plans"].as_array_mut().into_iter().flatten().enumerate() {
        json_patch::merge(plan, &extra(number));
    }
    json!({"services": [service]}).to_string()
}

async fn register(tenant: &Sandbox, name: &str, catalog: &str) -> ScriptedBroker {
    let broker = ScriptedBroker::start(&format!("{}-{name}", tenant.name));
    broker.always(Op::Catalog, Script::raw(200, catalog));
    tenant.create(json!({"kind": "ServiceBroker", "metadata": {"name": name}, "spec": {"url": broker.url()}})).await;
    broker
}

/// A broker with the instance `i0`.
async fn provisioned(tenant: &Sandbox) -> Result<ScriptedBroker> {
    let broker = register(tenant, "db", &catalog("db", 1, |_| json!({}))).await;
    tenant.create(instance(0, 0, json!({}))).await;
    wait_until_it_says(tenant, "serviceinstance/i0", "provisioned successfully").await?;
    Ok(broker)
}

fn instance(number: usize, plan: usize, parameters: Value) -> Value {
    let spec = json!({"serviceClassExternalName": "db", "servicePlanExternalName": format!("p{plan}"), "parameters": parameters});
    json!({"kind": "ServiceInstance", "metadata": {"name": format!("i{number}")}, "spec": spec})
}

fn binding(name: &str, transforms: Value) -> Value {
    let spec = json!({"instanceRef": {"name": "i0"}, "secretTransforms": transforms});
    json!({"kind": "ServiceBinding", "metadata": {"name": name}, "spec": spec})
}

/// Waits for `words` in a condition's message. It asks once a second, since reading a large object is a load too.
async fn wait_until_it_says(tenant: &Sandbox, object: &str, words: &str) -> Result<()> {
    poll(|| async {
        let found = tenant.get(object).await;
        let messages = ["Ready", "Stalled"].map(|type_| condition(&found, type_)["message"].to_string()).concat();
        drop(found);
        if !messages.contains(words) {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        ensure!(messages.contains(words), "{object} does not say {words:?}, but {messages}");
        Ok(())
    })
    .await
}
