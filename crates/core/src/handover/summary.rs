//! Makes a small copy of an old-kind or new-kind object, so that thousands fit in a cache.

use serde_json::{Map, Value, json};

use super::complaint::CANNOT_DECODE;
use super::{Handover, Link, ProviderError, is_declared, not_forwarded_condition};
use crate::base::names::{HANDOVER, HELM_MANIFEST, PREDECESSOR, TOOL};
use crate::base::{LAST_APPLIED, Versioned, annotate, text};

/// A longer annotation is emptied, unless it is ours.
const MAX_ANNOTATION_BYTES: usize = 1024;

const KEPT_METADATA: [&str; 7] =
    ["name", "uid", "labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp"];

/// The object without its settings, its status and the annotations that repeat them. It keeps its identity, its
/// owners, whether a delivery tool keeps applying it, and whether the provider fails to decode it.
pub fn summary(object: &Value) -> Value {
    let mut metadata = Map::new();
    for key in KEPT_METADATA {
        if let Some(value) = object["metadata"].get(key) {
            metadata.insert(key.to_owned(), value.clone());
        }
    }
    let mut summary = json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": Value::Object(metadata),
        "spec": {"managementPolicies": object["spec"]["managementPolicies"]},
    });
    // Keep only two `Synced` failures: edits are not forwarded to the new object, or the provider cannot decode.
    if let Some(synced) = not_forwarded_condition(object) {
        summary["status"] = json!({"conditions": [{"type": synced.name, "reason": synced.reason}]});
    } else if ProviderError::of(object) == Some(ProviderError::CannotDecode) {
        summary["status"] =
            json!({"conditions": [{"type": "Synced", "status": "False", "message": CANNOT_DECODE}]});
    }
    empty_long_annotations(&mut summary);
    // An empty last-applied annotation keeps `is_declared` true for the summary, which has no `managedFields`.
    annotate(&mut summary, LAST_APPLIED, is_declared(object).then_some(""));
    // Keep our own annotations (`Link` on a new-kind object, `Handover` on an old one) without their copies of the
    // spec.
    if let Ok(Some(link)) = Link::on(object) {
        let short_link = Link {
            forwarded: Value::Null,
            observation_requests: 0,
            manifests: Vec::new(),
            last_copy_number: 0,
            ..link
        };
        annotate(&mut summary, PREDECESSOR, Some(&short_link.encode()));
    }
    annotate(&mut summary, HELM_MANIFEST, None);
    if let Ok(Some(mark)) = Handover::on(object) {
        let short_mark = Handover { copied: None, ..mark };
        annotate(&mut summary, HANDOVER, Some(&short_mark.encode()));
    }
    summary
}

fn empty_long_annotations(object: &mut Value) {
    let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") else { return };
    for (key, value) in annotations {
        let is_ours = key.starts_with(TOOL);
        if !is_ours && text(value).len() > MAX_ANNOTATION_BYTES {
            *value = "".into();
        }
    }
}
