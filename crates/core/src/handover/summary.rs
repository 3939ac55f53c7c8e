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
    if let Some(condition) = kept_condition(object) {
        summary["status"] = json!({"conditions": [condition]});
    }
    empty_long_annotations(&mut summary);
    // The summary has no `managedFields`. An empty last-applied annotation keeps `is_declared` true for it.
    annotate(&mut summary, LAST_APPLIED, is_declared(object).then_some(""));
    shorten_our_annotations(object, &mut summary);
    summary
}

/// The `Synced` condition, cut to what identifies it, if it reports one of two failures: the old object's edits do not
/// reach the new object, or the provider cannot decode the object.
fn kept_condition(object: &Value) -> Option<Value> {
    if let Some(synced) = not_forwarded_condition(object) {
        return Some(json!({"type": synced.name, "reason": synced.reason}));
    }
    let cannot_decode = ProviderError::of(object) == Some(ProviderError::CannotDecode);
    cannot_decode.then(|| json!({"type": "Synced", "status": "False", "message": CANNOT_DECODE}))
}

/// Drops the copies of the spec from our annotations: `Link` on a new-kind object, and on an old one `Handover` and
/// the saved Helm manifest. An unreadable `Link` or `Handover` stays as it is.
fn shorten_our_annotations(object: &Value, summary: &mut Value) {
    if let Ok(Some(link)) = Link::on(object) {
        let short_link = Link {
            forwarded: Value::Null,
            observation_requests: 0,
            manifests: Vec::new(),
            last_copy_number: 0,
            ..link
        };
        annotate(summary, PREDECESSOR, Some(&short_link.encode()));
    }
    annotate(summary, HELM_MANIFEST, None);
    if let Ok(Some(handover)) = Handover::on(object) {
        let short_handover = Handover { last_copy: None, ..handover };
        annotate(summary, HANDOVER, Some(&short_handover.encode()));
    }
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
