//! Tells our pause of an old-kind object from the user's. We keep that object, the *alias*, paused once the move to the
//! new kind begins. Whether the user wants a pause too is in `mark`, our annotation on the alias.

use serde_json::Value;

use super::Handover;
use super::declaration::force_next_apply;
use crate::base::{
    FieldPath, Location, Managed, ManagedFields, Object, PAUSED, Versioned, Write, annotate,
    annotation_location,
};

/// The object without its pause annotation, if we added that for the move to the new kind and the user did not.
pub fn without_handover_pause(object: &Value) -> Value {
    let mut copy = object.clone();
    if let Ok(Some(mark)) = Handover::on(object)
        && !mark.user_paused
    {
        annotate(&mut copy, PAUSED, None);
    }
    copy
}

/// The write that removes every field manager's ownership of the alias's pause annotation. None if the user wants the
/// pause, or if there is nothing to change.
///
/// We keep an alias paused even when the user wants the resource to run. So an apply that adds the user's own pause
/// would not change the value, and we would miss it. If nobody owns the annotation, that apply does change
/// `managedFields`.
pub fn clear_pause_ownership(alias: &Value, mark: &Handover) -> Option<Write> {
    if mark.user_paused {
        return None;
    }
    let pause_path = annotation_location(PAUSED).pattern();
    let mut patch = Value::Null;
    // A client-side apply of an unchanged manifest sends nothing. If that manifest has the user's pause, force a
    // request.
    if without_handover_pause(&alias.last_applied()).is_paused() {
        force_next_apply(alias, &mut patch);
    }
    let pause_has_owner = alias.managers_of(&pause_path).next().is_some();
    if pause_has_owner {
        patch["metadata"]["managedFields"] =
            alias.managed_fields().map(|entry| without_annotation(entry, &pause_path)).collect();
    }
    if patch.is_null() { None } else { Some(Write::patch(alias, patch)) }
}

/// The `managedFields` entry as JSON, without its ownership of the annotation.
fn without_annotation(entry: ManagedFields<'_>, annotation: &FieldPath) -> Value {
    let mut json = entry.json.clone();
    let key = format!("f:{}", annotation.leaf());
    Location::from_keys(&["fieldsV1", "f:metadata", "f:annotations", &key]).remove(&mut json);
    json
}
