//! Kubernetes Events on the objects that we work on. They name rules and paths, never values.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ApiError, Cluster};
use crate::base::names::TOOL;
use crate::base::{Object, Write};
use crate::engine::Finding;
use crate::handover::Move;

impl Cluster {
    pub(super) async fn record_action(&self, object: &Value, action: &Move) {
        if matches!(
            action,
            Move::Claim
                | Move::Relink
                | Move::Complete
                | Move::Forward
                | Move::Reclaim
                | Move::Release
                | Move::Unclaim
        ) {
            let (reason, what) = action.describe();
            let suffix = format!("{reason}-{}", crate::base::text(&object["metadata"]["resourceVersion"]));
            self.record(object, &suffix, "Normal", reason, format!("Done: {what}.")).await;
        }
    }

    /// Once for each object and rule, so that a second run writes nothing.
    pub async fn record_decisions(&self, object: &Value, findings: &[Finding]) {
        for Finding { rule, path, .. } in findings.iter().filter(|finding| finding.is_error()) {
            let message = format!("{rule} at {path}. Run `{TOOL} plan` for the remedy.");
            self.record(object, rule, "Warning", "NeedsDecision", message).await;
        }
    }

    async fn record(&self, object: &Value, suffix: &str, event_type: &str, reason: &str, message: String) {
        let now = format!("{:.0}", Timestamp::now());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            // Events about cluster-scoped objects live in the default namespace.
            "metadata": {"name": format!("{}.{}", object.uid(), suffix.to_lowercase()), "namespace": "default"},
            "involvedObject": {"apiVersion": object["apiVersion"], "kind": object.kind(), "name": object.name(), "uid": object.uid()},
            "type": event_type,
            "reason": reason,
            "message": message,
            "source": {"component": TOOL},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let recorded = match self.refresh(&event).await {
            Ok(None) => self.write(&Write::Create(event)).await.map(drop),
            seen => seen.map(drop),
        };
        if let Err(error @ (ApiError::Refused { .. } | ApiError::Unavailable(_))) = recorded {
            tracing::warn!(%error, "cannot record an Event");
        }
    }
}
