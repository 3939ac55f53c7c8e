//! Converts or denies a write to a kind whose fields change within one API version. Each changed field is converted to
//! the form, old or new, that the installed CRD has. A source is whatever keeps applying the object, such as a Helm
//! release.

use std::borrow::Cow;

use serde_json::Value;

use super::known::{AdmissionContext, RemovedFields};
use super::previews;
use super::review::{Hook, Operation, Request, Verdict, upcoming_warning, warning};
use crate::base::{FieldPath, Location, Object, appliers_of, items};
use crate::bridge::CrdSummary;
use crate::change::Side;
use crate::engine::{self, convert_write, record_sent_form};
use crate::findings::{Finding, Severity, Topic};
use crate::rules::{Kind, Pack};

/// Converts the object and denies the write if a finding [`causes_denial`]. Otherwise the mutating webhook answers with
/// the converted object. Only the part that the request writes counts: the status, or everything but the status.
pub fn convert(admission: &AdmissionContext<'_>, hook: Hook, kind: &Kind, request: &Request) -> Verdict {
    if request.operation == Operation::Delete {
        return Verdict::default();
    }
    let Some(crd) = admission.cache.crds.get(kind) else {
        return Verdict::default();
    };
    let input = as_it_would_be_stored(request);
    let mut conversion = convert_write(admission.pack, &input, request.stored(), &crd.target);
    conversion.findings.retain(|finding| finding.path.in_status() == request.writes_status());

    // The mutating hook denies too. Otherwise the CRD's "required parameter" rule would deny the write before the
    // validating hook runs, with a message that lacks the fix.
    let is_refused = |finding: &Finding| causes_denial(finding, hook, admission.removed_fields);
    if conversion.findings.iter().any(is_refused) {
        conversion.findings.retain(is_refused);
        return Verdict::deny_with_findings(&input, conversion.findings);
    }
    if hook == Hook::Validate {
        return Verdict::default();
    }

    let object = mutated_object(admission.pack, kind, request, conversion.object);
    let mut warnings: Vec<_> =
        conversion.findings.iter().map(|finding| conversion_warning(&input, finding)).collect();
    if !request.writes_status() {
        warnings.extend(upcoming_findings(admission.pack, &input, crd).iter().map(upcoming_warning));
        // Old values in new fields, which a conversion by hand leaves behind.
        warnings.extend(engine::stale_values(admission.pack, &object).iter().map(warning));
    }
    Verdict { object: Some(object), warnings, findings: conversion.findings, ..Verdict::default() }
}

/// The request's object, with the part that the request writes taken from `converted`, and with our annotations.
fn mutated_object(pack: &Pack, kind: &Kind, request: &Request, converted: Value) -> Value {
    let mut object = if request.writes_status() {
        with_status(Cow::Borrowed(&request.object), converted.get("status")).into_owned()
    } else {
        with_status(Cow::Owned(converted), request.object.get("status")).into_owned()
    };
    if !request.writes_status() {
        record_old_fields_sent_in_lists(pack, kind, request, &mut object);
    }
    previews::annotate_changed_forms(pack, kind, request, &mut object);
    if let Some(managed_fields) = stored_managed_fields_if_no_op(request, &object) {
        object["metadata"]["managedFields"] = managed_fields;
    }
    object
}

/// Whether a finding of the conversion denies the write. One that the stored object already had never does.
fn causes_denial(finding: &Finding, hook: Hook, removed_fields: RemovedFields) -> bool {
    if finding.preexisting {
        return false;
    }
    // A removed field in status is not rejected: the provider writes it, and the user cannot change that.
    let is_rejected_field = finding.topic == Topic::RemovedField
        && removed_fields == RemovedFields::Reject
        && !finding.path.in_status();
    // If the validating hook still finds something to convert, the mutating hook was skipped (failurePolicy: Ignore).
    let missed_mutation = hook == Hook::Validate;
    finding.is_error() || is_rejected_field || missed_mutation
}

/// For each removed or moved field inside a list, such as `bucketAccess[].cluster`, notes in our `kept` annotation
/// whether the source's manifest still has it. `sources.rs` reports such manifests, and cannot tell from the object:
/// the stored list is converted, and `managedFields` names only the owner of the whole list.
fn record_old_fields_sent_in_lists(pack: &Pack, kind: &Kind, request: &Request, converted: &mut Value) {
    for change in pack.bridged_fields(kind) {
        let path = change.old;
        let is_inside_spec_list = path.crosses_list() && !path.in_status();
        if change.removes_old_field()
            && is_inside_spec_list
            && is_list_from_manifest(request, &path.before_list())
        {
            record_sent_form(converted, &request.object, request.field_manager(), path);
        }
    }
}

