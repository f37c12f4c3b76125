use anyhow::Result;
use catalog_api::{Instance, InstanceSpec, keys};
use clap::builder::NonEmptyStringValueParser;
use kube::ResourceExt;

use super::provision::ProvisionFlags;
use crate::{
    cluster::{Connection, set_marker},
    help::examples,
};

/// Take over a service that already exists at a broker
///
/// The service is not changed. From then on this instance manages it: deprovisioning deletes it, unless its deletion
/// policy is retain. This needs the RBAC verb adopt, which the role admin has.
#[derive(clap::Args)]
#[command(after_help = examples(&[(
    "Take back a service that was retained",
    "adopt orders-db --external-id 6d1f0c52-8a3e-4b7d-9f21-0c5e7a9b3d44 --class postgresql --plan instant --wait",
)]))]
pub struct Args {
    /// A name for the instance
    name: String,
    /// The service's id at the broker
    #[arg(long, visible_alias = "id", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    external_id: String,
    #[command(flatten)]
    flags: ProvisionFlags,
}

impl Args {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let spec = InstanceSpec { external_id: self.external_id, ..InstanceSpec::default() };
        let mut instance = Instance::new(&self.name, None, spec);
        set_marker(instance.annotations_mut(), keys::ADOPT, true);
        self.flags.create(connection, instance).await
    }
}
