//! The mark on each field that the bridge has touched, from which the provider's own CRD can be restored.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::names::BRIDGE;
use crate::base::{FieldPath, Unreadable, Versioned};
use crate::change::{FieldChange, Form, Section};
use crate::openapi::node::{PRESERVE, properties};
use crate::openapi::root;
use crate::rules::{Kind, Pack};

/// Stored in the field's `title`, and not in an annotation: Crossplane drops those or leaves them stale.
#[derive(Deserialize, Serialize)]
pub(super) struct Mark {
    /// What the bridge took from the field. None when it added the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub took: Option<Map<String, Value>>,
    /// The field's earlier form, when it changed and no rule covers that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncovered: Option<Form>,
}

impl Versioned for Mark {
    const NAME: &'static str = BRIDGE;
}

impl Mark {
    pub fn read(field: &Value) -> Result<Option<Self>, Unreadable> {
        field["title"].as_str().and_then(|title| title.strip_prefix(BRIDGE)).map(Self::decode).transpose()
    }

    pub fn title(&self) -> Value {
        format!("{BRIDGE} {}", self.encode()).into()
    }

    pub fn put_on(&self, field: &mut Value) {
        field["title"] = self.title();
        field[PRESERVE] = true.into();
    }
}

pub struct HeldField {
    pub path: FieldPath,
    pub was: Form,
}

/// The fields that the CRD holds open, and that the pack still says nothing about.
pub(super) fn held(pack: &Pack, kind: &Kind, crd: &Value) -> Vec<HeldField> {
    fn walk(schema: &Value, path: &FieldPath, found: &mut Vec<HeldField>) {
        if let Ok(Some(Mark { uncovered: Some(was), .. })) = Mark::read(schema) {
            found.push(HeldField { path: path.clone(), was });
        }
        properties(schema).for_each(|(key, field)| walk(field, &path.key(key), found));
        if let Some(entries) = schema.get("items") {
            walk(entries, &path.each(), found);
        }
    }
    let mut found = Vec::new();
    walk(root(crd, kind), &FieldPath::default(), &mut found);
    found.retain(|HeldField { path, .. }| {
        // What lies inside a field with another type needs rules of its own.
        let covers = |change: FieldChange<'_>| {
            path.is_loosely_within(change.old)
                && (change.retype().is_none() || change.old.is_loosely_within(path))
        };
        !pack.bridged_fields(kind).any(covers)
            && !pack.waivers.iter().any(|waiver| waiver.covers(&kind.crd_name(), Some(path)))
    });
    found
}

/// Whether the field is a successor's setting that the provider removes from the live resource if the spec loses it.
pub(super) fn is_carried(pack: &Pack, kind: &Kind, path: &FieldPath) -> bool {
    path.parent() == Section::Desired.path()
        && pack.succession_to(kind).is_some_and(|succession| !succession.replace.leaves_alone(path.leaf()))
}

/// The CRD exactly as the provider wrote it.
pub fn unbridged(crd: &Value) -> Result<Value, Unreadable> {
    let mut crd = crd.clone();
    for version in crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(root) = version.pointer_mut("/schema/openAPIV3Schema") {
            unbridge(root)?;
        }
    }
    Ok(crd)
}

fn unbridge(schema: &mut Value) -> Result<(), Unreadable> {
    if let (Some(Mark { took: Some(took), .. }), Some(keywords)) =
        (Mark::read(schema)?, schema.as_object_mut())
    {
        keywords.retain(|keyword, _| keyword != "title" && keyword != PRESERVE);
        keywords.extend(took);
    }
    if let Some(items) = schema.get_mut("items") {
        unbridge(items)?;
    }
    let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return Ok(()) };
    let mut added = Vec::new();
    for (name, field) in properties.iter_mut() {
        match Mark::read(field)? {
            Some(Mark { took: None, .. }) => added.push(name.clone()),
            _ => unbridge(field)?,
        }
    }
    properties.retain(|name, _| !added.contains(name));
    Ok(())
}
