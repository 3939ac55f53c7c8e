//! Converts an object between two API versions of a kind, for the conversion webhook. A side is the old or new version.
//! Reads go through this too, so an inconvertible value must not be an error. Whatever the other version cannot hold
//! is saved in an annotation, and restored when the object is converted back.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{convert_best_effort, secrets};
use crate::base::{Location, UnreadableMark, Versioned, annotate};
use crate::change::values::Table;
use crate::change::{FieldChange, Side};
use crate::findings::Finding;
use crate::findings::registry::NEW_VERSION;
use crate::openapi::{VersionSchemas, prune, schema_at};
use crate::rules::{Kind, Pack};

/// Converts `object` from the other API version to the version of side `to`.
pub fn convert_version(
    pack: &Pack,
    kind: &Kind,
    schemas: &VersionSchemas,
    object: &Value,
    to: Side,
) -> Result<Value, UnreadableMark> {
    let converter = VersionConverter { pack, kind, schemas };
    let from = if to == Side::After { Side::Before } else { Side::After };
    let saved = SavedFields::on(object)?;
    let mut original = without_saved_fields(object);
    if to == Side::After {
        // Remove plain-text secrets first, or they would be saved in the annotation below.
        secrets::remove(pack, kind, &mut original);
    }

    let mut converted = converter.apply_rules(&original, to);
    if let Some(saved) = saved
        && saved.side == to
    {
        for field in saved.fields {
            converter.restore_saved_field(field, &original, &mut converted);
        }
    }
    let fields = converter.fields_lost_on_way_back(&original, &converted, from);
    if !fields.is_empty() {
        annotate(&mut converted, SavedFields::NAME, Some(&SavedFields { side: from, fields }.encode()));
    }
    Ok(converted)
}

fn without_saved_fields(object: &Value) -> Value {
    let mut object = object.clone();
    annotate(&mut object, SavedFields::NAME, None);
    // If that was the only annotation, leave no empty map behind.
    if object["metadata"]["annotations"] == json!({}) {
        Location::from_keys(&["metadata", "annotations"]).remove(&mut object);
    }
    object
}

/// The annotation: the fields that the rules alone would not restore when converting back.
#[derive(Deserialize, Serialize)]
struct SavedFields {
    /// The side that the values belong to.
    #[serde(rename = "of")]
    side: Side,
    fields: Vec<Field>,
}

impl Versioned for SavedFields {
    const NAME: &'static str = "linode-migrate/other-version";
}

#[derive(Deserialize, Serialize)]
struct Field {
    path: Vec<String>,
    /// The saved value. None if the field was absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    was: Option<Value>,
    /// The field's `values_to_watch` right after the conversion. If they differ later, the user has edited the field,
    /// and the edit takes precedence over `was`.
    now: Vec<Value>,
}

struct VersionConverter<'a> {
    pack: &'a Pack,
    kind: &'a Kind,
    schemas: &'a VersionSchemas,
}

