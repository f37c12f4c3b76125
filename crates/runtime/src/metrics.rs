//! The registry behind `/metrics`.

use std::{fmt, sync::Arc};

use parking_lot::RwLock;
use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder, text},
    metrics::{MetricType, TypedMetric, counter::Counter},
    registry::{Metric, Registry},
};

/// Every name gets the prefix `servicecatalog_`, and a [`Counter`]'s also the suffix `_total`.
#[derive(Clone)]
pub struct Metrics(Arc<RwLock<Registry>>);

/// One series of a computed gauge: its labels and its value.
pub type Sample = (Vec<(&'static str, String)>, f64);

impl Default for Metrics {
    fn default() -> Self {
        Self(Arc::new(RwLock::new(Registry::with_prefix("servicecatalog"))))
    }
}

impl Metrics {
    /// Exports `metric` and hands it back for recording. `help` takes no final full stop.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.write().register(name, help, metric.clone());
        metric
    }

    /// Exports a gauge whose series are worked out at each scrape, so that none outlives its subject.
    pub fn computed(&self, name: &str, help: &str, samples: impl Fn() -> Vec<Sample> + Send + Sync + 'static) {
        self.0.write().register(name, help, Computed(Box::new(samples)));
    }

    /// Everything registered, in the OpenMetrics text format.
    pub fn render(&self) -> Result<String, fmt::Error> {
        let mut rendered = String::new();
        text::encode(&mut rendered, &self.0.read())?;
        Ok(rendered)
    }
}

struct Computed(Box<dyn Fn() -> Vec<Sample> + Send + Sync>);

impl fmt::Debug for Computed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Computed")
    }
}

impl EncodeMetric for Computed {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        self.0().iter().try_for_each(|(labels, value)| match labels.as_slice() {
            [] => encoder.encode_gauge(value),
            _ => encoder.encode_family(labels)?.encode_gauge(value),
        })
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

/// A counter exported without `_total`, for a name that existing dashboards rely on.
///
/// OpenMetrics requires the suffix of a counter, so this one's type is `unknown`. `rate()` works all the same.
#[derive(Clone, Debug, Default)]
pub struct UnsuffixedCounter(Counter);

impl UnsuffixedCounter {
    pub fn inc(&self) {
        self.0.inc();
    }
}

impl TypedMetric for UnsuffixedCounter {}

impl EncodeMetric for UnsuffixedCounter {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_gauge(&self.0.get())
    }

    fn metric_type(&self) -> MetricType {
        Self::TYPE
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::metrics::family::Family;

    use super::*;

    #[test]
    fn series_have_exactly_the_names_asked_for() {
        let metrics = Metrics::default();
        let calls = Family::<[(&str, &str); 1], UnsuffixedCounter>::default();
        metrics.register("osb_request_count", "Calls", calls).get_or_create(&[("broker", "a")]).inc();
        metrics.computed("objects", "Objects", || vec![(vec![("state", "ready".into())], 2.0)]);
        metrics.computed("leader", "Leader", || vec![(vec![], 1.0)]);

        let rendered = metrics.render().unwrap();
        let series: Vec<_> = rendered.lines().filter(|line| !line.starts_with('#')).collect();
        let expected = [
            r#"servicecatalog_osb_request_count{broker="a"} 1"#,
            r#"servicecatalog_objects{state="ready"} 2.0"#,
            "servicecatalog_leader 1.0",
        ];
        assert_eq!(series, expected);
    }
}
