//! Converts the operations of a JSON patch in a Kustomization: their `path`, `from` and `value`. For example,
//! `{path: /spec/forProvider/cluster, value: us-east-1}` becomes `{path: /spec/forProvider/region, value: us-east}`.
//!
//! The `Selection` holds the resources that the patch applies to. An effect says what the conversion rules do to one
//! field path, and a remark is a finding with its location.

use serde_json::{Value, json};

use super::selection::{ManagedOnPath, Selection};
use crate::base::{Location, Part, inline_or_hidden, is_sensitive_at, text};
use crate::documents::effect::{self, Impact};
use crate::documents::remark::prefix_paths;
use crate::documents::walk::convert_object;
use crate::documents::{Context, Remark, managed, paths};
use crate::engine::replaced_kind_note;
use crate::findings::Severity;

/// Converts each operation for every managed resource that its path leads into, and deletes those on removed fields.
pub fn convert<'a>(
    context: &Context<'a>,
    selection: &Selection<'_, 'a>,
    operations: &mut Vec<Value>,
) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (index, operation) in operations.iter_mut().enumerate() {
        if !operation.is_object() {
            continue;
        }
        let at = Location::default().index(index);
        let managed_on_path = selection.managed_on_path(context, &parse_pointer(operation, "path"));
        // Outside any managed resource, the value may itself hold one.
        if managed_on_path.is_empty()
            && let Some(value) = operation.get_mut("value")
        {
            remarks.extend(prefix_paths(&at.key("value"), convert_object(context, value)));
        }
        for resource in managed_on_path {
            remarks.extend(prefix_paths(&at, convert_operation(context, resource, operation)));
        }
    }
    // `convert_operation` has set the operations on removed fields to null.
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

/// The JSON pointer under `key`, as a path.
fn parse_pointer(operation: &Value, key: &str) -> Vec<Part> {
    paths::from_segments(text(&operation[key]).split('/'))
}

/// Converts one operation whose path leads into `resource`. Sets the operation to null if it is to be deleted.
fn convert_operation(
    context: &Context<'_>,
    resource: ManagedOnPath<'_>,
    operation: &mut Value,
) -> Vec<Remark> {
    let ManagedOnPath { kind, depth } = resource;
    let full_path = parse_pointer(operation, "path");
    if full_path.len() <= depth {
        return Vec::new();
    }
    let field_path = &full_path[depth..];
    let path_at = Location::from_keys(&["path"]);
    // The operation sets `/kind` to a kind that is replaced.
    if let Some(succession) = context.pack.succession_from(kind)
        && field_path == [paths::key("kind")]
        && operation["value"] == kind.name
    {
        operation["value"] = succession.new.name.clone().into();
        return vec![Remark::from(replaced_kind_note(succession)).at(path_at)];
    }
    let effect = effect::on_path(context.pack, kind, field_path);
    if let Some(effect) = &effect
        && matches!(effect.impact, Impact::Removed(_) | Impact::MemberDropped(_))
    {
        *operation = Value::Null;
        return vec![effect.finding(Severity::Warning, path_at, effect.advice()).into()];
    }

    let mut remarks = Vec::new();
    if let Some(value) = operation.get_mut("value") {
        // Convert an object that has only this value, and read the result from the new path.
        let (new_object, value_remarks) =
            managed::convert_minimal_object(context, kind, field_path, value.clone());
        let new_path = effect.as_ref().map_or(field_path, |effect| &effect.new_path);
        let new_value = paths::unnest(new_path, &new_object);
        remarks.extend(value_remarks.into_iter().map(|remark| remark.at(path_at.clone())));
        if remarks.iter().any(Remark::blocks_conversion) {
            return remarks;
        }
        // Without a remark, no rule changed the value. Null means that the result has nothing at the new path.
        if !remarks.is_empty() && !new_value.is_null() {
            value.clone_from(new_value);
        }
    }
    if let Some(note) = convert_pointer(context, resource, operation, "path") {
        // This note includes the new value, so it replaces the earlier notes about the value.
        remarks.retain(|remark| remark.finding.severity != Severity::Note);
        remarks.push(note);
    }
    remarks.extend(convert_pointer(context, resource, operation, "from"));
    remarks
}

/// Rewrites the JSON pointer under `key` if its field moves, such as `/spec/forProvider/cluster` to
/// `/spec/forProvider/region`. Returns the note that says so.
fn convert_pointer(
    context: &Context<'_>,
    resource: ManagedOnPath<'_>,
    operation: &mut Value,
    key: &str,
) -> Option<Remark> {
    let full_path = parse_pointer(operation, key);
    let (resource_path, field_path) = full_path.split_at_checked(resource.depth)?;
    let effect = effect::on_path(context.pack, resource.kind, field_path)?.with_path_prefix(resource_path);
    if !effect.changes_path() {
        return None;
    }
    let pointer = format!("/{}", paths::respell(text(&operation[key]), '/', &full_path, &effect.new_path));
    let fix = match operation.get("value") {
        Some(value) => {
            let is_sensitive = is_sensitive_at(&paths::location(&effect.new_path));
            format!("Write `{key}: {pointer}` and `value: {}`.", inline_or_hidden(is_sensitive, value))
        }
        None => format!("Write `{key}: {pointer}`."),
    };
    operation[key] = pointer.into();
    Some(effect.finding(Severity::Note, Location::from_keys(&[key]), fix).into())
}
