//! Decides which fields a random sample object of `rules verify` must have and which it must lack, so that the conversion
//! rules can convert it. A `FieldChange` is what one rule does to one field.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::FieldPath;
use crate::change::{FieldChange, Rebuild};
use crate::openapi::schema_at;
use crate::rules::{Kind, Pack};

pub struct ForcedFields {
    pub always_set: Vec<FieldPath>,
    pub never_set: HashSet<FieldPath>,
}

impl ForcedFields {
    pub fn of(pack: &Pack, kind: &Kind, old_schema: &Value) -> Self {
        let is_in_schema = |change: &FieldChange<'_>| !schema_at(old_schema, change.old).is_null();
        let changes: Vec<_> = pack.field_changes(kind).filter(is_in_schema).collect();
        let rebuild = pack.rebuild_of(kind).map(|(_, rebuild)| rebuild);
        Self { always_set: fields_to_always_set(&changes, rebuild), never_set: fields_to_never_set(&changes) }
    }
}

/// Always set a field that a rule moves: the new schema may require the field that it moves to. Also set the field from
/// which `rebuild` reads the live resource's ID, since conversion stops without one.
fn fields_to_always_set(changes: &[FieldChange<'_>], rebuild: Option<&Rebuild>) -> Vec<FieldPath> {
    let moved_fields =
        changes.iter().filter(|change| change.destination().is_some()).map(|change| change.old);
    let id_field = rebuild.and_then(|rebuild| rebuild.identity.as_ref()).map(|identity| &identity.from);
    moved_fields.chain(id_field).cloned().collect()
}

/// Never set a spec field that a person has to convert. And if a rule moves `a` to `b`, never set `b`: a random value
/// would contradict the moved one.
fn fields_to_never_set(changes: &[FieldChange<'_>]) -> HashSet<FieldPath> {
    let mut fields = HashSet::new();
    for change in changes {
        if change.needs_manual_conversion() && !change.old.in_status() {
            // For a rule on a list's entries, such as `tags[]`, leave out the whole list.
            fields.insert(change.old.without_trailing_list_entries());
        }
        // A move by a lookup table, such as from `cluster` to `region`, may have both fields: `convertible_values` gives
        // them values that agree.
        if let Some(destination) = change.destination()
            && change.lookup().is_none()
        {
            fields.insert(destination.clone());
        }
    }
    fields
}
