//! A composite whose apply was refused. Crossplane retries that apply under any name.

use serde_json::{Value, json};

use super::model::{Model, composed};
use crate::admission::{AdmissionContext, ClusterCache, FreshReads, Hook, RemovedFields, Subject, decide};
use crate::base::Object;
use crate::engine::tests::{PACK, object};
use crate::handover::summary;

/// Whether admission would let the composite create another object that has no ID.
pub fn can_create_another(model: &Model, knows_logical_names: bool) -> bool {
    let mut known = ClusterCache::default();
    for stored in model.objects() {
        let objects = known.objects.entry(PACK.kind_of(stored).unwrap().clone()).or_default();
        objects.insert(stored.name().to_owned(), summary(stored));
    }
    let admission = AdmissionContext {
        pack: &PACK,
        cache: &known,
        removed_fields: RemovedFields::Reject,
        deletion_protection: true,
    };
    let is_admitted = |kind: &str, name: &str| {
        let mut attempt = object(kind, "spec: {forProvider: {type: small}}");
        attempt["metadata"]["name"] = name.into();
        let attempt: Value = if knows_logical_names { composed(attempt) } else { attempt };
        let request_text = json!({"uid": "1", "operation": "CREATE", "object": attempt}).to_string();
        let request = serde_json::from_str(&request_text).unwrap();
        decide(&admission, &FreshReads::default(), Hook::Validate, Subject::of(&PACK, &request), &request)
            .refusal
            .is_none()
    };
    is_admitted("MySQLv2", "random")
        || is_admitted("MySQL", "random")
        || (model.successor.is_none() && is_admitted("MySQLv2", "x"))
}
