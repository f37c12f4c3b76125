//! Verdicts and their latency.

use std::time::Duration;

use catalog_runtime::Metrics;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub struct ReviewMetrics {
    reviews: Family<[(&'static str, &'static str); 3], Counter>,
    duration: Histogram,
}

impl ReviewMetrics {
    pub fn register(metrics: &Metrics) -> Self {
        let duration = Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
        Self {
            reviews: metrics.register("admission_reviews", "AdmissionReviews answered", Family::default()),
            duration: metrics.register("admission_duration_seconds", "Time to reach a verdict", duration),
        }
    }

    /// The labels are static, so that no request can add a series.
    pub fn record(&self, kind: &'static str, operation: &'static str, verdict: &'static str, took: Duration) {
        self.reviews.get_or_create(&[("kind", kind), ("operation", operation), ("verdict", verdict)]).inc();
        self.duration.observe(took.as_secs_f64());
    }
}
