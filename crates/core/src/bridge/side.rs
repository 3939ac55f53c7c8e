//! Reads from a CRD's schema which side of one field's change it is on: before or after the provider upgrade. A form is
//! a field's type, such as list, map or string.

use serde_json::Value;

use crate::change::{FieldChange, Form, SchemaEffect, Side};
use crate::openapi::{is_required, schema_at_loosely};
use crate::rules::{Kind, Pack};

/// The side of `change` in the schema `root`. None if the schema matches neither side, or cannot show the change.
pub fn side_of(pack: &Pack, kind: &Kind, change: FieldChange<'_>, root: &Value) -> Option<Side> {
    let field = schema_at_loosely(root, change.old);
    // The field is removed or moved.
    if change.removes_old_field() {
        if !field.is_null() {
            return Some(Side::Before);
        }
        let lacks_new_field = change.new.is_some_and(|new| schema_at_loosely(root, new).is_null());
        return if lacks_new_field { None } else { Some(Side::After) };
    }
    // The new field holds one object, and a release may ship it as a list of one or as a plain object.
    if change.single_object_form().is_some() && matches!(Form::of(field), Some(Form::List | Form::Object)) {
        return Some(Side::After);
    }
    let is_after = match change.schema_effect() {
        SchemaEffect::Type { from, to } => match Form::of(field) {
            Some(form) if form == to => true,
            Some(form) if form == from => false,
            Some(_) => return None,
            None => return side_of_enclosing_move(pack, kind, change, root),
        },
        // The new schema requires the field, or has new limits such as `maxLength`.
        SchemaEffect::Required => is_required(root, change.old),
        SchemaEffect::Limits(limits) => limits.equal_limits_in_schema(field),
        // The upgrade adds the field, and it is not there yet.
        SchemaEffect::AddedSingleObject if field.is_null() => false,
        // These changes leave no reliable trace in the schema.
        SchemaEffect::Nothing
        | SchemaEffect::AddedSingleObject
        | SchemaEffect::Members
        | SchemaEffect::FewerValues
        | SchemaEffect::Anything => return None,
    };
    Some(if is_after { Side::After } else { Side::Before })
}

/// The side of a retyped field that is missing from the schema, read from a rule that moves it or a field around it.
fn side_of_enclosing_move(pack: &Pack, kind: &Kind, inner: FieldChange<'_>, root: &Value) -> Option<Side> {
    let moves_inner = |change: &FieldChange<'_>| {
        change.destination().is_some_and(|new| inner.old.is_within(change.old) || inner.old.is_within(new))
    };
    pack.bridged_fields(kind).filter(moves_inner).find_map(|change| side_of(pack, kind, change, root))
}
