//! A broker's address, and ids as parts of it.

use std::{fmt::Display, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Host, Url};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Percent-encodes every character that RFC 3986 does not list as unreserved.
pub fn percent_encode(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

#[derive(Debug, thiserror::Error)]
#[error("the id {0:?} cannot be part of a URL: choose another")]
pub struct UnusableId(String);

/// Refuses the ids that no escaping makes safe. Routers and proxies resolve `%2E%2E` as they do `..`,
/// which would turn the deletion of a binding into that of its instance.
pub fn check_id(id: &str) -> Result<(), UnusableId> {
    if matches!(id, "" | "." | "..") { Err(UnusableId(id.into())) } else { Ok(()) }
}

/// None of these quotes the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum UrlError {
    #[error("the broker's URL is not valid ({0}): write it as https://HOST[:PORT][/PATH]")]
    Syntax(#[from] url::ParseError),
    #[error("the broker's URL must start with http:// or https://")]
    Scheme,
    #[error("the broker's URL must have no query or fragment, since /v2/... is appended to it")]
    Suffix,
}

/// A broker's base URL, to which `/v2/...` is appended.
#[derive(Clone)]
pub struct BrokerUrl(Url);

impl FromStr for BrokerUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(UrlError::Scheme);
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(UrlError::Suffix);
        }
        Ok(Self(url))
    }
}

impl BrokerUrl {
    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub fn set_port(&mut self, port: u16) {
        // It fails only for a URL with no host, which http and https do not allow.
        let _ = self.0.set_port(Some(port));
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }

    /// The URL of one call. Query parameters without a value are left out.
    pub fn join(&self, segments: &[&str], query: &[(&str, &str)]) -> Result<Url, UnusableId> {
        let mut path = format!("{}/v2", self.0.path().trim_end_matches('/'));
        for segment in segments {
            check_id(segment)?;
            path += &format!("/{}", percent_encode(segment));
        }
        let given = query.iter().filter(|(_, value)| !value.is_empty());
        let query: Vec<String> = given.map(|(name, value)| format!("{name}={}", percent_encode(value))).collect();
        let mut url = self.0.clone();
        url.set_path(&path);
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        Ok(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_tokens_stay_text() {
        let base: BrokerUrl = "https://broker.example/api//".parse().unwrap();
        let url = base.join(&["a/../b?c#é", "%2e%2e"], &[("operation", "x y+z&w=1"), ("plan_id", "")]).unwrap();
        assert_eq!(
            url.as_str(),
            "https://broker.example/api/v2/a%2F..%2Fb%3Fc%23%C3%A9/%252e%252e?operation=x%20y%2Bz%26w%3D1"
        );
        for id in ["", ".", ".."] {
            assert!(base.join(&["service_instances", id], &[]).is_err());
        }
    }

    #[test]
    fn only_plain_http_urls_are_brokers() {
        for url in ["", "broker.example", "broker:8080", "file:///x", "http://b.example/?a=1", "http://b.example/#a"] {
            assert!(url.parse::<BrokerUrl>().is_err(), "{url}");
        }
    }
}
