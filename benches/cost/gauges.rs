//! Reading time and memory: from the clock, from `/proc` and from Prometheus metrics.

use std::time::Instant;

use harness::{ControlPlane, Process, RunningChart};

/// Linux reports CPU time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() * percent / 100]
}

pub fn cpu_seconds(process: &Process) -> Option<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).ok()?;
    let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND)
}

pub fn pod_cpu_seconds(release: &RunningChart) -> f64 {
    cpu_seconds(&release.pods.lock().unwrap()[0].process).unwrap()
}

/// One scrape.
pub struct Metrics(String);

impl Metrics {
    pub fn of_api_server(cluster: &ControlPlane) -> Self {
        Self(cluster.api.send("GET", "/metrics", None).unwrap().as_str().unwrap().to_owned())
    }

    pub fn of_pod(release: &RunningChart) -> Self {
        Self(release.pods.lock().unwrap()[0].get("/metrics"))
    }

    /// Over the series of that name whose labels hold all of these texts.
    pub fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        assert!(self.0.contains(name), "there is no metric {name}");
        let series = self.0.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        let chosen = series.filter(|(written, _)| labels.iter().all(|label| written.contains(label)));
        chosen.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }
}

pub fn api_server_cpu_seconds(cluster: &ControlPlane) -> f64 {
    Metrics::of_api_server(cluster).sum("process_cpu_seconds_total", &[])
}
