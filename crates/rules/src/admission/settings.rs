//! The admission settings of the installation.

use std::fmt;
use std::str::FromStr;

use url::Url;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub controller_user: String,
    /// Any `externalID` that a user supplies requires the RBAC verb `adopt`.
    pub require_adopt_for_supplied_ids: bool,
    pub namespaced_brokers_disabled: bool,
    /// Where a ServiceBroker may point. Empty allows any URL.
    pub namespaced_broker_urls: Vec<UrlPrefix>,
    /// Empty if all namespaces are watched.
    pub watch_namespaces: Vec<String>,
}

/// A scheme, host and port, and the first segments of a path. A host `*.example.com` stands for its subdomains.
#[derive(Clone, Debug)]
pub struct UrlPrefix(Url);

impl FromStr for UrlPrefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = |url: &Url| {
            let host = url.host_str().unwrap_or_default();
            matches!(url.scheme(), "http" | "https")
                && !host.trim_start_matches("*.").contains('*')
                && !url.path().contains('*')
        };
        let url = Url::parse(text).ok().filter(plain);
        url.map(Self).ok_or("expected http(s)://HOST[:PORT][/PATH], where HOST may start with *.")
    }
}

impl fmt::Display for UrlPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl UrlPrefix {
    pub fn covers(&self, url: &Url) -> bool {
        let (allowed, host) = (self.0.host_str().unwrap_or_default(), url.host_str().unwrap_or_default());
        let rest = url.path().strip_prefix(self.0.path().trim_end_matches('/'));
        // A proxy may decode an escaped slash, and then resolve the dots beside it.
        let below = |rest: &str| rest.is_empty() || (rest.starts_with('/') && !rest.contains(['%', ';']));
        url.scheme() == self.0.scheme()
            && url.port_or_known_default() == self.0.port_or_known_default()
            && allowed.strip_prefix('*').map_or(host == allowed, |suffix| host.ends_with(suffix))
            && (self.0.path() == "/" || rest.is_some_and(below))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_compared_part_by_part() {
        for (prefix, url, expected) in [
            ("https://brokers.example.com", "https://BROKERS.example.com:443/a", true),
            ("https://brokers.example.com", "https://brokers.example.com.other.example", false),
            ("https://brokers.example.com", "https://brokers.example.com@other.example", false),
            ("https://brokers.example.com", "https://brokers.example.com:8443", false),
            ("https://brokers.example.com", "http://brokers.example.com", false),
            ("https://*.example.com", "https://a.b.example.com", true),
            ("https://*.example.com", "https://notexample.com", false),
            ("https://example.com/osb/", "https://example.com/osb", true),
            ("https://example.com/osb", "https://example.com/osb/a", true),
            ("https://example.com/osb", "https://example.com/osb-admin", false),
            ("https://example.com/osb", "https://example.com/osb/../admin", false),
            ("https://example.com/osb", "https://example.com/osb/..%2Fadmin", false),
        ] {
            assert_eq!(prefix.parse::<UrlPrefix>().unwrap().covers(&url.parse().unwrap()), expected, "{prefix} {url}");
        }
        for bad in ["example.com", "ftp://example.com", "https://a*.example.com", "https://example.com/*"] {
            assert!(bad.parse::<UrlPrefix>().is_err(), "{bad}");
        }
    }
}
