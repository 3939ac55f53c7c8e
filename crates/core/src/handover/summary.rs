//! Makes a small copy of an old-kind or new-kind object, so that thousands fit in a cache.

use serde_json::{Value, json};

use super::complaint::CANNOT_DECODE;
use super::{Complaint, Handover, Link, is_declared, not_forwarded};
use crate::base::names::{HANDOVER, HELM_MANIFEST, PREDECESSOR, TOOL};
use crate::base::{LAST_APPLIED, Versioned, annotate, text};

/// A longer annotation is emptied, unless it is ours.
const MAX_ANNOTATION_BYTES: usize = 1024;

/// The object without its settings, its status and the annotations that repeat them. It keeps its identity, its
/// owners, whether a delivery tool keeps applying it, and whether the provider fails to decode it.
pub fn summary(object: &Value) -> Value {
    let keys = ["name", "uid", "labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp"];
    let metadata = keys.into_iter().filter_map(|key| Some((key, object["metadata"].get(key)?.clone())));
    let mut summary = json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": metadata.collect::<Value>(),
        "spec": {"managementPolicies": object["spec"]["managementPolicies"]},
    });
    // Keep only two `Synced` failures: edits are not forwarded to the new object, or the provider cannot decode.
    if let Some(synced) = not_forwarded(object) {
        summary["status"] = json!({"conditions": [{"type": synced.name, "reason": synced.reason}]});
    } else if Complaint::of(object) == Some(Complaint::CannotDecode) {
        summary["status"] =
            json!({"conditions": [{"type": "Synced", "status": "False", "message": CANNOT_DECODE}]});
    }
    let annotations = summary.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for (_, value) in annotations.into_iter().flatten().filter(|(key, _)| !key.starts_with(TOOL)) {
        if text(value).len() > MAX_ANNOTATION_BYTES {
            *value = "".into();
        }
    }
    // An empty last-applied annotation keeps `is_declared` true for the summary, which has no `managedFields`.
    annotate(&mut summary, LAST_APPLIED, is_declared(object).then_some(""));
    if let Ok(Some(link)) = Link::on(object) {
        let link = Link { forwarded: Value::Null, asked: 0, manifests: Vec::new(), copied: 0, ..link };
        annotate(&mut summary, PREDECESSOR, Some(&link.encode()));
    }
    annotate(&mut summary, HELM_MANIFEST, None);
    if let Ok(Some(mark)) = Handover::on(object) {
        annotate(&mut summary, HANDOVER, Some(&Handover { copied: None, ..mark }.encode()));
    }
    summary
}