impl VersionConverter<'_> {
    /// Applies the rules, and prunes unknown fields as the API server would. Ignores the annotation.
    fn apply_rules(&self, object: &Value, to: Side) -> Value {
        let mut input = object.clone();
        // The pack lists the kind under its old API version, so the rules match only that, in either direction.
        input["apiVersion"] = self.kind.api_version().into();
        let mut converted = convert_best_effort(self.pack, &input, to);
        if to == Side::After {
            set_new_api_version(self.kind, &mut converted);
        } else {
            for change in self.pack.field_changes(self.kind) {
                self.reverse_table_lookup(change, &mut converted);
            }
        }
        prune(self.schemas.of(to), &mut converted);
        converted
    }

    /// Undoes a rename whose value a table translates (`region: us-east` -> `cluster: us-east-1`), if the old version
    /// lacks the new field. Sets the old field only where exactly one old value maps to the new value.
    fn reverse_table_lookup(&self, change: FieldChange<'_>, object: &mut Value) {
        let (Some(lookup), Some(new_path)) = (change.lookup(), change.new) else { return };
        if !schema_at(self.schemas.of(Side::Before), new_path).is_null() {
            return;
        }
        let old_values: Vec<_> = new_path
            .find(object)
            .into_iter()
            .map(|(at, value)| (at, only_old_value(&lookup.table, value)))
            .collect();
        for (at, old_value) in old_values {
            at.parent().key(change.old.leaf()).assign(object, old_value);
        }
    }

    /// Converts `converted` back to `original_side` as a test, and returns the fields that then differ from `original`.
    fn fields_lost_on_way_back(
        &self,
        original: &Value,
        converted: &Value,
        original_side: Side,
    ) -> Vec<Field> {
        let round_trip = self.apply_rules(converted, original_side);
        let mut fields = Vec::new();
        self.report_differences(&[], Some(original), Some(&round_trip), &mut |path, was| {
            fields.push(Field { now: self.values_to_watch(&path, converted), path, was });
        });
        fields
    }

    /// Reports each field of `original`, at or below `path`, that differs in `round_trip`. A list, or a field with a
    /// rule, is reported as a whole.
    fn report_differences(
        &self,
        path: &[String],
        original: Option<&Value>,
        round_trip: Option<&Value>,
        report: &mut dyn FnMut(Vec<String>, Option<Value>),
    ) {
        if original == round_trip {
            return;
        }
        match (original, round_trip) {
            (Some(Value::Object(original)), Some(Value::Object(round_trip))) if !self.has_rule_at(path) => {
                let added_keys = round_trip.keys().filter(|key| !original.contains_key(*key));
                for key in original.keys().chain(added_keys) {
                    let member_path = [path, std::slice::from_ref(key)].concat();
                    self.report_differences(&member_path, original.get(key), round_trip.get(key), report);
                }
            }
            _ => report(path.to_vec(), original.cloned()),
        }
    }

    fn has_rule_at(&self, path: &[String]) -> bool {
        self.pack.field_changes(self.kind).any(|change| change.old.location_before_list() == location(path))
    }

    /// The values that an edit of the field at `path` can change: its own, and then that of each field that a rule
    /// moves it to or from. For `cluster`, those of `cluster` and `region`.
    fn values_to_watch(&self, path: &[String], object: &Value) -> Vec<Value> {
        let at = location(path);
        let value_at = |place: &Location| place.get(object).cloned().unwrap_or_default();
        let mut values = vec![value_at(&at)];
        for change in self.pack.field_changes(self.kind) {
            let Some(destination) = change.destination() else { continue };
            if change.old.crosses_list() {
                continue;
            }
            let old_at = change.old.location_before_list();
            let new_at = destination.location_before_list();
            if at == old_at {
                values.push(value_at(&new_at));
            } else if at == new_at {
                values.push(value_at(&old_at));
            }
        }
        values
    }

    /// Writes a saved value into `converted`, unless the field was edited after the value was saved.
    fn restore_saved_field(&self, field: Field, original: &Value, converted: &mut Value) {
        let at = location(&field.path);
        // Never restore `apiVersion`, `kind` or `metadata`: the API server restricts what a conversion may do to them.
        let may_change =
            field.path.first().is_some_and(|key| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        if !may_change || at.parent().get(converted).is_none() {
            return;
        }
        let current = self.values_to_watch(&field.path, original);
        if current == field.now {
            at.assign(converted, field.was);
            return;
        }
        // The field was edited. If it is a list that no rule moves (so it has one watched value), still restore each
        // entry that is unchanged.
        if let Some(Value::Array(saved)) = &field.was
            && let [Value::Array(unedited)] = &field.now[..]
            && let [Value::Array(edited)] = &current[..]
            && let Some(Value::Array(entries)) = at.get_mut(converted)
        {
            restore_unedited_entries(saved, unedited, edited, entries);
        }
    }
}

/// Puts `saved` entries back into the list `converted`, where the user has not edited them. `unedited` is the list that
/// `saved` was converted to, and `edited` is that list today, from which `converted` was made. Entries are paired by
/// position within each conversion, and by value across the edit, which may have reordered them.
fn restore_unedited_entries(saved: &[Value], unedited: &[Value], edited: &[Value], converted: &mut [Value]) {
    if saved.len() != unedited.len() || converted.len() != edited.len() {
        return;
    }
    let mut unused: Vec<_> = unedited.iter().zip(saved).collect();
    for (entry, edited_entry) in converted.iter_mut().zip(edited) {
        if let Some(index) = unused.iter().position(|(unedited_entry, _)| *unedited_entry == edited_entry) {
            let (_, saved_entry) = unused.remove(index);
            entry.clone_from(saved_entry);
        }
    }
}

/// The old value that the table maps to `new_value`. None unless there is exactly one.
fn only_old_value(table: &Table, new_value: &Value) -> Option<Value> {
    let pairs: Vec<_> = table.iter().filter(|(_, new)| new_value == *new).collect();
    if let [(old, _)] = pairs[..] { Some(old.clone().into()) } else { None }
}

fn location(keys: &[String]) -> Location {
    keys.iter().fold(Location::default(), |at, key| at.key(key))
}

/// Moves a manifest to the kind's new version, if it has one.
pub(super) fn set_new_api_version(kind: &Kind, object: &mut Value) -> Option<Finding> {
    let new = kind.new_api_version()?;
    let message = format!("{} has a new API version.", kind.name);
    let fix = format!("Write `apiVersion: {new}`.");
    object["apiVersion"] = new.into();
    Some(NEW_VERSION.finding(Location::from_keys(&["apiVersion"]), message, fix))
}
