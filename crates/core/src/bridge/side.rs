//! Reads from a CRD's schema which side of one field's change it is on: before or after the provider upgrade. A form is
//! a field's type, such as list, map or string.

use serde_json::Value;

use crate::base::FieldPath;
use crate::change::{FieldChange, JsonType, SchemaEffect, Side};
use crate::openapi::{is_required, schema_at_loosely};
use crate::rules::{Kind, Pack};

/// The side of `change` in the schema `root`. None if the schema matches neither side, or cannot show the change.
pub fn side_of(pack: &Pack, kind: &Kind, change: FieldChange<'_>, root: &Value) -> Option<Side> {
    if change.removes_old_field() {
        return side_of_removal_or_move(change, root);
    }
    let field = schema_at_loosely(root, change.old);
    // The new field holds one object, and a release may ship it as a list of one or as a plain object.
    if change.single_object_form().is_some()
        && matches!(JsonType::of(field), Some(JsonType::List | JsonType::Object))
    {
        return Some(Side::After);
    }
    let after_if = |is_after: bool| Some(if is_after { Side::After } else { Side::Before });
    match change.schema_effect() {
        SchemaEffect::Type { from, to } => match JsonType::of(field) {
            Some(form) if form == to => Some(Side::After),
            Some(form) if form == from => Some(Side::Before),
            Some(_) => None,
            None => side_of_enclosing_move(pack, kind, change, root),
        },
        // The new schema requires the field, or has new limits such as `maxLength`.
        SchemaEffect::Required => after_if(is_required(root, change.old)),
        SchemaEffect::Limits(limits) => after_if(limits.equal_limits_in_schema(field)),
        // The upgrade adds the field, and it is not there yet.
        SchemaEffect::AddedSingleObject if field.is_null() => Some(Side::Before),
        // These changes leave no reliable trace in the schema.
        SchemaEffect::Nothing
        | SchemaEffect::AddedSingleObject
        | SchemaEffect::Members
        | SchemaEffect::FewerValues
        | SchemaEffect::Anything => None,
    }
}

fn side_of_removal_or_move(change: FieldChange<'_>, root: &Value) -> Option<Side> {
    let has_field = |path: &FieldPath| !schema_at_loosely(root, path).is_null();
    match change.new {
        _ if has_field(change.old) => Some(Side::Before),
        Some(new_path) if !has_field(new_path) => None,
        _ => Some(Side::After),
    }
}

/// The side of a retyped field that is missing from the schema, read from a rule that moves it or a field around it.
fn side_of_enclosing_move(pack: &Pack, kind: &Kind, inner: FieldChange<'_>, root: &Value) -> Option<Side> {
    let moves_inner = |change: &FieldChange<'_>| {
        change.destination().is_some_and(|new| inner.old.is_within(change.old) || inner.old.is_within(new))
    };
    pack.bridged_fields(kind).filter(moves_inner).find_map(|change| side_of(pack, kind, change, root))
}
