//! Converts or denies a write to a kind whose fields change within one API version. Each changed field is converted to
//! the form, old or new, that the installed CRD has. A source is whatever keeps applying the object, such as a Helm
//! release. A finding is one problem in the object, with its fix.

use std::borrow::Cow;

use serde_json::Value;

use super::known::{Admission, RemovedFields};
use super::previews;
use super::review::{Hook, Operation, Request, Verdict, warning};
use crate::base::{FieldPath, Location, Object, appliers_of, items};
use crate::change::Side;
use crate::engine::{self, Target, convert_write, note_sent};
use crate::findings::{Finding, Severity, Topic};
use crate::rules::{Kind, Pack};

/// The prefix of a warning about a change that has not taken effect yet.
pub const UPCOMING: &str = "after the provider upgrade, ";

/// Both hooks deny a write that adds an error, or a removed field under `RemovedFields::Reject`. Otherwise the mutating
/// hook returns the converted object with warnings, and the validating hook checks that nothing is left to convert.
pub fn convert(admission: &Admission<'_>, hook: Hook, kind: &Kind, request: &Request) -> Verdict {
    if request.operation == Operation::Delete {
        return Verdict::default();
    }
    let Some(crd) = admission.known.crds.get(kind) else {
        return Verdict::default();
    };
    let input = as_it_would_be_stored(request);
    let mut conversion = convert_write(admission.pack, &input, request.stored(), &crd.target);
    conversion.findings.retain(|finding| finding.path.in_status() == request.writes_status());

    let is_refused = |finding: &Finding| {
        // A removed field in status is not rejected: the provider writes it, and the user cannot change that.
        let rejected = finding.topic == Topic::RemovedField
            && admission.removed_fields == RemovedFields::Reject
            && !finding.path.in_status();
        // If the validating hook still finds something new, the mutating hook was skipped (failurePolicy: Ignore). Deny
        // the write. A finding that the stored object already had never causes a denial.
        !finding.preexisting && (finding.is_error() || rejected || hook == Hook::Validate)
    };
    // The mutating hook denies too. Otherwise the CRD's "required parameter" rule would deny the write before the
    // validating hook runs, with a message that lacks the fix.
    if conversion.findings.iter().any(is_refused) {
        conversion.findings.retain(is_refused);
        return Verdict::deny_for(&input, conversion.findings);
    }
    if hook == Hook::Validate {
        return Verdict::default();
    }

    // Patch only the part that this request writes: the status, or everything but the status.
    let mut object = if request.writes_status() {
        with_status_of(&conversion.object, Cow::Borrowed(&request.object)).into_owned()
    } else {
        with_status_of(&request.object, Cow::Owned(conversion.object)).into_owned()
    };
    if !request.writes_status() {
        record_old_fields_sent_in_lists(admission.pack, kind, request, &mut object);
    }
    previews::show_change_of_form(admission.pack, kind, request, &mut object);
    if let Some(managed_fields) = stored_managed_fields(request, &object) {
        object["metadata"]["managedFields"] = managed_fields;
    }
    let mut warnings: Vec<_> =
        conversion.findings.iter().map(|finding| conversion_warning(&input, finding)).collect();
    // `Side::Before`: the CRD is still that of the old provider.
    if crd.side == Side::Before && !request.writes_status() {
        warnings.extend(
            upcoming(admission, &input, &crd.target).iter().map(|finding| warning(UPCOMING, finding)),
        );
    }
    if !request.writes_status() {
        warnings
            .extend(engine::stale_values(admission.pack, &object).iter().map(|finding| warning("", finding)));
    }
    Verdict { object: Some(object), warnings, findings: conversion.findings, ..Verdict::default() }
}

