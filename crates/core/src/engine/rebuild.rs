//! Applies a `rebuild` rule: builds an object of a new kind, field by field, from the old object. The rule lists each
//! new field with the old paths that it comes from. Problems are reported as findings, and an error among them makes
//! the caller discard the new object.

use serde_json::{Value, json};

use super::ConversionJob;
use crate::base::{
    EXTERNAL_NAME, FieldPath, LAST_APPLIED, Location, Object, annotate, inline_or_hidden, is_sensitive_at,
    join,
};
use crate::change::{Carried, Rebuild, Rule};
use crate::findings::{Finding, Severity};

const EXPORT: &str = "Export the object with `kubectl get -o yaml`";

/// A problem that blocks the rebuild.
struct Fault {
    at: Location,
    message: String,
    fix: String,
}

/// Returns the new object, with the old one's labels and annotations. The live resource's ID becomes its external
/// name, so that the provider adopts the resource instead of creating another.
pub fn build_new_object(
    job: &ConversionJob<'_>,
    rule: &Rule,
    rebuild: &Rebuild,
    findings: &mut Vec<Finding>,
) -> Value {
    let old = job.input;
    let kind_at = Location::from_keys(&["kind"]);
    let message =
        format!("{} is replaced by {} of {}: {}.", old.kind(), rebuild.kind, rebuild.api_version, rule.why);
    let fix = "Run `convert` to write it anew.";
    findings.push(Finding::new(Severity::Note, &rule.id, kind_at.clone(), message, fix));

    let id = live_id(rebuild, old);
    if id.is_none() {
        findings.extend(missing_id_error(job, rebuild));
    }
    let (mut new, faults) = build_fields(rebuild, old, id);
    for Fault { at, message, fix } in faults.into_iter().chain(deletion_fault(old)) {
        findings.push(Finding::error(&rule.id, at, message, fix));
    }
    if let Some(warning) = &rebuild.warning {
        findings.push(Finding::new(Severity::Warning, &rule.id, kind_at, &warning.message, &warning.fix));
    }

    copy_labels_and_annotations(old, &mut new);
    if let Some(id) = id {
        annotate(&mut new, EXTERNAL_NAME, Some(&as_text(id)));
    }
    new
}

/// Without the ID, the provider would create a second resource. None if the rule uses no ID, or the user accepts that.
fn missing_id_error(job: &ConversionJob<'_>, rebuild: &Rebuild) -> Option<Finding> {
    let identity = rebuild.identity.as_ref()?;
    let decision = &identity.decision;
    if job.accepts(decision) {
        return None;
    }
    let at = identity.from.location_before_list();
    let message = format!("{at} is not set, so the new object would create another {}.", identity.noun);
    let fix = format!("{EXPORT}, or accept that with `--accept {decision}`.");
    Some(Finding::error(decision, at, message, fix))
}

/// The new object with the rule's fields, and a fault for each old value that is missing or cannot be carried over.
fn build_fields(rebuild: &Rebuild, old: &Value, id: Option<&Value>) -> (Value, Vec<Fault>) {
    let mut new = json!({"apiVersion": rebuild.api_version, "kind": rebuild.kind, "metadata": {}});
    let mut faults = unmapped_fields(rebuild, &old["spec"], &FieldPath::from_keys(&["spec"]));
    for field in &rebuild.fields {
        // With an ID, the new object adopts the live resource and creates nothing.
        if field.create_only && id.is_some() {
            continue;
        }
        match new_value_for(field, old) {
            Ok(value) => field.to.location_before_list().assign(&mut new, value),
            // Report each location only once.
            Err(fault) if faults.iter().any(|reported| reported.at == fault.at) => {}
            Err(fault) => faults.push(fault),
        }
    }
    (new, faults)
}

fn deletion_fault(old: &Value) -> Option<Fault> {
    old.is_deleting().then(|| {
        let at = Location::from_keys(&["metadata", "deletionTimestamp"]);
        let message = format!("{at} shows that it is being deleted.");
        Fault { at, message, fix: "Leave the object out.".to_owned() }
    })
}

