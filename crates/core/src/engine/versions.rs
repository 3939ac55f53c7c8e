//! Converts an object between two API versions of a kind, for the conversion webhook. A side is the old or new version.
//! Reads go through this too, so an inconvertible value must not be an error. Whatever the other version cannot hold
//! is saved in an annotation, and restored when the object is converted back.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{apply_as_stored, secrets};
use crate::base::{Location, Unreadable, Versioned, annotate};
use crate::change::{FieldChange, Side};
use crate::findings::Finding;
use crate::findings::registry::NEW_VERSION;
use crate::openapi::{Versions, prune, schema_at};
use crate::rules::{Kind, Pack};

/// The annotation: the fields that the rules alone would not restore when converting back.
#[derive(Deserialize, Serialize)]
struct Remainder {
    /// The side that the values belong to.
    of: Side,
    fields: Vec<Field>,
}

impl Versioned for Remainder {
    const NAME: &'static str = "linode-migrate/other-version";
}

#[derive(Deserialize, Serialize)]
struct Field {
    path: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    was: Option<Value>,
    /// The field's value after conversion, then those of the fields that a rule moves it to or from. If any of them
    /// differs later, the user has edited the object, and the edit takes precedence over `was`.
    now: Vec<Value>,
}

/// Moves a manifest to the kind's new version, if it has one.
pub(super) fn advance(kind: &Kind, object: &mut Value) -> Option<Finding> {
    let new = kind.new_api_version()?;
    let message = format!("{} has a new API version.", kind.name);
    let fix = format!("Write `apiVersion: {new}`.");
    object["apiVersion"] = new.into();
    Some(NEW_VERSION.finding(Location::from_keys(&["apiVersion"]), message, fix))
}

/// Converts `object` from the other API version to the version of side `to`.
pub fn convert_version(
    pack: &Pack,
    kind: &Kind,
    schemas: &Versions,
    object: &Value,
    to: Side,
) -> Result<Value, Unreadable> {
    let converter = VersionConverter { pack, kind, schemas };
    let from = if to == Side::After { Side::Before } else { Side::After };
    let remainder = Remainder::on(object)?;
    let mut original = object.clone();
    annotate(&mut original, Remainder::NAME, None);
    if original["metadata"]["annotations"] == json!({}) {
        Location::from_keys(&["metadata", "annotations"]).remove(&mut original);
    }

    if to == Side::After {
        // Remove plain-text secrets first, or they would be saved in the annotation below.
        secrets::remove(pack, kind, &mut original);
    }

    let mut converted = converter.apply_rules(&original, to);
    // Restore the values that the last conversion in the opposite direction saved.
    for field in
        remainder.into_iter().filter(|remainder| remainder.of == to).flat_map(|remainder| remainder.fields)
    {
        converter.restore(field, &original, &mut converted);
    }
    // Convert back as a test, and save each field that does not survive the round trip.
    let back = converter.apply_rules(&converted, from);
    let mut fields = Vec::new();
    converter.differences(&[], Some(&original), Some(&back), &mut |path, was| {
        fields.push(Field { now: converter.values_with_partners(&path, &converted), path, was });
    });
    if !fields.is_empty() {
        annotate(&mut converted, Remainder::NAME, Some(&Remainder { of: from, fields }.encode()));
    }
    Ok(converted)
}

struct VersionConverter<'a> {
    pack: &'a Pack,
    kind: &'a Kind,
    schemas: &'a Versions,
}

