//! The controller's flags.

use std::time::Duration;

use catalog_api::Broker;
use catalog_osb::ApiVersion;
use catalog_rules::admission::UrlPrefix;
use catalog_runtime::{Flags, parse_duration, parse_positive_duration};
use clap::{ArgAction, Parser};

/// Turns brokers' catalogs into classes and plans, and provisions and binds what people order.
#[derive(Parser)]
#[command(name = "catalog-controller", version)]
pub struct Settings {
    #[command(flatten)]
    pub daemon: Flags,

    /// Time between fetches of a catalog, unless the broker sets its own.
    #[arg(long, default_value = "24h", value_parser = parse_positive_duration)]
    pub broker_relist_interval: Duration,

    /// How long a failing provision, update or bind is retried, and the longest that an operation is polled.
    #[arg(long, default_value = "168h", value_parser = parse_positive_duration)]
    pub reconciliation_retry_duration: Duration,

    /// The longest wait between two attempts.
    #[arg(long, default_value = "20m", value_parser = parse_positive_duration)]
    pub operation_polling_maximum_backoff_duration: Duration,

    /// How long one call to a broker may take, unless the broker sets its own.
    #[arg(long, default_value = "60s", value_parser = parse_positive_duration)]
    pub osb_api_request_timeout: Duration,

    /// The Open Service Broker API version to try first, unless the broker sets its own.
    #[arg(long, default_value = "2.17")]
    pub osb_api_preferred_version: ApiVersion,

    /// How many calls one broker gets at once, besides a fetch of its catalog.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    pub broker_concurrency: u16,

    /// How many rollouts `restartWorkloads` has under way at once. One namespace gets half of them.
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    pub rollout_concurrency: u16,

    /// After this time a rollout counts as stuck, and no longer against the concurrency.
    #[arg(long, default_value = "5m", value_parser = parse_positive_duration)]
    pub rollout_timeout: Duration,

    /// Time between two drift checks of an instance. 0s turns them off.
    #[arg(long, default_value = "6h", value_parser = parse_duration)]
    pub drift_check_interval: Duration,

    /// The ConfigMap that holds the cluster's id.
    #[arg(long, default_value = "cluster-info")]
    pub cluster_id_configmap_name: String,

    /// Its namespace [default: the controller's own]
    #[arg(long)]
    pub cluster_id_configmap_namespace: Option<String>,

    /// Delete an instance's bindings along with it.
    #[arg(long, default_value_t = false, action = ArgAction::Set)]
    pub cascading_deletion: bool,

    /// Tell brokers which user asked for a change.
    #[arg(long, default_value_t = true, action = ArgAction::Set)]
    pub originating_identity: bool,

    /// Serve ServiceBrokers as well as ClusterServiceBrokers.
    #[arg(long, default_value_t = true, action = ArgAction::Set)]
    pub namespaced_brokers: bool,

    /// A URL prefix within which a ServiceBroker may be redirected (repeatable) [default: any]
    #[arg(long)]
    pub namespaced_broker_url: Vec<UrlPrefix>,

    /// Serve only these namespaces [default: all]
    #[arg(long, value_delimiter = ',')]
    pub watch_namespaces: Vec<String>,
}

impl Settings {
    /// The version in the broker's spec, else the one that was negotiated with it, else the preferred one.
    pub fn api_version_of(&self, broker: &Broker) -> ApiVersion {
        catalog_planning::known_api_version(broker).unwrap_or(self.osb_api_preferred_version)
    }
}
