//! The version of the OSB API that is used with a broker.

use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

/// Each version adds optional things to the one before.
#[derive(Clone, Copy, Debug, Default, Display, EnumIter, EnumString, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[strum(parse_err_ty = UnknownVersion, parse_err_fn = unknown_version)]
pub enum ApiVersion {
    #[strum(serialize = "2.11")]
    V2_11,
    #[strum(serialize = "2.12")]
    V2_12,
    #[strum(serialize = "2.13")]
    V2_13,
    #[strum(serialize = "2.14")]
    V2_14,
    #[strum(serialize = "2.15")]
    V2_15,
    #[strum(serialize = "2.16")]
    V2_16,
    #[default]
    #[strum(serialize = "2.17")]
    V2_17,
}

impl ApiVersion {
    pub const LATEST: Self = Self::V2_17;

    /// Every version, in the order in which a broker is asked: this one, the older ones from the newest, the newer ones.
    pub fn negotiation_order(self) -> impl Iterator<Item = Self> {
        let (up_to_this, newer): (Vec<_>, Vec<_>) = Self::iter().partition(|version| *version <= self);
        up_to_this.into_iter().rev().chain(newer)
    }

    /// Whether instances and bindings can be fetched, and so whether binding can be asynchronous.
    pub fn can_fetch(self) -> bool {
        self >= Self::V2_14
    }

    pub fn has_maintenance_info(self) -> bool {
        self >= Self::V2_15
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a supported Open Service Broker API version: use one from 2.11 to 2.17")]
pub struct UnknownVersion(String);

fn unknown_version(text: &str) -> UnknownVersion {
    UnknownVersion(text.to_owned())
}
