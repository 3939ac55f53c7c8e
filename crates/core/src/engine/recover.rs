//! Recovers values that the API server pruned because the provider's CRDs changed before our webhook could widen them.
//! The caller writes the values back and converts them. A value that is lost for good gets a finding.
//!
//! Copies are looked for in kubectl's `last-applied-configuration` annotation ("applied"), and in `status.atProvider`
//! ("observed"). `kept` is our annotation with the values that earlier conversions changed.

use serde_json::{Value, json};

use super::Target;
use super::kept::Kept;
use crate::base::{FieldPath, Location, Managed, ManagedFields, Object, inline_or_hidden, is_sensitive_at};
use crate::change::values::Lookup;
use crate::change::{FieldChange, JsonType, SchemaEffect, Section, Side};
use crate::findings::registry::NOT_RECOVERABLE;
use crate::findings::{Finding, Severity};
use crate::rules::Pack;

/// What to write back into an object, and what cannot be recovered.
#[derive(Default)]
pub struct Recovery {
    /// Each recovered value, with the place to write it to.
    pub values: Vec<(Location, Value)>,
    pub lost: Vec<Finding>,
}

/// Looks for a pruned value in each field outside status whose CRD already has the new schema.
pub fn recover(pack: &Pack, object: &Value, kept: &Kept, target: &Target) -> Recovery {
    let mut recoverer =
        Recoverer { object, last_applied: object.last_applied(), kept, recovery: Recovery::default() };
    let Some(kind) = pack.kind_of(object) else { return recoverer.recovery };
    for change in pack.field_changes(kind) {
        let has_new_schema = target.side(change.old) == Some(Side::After);
        // If a parent changes between list and object, the field's path differs between the manifest and the object.
        let has_changing_parent = || pack.is_below_list_wrapping_field(kind, change.old);
        if has_new_schema && !change.old.in_status() && !has_changing_parent() {
            recoverer.recover_field(change, target);
        }
    }
    recoverer.recovery
}

struct Recoverer<'a> {
    object: &'a Value,
    /// The manifest in the `last-applied-configuration` annotation.
    last_applied: Value,
    kept: &'a Kept,
    recovery: Recovery,
}

