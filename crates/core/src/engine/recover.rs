//! Recovers values that the API server pruned because the provider's CRDs changed before our webhook could widen them.
//! The values come from the `last-applied-configuration` annotation or from status. The caller then converts them.

use serde_json::{Value, json};

use super::Target;
use super::kept::Kept;
use crate::base::{FieldPath, Location, Managed, ManagedFields, Object, inline_or_hidden, is_sensitive_at};
use crate::change::values::Lookup;
use crate::change::{FieldChange, Form, SchemaEffect, Section, Side};
use crate::findings::registry::NOT_RECOVERABLE;
use crate::findings::{Finding, Severity};
use crate::rules::Pack;

/// What to write back into an object, and what cannot be recovered.
#[derive(Default)]
pub struct Recovery {
    pub values: Vec<(Location, Value)>,
    pub lost: Vec<Finding>,
}

/// Looks for a pruned value in each field outside status whose CRD already has the new schema.
pub fn recover(pack: &Pack, object: &Value, kept: &Kept, target: &Target) -> Recovery {
    let mut search = Search { object, applied: object.last_applied(), kept, found: Recovery::default() };
    let Some(kind) = pack.kind_of(object) else { return search.found };
    for change in pack.fields_of(kind) {
        // Skip a field whose parent changes between list and object: its path differs between manifest and object.
        if change.old.in_status()
            || pack.is_inside_rewrapped(kind, change.old)
            || target.side(change.old) != Some(Side::After)
        {
            continue;
        }
        match (change.lookup(), change.schema_effect()) {
            (Some(lookup), _) if change.section == Section::Desired => search.looked_up_field(change, lookup),
            (None, SchemaEffect::Type { from, .. }) if change.rewraps() => {
                search.emptied_block(change.old, from);
            }
            (None, SchemaEffect::Type { .. }) if change.reshape().is_some() => {
                search.emptied_map(change, target.form(change.old));
            }
            (None, _) if change.removes_old_field() && !change.is_secret() => search.removed_field(change),
            _ => {}
        }
    }
    search.found
}

struct Search<'a> {
    object: &'a Value,
    /// The manifest in the `last-applied-configuration` annotation.
    applied: Value,
    kept: &'a Kept,
    found: Recovery,
}

