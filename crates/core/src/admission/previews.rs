//! Makes Argo CD and Flux apply a manifest whose only change is a field's switch from its old form (such as a map) to
//! its new form (a list), or back.
//!
//! They apply only if a dry run differs from the live object, and the webhook converts both forms to the same value.
//! Without an apply, `managedFields` or the last-applied annotation would show the earlier form for ever, and we would
//! keep reporting the manifest as unconverted. So we add an annotation to the dry run's answer, which is never stored.

use std::collections::BTreeSet;

use serde_json::Value;

use super::review::Request;
use crate::base::names::{CHANGED_FORM, KEPT};
use crate::base::{FieldPath, ManagedFields, Object, Tool, annotate, annotation_bytes_over_limit, join};
use crate::rules::{Kind, Pack};

/// The field managers under which Argo CD and Flux make their dry runs.
pub fn dry_run_managers() -> [&'static str; 2] {
    [Tool::ArgoCd, Tool::FluxKustomize].map(|tool| tool.managers()[0])
}

/// As much of a value's shape as `managedFields` can show.
#[derive(PartialEq)]
enum Shape {
    Absent,
    /// A list, a scalar or an empty object.
    Whole,
    /// The keys of a map or an object. Their spelling tells an old map from a new object.
    Members(BTreeSet<String>),
}

impl Shape {
    /// The form of a value, or of the part of a `managedFields` entry that describes the value.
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

/// Annotates `answer` with the fields whose form in this dry run differs from the form that was last applied. Only a
/// difference that the tool's real write removes may count, or the tool would apply again and again.
pub fn annotate_changed_forms(pack: &Pack, kind: &Kind, request: &Request, answer: &mut Value) {
    let manager = request.field_manager();
    let is_preview = request.dry_run && dry_run_managers().contains(&manager) && !request.writes_status();
    if !is_preview {
        return;
    }
    let Some(stored) = request.stored() else { return };
    let Some(sent_entry) = apply_entry(&request.object, manager) else { return };
    let paths = pack.bridged_fields(kind).map(|change| change.old).filter(|path| !path.in_status());

    let real_write = RealWrite::predict(stored, manager);
    if !matches!(real_write, RealWrite::ServerSide { .. }) {
        // A client-side apply leaves our `kept` annotation (the values saved by conversion) unchanged. Undo the dry
        // run's change to it, or the tool would see a difference that never goes away.
        annotate(answer, KEPT, stored.annotation(KEPT));
    }
    let changed_paths: Vec<&FieldPath> = match real_write {
        RealWrite::ServerSide { last_apply } => paths
            .filter(|path| Shape::of(last_apply.below(path)) != Shape::of(sent_entry.below(path)))
            .collect(),
        RealWrite::ClientSide => {
            let manifest = stored.last_applied();
            paths.filter(|path| differs_from_manifest(path, &manifest, &request.object, sent_entry)).collect()
        }
        RealWrite::Unknown => Vec::new(),
    };
    let note = join(changed_paths);
    if !note.is_empty() && annotation_bytes_over_limit(answer, CHANGED_FORM.len() + note.len()).is_none() {
        annotate(answer, CHANGED_FORM, Some(&note));
    }
}

/// Whether the last-applied `manifest` has the field at `path`, and the dry run sends it in another form or not at all.
fn differs_from_manifest(
    path: &FieldPath,
    manifest: &Value,
    sent: &Value,
    sent_entry: ManagedFields<'_>,
) -> bool {
    match path.find(manifest).first() {
        None | Some((_, Value::Null)) => false,
        // `managedFields` does not show what is inside a list, so look at the object.
        Some(_) if path.crosses_list() => path.find(sent).is_empty(),
        Some((_, value)) => Shape::of(Some(value)) != Shape::of(sent_entry.below(path)),
    }
}

/// How the tool will apply the manifest after its dry run, which is always server-side.
#[derive(Clone, Copy)]
enum RealWrite<'a> {
    ServerSide {
        last_apply: ManagedFields<'a>,
    },
    ClientSide,
    /// `managedFields` has entries of both methods.
    Unknown,
}

impl<'a> RealWrite<'a> {
    fn predict(stored: &'a Value, manager: &str) -> Self {
        let Some(last_apply) = apply_entry(stored, manager) else { return Self::ClientSide };
        let has_client_side_entry =
            stored.managed_fields().any(|entry| Tool::ArgoCd.wrote(entry) && !entry.is_apply);
        if has_client_side_entry { Self::Unknown } else { Self::ServerSide { last_apply } }
    }
}

/// The `managedFields` entry of the server-side applies of `manager`.
fn apply_entry<'a>(object: &'a Value, manager: &str) -> Option<ManagedFields<'a>> {
    object.managed_fields().find(|entry| entry.manager == manager && entry.is_apply)
}
