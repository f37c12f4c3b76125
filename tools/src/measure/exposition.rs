//! Reads a page of Prometheus metrics.

/// One line of the page.
pub struct Series<'a> {
    pub name: &'a str,
    labels: &'a str,
    pub value: f64,
}

impl<'a> Series<'a> {
    /// Returns a label's value. Values that contain a comma or a quote are not supported.
    pub fn label(&self, name: &str) -> Option<&'a str> {
        self.labels.split(',').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"')))
    }

    pub fn label_names(&self) -> impl Iterator<Item = &'a str> {
        self.labels.split(',').filter_map(|pair| Some(pair.split_once('=')?.0))
    }
}

pub fn series(page: &str) -> impl Iterator<Item = Series<'_>> {
    page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (head, value) = line.rsplit_once(' ')?;
        let (name, labels) = head.trim_end_matches('}').split_once('{').unwrap_or((head, ""));
        Some(Series { name, labels, value: value.parse().ok()? })
    })
}
