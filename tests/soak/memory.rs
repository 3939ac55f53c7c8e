//! The replicas' memory, in MiB.

use std::time::Duration;

use harness::{RunningChart, Scene};

/// How far the last sample may lie above the first.
const MOST_GROWTH: f64 = 1.15;
/// A replica gives unused pages back every 5 s.
const SAMPLING: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct Memory {
    peak: f64,
    samples: Vec<f64>,
}

impl Memory {
    pub fn note_peaks(&mut self, release: &RunningChart) {
        let pods = release.pods.lock().unwrap();
        self.peak = pods.iter().filter_map(|pod| pod.process.memory_mib("VmHWM")).fold(self.peak, f64::max);
    }

    /// The least that the first replica takes for a while, as the leader.
    pub fn sample(&mut self, scene: &Scene) {
        let release = &scene.release;
        self.note_peaks(release);
        release.stop_pod(1);
        release.leader_index();
        release.start_pod();
        let resident = |_| {
            std::thread::sleep(SAMPLING / 24);
            release.pods.lock().unwrap()[0].process.memory_mib("VmRSS").unwrap()
        };
        self.samples.push((0..24).map(resident).fold(f64::MAX, f64::min));
    }

    pub fn assert_flat_and_within_limit(&mut self, scene: &Scene) {
        self.note_peaks(&scene.release);
        let pod = scene.cluster.api.get("Deployment", "linode-migrate")["spec"]["template"]["spec"].take();
        let limit = pod["containers"][0]["resources"]["limits"]["memory"].as_str().unwrap();
        println!(
            "Memory: {:.1?} MiB after each steady round, {:.1} MiB at the peak, limit {limit}",
            self.samples, self.peak
        );
        assert!(self.peak < limit.strip_suffix("Mi").unwrap().parse().unwrap());
        assert!(self.samples[self.samples.len() - 1] <= self.samples[0] * MOST_GROWTH);
    }
}