/// The warning text for a finding. A finding of severity `Note` means that the webhook converted the field.
fn conversion_warning(object: &Value, finding: &Finding) -> String {
    if finding.severity != Severity::Note {
        return warning(finding);
    }
    format!("{}: converted {}. In its manifest: {}", object.key(), finding.path, finding.fix)
}

/// Whether `list` in the request comes from a source's manifest. A patch of another field by the same field manager
/// also contains the list, but that is the stored, converted list, which says nothing about the manifest.
fn is_list_from_manifest(request: &Request, list: &FieldPath) -> bool {
    let sent = &request.object;
    let stored = &request.old_object;
    let manager = request.field_manager();
    // The manager must own the list through a server-side apply or as client-side Helm.
    if !appliers_of(sent, list).any(|entry| entry.manager == manager) {
        return false;
    }
    let changes_list = list.location_before_list().get(sent) != list.location_before_list().get(stored);
    // An unchanged list may come from an apply or a patch, and the request does not say which. A patch changes the
    // manager's `Update` entries in `managedFields`.
    let is_patch = || update_entries(sent, manager) != update_entries(stored, manager);
    changes_list || !is_patch()
}

/// The `managedFields` entries of `manager` whose operation is `Update`.
fn update_entries<'a>(object: &'a Value, manager: &str) -> Vec<&'a Value> {
    let updates = object.managed_fields().filter(|entry| entry.manager == manager && !entry.is_apply);
    updates.map(|entry| entry.json).collect()
}

/// The stored `managedFields`, if the converted write changes nothing but their timestamps. An unchanged old-form
/// manifest differs from the stored object until we convert it, so the API server has already updated the timestamp.
/// Without putting it back, every such apply would be a real write, and would trigger a reconcile.
fn stored_managed_fields_if_no_op(request: &Request, converted: &Value) -> Option<Value> {
    let stored = request.stored()?;
    let stored_entries = &stored["metadata"]["managedFields"];
    let sent_entries = &converted["metadata"]["managedFields"];
    let only_times_differ = stored_entries.is_array()
        && sent_entries != stored_entries
        && sorted_without_times(sent_entries) == sorted_without_times(stored_entries);
    if !only_times_differ {
        return None;
    }
    // If anything else in the object changes, this is a real write, and it keeps its new times.
    let mut with_stored_times = converted.clone();
    with_stored_times["metadata"]["managedFields"] = stored_entries.clone();
    (with_stored_times == *stored).then(|| stored_entries.clone())
}

/// The entries of `managedFields` in a form that can be compared.
fn sorted_without_times(managed_fields: &Value) -> Vec<Value> {
    let mut entries = items(managed_fields).to_vec();
    for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
        entry.remove("time");
    }
    entries.sort_by_key(|entry| ["manager", "operation", "subresource"].map(|key| entry[key].to_string()));
    entries
}

/// The object that the API server would store. A write to the status subresource changes only the status, and any other
/// write keeps the stored status.
fn as_it_would_be_stored(request: &Request) -> Cow<'_, Value> {
    match request.stored() {
        Some(stored) if request.writes_status() => {
            with_status(Cow::Borrowed(stored), request.object.get("status"))
        }
        _ => with_status(Cow::Borrowed(&request.object), request.old_object.get("status")),
    }
}

/// Replaces the object's status. A borrowed object is copied only if its status differs.
fn with_status<'a>(mut object: Cow<'a, Value>, status: Option<&Value>) -> Cow<'a, Value> {
    if object.get("status") != status {
        Location::from_keys(&["status"]).assign(object.to_mut(), status.cloned());
    }
    object
}

/// The findings that the upgrade will bring, for the fields whose schema has not changed yet. Empty once the CRD is
/// that of the new provider.
fn upcoming_findings(pack: &Pack, object: &Value, crd: &CrdSummary) -> Vec<Finding> {
    if crd.side == Side::After {
        return Vec::new();
    }
    let mut findings = engine::convert(pack, object, &[]).findings;
    let has_old_schema = |at: &Location| crd.target.side(&at.pattern()) == Some(Side::Before);
    findings.retain(|finding| !finding.path.in_status() && has_old_schema(&finding.path));
    findings
}
