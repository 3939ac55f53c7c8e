//! What is worth remembering of an old object or a successor, when there are thousands.

use serde_json::{Value, json};

use super::{Handover, Link, is_declared, not_forwarded};
use crate::base::names::{HANDOVER, HELM_MANIFEST, PREDECESSOR, TOOL};
use crate::base::{LAST_APPLIED, Versioned, annotate, text};

/// Longer ones are documents, not marks.
const LONGEST_ANNOTATION: usize = 1024;

/// The object without its settings, its status and what repeats them. Who it is and who steers it still show.
pub fn summary(object: &Value) -> Value {
    let keys = ["name", "uid", "labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp"];
    let metadata = keys.into_iter().filter_map(|key| Some((key, object["metadata"].get(key)?.clone())));
    let mut summary = json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": metadata.collect::<Value>(),
        "spec": {"managementPolicies": object["spec"]["managementPolicies"]},
    });
    if let Some(synced) = not_forwarded(object) {
        summary["status"] = json!({"conditions": [{"type": synced.name, "reason": synced.reason}]});
    }
    let annotations = summary.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for (_, value) in annotations.into_iter().flatten().filter(|(key, _)| !key.starts_with(TOOL)) {
        if text(value).len() > LONGEST_ANNOTATION {
            *value = "".into();
        }
    }
    annotate(&mut summary, LAST_APPLIED, is_declared(object).then_some(""));
    if let Ok(Some(link)) = Link::on(object) {
        annotate(
            &mut summary,
            PREDECESSOR,
            Some(
                &Link { forwarded: Value::Null, asked: 0, manifests: Vec::new(), copied: 0, ..link }.encode(),
            ),
        );
    }
    annotate(&mut summary, HELM_MANIFEST, None);
    if let Ok(Some(mark)) = Handover::on(object) {
        annotate(&mut summary, HANDOVER, Some(&Handover { copied: None, ..mark }.encode()));
    }
    summary
}
