//! Converts the operations of a JSON patch in a Kustomization: their `path`, `from` and `value`.

use serde_json::{Value, json};

use super::selection::Selection;
use crate::base::{Location, Part, inline_or_hidden, is_sensitive_at, text};
use crate::documents::effect::{self, Impact};
use crate::documents::remark::under;
use crate::documents::walk::convert_object;
use crate::documents::{Context, Remark, managed, paths};
use crate::engine::replaced_kind;
use crate::findings::Severity;
use crate::rules::Kind;

/// Converts each operation for every managed resource that its path leads into, and deletes those on removed fields.
pub fn convert<'a>(
    context: &Context<'a>,
    selection: &Selection<'_, 'a>,
    operations: &mut Vec<Value>,
) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (index, operation) in operations.iter_mut().enumerate().filter(|(_, operation)| operation.is_object())
    {
        let (at, owners) =
            (Location::default().index(index), selection.owners(context, &path(operation, "path")));
        if owners.is_empty()
            && let Some(value) = operation.get_mut("value")
        {
            remarks.extend(under(&at.key("value"), convert_object(context, value)));
        }
        for (depth, kind) in owners {
            remarks.extend(under(&at, convert_operation(context, kind, depth, operation)));
        }
    }
    operations.retain(|operation| !operation.is_null());
    // Kustomize refuses a JSON patch without operations in some places, so add one that does nothing.
    if operations.is_empty()
        && let Some(last) = remarks.last_mut()
    {
        operations.push(json!({"op": "copy", "from": "/kind", "path": "/kind"}));
        last.finding.fix += " That leaves this patch with nothing to do.";
    }
    remarks
}

fn path(operation: &Value, key: &str) -> Vec<Part> {
    paths::from_segments(text(&operation[key]).split('/'))
}

/// Converts one operation. The first `depth` segments of its path lead to the managed resource, and are 0 unless that
/// is embedded in another object. Sets the operation to null if it is to be deleted.
fn convert_operation(context: &Context<'_>, kind: &Kind, depth: usize, operation: &mut Value) -> Vec<Remark> {
    let (whole, at) = (path(operation, "path"), Location::from_keys(&["path"]));
    let Some(inner) = whole.get(depth..).filter(|inner| !inner.is_empty()) else { return Vec::new() };
    if let Some(succession) = context.pack.succession_from(kind)
        && inner == [paths::key("kind")]
        && operation["value"] == kind.name
    {
        operation["value"] = succession.new.name.clone().into();
        return vec![Remark::from(replaced_kind(succession)).at(at)];
    }
    let effect = effect::of(context.pack, kind, inner);
    if let Some(effect) = &effect
        && matches!(effect.impact, Impact::Removed(_) | Impact::Dropped(_))
    {
        *operation = Value::Null;
        return vec![effect.finding(Severity::Warning, at, effect.advice()).into()];
    }
    let mut remarks = Vec::new();
    if let Some(value) = operation.get_mut("value") {
        // Convert an object that has only this value, and read the result from the new path.
        let (object, found) = managed::probe(context, kind, inner, value.clone());
        let new = paths::unnest(effect.as_ref().map_or(inner, |effect| &effect.new_path), &object);
        remarks.extend(found.into_iter().map(|remark| remark.at(at.clone())));
        if remarks.iter().any(Remark::blocks) {
            return remarks;
        }
        if !remarks.is_empty() && !new.is_null() {
            value.clone_from(new);
        }
    }
    for key in ["path", "from"] {
        let whole = path(operation, key);
        let Some((prefix, inner)) = whole.split_at_checked(depth) else { continue };
        let Some(effect) = effect::of(context.pack, kind, inner).filter(effect::Effect::moves) else {
            continue;
        };
        let effect = effect.inside(prefix);
        let pointer = format!("/{}", paths::respell(text(&operation[key]), '/', &whole, &effect.new_path));
        let shown = |value| inline_or_hidden(is_sensitive_at(&paths::location(&effect.new_path)), value);
        let value = operation.get("value").map(|value| format!(" and `value: {}`", shown(value)));
        let fix = format!("Write `{key}: {pointer}`{}.", value.unwrap_or_default());
        // The note for `path` includes the new value, so it replaces the earlier notes about the value.
        remarks.retain(|remark| remark.finding.severity != Severity::Note || key == "from");
        remarks.push(effect.finding(Severity::Note, Location::from_keys(&[key]), fix).into());
        operation[key] = pointer.into();
    }
    remarks
}
