//! Paths inside a Helm chart.

use std::path::{Path, PathBuf};

pub const CHART_FILE: &str = "Chart.yaml";

/// The directory of the chart that has the file among its templates.
pub fn chart_of_template(file: &Path) -> Option<&Path> {
    let template_directories = file.ancestors().filter(|directory| directory.ends_with("templates"));
    template_directories.filter_map(Path::parent).find(|chart| chart.join(CHART_FILE).is_file())
}

/// The file for the named templates that `convert` adds to a chart, and that its rewritten templates call.
pub fn helpers_path(chart: &Path) -> PathBuf {
    chart.join("templates").join("_linode-migrate.tpl")
}
