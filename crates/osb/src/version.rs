//! The version of the OSB API that is used with a broker.

use std::{fmt, str::FromStr};

/// A version from 2.11 to 2.17. Each adds optional things to the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApiVersion {
    minor: u8,
}

impl ApiVersion {
    pub const V2_11: Self = Self { minor: 11 };
    pub const V2_12: Self = Self { minor: 12 };
    pub const V2_13: Self = Self { minor: 13 };
    pub const V2_14: Self = Self { minor: 14 };
    pub const V2_15: Self = Self { minor: 15 };
    pub const V2_16: Self = Self { minor: 16 };
    pub const V2_17: Self = Self { minor: 17 };
    pub const LATEST: Self = Self::V2_17;

    /// Every version, in the order in which a broker is asked: this one, the older ones from the newest, the newer ones.
    pub fn negotiation_order(self) -> impl Iterator<Item = Self> {
        (Self::V2_11.minor..=self.minor).rev().chain(self.minor + 1..=Self::LATEST.minor).map(|minor| Self { minor })
    }

    /// Whether instances and bindings can be fetched, and so whether binding can be asynchronous.
    pub fn can_fetch(self) -> bool {
        self >= Self::V2_14
    }

    pub fn has_maintenance_info(self) -> bool {
        self >= Self::V2_15
    }
}

impl Default for ApiVersion {
    fn default() -> Self {
        Self::LATEST
    }
}

impl fmt::Display for ApiVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "2.{}", self.minor)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a supported Open Service Broker API version: use one from 2.11 to 2.17")]
pub struct UnknownVersion(String);

impl FromStr for ApiVersion {
    type Err = UnknownVersion;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (Self::V2_11.minor..=Self::LATEST.minor)
            .map(|minor| Self { minor })
            .find(|version| version.to_string() == text)
            .ok_or_else(|| UnknownVersion(text.to_owned()))
    }
}
