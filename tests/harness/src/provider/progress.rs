//! How far the provider's process has come, from its own reports.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

#[derive(Default)]
pub struct Progress {
    pub started: bool,
    /// By UID.
    last_passes: HashMap<String, Pass>,
    last_report: Option<Instant>,
}

/// One run of the reconciler.
#[derive(Deserialize)]
pub struct Pass {
    /// As it was at the start.
    object: Value,
    retries: bool,
}

impl Progress {
    pub fn record(&mut self, pass: Pass) {
        self.last_passes.insert(pass.object["metadata"]["uid"].to_string(), pass);
        self.last_report = Some(Instant::now());
    }

    /// With many objects, listing them while it works would cost the API server more than the work does.
    pub fn is_busy_with_many(&self) -> bool {
        self.last_passes.len() > 50
            && self.last_report.is_some_and(|at| at.elapsed() < Duration::from_millis(150))
    }

    /// Either nothing is due before the poll, or only the retry of a pass that changed nothing.
    pub fn is_done_with(&self, object: &Value) -> bool {
        self.last_passes.get(&object["metadata"]["uid"].to_string()).is_some_and(|pass| {
            let is_same = |field: &str| pass.object["metadata"][field] == object["metadata"][field];
            if pass.retries {
                is_same("resourceVersion")
            } else {
                ["generation", "labels", "annotations"].into_iter().all(is_same)
            }
        })
    }
}
