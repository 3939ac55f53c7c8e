//! Reads and writes the mark, a JSON record on each CRD field that the bridge has changed, and restores the provider's
//! own CRD from the marks. The bridge widens a CRD so that the API server keeps a field's old and new form.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::names::BRIDGE;
use crate::base::{FieldPath, UnreadableMark, Versioned, text};
use crate::change::{FieldChange, JsonType, Section};
use crate::openapi::node::{PRESERVE_UNKNOWN, properties};
use crate::openapi::version_schema;
use crate::rules::{Kind, Pack};

/// Stored in the field's `title`, as in `linode-migrate/bridge {"took":{"type":"array"},"version":1}`. An annotation
/// would not do: Crossplane drops those or leaves them stale.
#[derive(Deserialize, Serialize)]
pub(super) struct Mark {
    /// The schema keywords that the bridge removed from the field. None if the bridge added the whole field.
    #[serde(rename = "took", default, skip_serializing_if = "Option::is_none")]
    pub original_keywords: Option<Map<String, Value>>,
    /// The field's earlier form, when it changed and no rule covers that.
    #[serde(rename = "uncovered", default, skip_serializing_if = "Option::is_none")]
    pub uncovered_form: Option<JsonType>,
}

impl Versioned for Mark {
    const NAME: &'static str = BRIDGE;
}

impl Mark {
    pub fn read(field: &Value) -> Result<Option<Self>, UnreadableMark> {
        match text(&field["title"]).strip_prefix(BRIDGE) {
            Some(record) => Self::decode(record).map(Some),
            None => Ok(None),
        }
    }

    pub fn title(&self) -> Value {
        format!("{BRIDGE} {}", self.encode()).into()
    }

    /// Writes the mark, and makes the API server keep any value in the field.
    pub fn write_and_preserve_unknown(&self, field: &mut Value) {
        field["title"] = self.title();
        field[PRESERVE_UNKNOWN] = true.into();
    }
}

/// A field that the provider changed with no rule for it in the pack. The bridge widens it to keep its stored values.
pub struct UncoveredField {
    pub path: FieldPath,
    pub earlier_form: JsonType,
}

/// The fields that the CRD marks as uncovered, and for which the pack still has no rule or waiver (a statement that the
/// change needs no rule).
pub(super) fn uncovered_fields(pack: &Pack, kind: &Kind, crd: &Value) -> Vec<UncoveredField> {
    let mut fields = Vec::new();
    collect_uncovered(version_schema(crd, kind), &FieldPath::default(), &mut fields);
    fields.retain(|UncoveredField { path, .. }| {
        !pack.bridged_fields(kind).any(|change| rule_covers(change, path))
            && !pack.waivers.iter().any(|waiver| waiver.covers(&kind.crd_name(), Some(path)))
    });
    fields
}

/// Adds to `fields` each field at or below `path` that is marked as uncovered.
fn collect_uncovered(schema: &Value, path: &FieldPath, fields: &mut Vec<UncoveredField>) {
    if let Ok(Some(Mark { uncovered_form: Some(earlier_form), .. })) = Mark::read(schema) {
        fields.push(UncoveredField { path: path.clone(), earlier_form });
    }
    for (key, field) in properties(schema) {
        collect_uncovered(field, &path.key(key), fields);
    }
    if let Some(entries) = schema.get("items") {
        collect_uncovered(entries, &path.list_entries(), fields);
    }
}

/// A rule covers its field and all fields inside it, except that a `retype` covers only the field itself. Paths are
/// compared "loosely", which ignores their `[]` segments.
fn rule_covers(change: FieldChange<'_>, path: &FieldPath) -> bool {
    let is_at_or_inside = path.is_loosely_within(change.old);
    if change.retype().is_some() {
        is_at_or_inside && change.old.is_loosely_within(path)
    } else {
        is_at_or_inside
    }
}

/// Whether `kind` replaces another kind, and `path` is a `forProvider` field of it that the provider resets on the live
/// resource if the spec lacks it.
pub(super) fn is_reset_when_omitted(pack: &Pack, kind: &Kind, path: &FieldPath) -> bool {
    path.parent() == Section::ForProvider.path()
        && pack
            .succession_to(kind)
            .is_some_and(|succession| !succession.replace.keeps_live_value(path.leaf()))
}

/// The CRD exactly as the provider wrote it.
pub fn unbridged(crd: &Value) -> Result<Value, UnreadableMark> {
    let mut crd = crd.clone();
    for version in crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(root) = version.pointer_mut("/schema/openAPIV3Schema") {
            unbridge(root)?;
        }
    }
    Ok(crd)
}

/// Puts the removed keywords back and deletes the fields that the bridge added, in `schema` and below.
fn unbridge(schema: &mut Value) -> Result<(), UnreadableMark> {
    if let Some(Mark { original_keywords: Some(original_keywords), .. }) = Mark::read(schema)?
        && let Some(keywords) = schema.as_object_mut()
    {
        keywords.retain(|keyword, _| keyword != "title" && keyword != PRESERVE_UNKNOWN);
        keywords.extend(original_keywords);
    }
    if let Some(items) = schema.get_mut("items") {
        unbridge(items)?;
    }
    let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return Ok(()) };
    let mut added_by_bridge = Vec::new();
    for (name, field) in properties.iter_mut() {
        match Mark::read(field)? {
            Some(Mark { original_keywords: None, .. }) => added_by_bridge.push(name.clone()),
            _ => unbridge(field)?,
        }
    }
    properties.retain(|name, _| !added_by_bridge.contains(name));
    Ok(())
}
