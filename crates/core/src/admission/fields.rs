//! Writes to kinds whose fields change in place.

use std::borrow::Cow;

use serde_json::Value;

use super::known::{Admission, RemovedFields};
use super::previews;
use super::review::{Hook, Operation, Request, Verdict, warning};
use crate::base::{FieldPath, Location, Object, appliers_of, items};
use crate::change::Side;
use crate::engine::{self, Target, convert_write, note_sent};
use crate::findings::{Finding, Severity, Topic};
use crate::rules::Kind;

pub const UPCOMING: &str = "after the provider upgrade, ";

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
        // What validation still finds has got past a mutation that failed open.
        !finding.preexisting && (finding.is_error() || rejected || hook == Hook::Validate)
    };
    // Mutation refuses too: otherwise the CRD's own "required parameter" rule would answer first, without the fix.
    if conversion.findings.iter().any(is_refused) {
        conversion.findings.retain(is_refused);
        return Verdict::deny_for(&input, conversion.findings);
    }
    if hook == Hook::Validate {
        return Verdict::default();
    }

    let mut object = if request.writes_status() {
        with_status_of(&conversion.object, Cow::Borrowed(&request.object)).into_owned()
    } else {
        with_status_of(&request.object, Cow::Owned(conversion.object)).into_owned()
    };
    if !request.writes_status() {
        for change in admission.pack.bridged_fields(kind) {
            let path = change.old;
            if change.vacates()
                && path.crosses_list()
                && !path.in_status()
                && applies_list(request, &path.before_list())
            {
                note_sent(&mut object, &request.object, request.field_manager(), path);
            }
        }
    }
    previews::show_change_of_form(admission.pack, kind, request, &mut object);
    if let Some(managed_fields) = stored_managed_fields(request, &object) {
        object["metadata"]["managedFields"] = managed_fields;
    }
    let mut warnings: Vec<_> =
        conversion.findings.iter().map(|finding| conversion_warning(&input, finding)).collect();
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

/// A note stands for a change that the webhook has made.
fn conversion_warning(object: &Value, finding: &Finding) -> String {
    if finding.severity != Severity::Note {
        return warning("", finding);
    }
    format!("{}: converted {}. In its manifest: {}", object.key(), finding.path, finding.fix)
}

/// Whether the request is a source's apply of `list`, and not a patch of another field by the same field manager.
fn applies_list(request: &Request, list: &FieldPath) -> bool {
    let (sent, manager) = (&request.object, request.field_manager());
    if !appliers_of(sent, list).any(|entry| entry.manager == manager) {
        return false;
    }
    let patches = |object: &Value| {
        let updates = object.managed_fields().filter(|entry| entry.manager == manager && !entry.is_apply);
        updates.map(|entry| entry.json.clone()).collect::<Vec<_>>()
    };
    list.anchor().get(sent) != list.anchor().get(&request.old_object)
        || patches(sent) == patches(&request.old_object)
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

/// The API server takes status only from a write to the subresource, and nothing else from that.
fn as_it_would_be_stored(request: &Request) -> Cow<'_, Value> {
    match request.stored() {
        Some(stored) if request.writes_status() => with_status_of(&request.object, Cow::Borrowed(stored)),
        _ => with_status_of(&request.old_object, Cow::Borrowed(&request.object)),
    }
}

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
