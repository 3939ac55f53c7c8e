//! Converting between two API versions of a kind. The API server reads through this, so it cannot stop to
//! ask: whatever the other version cannot hold travels in an annotation, and comes back from there.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Run, Target, secrets};
use crate::base::{Location, Unreadable, Versioned, annotate};
use crate::change::{FieldChange, Side};
use crate::findings::Finding;
use crate::findings::registry::NEW_VERSION;
use crate::openapi::{Versions, prune, schema_at};
use crate::rules::{Kind, Pack};

/// What converting back would not restore.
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
    /// What it became, then what its partner in a rename or a move became. Any other value is an edit, which wins.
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

/// The object, which is in the other version, in the version of side `to`.
pub fn convert_version(
    pack: &Pack,
    kind: &Kind,
    schemas: &Versions,
    object: &Value,
    to: Side,
) -> Result<Value, Unreadable> {
    let route = Route { pack, kind, schemas };
    let from = if to == Side::After { Side::Before } else { Side::After };
    let remainder = Remainder::on(object)?;
    let mut source = object.clone();
    annotate(&mut source, Remainder::NAME, None);
    if source["metadata"]["annotations"] == json!({}) {
        Location::from_keys(&["metadata", "annotations"]).remove(&mut source);
    }

    if to == Side::After {
        secrets::remove(pack, kind, &mut source);
    }

    let mut converted = route.step(&source, to);
    for field in remainder.into_iter().filter(|it| it.of == to).flat_map(|it| it.fields) {
        route.restore(field, &source, &mut converted);
    }
    let back = route.step(&converted, from);
    let mut fields = Vec::new();
    route.differences(&[], Some(&source), Some(&back), &mut |path, was| {
        fields.push(Field { now: route.witnesses(&path, &converted), path, was });
    });
    if !fields.is_empty() {
        annotate(&mut converted, Remainder::NAME, Some(&Remainder { of: from, fields }.encode()));
    }
    Ok(converted)
}

struct Route<'a> {
    pack: &'a Pack,
    kind: &'a Kind,
    schemas: &'a Versions,
}

impl Route<'_> {
    /// What the rules alone make of an object, as the API server would keep it.
    fn step(&self, object: &Value, to: Side) -> Value {
        let mut input = object.clone();
        input["apiVersion"] = self.kind.api_version().into();
        // Taken as stored, so that a value which does not fit is left out instead of stopping the rest.
        let run = Run {
            pack: self.pack,
            input: &input,
            stored: Some(&input),
            target: &Target::All(to),
            accepted: &[],
        };
        let mut converted = run.apply().0.object;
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

    /// Where the old version lacks the new field, the old one is filled if only one value can be meant.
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

    /// Reports each field of `source` that `back` does not match. A list, or a field with a rule, counts as one.
    fn differences(
        &self,
        path: &[String],
        source: Option<&Value>,
        back: Option<&Value>,
        report: &mut dyn FnMut(Vec<String>, Option<Value>),
    ) {
        let has_rule = || self.pack.fields_of(self.kind).any(|change| change.old.anchor() == location(path));
        match (source, back) {
            _ if source == back => {}
            (Some(Value::Object(source)), Some(Value::Object(back))) if !has_rule() => {
                for key in source.keys().chain(back.keys().filter(|key| !source.contains_key(*key))) {
                    let below = [path, std::slice::from_ref(key)].concat();
                    self.differences(&below, source.get(key), back.get(key), report);
                }
            }
            _ => report(path.to_vec(), source.cloned()),
        }
    }

    fn witnesses(&self, path: &[String], object: &Value) -> Vec<Value> {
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

    fn restore(&self, field: Field, source: &Value, converted: &mut Value) {
        let (at, current) = (location(&field.path), self.witnesses(&field.path, source));
        // The API server lets a conversion change only these parts.
        let is_ours =
            field.path.first().is_some_and(|key| !["apiVersion", "kind", "metadata"].contains(&&**key));
        if !is_ours || at.parent().get(converted).is_none() {
            return;
        }
        if current == field.now {
            return at.assign(converted, field.was);
        }
        // In an edited list, the entries that stayed as they were still get their own values back.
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
