//! Converts the operations of a JSON patch in a Kustomization: their `path`, `from` and `value`. For example,
//! `{path: /spec/forProvider/cluster, value: us-east-1}` becomes `{path: /spec/forProvider/region, value: us-east}`.
//!
//! The `Selection` holds the resources that the patch applies to. An effect says what the conversion rules do to one
//! field path.

use serde_json::{Value, json};

use super::selection::{ManagedOnPath, Selection};
use crate::base::{Location, Part, inline_or_hidden, is_sensitive_at, text};
use crate::documents::effect::{self, Impact};
use crate::documents::remark::prefix_paths;
use crate::documents::walk::convert_object;
use crate::documents::{Context, Remark, managed, paths};
use crate::engine::replaced_kind_note;
use crate::findings::Severity;
use crate::rules::Kind;

/// Stands in for a deleted operation until all are converted, so that the remarks keep their indices.
const DELETED: Value = Value::Null;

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
    operations.retain(|operation| *operation != DELETED);
    // Kustomize refuses a JSON patch without operations in some places, so add one that does nothing.
    if operations.is_empty()
        && let Some(last) = remarks.last_mut()
    {
        operations.push(json!({"op": "copy", "from": "/kind", "path": "/kind"}));
        last.finding.fix += " That leaves this patch with nothing to do.";
    }
    remarks
}

fn parse_pointer(operation: &Value, key: &str) -> Vec<Part> {
    paths::from_segments(text(&operation[key]).split('/'))
}

/// Converts one operation whose path leads into `resource`. One on a removed field becomes `DELETED`.
fn convert_operation(
    context: &Context<'_>,
    resource: ManagedOnPath<'_>,
    operation: &mut Value,
) -> Vec<Remark> {
    // The first `depth` parts of the path lead to the resource, if it is embedded in another object.
    let ManagedOnPath { kind, depth } = resource;
    let full_path = parse_pointer(operation, "path");
    if full_path.len() <= depth {
        return Vec::new();
    }
    let field_path = &full_path[depth..];
    let path_at = Location::from_keys(&["path"]);
    if let Some(note) = replace_old_kind(context, kind, field_path, operation) {
        return vec![note.at(path_at)];
    }
    let effect = effect::on_path(context.pack, kind, field_path);
    if let Some(effect) = &effect
        && matches!(effect.impact, Impact::Removed(_) | Impact::MemberDropped(_))
    {
        *operation = DELETED;
        return vec![effect.finding(Severity::Warning, path_at, effect.advice()).into()];
    }
    let new_path = effect.as_ref().map_or(field_path, |effect| &effect.new_path);
    let value_remarks = convert_value(context, kind, field_path, new_path, operation);
    let mut remarks: Vec<_> = value_remarks.into_iter().map(|remark| remark.at(path_at.clone())).collect();
    if remarks.iter().any(Remark::blocks_conversion) {
        return remarks;
    }
    if let Some(note) = convert_pointer(context, resource, operation, "path") {
        // This note includes the new value, so it replaces the earlier notes about the value.
        remarks.retain(|remark| remark.finding.severity != Severity::Note);
        remarks.push(note);
    }
    remarks.extend(convert_pointer(context, resource, operation, "from"));
    remarks
}

/// Rewrites an operation that sets `/kind` to a replaced kind, as `MySQL` to `MySQLv2`. Returns the note that says so.
fn replace_old_kind(
    context: &Context<'_>,
    kind: &Kind,
    field_path: &[Part],
    operation: &mut Value,
) -> Option<Remark> {
    let succession = context.pack.succession_from(kind)?;
    if field_path != [paths::key("kind")] || operation["value"] != kind.name {
        return None;
    }
    operation["value"] = succession.new.name.clone().into();
    Some(replaced_kind_note(succession).into())
}

/// Converts the operation's `value`: builds an object of `kind` with only that value at `old_path`, converts the
/// object, and takes what it then has at `new_path`. The value stays if that is nothing, or if there is an error.
fn convert_value(
    context: &Context<'_>,
    kind: &Kind,
    old_path: &[Part],
    new_path: &[Part],
    operation: &mut Value,
) -> Vec<Remark> {
    let Some(value) = operation.get_mut("value") else { return Vec::new() };
    let (new_object, remarks) = managed::convert_minimal_object(context, kind, old_path, value.clone());
    let new_value = paths::unnest(new_path, &new_object);
    let is_converted = !remarks.is_empty() && !remarks.iter().any(Remark::blocks_conversion);
    if is_converted && !new_value.is_null() {
        value.clone_from(new_value);
    }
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
