//! Records Kubernetes Events on the objects that we convert or hand over. A handover moves a live database from an object
//! of the old kind (`old`) to one of the new kind. Events hold rule IDs and field paths, and never a field's value, which
//! can be secret.
//!
//! One Event, `Undone`, is also read back: until it expires, it tells `plan` that the last handover failed.

use jiff::Timestamp;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{Managed, Object, Write, join, one_line, text};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::{SPEC_DIFFERS, UNKNOWN_SETTING};
use linode_migrate_core::handover::Move;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{ApiError, Cluster, Collection};

impl Cluster {
    /// Records an Event for a write that a handover has made, if that write is a milestone.
    pub(super) async fn record_move_event(&self, object: &Value, made_move: &Move) {
        if made_move.is_milestone() {
            let reason = made_move.event_reason();
            let description = made_move.description();
            // The same write can recur, such as passing an edit on to the new object.
            // The `resourceVersion` gives each occurrence an Event of its own.
            let suffix = format!("{reason}-{}", text(&object["metadata"]["resourceVersion"]));
            self.create_event(object, &suffix, "Normal", reason, format!("Done: {description}.")).await;
        }
    }

    /// Records a `NeedsDecision` Event for each error finding: one per object and rule, so a second run adds none.
    pub async fn record_error_events(&self, object: &Value, findings: &[Finding]) {
        for Finding { rule, path, .. } in findings.iter().filter(|finding| finding.is_error()) {
            let message = format!("{rule} at {path}. Run `{TOOL} plan` for the remedy.");
            self.create_event(object, rule, "Warning", "NeedsDecision", message).await;
        }
    }

    /// Records that a handover failed and was undone. The object shows no trace of that, so `plan` reads this Event to
    /// predict that another attempt would fail too.
    pub async fn record_undone_event(&self, old: &Value, reasons: &[Finding]) {
        let summary = join(reasons.iter().map(|Finding { rule, path, .. }| format!("{rule} at {path}")));
        let message = format!("The last `migrate` undid its handover: {summary}.");
        self.create_event(old, &self.undone_suffix(old), "Warning", "Undone", message).await;
    }

    /// Reads the message that [`Self::record_undone_event`] left. None if there is none, if the object has changed
    /// since, or if Events may not be read.
    pub async fn last_undo_message(&self, old: &Value) -> Result<Option<String>, ApiError> {
        let events = Collection::new("v1", Some("default"), "events");
        match self.get(&events, &format!("{}.{}", old.uid(), self.undone_suffix(old))).await {
            Err(ApiError::Refused { code: 403, .. }) => Ok(None),
            event => Ok(event?.map(|event| one_line(text(&event["message"])))),
        }
    }

    /// The suffix of the `Undone` Event's name. It hashes everything that a user can change to make the handover
    /// succeed, so the Event is no longer found after such a change.
    fn undone_suffix(&self, old: &Value) -> String {
        // Whether the user has chosen to go on despite these two errors, each of which undoes a handover. The choice is an
        // annotation on `old`, or a `--decision` that was loaded into `pack`.
        let accepted = [SPEC_DIFFERS.id, UNKNOWN_SETTING.id].map(|id| self.pack.accepts(old, id));
        let inputs = json!([old["metadata"]["generation"], old.external_name(), accepted]).to_string();
        let hash = digest(&SHA256, inputs.as_bytes());
        let mut first_bytes = [0; 8];
        first_bytes.copy_from_slice(&hash.as_ref()[..8]);
        format!("undone-{:x}", u64::from_be_bytes(first_bytes))
    }

    /// Creates the Event `UID.suffix` unless it exists. A failure is at most logged: it must not stop the work.
    async fn create_event(
        &self,
        object: &Value,
        suffix: &str,
        event_type: &str,
        reason: &str,
        message: String,
    ) {
        let now = format!("{:.0}", Timestamp::now());
        let event_name = format!("{}.{}", object.uid(), suffix.to_lowercase());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            // Events about cluster-scoped objects live in the default namespace.
            "metadata": {"name": event_name, "namespace": "default"},
            "involvedObject": {
                "apiVersion": object["apiVersion"],
                "kind": object.kind(),
                "name": object.name(),
                "uid": object.uid(),
            },
            "type": event_type,
            "reason": reason,
            "message": message,
            "source": {"component": TOOL},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let outcome = self.create_if_missing(event).await;
        // Log only what an operator can act on. A conflict, for example, means that the Event exists by now.
        if let Err(error @ (ApiError::Refused { .. } | ApiError::Unavailable(_))) = outcome {
            tracing::warn!(%error, "cannot record an Event");
        }
    }

    async fn create_if_missing(&self, object: Value) -> Result<(), ApiError> {
        if self.get_live(&object).await?.is_none() {
            self.write(&Write::Create(object)).await?;
        }
        Ok(())
    }
}