impl VersionConverter<'_> {
    /// Applies the rules, and prunes unknown fields as the API server would. Ignores the annotation.
    fn apply_rules(&self, object: &Value, to: Side) -> Value {
        let mut input = object.clone();
        input["apiVersion"] = self.kind.api_version().into();
        let mut converted = apply_as_stored(self.pack, &input, to);
        if to == Side::After {
            advance(self.kind, &mut converted);
        } else {
            for change in self.pack.fields_of(self.kind) {
                self.look_up_backward(change, &mut converted);
            }
        }
        prune(self.schemas.of(to), &mut converted);
        converted
    }

    /// Reverses a table lookup if the old version lacks the new field. Sets the old field only where exactly one
    /// old value maps to the new value.
    fn look_up_backward(&self, change: FieldChange<'_>, object: &mut Value) {
        let (Some(lookup), Some(new_path)) = (change.lookup(), change.new) else { return };
        if !schema_at(self.schemas.of(Side::Before), new_path).is_null() {
            return;
        }
        let earlier = |value: &Value| {
            let old_values: Vec<_> = lookup.table.iter().filter(|(_, new)| value == *new).collect();
            if let [(only, _)] = old_values[..] { Some(only.clone().into()) } else { None }
        };
        let found: Vec<_> =
            new_path.find(object).into_iter().map(|(at, value)| (at, earlier(value))).collect();
        for (at, value) in found {
            at.parent().key(change.old.leaf()).assign(object, value);
        }
    }

    /// Reports each field of `original` that `back` does not match. A list, or a field with a rule, counts as one.
    fn differences(
        &self,
        path: &[String],
        original: Option<&Value>,
        back: Option<&Value>,
        report: &mut dyn FnMut(Vec<String>, Option<Value>),
    ) {
        let has_rule = || self.pack.fields_of(self.kind).any(|change| change.old.anchor() == location(path));
        match (original, back) {
            _ if original == back => {}
            (Some(Value::Object(original)), Some(Value::Object(back))) if !has_rule() => {
                for key in original.keys().chain(back.keys().filter(|key| !original.contains_key(*key))) {
                    let below = [path, std::slice::from_ref(key)].concat();
                    self.differences(&below, original.get(key), back.get(key), report);
                }
            }
            _ => report(path.to_vec(), original.cloned()),
        }
    }

    /// The value at `path`, then the value of each field that a rule moves it to or from.
    fn values_with_partners(&self, path: &[String], object: &Value) -> Vec<Value> {
        let at = location(path);
        let pairs =
            self.pack.fields_of(self.kind).filter_map(|change| Some((change.old, change.destination()?)));
        let partners = pairs.filter(|(old, _)| !old.crosses_list()).filter_map(|(old, new)| {
            let (old, new) = (old.anchor(), new.anchor());
            if at == old { Some(new) } else { (at == new).then_some(old) }
        });
        std::iter::once(at.clone())
            .chain(partners)
            .map(|at| at.get(object).cloned().unwrap_or_default())
            .collect()
    }

    /// Writes a saved value into `converted`, unless the field was edited after the value was saved.
    fn restore(&self, field: Field, original: &Value, converted: &mut Value) {
        let (at, current) = (location(&field.path), self.values_with_partners(&field.path, original));
        // The API server lets a conversion change only these parts.
        let may_change =
            field.path.first().is_some_and(|key| !["apiVersion", "kind", "metadata"].contains(&&**key));
        if !may_change || at.parent().get(converted).is_none() {
            return;
        }
        if current == field.now {
            return at.assign(converted, field.was);
        }
        // The field was edited. If it is a list, still restore each entry that is unchanged.
        if let (
            Some(Value::Array(was)),
            [Value::Array(now)],
            [Value::Array(current)],
            Some(Value::Array(entries)),
        ) = (&field.was, &field.now[..], &current[..], at.get_mut(converted))
            && was.len() == now.len()
            && entries.len() == current.len()
        {
            let mut earlier: Vec<_> = now.iter().zip(was).collect();
            for (entry, current) in entries.iter_mut().zip(current) {
                if let Some(index) = earlier.iter().position(|(now, _)| *now == current) {
                    entry.clone_from(earlier.remove(index).1);
                }
            }
        }
    }
}

fn location(keys: &[String]) -> Location {
    keys.iter().fold(Location::default(), |at, key| at.key(key))
}