/// The ID of the live resource, if the rule says where the old object records it and it is set.
fn live_id<'a>(rebuild: &Rebuild, old: &'a Value) -> Option<&'a Value> {
    let identity = rebuild.identity.as_ref()?;
    let (_, id) = first_set(old, [&identity.from])?;
    // Go writes zero for a number that is not set.
    if *id == 0 { None } else { Some(id) }
}

/// Adds the old object's labels and annotations, except where the rule has written the same key. Leaves out kubectl's
/// last-applied annotation, which describes the old object.
fn copy_labels_and_annotations(old: &Value, new: &mut Value) {
    let mut without_last_applied = old.clone();
    annotate(&mut without_last_applied, LAST_APPLIED, None);
    for section in ["labels", "annotations"] {
        let Some(entries) = without_last_applied["metadata"][section].as_object() else { continue };
        for (key, value) in entries {
            let at = Location::from_keys(&["metadata", section, key]);
            if at.get(new).is_none() {
                at.assign(new, Some(value.clone()));
            }
        }
    }
}

/// The value of one field of the new object. None leaves the field out.
/// 1. Skips the field if its `when` path is not set.
/// 2. Takes the first `from` path that is set. Without one, returns the `default`.
/// 3. Translates the value by the `values` table, if there is one.
/// 4. Puts the value at the first `prefix` path that is set before it: `a` and `b` -> `a.b`.
fn new_value_for(field: &Carried, old: &Value) -> Result<Option<Value>, Fault> {
    if field.when.is_some() && first_set(old, &field.when).is_none() {
        return Ok(None);
    }
    let Some((at, old_value)) = first_set(old, &field.from) else {
        return match field.from.first() {
            Some(path) if field.required && field.default.is_none() => Err(not_set_fault(path)),
            _ => Ok(field.default.clone()),
        };
    };
    let value = if field.values.is_empty() {
        old_value
    } else if let Some(new_value) = field.values.get(&as_text(old_value)) {
        new_value
    } else {
        let shown = inline_or_hidden(is_sensitive_at(&at), old_value);
        let message = format!("{at} is {shown}, which cannot be converted.");
        let fix = format!("Write one of: {}.", join(field.values.keys()));
        return Err(Fault { at, message, fix });
    };
    match (first_set(old, &field.prefix), field.prefix.last()) {
        (Some((_, prefix)), _) => Ok(Some(format!("{}.{}", as_text(prefix), as_text(value)).into())),
        (None, Some(path)) => Err(not_set_fault(path)),
        (None, None) => Ok(Some(value.clone())),
    }
}

fn not_set_fault(path: &FieldPath) -> Fault {
    let at = path.location_before_list();
    let message = format!("{at} is not set.");
    Fault { at, message, fix: format!("{EXPORT}, or set it.") }
}

/// The first value at one of `paths` that is neither null nor the empty string.
fn first_set<'a, 'p>(
    object: &'a Value,
    paths: impl IntoIterator<Item = &'p FieldPath>,
) -> Option<(Location, &'a Value)> {
    paths.into_iter().flat_map(|path| path.find(object)).find(|(_, value)| !value.is_null() && *value != "")
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A fault for each value at or below `path` that the rule neither copies nor drops.
fn unmapped_fields(rebuild: &Rebuild, value: &Value, path: &FieldPath) -> Vec<Fault> {
    if value.is_null() || rebuild.old_paths().any(|old_path| path.is_within(old_path)) {
        return Vec::new();
    }
    if let Value::Object(members) = value {
        return members
            .iter()
            .flat_map(|(key, member)| unmapped_fields(rebuild, member, &path.key(key)))
            .collect();
    }
    let at = path.location_before_list();
    let message = format!("{at} has no place in {}.", rebuild.kind);
    vec![Fault { at, message, fix: "Correct or delete it.".to_owned() }]
}