impl Recoverer<'_> {
    fn recover_field(&mut self, change: FieldChange<'_>, target: &Target) {
        if let Some(lookup) = change.lookup() {
            // Renamed, with its value translated by a table. Only `spec.forProvider` is recovered.
            if change.section == Section::ForProvider {
                self.recover_renamed_field(change, lookup);
            }
            return;
        }
        match change.schema_effect() {
            SchemaEffect::Type { from, .. } if change.wraps_or_unwraps_list() => {
                self.recover_list_or_object(change.old, from);
            }
            SchemaEffect::Type { .. } if change.reshape().is_some() => {
                self.recover_map(change, target.form(change.old));
            }
            _ if change.removes_old_field() && !change.is_secret() => self.recover_removed_field(change),
            _ => {}
        }
    }

    /// Recovers a map of strings that became a typed object, or a list of one. Pruning leaves it empty or partial.
    fn recover_map(&mut self, change: FieldChange<'_>, new_form: Option<JsonType>) {
        let at = change.old.location_before_list();
        let applied = at.get(&self.last_applied);
        // If the manifest itself has an empty value, nothing was lost.
        if applied.is_some_and(is_empty) {
            return;
        }
        let observed = match change.section {
            Section::ForProvider => {
                change.old_path_in(Section::AtProvider).location_before_list().get(self.object)
            }
            _ => None,
        };
        let full_copy = applied.or(observed).filter(|value| !is_empty(value));

        let is_pruned = |stored: &Value, copy: &Value| {
            *stored == json!({}) || is_pruned_remainder(change, new_form, stored, copy)
        };
        let may_be_lost = match (at.get(self.object), full_copy) {
            (Some(stored), Some(copy)) if is_pruned(stored, copy) => {
                self.recovery.values.push((at, copy.clone()));
                return;
            }
            (Some(stored), _) => *stored == json!({}),
            // The field is gone, but the user may have removed it on purpose. So warn, and do not restore it.
            (None, _) => self.was_map_set_earlier(change.old),
        };
        if may_be_lost {
            let copy_origin =
                if applied.is_some() { "Its last applied manifest has" } else { "The provider observes" };
            let fix = match full_copy {
                Some(copy) => {
                    let key = change.old.leaf();
                    let value = inline_or_hidden(is_sensitive_at(&at), copy);
                    format!("{copy_origin} `{key}: {value}`. If that is wanted, apply it.")
                }
                None => "If it had any, apply its manifest again.".to_owned(),
            };
            let message = format!(
                "{at} is empty. Any members that it had were pruned before the chart was installed, or removed since."
            );
            self.report_lost(Severity::Warning, at, message, &fix);
        }
    }

    /// Whether a map that the object now lacks may have been lost to pruning. If it was converted, its record in `kept`
    /// shows whether it was already emptied then. Otherwise any sign that it was once set counts.
    fn was_map_set_earlier(&self, path: &FieldPath) -> bool {
        let empty = json!({});
        if let Some(record) = self.kept.changes.iter().find(|record| record.path == *path) {
            return record.was.as_ref() == Some(&empty);
        }
        let owns_members =
            |entry: ManagedFields<'_>| entry.below(path).is_some_and(|members| *members != empty);
        path.location_before_list().get(&self.last_applied).is_some()
            || self.object.managers_of(path).any(owns_members)
    }

    /// Recovers a field that changed between list and object. Pruning leaves its old form as `[{}]` or `{}`.
    fn recover_list_or_object(&mut self, path: &FieldPath, old_form: JsonType) {
        let emptied = if old_form == JsonType::List { json!([{}]) } else { json!({}) };
        for (at, _) in path.find(self.object).into_iter().filter(|(_, value)| **value == emptied) {
            if let Some(applied) = at.get(&self.last_applied)
                && old_form.matches_value(applied)
                && *applied != emptied
            {
                self.recovery.values.push((at, applied.clone()));
            }
        }
    }

    /// Recovers a removed or moved field from the last applied manifest. If the manifest lacks it but
    /// `managedFields` shows that it was set, reports the loss.
    fn recover_removed_field(&mut self, change: FieldChange<'_>) {
        let path = change.old;
        // A default at the new path does not show that the value was moved there.
        let default = change.mapping().and_then(|mapping| mapping.default_translated_to(Side::After));
        let at_new_path = change.new.map(|new| new.find(self.object)).unwrap_or_default();
        let is_moved = at_new_path.iter().any(|(_, value)| Some(*value) != default);
        let is_saved_in_kept = self.kept.changes.iter().any(|record| record.path == path.before_list());
        let is_still_there = !path.find(self.object).is_empty();
        if is_moved || is_saved_in_kept || is_still_there {
            return;
        }
        let mut recovered = Vec::new();
        for (at, value) in path.find(&self.last_applied) {
            // Do not bring back a parent, such as a list entry, that the object no longer has.
            if at.parent().get(self.object).is_some() {
                recovered.push((at, value.clone()));
            }
        }
        let has_owner = || self.object.managers_of(path).next().is_some();
        if recovered.is_empty() && has_owner() {
            let message = format!("{path} was set once, and the cluster no longer has its value.");
            let (severity, fix) = match change.new {
                Some(new) if at_new_path.is_empty() => {
                    (Severity::Error, format!("Set `{}` to that value.", new.leaf()))
                }
                Some(new) => (Severity::Warning, format!("Check {new}: it has its default.")),
                None => (Severity::Note, "Nothing to do: the new provider does not read it.".to_owned()),
            };
            self.report_lost(severity, path.location_before_list(), message, &fix);
        }
        self.recovery.values.extend(recovered);
    }

    /// Recovers a field that a sibling replaces, as `region` replaces `cluster`, wherever its parent has neither. An
    /// entry is that parent: `forProvider` itself, or each item of a list such as `bucketAccess`.
    fn recover_renamed_field(&mut self, change: FieldChange<'_>, lookup: &Lookup) {
        let path = change.old;
        let old_key = path.leaf();
        let new_key = change.new.map_or("", FieldPath::leaf);
        let has_either_key = |entry: &Value| !entry[old_key].is_null() || !entry[new_key].is_null();
        let entries = path.parent();
        let initial_entries = change.old_path_in(Section::InitProvider).parent();
        let observed_entries = change.old_path_in(Section::AtProvider).parent();
        for (at, entry) in entries.find(self.object) {
            let initial = matching_entry(self.object, &initial_entries, entry, lookup);
            // A value under `initProvider` is enough, and an observe-only object needs none.
            if has_either_key(entry) || has_either_key(initial) || self.object.is_observe_only() {
                continue;
            }
            let observed = matching_entry(self.object, &observed_entries, entry, lookup);
            let applied = matching_entry(&self.last_applied, &entries, entry, lookup);
            // An observed new value goes under the new name, so that a rollback never writes it as an old one.
            // The first candidate that is set wins.
            let candidates =
                [(old_key, &applied[old_key]), (old_key, &observed[old_key]), (new_key, &observed[new_key])];
            let first_set = candidates.into_iter().find(|(_, value)| value.is_string() && *value != "");
            if let Some((key, value)) = first_set {
                self.recovery.values.push((at.key(key), value.clone()));
            } else {
                let message = format!(
                    "{at} has neither `{old_key}` nor `{new_key}`, and the cluster has no record of them."
                );
                let fix = format!("Set `{new_key}` to where the resource is.");
                self.report_lost(Severity::Error, at.key(new_key), message, &fix);
            }
        }
    }

    fn report_lost(&mut self, severity: Severity, at: Location, message: String, fix: &str) {
        let finding = NOT_RECOVERABLE.finding(at, message, fix).with_severity(severity);
        self.recovery.lost.push(Finding { preexisting: true, ..finding });
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!({}) || *value == json!([])
}

