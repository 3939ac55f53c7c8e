//! Compares a kind's old and new CRD schema. Lists the changes that can break a valid object, and counts added fields.

use serde_json::Value;

use super::node::{cel_rules, properties, required_fields, required_parameter};
use super::{Break, CEL_RESTRICTION_PREFIX, Diff, SchemaChange, is_required, schema_at_loosely};
use crate::base::{FieldPath, inline, items, join, text};
use crate::change::JsonType;
use crate::change::Section;
use crate::change::values::Limits;
use crate::rules::Kind;

pub fn compare_schemas(kind: &Kind, old: &Value, new: &Value) -> Diff {
    let mut comparison = SchemaComparison { kind, old_root: old, new_root: new, diff: Diff::default() };
    comparison.compare(old, new, &FieldPath::default());
    comparison.diff
}

struct SchemaComparison<'a> {
    kind: &'a Kind,
    old_root: &'a Value,
    new_root: &'a Value,
    diff: Diff,
}

impl SchemaComparison<'_> {
    fn record(&mut self, path: &FieldPath, change: SchemaChange) {
        let schema_break = Break { kind: self.kind.clone(), path: Some(path.clone()), change };
        if !self.diff.breaks.contains(&schema_break) {
            self.diff.breaks.push(schema_break);
        }
    }

    /// Compares the two schemas of the field at `path`, and recursively those of the fields inside it.
    fn compare(&mut self, old: &Value, new: &Value, path: &FieldPath) {
        // `JsonType` is the field's type. It is None where there is no schema, which ends the recursion.
        let (Some(from), Some(to)) = (JsonType::of(old), JsonType::of(new)) else { return };
        if from != to && !is_wider(from, to, new) {
            self.record_new_type(old, new, from, to, path);
            return;
        }
        for (key, old_field) in properties(old) {
            match new["properties"].get(key) {
                Some(new_field) => self.compare(old_field, new_field, &path.key(key)),
                None => self.record_removal(old_field, &path.key(key)),
            }
        }
        for (key, new_field) in properties(new) {
            if old["properties"].get(key).is_none() {
                self.diff.added.properties += 1 + descendants(new_field, path).len();
            }
        }
        self.compare(&old["items"], &new["items"], &path.list_entries());
        self.compare(&old["additionalProperties"], &new["additionalProperties"], &path.key("*"));

        let old_requirements = required_fields(old, path);
        for field in required_fields(new, path) {
            if !old_requirements.contains(&field) && !is_required(self.old_root, &field) {
                self.record(&field, SchemaChange::NewlyRequired);
            }
        }
        self.record_restrictions(old, new, path);
    }

    /// Records that a field's type changed `from` one form `to` another, and compares what is still comparable.
    fn record_new_type(&mut self, old: &Value, new: &Value, from: JsonType, to: JsonType, path: &FieldPath) {
        if from.is_scalar() && to.is_scalar() {
            self.record(path, SchemaChange::Retyped { from, to });
            self.record_restrictions(old, new, path);
            return;
        }
        self.record(path, SchemaChange::Reshaped { from, to });
        // If a list became its single entry, or the reverse, compare the entries. Report them under the old paths.
        if from == JsonType::List && JsonType::of(&old["items"]) == Some(to) {
            self.compare(&old["items"], new, &path.list_entries());
        } else if to == JsonType::List && JsonType::of(&new["items"]) == Some(from) {
            self.compare(old, &new["items"], path);
        }
    }

    fn record_restrictions(&mut self, old: &Value, new: &Value, path: &FieldPath) {
        for by in restrictions(old, new) {
            self.record(path, SchemaChange::Restricted { by });
        }
    }

    /// Records a removed field and each field inside it, and whether `status.atProvider` still has that field.
    fn record_removal(&mut self, field: &Value, path: &FieldPath) {
        for removed_path in std::iter::once(path.clone()).chain(descendants(field, path)) {
            let moved_to_status = path_in_status(&removed_path)
                .is_some_and(|observed| !schema_at_loosely(self.new_root, &observed).is_null());
            self.record(&removed_path, SchemaChange::RemovedProperty { moved_to_status });
        }
    }
}

/// Whether the new type `to`, with the schema `new`, accepts every value of the type `from`. That breaks nothing.
fn is_wider(from: JsonType, to: JsonType, new: &Value) -> bool {
    match to {
        JsonType::Any if new["x-kubernetes-int-or-string"] == true => {
            matches!(from, JsonType::Integer | JsonType::String)
        }
        JsonType::Any => true,
        JsonType::Number => from == JsonType::Integer,
        _ => false,
    }
}

/// The path under `status.atProvider` of a field under `forProvider` or `initProvider`. None for any other field.
fn path_in_status(path: &FieldPath) -> Option<FieldPath> {
    let field = [Section::ForProvider, Section::InitProvider]
        .iter()
        .find_map(|section| path.below(&section.path()))?;
    Some(Section::AtProvider.path().join(&field))
}

/// The paths of all properties inside the field at `path`, at any depth.
fn descendants(schema: &Value, path: &FieldPath) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    for (key, field) in properties(schema) {
        paths.push(path.key(key));
        paths.extend(descendants(field, &path.key(key)));
    }
    if let Some(entries) = schema.get("items") {
        paths.extend(descendants(entries, &path.list_entries()));
    }
    paths
}

/// The keywords and CEL rules of `new` that may refuse a value which `old` took, as text for a message.
fn restrictions(old: &Value, new: &Value) -> Vec<String> {
    let mut restrictions = Vec::new();
    for keyword in Limits::KEYWORDS {
        if is_tighter(keyword, &old[keyword], &new[keyword]) {
            restrictions.push(format!("`{keyword}: {}`", inline(&new[keyword])));
        }
    }
    let new_rules = cel_rules(new).iter().filter(|validation| is_new_restriction(validation, old));
    let rules =
        join(new_rules.map(|validation| format!("{CEL_RESTRICTION_PREFIX} `{}`", rule_text(validation))));
    if !rules.is_empty() {
        restrictions.push(rules);
    }
    restrictions
}

/// Whether the keyword's `new` value may refuse something that its `old` value took. Null means that it is absent.
fn is_tighter(keyword: &str, old: &Value, new: &Value) -> bool {
    if new.is_null() || old == new {
        return false;
    }
    if keyword == "enum" {
        return old.is_null() || items(old).iter().any(|value| !items(new).contains(value));
    }
    match (old.as_f64(), new.as_f64()) {
        (Some(old_minimum), Some(new_minimum)) if keyword.starts_with("min") => new_minimum > old_minimum,
        (Some(old_maximum), Some(new_maximum)) => new_maximum <= old_maximum,
        // A bound that is new, or a pattern that is new or changed.
        _ => true,
    }
}

/// Whether the CEL rule restricts values, and the schema `old` lacks it.
fn is_new_restriction(validation: &Value, old: &Value) -> bool {
    // A rule that requires a field is reported as `NewlyRequired`.
    if required_parameter(validation).is_some() {
        return false;
    }
    let rule = rule_text(validation);
    // A transition rule, which reads `oldSelf`, restricts updates and not values.
    !rule.contains("oldSelf") && !cel_rules(old).iter().any(|known| rule_text(known) == rule)
}

/// The CEL rule's expression, with each run of whitespace as one space.
fn rule_text(validation: &Value) -> String {
    text(&validation["rule"]).split_whitespace().collect::<Vec<_>>().join(" ")
}
