//! Which redirects are followed.

use std::sync::Arc;

use url::Url;

use crate::{limits, outcome::Redirect};

/// Whether a broker may be called at a URL.
pub type AllowList = Arc<dyn Fn(&Url) -> bool + Send + Sync>;

/// Where to send the same request again. It went to `first`, and after `followed` redirects to `current`.
pub fn follow(
    status: u16,
    location: Option<&str>,
    first: &Url,
    current: &Url,
    followed: usize,
    allow_list: Option<&AllowList>,
) -> Result<Url, Redirect> {
    let Some(mut target) = location.and_then(|location| current.join(location).ok()) else {
        return Err(Redirect { why: "it has no valid Location", location: None });
    };
    let why = if !matches!(status, 307 | 308) {
        "only 307 and 308 keep the method"
    } else if target.scheme() != first.scheme() || target.origin() != first.origin() {
        "it leads to another scheme, host or port"
    } else if allow_list.is_some_and(|allows| !allows(&base(&target, first))) {
        "it leads outside namespacedBrokerURLAllowList"
    } else if followed >= limits::REDIRECTS {
        "there were too many in a row"
    } else {
        // The userinfo of the broker's URL is forwarded like other credentials, and a Location cannot replace it.
        let _ = (target.set_username(first.username()), target.set_password(first.password()));
        return Ok(target);
    };
    Err(Redirect { why, location: Some(without_credentials(target)) })
}

/// `target` without the call's `/v2/...` path. The allow list rejects percent-escapes, which encoded ids may contain.
fn base(target: &Url, first: &Url) -> Url {
    let own = first.path().find("/v2/").map(|start| &first.path()[start..]);
    let mut base = target.clone();
    base.set_path(own.and_then(|own| target.path().strip_suffix(own)).unwrap_or(target.path()));
    base
}

/// A login page's URL may have a ticket in its query, its fragment or a path parameter.
fn without_credentials(mut url: Url) -> String {
    let _ = (url.set_username(""), url.set_password(None));
    url.as_str().split(['?', '#', ';']).next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_307_or_308_within_the_origin_and_the_allow_list_is_followed() {
        let first: Url = "https://ann:pw@b.example/osb/v2/service_instances/a%20b?x=1".parse().unwrap();
        let allow_list: AllowList = Arc::new(|url| url.path().starts_with("/osb") && !url.path().contains('%'));
        let outcome = |status, location, followed| {
            let next = follow(status, Some(location), &first, &first, followed, Some(&allow_list));
            next.map_or_else(|refused| format!("{} {}", refused.why, refused.location.unwrap_or_default()), Into::into)
        };
        for (status, location, followed, expected) in [
            (307, "/osb/2/v2/service_instances/a%20b?x=1", 0, "ann:pw@b.example/osb/2/v2/service_instances/a%20b?x=1"),
            (308, "https://eve:x@B.example:443/osb", 4, "https://ann:pw@b.example/osb"),
            (308, "/osb", 5, "too many in a row https://b.example/osb"),
            (302, "/osb;jsessionid=1?ticket=2", 0, "keep the method https://b.example/osb"),
            (307, "http://b.example/osb", 0, "host or port http://b.example/osb"),
            (307, "//b.example:8443/osb", 0, "host or port https://b.example:8443/osb"),
            (307, "/osb/../admin", 0, "AllowList https://b.example/admin"),
            (307, "/osb/..%2Fadmin", 0, "AllowList https://b.example/osb/..%2Fadmin"),
            (307, "https://[", 0, "no valid Location "),
        ] {
            let found = outcome(status, location, followed);
            assert!(found.ends_with(expected), "{location} gave {found}");
        }
    }
}
