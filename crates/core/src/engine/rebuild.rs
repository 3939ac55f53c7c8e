//! Applies a `rebuild` rule: builds an object of a new kind, field by field, from the old object.

use serde_json::{Value, json};

use super::Run;
use crate::base::{
    EXTERNAL_NAME, FieldPath, LAST_APPLIED, Location, Object, annotate, inline_or_hidden, is_sensitive_at,
    join,
};
use crate::change::{Carried, Rebuild, Rule};
use crate::findings::{Finding, Severity};

const EXPORT: &str = "Export the object with `kubectl get -o yaml`";

/// A problem that blocks the rebuild: its location, the rest of a sentence that starts with that, and the fix.
type Fault = (Location, String, String);

/// Returns the new object, with the old one's labels and annotations. The live resource's ID becomes its external
/// name, so that the provider adopts the resource instead of creating another.
pub fn forward(run: &Run<'_>, rule: &Rule, rebuild: &Rebuild, findings: &mut Vec<Finding>) -> Value {
    let old = run.input;
    let kind_at = || Location::from_keys(&["kind"]);
    let message =
        format!("{} is replaced by {} of {}: {}.", old.kind(), rebuild.kind, rebuild.api_version, rule.why);
    findings.push(Finding::new(
        Severity::Note,
        &rule.id,
        kind_at(),
        message,
        "Run `convert` to write it anew.",
    ));

    let identity = rebuild.identity.as_ref();
    // Go writes zero for a number that is not set.
    let id = identity
        .and_then(|identity| first_set(old, [&identity.from]))
        .map(|(_, id)| id)
        .filter(|id| **id != 0);
    if let Some(identity) = identity
        && id.is_none()
        && !run.accepts(&identity.decision)
    {
        let (at, decision) = (identity.from.anchor(), &identity.decision);
        let message = format!("{at} is not set, so the new object would create another {}.", identity.noun);
        let fix = format!("{EXPORT}, or accept that with `--accept {decision}`.");
        findings.push(Finding::error(decision, at, message, fix));
    }

    let mut new = json!({"apiVersion": rebuild.api_version, "kind": rebuild.kind, "metadata": {}});
    let mut faults = left_over(rebuild, &old["spec"], &FieldPath::from_keys(&["spec"]));
    for field in rebuild.fields.iter().filter(|field| !(field.create_only && id.is_some())) {
        match value_of(field, old) {
            Ok(value) => field.to.anchor().assign(&mut new, value),
            // Report each location only once.
            Err(fault) if faults.iter().any(|(at, ..)| *at == fault.0) => {}
            Err(fault) => faults.push(fault),
        }
    }
    if old.is_deleting() {
        let at = Location::from_keys(&["metadata", "deletionTimestamp"]);
        faults.push((at, "shows that it is being deleted".to_owned(), "Leave the object out.".to_owned()));
    }
    for (at, what, fix) in faults {
        let message = format!("{at} {what}.");
        findings.push(Finding::error(&rule.id, at, message, fix));
    }
    if let Some(warning) = &rebuild.warning {
        findings.push(Finding::new(Severity::Warning, &rule.id, kind_at(), &warning.message, &warning.fix));
    }

    let mut without_last_applied = old.clone();
    annotate(&mut without_last_applied, LAST_APPLIED, None);
    for at in ["labels", "annotations"].map(|key| Location::from_keys(&["metadata", key])) {
        at.assign(
            &mut new,
            at.get(&without_last_applied)
                .filter(|map| map.as_object().is_some_and(|members| !members.is_empty()))
                .cloned(),
        );
    }
    if let Some(id) = id {
        annotate(&mut new, EXTERNAL_NAME, Some(&as_text(id)));
    }
    new
}

/// The value of one field of the new object. None leaves the field out.
fn value_of(field: &Carried, old: &Value) -> Result<Option<Value>, Fault> {
    let missing =
        |path: &FieldPath| (path.anchor(), "is not set".to_owned(), format!("{EXPORT}, or set it."));
    if field.when.is_some() && first_set(old, &field.when).is_none() {
        return Ok(None);
    }
    let Some((at, value)) = first_set(old, &field.from) else {
        return match field.from.first() {
            Some(path) if field.required && field.default.is_none() => Err(missing(path)),
            _ => Ok(field.default.clone()),
        };
    };
    let value = if field.values.is_empty() {
        value
    } else {
        field.values.get(&as_text(value)).ok_or_else(|| {
            let fix = format!("Write one of: {}.", join(field.values.keys()));
            let what =
                format!("is {}, which cannot be converted", inline_or_hidden(is_sensitive_at(&at), value));
            (at, what, fix)
        })?
    };
    match (first_set(old, &field.prefix), field.prefix.last()) {
        (Some((_, prefix)), _) => Ok(Some(format!("{}.{}", as_text(prefix), as_text(value)).into())),
        (None, Some(path)) => Err(missing(path)),
        (None, None) => Ok(Some(value.clone())),
    }
}

fn first_set<'a, 'p>(
    object: &'a Value,
    paths: impl IntoIterator<Item = &'p FieldPath>,
) -> Option<(Location, &'a Value)> {
    paths.into_iter().flat_map(|path| path.find(object)).find(|(_, value)| !value.is_null() && *value != "")
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A fault for each value at or below `path` that the rule neither copies nor drops.
fn left_over(rebuild: &Rebuild, value: &Value, path: &FieldPath) -> Vec<Fault> {
    match value {
        _ if value.is_null() || rebuild.old_paths().any(|old_path| path.is_within(old_path)) => Vec::new(),
        Value::Object(members) => {
            members.iter().flat_map(|(key, member)| left_over(rebuild, member, &path.key(key))).collect()
        }
        _ => vec![(
            path.anchor(),
            format!("has no place in {}", rebuild.kind),
            "Correct or delete it.".to_owned(),
        )],
    }
}
