//! Dry runs by which a delivery tool decides whether to apply.
//!
//! An old and a new form are stored alike, so converting a source changes nothing, and the tool skips the apply.
//! The object's record of its source would then name the old form for ever. One annotation in the dry run's answer
//! makes the tool apply once. It is never stored.

use std::collections::BTreeSet;

use serde_json::Value;

use super::review::Request;
use crate::base::names::{CHANGED_FORM, KEPT};
use crate::base::{FieldPath, ManagedFields, Object, Tool, annotate, annotation_excess, join};
use crate::rules::{Kind, Pack};

/// The field managers of those dry runs.
pub fn previewers() -> [&'static str; 2] {
    [Tool::ArgoCd, Tool::FluxKustomize].map(|tool| tool.managers()[0])
}

#[derive(PartialEq)]
enum Form {
    Absent,
    Whole,
    /// Their names tell an old map from a new object.
    Members(BTreeSet<String>),
}

impl Form {
    /// Of a value, or of what a `managedFields` entry owns of it.
    fn of(value: Option<&Value>) -> Self {
        match value {
            None | Some(Value::Null) => Self::Absent,
            Some(Value::Object(members)) if !members.is_empty() => {
                let names = members.keys().filter(|key| *key != ".");
                Self::Members(names.map(|key| key.trim_start_matches("f:").to_owned()).collect())
            }
            Some(_) => Self::Whole,
        }
    }
}

/// Annotates `answer` only if the tool's real write will remove the difference. Otherwise it would apply for ever.
pub fn show_change_of_form(pack: &Pack, kind: &Kind, request: &Request, answer: &mut Value) {
    let manager = request.field_manager();
    let is_preview = request.dry_run && previewers().contains(&manager) && !request.writes_status();
    if !is_preview {
        return;
    }
    let Some(stored) = request.stored() else { return };
    let Some(sent_entry) = apply_entry(&request.object, manager) else { return };
    let sent = |path| Form::of(sent_entry.below(path));
    let fields = pack.bridged_fields(kind).map(|change| change.old).filter(|path| !path.in_status());
    let is_client_side = |entry: ManagedFields<'_>| Tool::ArgoCd.wrote(entry) && !entry.is_apply;

    let changed: Vec<&FieldPath> = match apply_entry(stored, manager) {
        Some(earlier) if !stored.managed_fields().any(is_client_side) => {
            fields.filter(|path| Form::of(earlier.below(path)) != sent(path)).collect()
        }
        earlier => {
            // Argo CD previews server-side even if it applies client-side, and such an apply records nothing in `kept`.
            annotate(answer, KEPT, stored.annotation(KEPT));
            let manifest = if earlier.is_none() { stored.last_applied() } else { Value::Null };
            let has_changed = |path| match FieldPath::find(path, &manifest).first() {
                None | Some((_, Value::Null)) => false,
                Some(_) if path.crosses_list() => path.find(&request.object).is_empty(),
                Some((_, value)) => Form::of(Some(value)) != sent(path),
            };
            fields.filter(|path| has_changed(path)).collect()
        }
    };
    let note = join(changed);
    if !note.is_empty() && annotation_excess(answer, CHANGED_FORM.len() + note.len()).is_none() {
        annotate(answer, CHANGED_FORM, Some(&note));
    }
}

fn apply_entry<'a>(object: &'a Value, manager: &str) -> Option<ManagedFields<'a>> {
    object.managed_fields().find(|entry| entry.manager == manager && entry.is_apply)
}
