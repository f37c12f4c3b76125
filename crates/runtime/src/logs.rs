//! Log lines on standard error, each with the fields of the spans around it.

use tracing::{Level, Metadata};
use tracing_subscriber::{filter::filter_fn, fmt, prelude::*};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

pub(crate) fn init(format: LogFormat, level: Level) {
    let lines = fmt::layer().with_writer(std::io::stderr).with_ansi(false).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter_fn(move |site| is_shown(site, level))).init();
}

fn is_shown(site: &Metadata, level: Level) -> bool {
    if site.target().starts_with("catalog") {
        // Spans stay at every level, so that a warning still names its object.
        site.is_span() || *site.level() <= level
    } else {
        // kube logs the whole of a body that it cannot parse, and that may be a Secret.
        !site.target().starts_with("kube") && *site.level() <= level.min(Level::WARN)
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Write, sync::Arc};

    use k8s_openapi::api::core::v1::Secret;
    use parking_lot::Mutex;

    use super::*;

    #[derive(Clone, Default)]
    struct Captured(Arc<Mutex<Vec<u8>>>);

    impl Write for Captured {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    #[tokio::test]
    async fn an_unparsable_secret_is_not_logged_even_at_trace() {
        let captured = Captured::default();
        let writer = captured.clone();
        let _guard = tracing_subscriber::registry()
            .with(fmt::layer().with_writer(move || writer.clone()))
            .with(filter_fn(|site| is_shown(site, Level::TRACE)))
            .set_default();
        let server = tower::service_fn(|_| async {
            http::Response::builder().body(kube::client::Body::from(br#"{"data":{"password":"aHVudGVyMg=="#.to_vec()))
        });

        let secrets = kube::Api::<Secret>::default_namespaced(kube::Client::new(server, "default"));
        let error = secrets.get("database").await.unwrap_err();
        tracing::trace!(%error, "cannot read the Secret");

        let log = String::from_utf8(captured.0.lock().clone()).unwrap();
        assert!(log.contains("cannot read the Secret") && !log.contains("aHVudGVyMg"), "{log}");
    }
}
