//! Dry runs, and their verdicts as text.

use std::fmt;

use catalog_tests::Sandbox;
use http::{Method, Request};
use serde_json::Value;

/// Cases with their verdicts, for a snapshot.
pub struct Transcript {
    text: String,
    /// Names that differ from run to run, and what stands for each.
    aliases: Vec<(String, String)>,
}

impl Transcript {
    pub fn new(aliases: &[(&str, &str)]) -> Self {
        Self {
            text: String::new(),
            aliases: aliases.iter().map(|(name, alias)| (name.to_string(), alias.to_string())).collect(),
        }
    }

    pub async fn create(&mut self, case: &str, user: &Sandbox, object: Value) {
        self.record(case, verdict(user, &object).await);
    }

    /// `object` is `Kind/name`.
    pub async fn patch(&mut self, case: &str, user: &Sandbox, object: &str, merge_patch: Value) {
        self.record(case, dry_run(user, Method::PATCH, object, &merge_patch).await);
    }

    pub async fn delete(&mut self, case: &str, user: &Sandbox, object: &str) {
        self.record(case, dry_run(user, Method::DELETE, object, &Value::Null).await);
    }

    pub fn record(&mut self, case: &str, verdict: String) {
        self.text += &format!("{case}\n{verdict}");
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.aliases.iter().fold(self.text.clone(), |text, (name, alias)| text.replace(name, alias)))
    }
}

/// What the API server says to creating `object`: a line for each warning and each cause.
pub async fn verdict(user: &Sandbox, object: &Value) -> String {
    dry_run(user, Method::POST, &format!("{}/", object["kind"].as_str().unwrap()), object).await
}

async fn dry_run(user: &Sandbox, method: Method, object: &str, body: &Value) -> String {
    let (kind, name) = object.split_once('/').unwrap();
    let scope = if kind.starts_with("Cluster") { String::new() } else { format!("/namespaces/{}", user.name) };
    let plural = format!("{}s", kind.to_lowercase()).replace("classs", "classes").replace("policys", "policies");
    let path = format!("/apis/{}{scope}/{plural}/{name}", catalog_api::API_VERSION);
    let content = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let denial = if method == Method::PATCH { 403 } else { 422 };
    let request = Request::builder()
        .method(method)
        .uri(format!("{}?dryRun=All", path.trim_end_matches('/')))
        .header("content-type", content);
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let (head, body) = user.client.send(request.body(body.into()).unwrap()).await.unwrap().into_parts();
    let answer: Value = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap();

    let mut lines = Vec::new();
    for header in head.headers.get_all("warning") {
        let warning: String = serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ").unwrap()).unwrap();
        lines.push(format!("warned {warning}"));
    }
    match head.status.as_u16() {
        200..300 => lines.push("admitted".into()),
        code if code == denial && answer["details"]["causes"].is_array() => {
            lines.extend(answer["details"]["causes"].as_array().unwrap().iter().map(|cause| {
                format!("denied {}: {}", cause["field"].as_str().unwrap(), cause["message"].as_str().unwrap())
            }));
        }
        403 => lines.push("forbidden by RBAC".into()),
        _ => panic!("{path}: {answer}"),
    }
    lines.iter().map(|line| format!("  {line}\n")).collect()
}
