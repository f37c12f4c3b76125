//! Lists plans without their parameter schemas. The response is parsed as a stream to keep memory use low.

use std::io::{self, BufReader, Read};

use anyhow::Result;
use catalog_api::{OfferingStatus, Plan, PlanSpec};
use futures::{AsyncRead, AsyncReadExt};
use kube::{Api, Client, api::ListParams, core::ObjectMeta};
use serde::{Deserialize, de::IgnoredAny};
use tokio::runtime::Handle;

pub async fn list(client: &Client, api: &Api<Plan>, params: &ListParams) -> Result<Vec<Plan>> {
    let body = client.request_stream(kube::core::Request::new(api.resource_url()).list(params)?).await?;
    let reader = BufReader::with_capacity(64 << 10, Blocking(Box::pin(body), Handle::current()));
    let list: List = tokio::task::spawn_blocking(|| serde_json::from_reader(reader)).await??;
    Ok(list.items.into_iter().map(Plan::from).collect())
}

struct Blocking<R>(R, Handle);

impl<R: AsyncRead + Unpin> Read for Blocking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.block_on(self.0.read(buffer))
    }
}

#[derive(Deserialize)]
struct List {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    status: Option<OfferingStatus>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default, rename = "managedFields")]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    rest: ObjectMeta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "instanceCreateParameterSchema")]
    _create: IgnoredAny,
    #[serde(rename = "instanceUpdateParameterSchema")]
    _update: IgnoredAny,
    #[serde(rename = "serviceBindingCreateParameterSchema")]
    _bind: IgnoredAny,
    #[serde(flatten)]
    rest: PlanSpec,
}

impl From<Item> for Plan {
    fn from(item: Item) -> Self {
        Self { metadata: item.metadata.rest, spec: item.spec.rest, status: item.status.unwrap_or_default() }
    }
}
