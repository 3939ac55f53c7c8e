//! Tracks which objects the test provider has reconciled. Its process reports each reconcile (a pass) over HTTP.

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
    /// The object, as it was at the start of the pass.
    object: Value,
    retries: bool,
}

impl Progress {
    pub fn record(&mut self, pass: Pass) {
        self.last_passes.insert(pass.object["metadata"]["uid"].to_string(), pass);
        self.last_report = Some(Instant::now());
    }

    /// Whether the provider has many objects, and reported a pass just now. The caller then does not list the objects,
    /// which would cost the API server more than the provider's work does.
    pub fn is_busy_with_many(&self) -> bool {
        self.last_passes.len() > 50
            && self.last_report.is_some_and(|at| at.elapsed() < Duration::from_millis(150))
    }

    /// Whether the last pass saw `object` as it is now. After a pass that will be retried, any change counts, even to
    /// the status. Otherwise only a change that triggers a reconcile does: to the spec, the labels or the annotations.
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
