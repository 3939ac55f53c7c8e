//! Writes to kinds whose fields change in place.

use serde_json::Value;

use super::review::{Operation, warning};
use super::{Admission, Hook, RemovedFields, Request, Verdict};
use crate::engine::{Finding, Side, Target, convert, convert_write};
use crate::path::Location;
use crate::rules::Kind;

pub const UPCOMING: &str = "after the provider upgrade, ";

pub fn decide(admission: &Admission<'_>, hook: Hook, kind: &Kind, request: &Request) -> Verdict {
    let Some(crd) = admission.known.crds.get(kind).filter(|_| request.operation != Operation::Delete) else {
        return Verdict::default();
    };
    let input = as_it_would_be_stored(request);
    let mut conversion =
        convert_write(admission.pack, &input, request.stored().map(slim).as_ref(), &crd.target);
    conversion.findings.retain(|finding| finding.path.in_status() == request.writes_status());

    let is_refused = |finding: &Finding| {
        // Status is written by the provider, which nobody can ask to leave a field out.
        let rejected =
            finding.removed && admission.removed_fields == RemovedFields::Reject && !finding.path.in_status();
        // What validation still finds has got past a mutation that failed open.
        !finding.rides_along && (finding.is_error() || rejected || hook == Hook::Validate)
    };
    // Mutation refuses too: otherwise the CRD's own "required parameter" rule would answer first, without the fix.
    if conversion.findings.iter().any(is_refused) {
        conversion.findings.retain(is_refused);
        return Verdict::deny_for(&input, conversion.findings);
    }
    if hook == Hook::Validate {
        return Verdict::default();
    }

    let mut object = request.object.clone();
    for part in written_parts(request) {
        part.assign(&mut object, part.get(&conversion.object).cloned());
    }
    if let Some(stored) = request.stored().filter(|stored| differs_only_in_times(&object, stored)) {
        object["metadata"]["managedFields"] = stored["metadata"]["managedFields"].clone();
    }
    let mut warnings: Vec<_> = conversion.findings.iter().map(|finding| warning("", finding)).collect();
    if crd.side == Side::Before && !request.writes_status() {
        warnings.extend(
            upcoming(admission, &input, &crd.target).iter().map(|finding| warning(UPCOMING, finding)),
        );
    }
    Verdict { refusal: None, object: Some(object), warnings, findings: conversion.findings }
}

/// The API server stamps a client-side apply before we convert it. Left so, applying an old manifest again
/// would be a write each time, and would wake the provider.
fn differs_only_in_times(object: &Value, stored: &Value) -> bool {
    let timeless = |object: &Value| {
        let mut metadata = object["metadata"].clone();
        if let Some(entries) = metadata.get_mut("managedFields").and_then(Value::as_array_mut) {
            entries.iter_mut().filter_map(Value::as_object_mut).for_each(|entry| drop(entry.remove("time")));
            entries.sort_by_key(|entry| {
                ["manager", "operation", "subresource"].map(|key| entry[key].to_string())
            });
        }
        metadata
    };
    let same = |part: &str| object[part] == stored[part];
    same("spec") && same("status") && !same("metadata") && timeless(object) == timeless(stored)
}

/// The API server takes status only from a write to the subresource, and nothing else from that.
fn written_parts(request: &Request) -> Vec<Location> {
    let parts: &[&[&str]] =
        if request.writes_status() { &[&["status"]] } else { &[&["spec"], &["metadata", "annotations"]] };
    parts.iter().map(|keys| Location::from_keys(keys)).collect()
}

fn as_it_would_be_stored(request: &Request) -> Value {
    let status = Location::from_keys(&["status"]);
    let (rest, with_status) = match request.stored() {
        Some(stored) if request.writes_status() => (stored, &request.object),
        _ => (&request.object, &request.old_object),
    };
    let mut object = slim(rest);
    status.assign(&mut object, status.get(with_status).cloned());
    object
}

/// A copy without `managedFields`, which are most of an object and would be copied at each step.
fn slim(object: &Value) -> Value {
    let without = |map: &Value, left_out: &str| -> Value {
        let members = map.as_object().into_iter().flatten().filter(|(key, _)| *key != left_out);
        members.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let mut slim = without(object, "metadata");
    slim["metadata"] = without(&object["metadata"], "managedFields");
    slim
}

/// What the new provider will make of the fields that have not changed yet.
fn upcoming(admission: &Admission<'_>, object: &Value, target: &Target) -> Vec<Finding> {
    let mut findings = convert(admission.pack, object, &[]).findings;
    findings.retain(|finding| {
        !finding.path.in_status() && target.side(&finding.path.pattern()) == Some(Side::Before)
    });
    findings
}