impl Search<'_> {
    /// Recovers a map that became a typed object. Pruning leaves it empty or partial, and a later write may drop it.
    fn emptied_map(&mut self, change: FieldChange<'_>, new_form: Option<Form>) {
        let path = change.old;
        let (at, empty) = (path.anchor(), json!({}));
        let is_filled = |value: &&Value| !(value.is_null() || **value == empty || **value == json!([]));
        let applied = at.get(&self.applied);
        let observed = match change.section {
            Section::Desired => change.old_in(Section::Observed).anchor().get(self.object),
            _ => None,
        };
        let known = applied.or(observed).filter(is_filled);
        let record = self.kept.changes.iter().find(|record| record.path == *path);
        let was_emptied = record.is_some_and(|record| record.was.as_ref() == Some(&empty));
        let owns_members =
            |entry: ManagedFields<'_>| entry.below(path).is_some_and(|members| *members != empty);
        let is_declared = applied.is_some() || self.object.managers_of(path).any(owns_members);
        // If the new schema has a plain object, pruning removes only the renamed keys. Test for that remainder.
        let is_remainder = |stored: &Value, known: &Value| match (stored.as_object(), known.as_object()) {
            (Some(rest), Some(all)) => {
                let is_renamed = |key: &String| {
                    let member = change.reshape().and_then(|reshape| reshape.shape.member(key));
                    member.is_some_and(|(name, _)| name != key)
                };
                new_form == Some(Form::Object)
                    && rest.len() < all.len()
                    && rest.keys().all(|key| all.contains_key(key))
                    && rest.values().all(Value::is_string)
                    && all
                        .iter()
                        .all(|(key, value)| rest.get(key).map_or(is_renamed(key), |left| left == value))
            }
            _ => false,
        };
        match (at.get(self.object), known) {
            // The manifest itself has an empty value, so nothing was lost.
            (_, None) if applied.is_some() => return,
            (Some(stored), Some(known)) if *stored == empty || is_remainder(stored, known) => {
                return self.found.values.push((at, known.clone()));
            }
            // The map is empty and no copy of it is left. Warn below.
            (Some(stored), None) if *stored == empty => {}
            // The field is gone, but the user may have removed it on purpose. Warn below instead of restoring it.
            (None, _) if was_emptied || (record.is_none() && is_declared) => {}
            _ => return,
        }
        let message = format!(
            "{at} is empty. Any members that it had were pruned before the chart was installed, or removed since."
        );
        let fix = match known {
            Some(known) => {
                let origin =
                    if applied.is_some() { "Its last applied manifest has" } else { "The provider observes" };
                let known = inline_or_hidden(is_sensitive_at(&at), known);
                format!("{origin} `{}: {known}`. If that is wanted, apply it.", path.leaf())
            }
            None => "If it had any, apply its manifest again.".to_owned(),
        };
        self.report_lost(Severity::Warning, at, message, &fix);
    }

    /// Recovers a field that changed between list and object. Pruning leaves its old form as `[{}]` or `{}`.
    fn emptied_block(&mut self, path: &FieldPath, was: Form) {
        let emptied = if was == Form::List { json!([{}]) } else { json!({}) };
        for (at, _) in path.find(self.object).into_iter().filter(|(_, value)| **value == emptied) {
            if let Some(applied) = at.get(&self.applied)
                && was.takes(applied)
                && *applied != emptied
            {
                self.found.values.push((at, applied.clone()));
            }
        }
    }

    /// Recovers a removed or moved field from the last applied manifest. If the manifest lacks it but
    /// `managedFields` shows that it was set, reports the loss.
    fn removed_field(&mut self, change: FieldChange<'_>) {
        let path = change.old;
        let default = change.mapping().and_then(|mapping| mapping.default_on(Side::After));
        let at_new_path = change.new.map(|new| new.find(self.object)).unwrap_or_default();
        let is_replaced = at_new_path.iter().any(|(_, value)| Some(*value) != default);
        let is_kept = self.kept.changes.iter().any(|record| record.path == path.before_list());
        if is_replaced || is_kept || !path.find(self.object).is_empty() {
            return;
        }
        let applied =
            path.find(&self.applied).into_iter().filter(|(at, _)| at.parent().get(self.object).is_some());
        let applied: Vec<_> = applied.map(|(at, value)| (at, value.clone())).collect();
        if applied.is_empty() && self.object.managers_of(path).next().is_some() {
            let message = format!("{path} was set once, and the cluster no longer has its value.");
            let (severity, fix) = match change.new {
                Some(new) if at_new_path.is_empty() => {
                    (Severity::Error, format!("Set `{}` to that value.", new.leaf()))
                }
                Some(new) => (Severity::Warning, format!("Check {new}: it has its default.")),
                None => (Severity::Note, "Nothing to do: the new provider does not read it.".to_owned()),
            };
            self.report_lost(severity, path.anchor(), message, &fix);
        }
        self.found.values.extend(applied);
    }

    /// Recovers a field that a sibling replaces, such as `cluster`, in each entry that has neither of the two.
    fn looked_up_field(&mut self, change: FieldChange<'_>, lookup: &Lookup) {
        let path = change.old;
        let (from, to) = (path.leaf(), change.new.map_or("", FieldPath::leaf));
        let in_section = |section| change.old_in(section).parent();
        for (at, entry) in path.parent().find(self.object) {
            // The entry under `root` with the same `match_by` values as `entry`. Null unless there is exactly one.
            let only_match = |root, entries: FieldPath| {
                let mut matching = entries.find(root);
                matching.retain(|(_, other)| lookup.match_by.iter().all(|key| other[key] == entry[key]));
                if let [(_, only)] = matching[..] { only } else { &Value::Null }
            };
            let initial = only_match(self.object, in_section(Section::Initial));
            let has_either_field = |entry: &Value| !entry[from].is_null() || !entry[to].is_null();
            if has_either_field(entry) || has_either_field(initial) || self.object.is_observe_only() {
                continue;
            }
            let observed = only_match(self.object, in_section(Section::Observed));
            let applied = only_match(&self.applied, path.parent());
            // An observed new value goes under the new name, so that a rollback never writes it as an old one.
            if let Some((key, value)) = [(from, &applied[from]), (from, &observed[from]), (to, &observed[to])]
                .into_iter()
                .find(|(_, value)| value.is_string() && *value != "")
            {
                self.found.values.push((at.key(key), value.clone()));
            } else {
                let message =
                    format!("{at} has neither `{from}` nor `{to}`, and the cluster has no record of them.");
                self.report_lost(
                    Severity::Error,
                    at.key(to),
                    message,
                    &format!("Set `{to}` to where the resource is."),
                );
            }
        }
    }

    fn report_lost(&mut self, severity: Severity, at: Location, message: String, fix: &str) {
        let finding = NOT_RECOVERABLE.finding(at, message, fix).with_severity(severity);
        self.found.lost.push(Finding { preexisting: true, ..finding });
    }
}
