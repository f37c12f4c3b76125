//! Reads the Secrets and ConfigMaps that parameters come from.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use catalog_api::{JsonObject, ParametersFrom, Properties, REDACTED, Reason, checksum};
use catalog_rules::parameters::{Parameters, ParametersError, Source, SourceKind};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};
use serde_json::Value;

use super::{Halt, Obstacle};
use crate::queue::Run;
use crate::topic::Topic;
use crate::writes::plain;

pub fn hope_for(run: &Run, namespace: &str, from: &[ParametersFrom]) {
    for source in from.iter().filter_map(Source::of) {
        run.hope_for(match source.kind {
            SourceKind::Secret => Topic::Secret(namespace, source.name),
            SourceKind::ConfigMap => Topic::ConfigMap(namespace, source.name),
        });
    }
}

/// Reads each source once, and merges everything.
pub async fn merge(
    client: &Client,
    namespace: &str,
    defaults: &JsonObject,
    inline: Option<&JsonObject>,
    from: &[ParametersFrom],
) -> Result<Parameters, Halt> {
    let mut read = HashMap::new();
    for source in from.iter().filter_map(Source::of) {
        let key = (source.kind == SourceKind::Secret, source.name.to_owned());
        if let Entry::Vacant(unread) = read.entry(key) {
            let data = data_of(client, namespace, source.kind, source.name).await;
            unread.insert(data.map_err(|error| Halt::Error(plain(error)))?);
        }
    }
    let content = |source: Source| {
        let data = read.get(&(source.kind == SourceKind::Secret, source.name.to_owned()))?;
        data.get(source.key).map(|bytes| bytes.0.as_slice())
    };
    Parameters::merge(defaults, inline, from, content).map_err(|error| {
        let needs_a_person = !matches!(error, ParametersError::Missing(_));
        Obstacle { reason: Reason::ErrorWithParameters, message: error.to_string(), needs_a_person }.into()
    })
}

async fn data_of(
    client: &Client,
    namespace: &str,
    kind: SourceKind,
    name: &str,
) -> kube::Result<BTreeMap<String, ByteString>> {
    if kind == SourceKind::Secret {
        let secret = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await?;
        return Ok(secret.and_then(|secret| secret.data).unwrap_or_default());
    }
    let config_map = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name).await?.unwrap_or_default();
    let text = config_map.data.into_iter().flatten().map(|(key, text)| (key, ByteString(text.into())));
    Ok(text.chain(config_map.binary_data.into_iter().flatten()).collect())
}

/// How status shows these parameters.
pub fn describe(parameters: &Parameters) -> Properties {
    Properties {
        parameters: Some(parameters.redacted.clone()).filter(|shown| !shown.is_empty()),
        parameter_checksum: parameters.checksum().unwrap_or_default(),
        ..Properties::default()
    }
}

/// The parameters of an earlier request, if its secret values are still those in `current`.
pub fn rebuild(sent: &Properties, current: Option<&Parameters>) -> Option<Parameters> {
    fn fill(shown: &mut JsonObject, real: Option<&JsonObject>) {
        for (key, value) in shown {
            match (value, real.and_then(|real| real.get(key))) {
                (Value::Object(inner), real) => fill(inner, real.and_then(Value::as_object)),
                (value, Some(real)) if *value == REDACTED => *value = real.clone(),
                _ => {}
            }
        }
    }
    let mut rebuilt = Parameters::default();
    rebuilt.redacted = sent.parameters.clone().unwrap_or_default();
    rebuilt.values.clone_from(&rebuilt.redacted);
    fill(&mut rebuilt.values, current.map(|current| &current.values));
    rebuilt.secrets = current.map(|current| current.secrets.clone()).unwrap_or_default();
    (checksum::parameters(&rebuilt.values).unwrap_or_default() == sent.parameter_checksum).then_some(rebuilt)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(size: i64, password: &str) -> Parameters {
        let from = serde_json::from_value::<Vec<_>>(
            json!([{"secretKeyRef": {"name": "s", "key": "k"}, "path": "admin.password"}]),
        );
        Parameters::merge(&JsonObject::new(), json!({"size": size}).as_object(), &from.unwrap(), |_| Some(password))
            .unwrap()
    }

    #[test]
    fn a_request_is_rebuilt_after_an_edit_of_the_spec_but_not_of_the_secret() {
        let sent = describe(&merged(1, "first"));
        assert_eq!(rebuild(&sent, Some(&merged(2, "first"))).unwrap().values, merged(1, "first").values);
        assert!(rebuild(&sent, Some(&merged(1, "second"))).is_none());
        assert!(rebuild(&sent, None).is_none());
    }
}