/// Whether `stored` is what pruning leaves of the map `original`. If the new schema has a plain object, pruning removes
/// only the members whose key is renamed: `{day_of_week: "7", frequency: weekly}` -> `{frequency: weekly}`.
fn is_pruned_remainder(
    change: FieldChange<'_>,
    new_form: Option<JsonType>,
    stored: &Value,
    original: &Value,
) -> bool {
    let (Some(stored), Some(original)) = (stored.as_object(), original.as_object()) else { return false };
    let is_smaller_old_map = stored.len() < original.len()
        && stored.iter().all(|(key, value)| original.contains_key(key) && value.is_string());
    if new_form != Some(JsonType::Object) || !is_smaller_old_map {
        return false;
    }
    original.iter().all(|(key, value)| match stored.get(key) {
        Some(stored_value) => stored_value == value,
        None => is_renamed(change, key),
    })
}

/// Whether `key` is a member of the old map that has another name in the new form.
fn is_renamed(change: FieldChange<'_>, key: &str) -> bool {
    let member = change.reshape().and_then(|reshape| reshape.shape.member(key));
    member.is_some_and(|(new_name, _)| new_name != key)
}

/// Of the `entries` in `root`, the one that has the same identifying values as `entry` (the rule's `match_by` keys,
/// such as `bucketName`). Null unless there is exactly one.
fn matching_entry<'a>(root: &'a Value, entries: &FieldPath, entry: &Value, lookup: &Lookup) -> &'a Value {
    let mut matching = entries.find(root);
    matching.retain(|(_, other)| lookup.match_by.iter().all(|key| other[key] == entry[key]));
    if let [(_, only)] = matching[..] { only } else { &Value::Null }
}
