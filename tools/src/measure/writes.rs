//! Counts write requests from the API server's metrics, which include rejected and no-op writes.

use std::collections::BTreeMap;

use anyhow::Result;

use super::series;

/// Counts by verb and resource, such as `PATCH serviceinstances/status`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Writes(pub BTreeMap<String, i64>);

impl Writes {
    /// Reads all writes so far, except those to Leases and the control plane's own housekeeping.
    pub async fn read(client: &kube::Client) -> Result<Self> {
        let page = client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        let mut writes = Self::default();
        for line in series(&page).filter(|line| line.name == "apiserver_request_total") {
            let label = |name| line.label(name).unwrap_or_default();
            let is_housekeeping =
                ["", "leases", "ipaddresses", "servicecidrs", "flowschemas"].contains(&label("resource"));
            if !is_housekeeping && !["GET", "LIST", "WATCH"].contains(&label("verb")) {
                let request = format!("{} {}/{}", label("verb"), label("resource"), label("subresource"));
                writes.add(request.trim_end_matches('/'), line.value as i64);
            }
        }
        Ok(writes)
    }

    pub fn add(&mut self, request: &str, count: i64) {
        *self.0.entry(request.into()).or_default() += count;
        self.0.retain(|_, count| *count != 0);
    }

    pub fn minus(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(request, count)| self.add(request, -count));
        self
    }

    pub fn events(&self) -> i64 {
        self.0.iter().filter(|(request, _)| request.ends_with(" events")).map(|(_, count)| count).sum()
    }

    pub fn events_aside(&self) -> i64 {
        self.0.values().sum::<i64>() - self.events()
    }
}