/// For each removed or moved field inside a list, records whether the source's apply still had the old field.
///
/// `sources::findings` later reports the sources that still send an old field. It cannot see that from the object: the
/// stored list is converted, and `managedFields` names only the owner of the whole list. So `note_sent` writes the
/// answer into our `kept` annotation, unless the old values saved in that annotation already imply it.
fn record_old_fields_sent_in_lists(pack: &Pack, kind: &Kind, request: &Request, converted: &mut Value) {
    for change in pack.bridged_fields(kind) {
        let path = change.old;
        let is_removed_or_moved = change.removes_old_field();
        let is_inside_spec_list = path.crosses_list() && !path.in_status();
        if is_removed_or_moved && is_inside_spec_list && applies_list(request, &path.before_list()) {
            note_sent(converted, &request.object, request.field_manager(), path);
        }
    }
}

/// The warning text for a finding. A finding of severity `Note` means that the webhook converted the field.
fn conversion_warning(object: &Value, finding: &Finding) -> String {
    if finding.severity != Severity::Note {
        return warning("", finding);
    }
    format!("{}: converted {}. In its manifest: {}", object.key(), finding.path, finding.fix)
}

/// Whether `list` in the request comes from a source's manifest. A patch of another field by the same field manager
/// also contains the list, but that is the stored, converted list, which says nothing about the manifest.
fn applies_list(request: &Request, list: &FieldPath) -> bool {
    let (sent, stored) = (&request.object, &request.old_object);
    let manager = request.field_manager();
    // The manager must own the list through a server-side apply or as client-side Helm.
    if !appliers_of(sent, list).any(|entry| entry.manager == manager) {
        return false;
    }
    let update_entries = |object: &Value| {
        let updates = object.managed_fields().filter(|entry| entry.manager == manager && !entry.is_apply);
        updates.map(|entry| entry.json.clone()).collect::<Vec<_>>()
    };
    let changes_list = list.anchor().get(sent) != list.anchor().get(stored);
    // The request does not say whether it is an apply. A patch shows as a change in the manager's `Update` entries.
    changes_list || update_entries(sent) == update_entries(stored)
}

/// The stored `managedFields`, if nothing but their times would change. The API server updates the time of a
/// client-side apply before we convert it. Without this, every apply of an unchanged old manifest would be a write, and
/// would trigger a reconcile.
fn stored_managed_fields(request: &Request, converted: &Value) -> Option<Value> {
    let [sent, stored] = [converted, request.stored()?].map(|object| &object["metadata"]["managedFields"]);
    let without_times = |entries: &Value| {
        let mut entries = items(entries).to_vec();
        entries.iter_mut().filter_map(Value::as_object_mut).for_each(|entry| drop(entry.remove("time")));
        entries
            .sort_by_key(|entry| ["manager", "operation", "subresource"].map(|key| entry[key].to_string()));
        entries
    };
    let only_times_differ =
        stored.is_array() && sent != stored && without_times(sent) == without_times(stored);
    if !only_times_differ {
        return None;
    }
    let mut with_stored_times = converted.clone();
    with_stored_times["metadata"]["managedFields"] = stored.clone();
    (with_stored_times == request.old_object).then(|| stored.clone())
}

/// The object that the API server would store. A write to the status subresource changes only the status, and any other
/// write keeps the stored status.
fn as_it_would_be_stored(request: &Request) -> Cow<'_, Value> {
    match request.stored() {
        Some(stored) if request.writes_status() => with_status_of(&request.object, Cow::Borrowed(stored)),
        _ => with_status_of(&request.old_object, Cow::Borrowed(&request.object)),
    }
}

/// `object`, with its status replaced by the status of `status_from`.
fn with_status_of<'a>(status_from: &Value, mut object: Cow<'a, Value>) -> Cow<'a, Value> {
    let status = status_from.get("status");
    if object.get("status") != status {
        Location::from_keys(&["status"]).assign(object.to_mut(), status.cloned());
    }
    object
}

/// The findings that the upgrade will bring, for the fields whose schema has not changed yet.
fn upcoming(admission: &Admission<'_>, object: &Value, target: &Target) -> Vec<Finding> {
    let mut findings = engine::convert(admission.pack, object, &[]).findings;
    findings.retain(|finding| {
        !finding.path.in_status() && target.side(&finding.path.pattern()) == Some(Side::Before)
    });
    findings
}
