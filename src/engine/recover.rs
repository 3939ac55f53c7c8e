//! Values that the API server pruned because the CRDs changed before the bridge was there.
//! They come back from the last applied manifest or from status, and are then converted like any other.

use serde_json::{Value, json};

use super::kept::Kept;
use super::{Finding, Severity, Side, Target};
use crate::crossplane::Managed;
use crate::object::Object;
use crate::path::{FieldPath, Location};
use crate::rules::{Action, Pack, Rename, Rule, Section};

const NOT_RECOVERABLE: &str = "not-recoverable";

/// What to write back into an object, and what is gone for good.
#[derive(Default)]
pub struct Recovery {
    pub values: Vec<(Location, Value)>,
    pub lost: Vec<Finding>,
}

pub fn recover(pack: &Pack, object: &Value, kept: &Kept, target: &Target) -> Recovery {
    let mut search = Search { object, applied: object.last_applied(), kept, found: Recovery::default() };
    for rule in pack.kind_of(object).into_iter().flat_map(|kind| pack.rules_for(kind)) {
        let in_spec = rule.paths.iter().filter(|(section, _)| *section != Section::Observed);
        for (section, path) in in_spec.filter(|(_, path)| target.side(path) == Some(Side::After)) {
            match &rule.action {
                Action::Reshape(action) => search.emptied_map(*section, path, &action.field),
                Action::Remove(_) | Action::Rename(Rename { table: None, .. }) => {
                    search.removed_field(rule, path);
                }
                Action::Rename(action) if *section == Section::Desired => search.renamed_field(path, action),
                _ => {}
            }
        }
    }
    search.found
}

struct Search<'a> {
    object: &'a Value,
    applied: Value,
    kept: &'a Kept,
    found: Recovery,
}

impl Search<'_> {
    /// Pruning leaves a map with no members.
    fn emptied_map(&mut self, section: Section, path: &FieldPath, field: &FieldPath) {
        let (at, empty) = (path.anchor(), json!({}));
        let was_empty = self
            .kept
            .changes
            .iter()
            .any(|change| change.path == *path && change.was.as_ref() == Some(&empty));
        match at.get(self.object) {
            Some(value) if *value == empty => {}
            None if was_empty => {}
            _ => return,
        }
        let observed = Section::Observed
            .path()
            .join(field)
            .anchor()
            .get(self.object)
            .filter(|_| section == Section::Desired);
        let applied = at.get(&self.applied);
        match applied.or(observed.filter(|value| **value != empty)) {
            Some(_) if was_empty => {}
            Some(value) => self.found.values.push((at, value.clone())),
            None => {
                let message = format!(
                    "{at} was stored empty. Any members were pruned before the bridge was installed."
                );
                self.lose(Severity::Warning, at, message, "If it had any, apply its manifest again.");
            }
        }
    }

    fn removed_field(&mut self, rule: &Rule, path: &FieldPath) {
        let is_kept = self
            .kept
            .changes
            .iter()
            .any(|change| change.rule == rule.id && change.path == path.before_list());
        if is_kept || !path.find(self.object).is_empty() {
            return;
        }
        let applied =
            path.find(&self.applied).into_iter().filter(|(at, _)| at.parent().get(self.object).is_some());
        let applied: Vec<_> = applied.map(|(at, value)| (at, value.clone())).collect();
        if applied.is_empty() && self.object.managers_of(path).next().is_some() {
            let message = format!("{path} was set once, and the cluster no longer has its value.");
            match &rule.action {
                Action::Rename(Rename { to, .. }) if path.sibling(to).find(self.object).is_empty() => {
                    self.lose(Severity::Error, path.anchor(), message, &format!("Set `{to}` to that value."));
                }
                Action::Rename(_) => {}
                _ => {
                    let fix = "Nothing to do: the new provider does not read it.";
                    self.lose(Severity::Note, path.anchor(), message, fix);
                }
            }
        }
        self.found.values.extend(applied);
    }

    fn renamed_field(&mut self, path: &FieldPath, action: &Rename) {
        let (from, to) = (path.leaf(), action.to.as_str());
        let in_section = |section: Section| section.path().join(&action.field.parent());
        for (at, entry) in path.parent().find(self.object) {
            let only_namesake = |root, entries: FieldPath| {
                let mut namesakes = entries.find(root);
                namesakes.retain(|(_, other)| action.match_by.iter().all(|key| other[key] == entry[key]));
                if let [(_, only)] = namesakes[..] { only } else { &Value::Null }
            };
            let initial = only_namesake(self.object, in_section(Section::Initial));
            let located = |entry: &Value| !entry[from].is_null() || !entry[to].is_null();
            if located(entry) || located(initial) || self.object.is_observe_only() {
                continue;
            }
            let observed = only_namesake(self.object, in_section(Section::Observed));
            let applied = only_namesake(&self.applied, path.parent());
            // An observed new value goes under the new name, so that a rollback never writes it as an old one.
            if let Some((key, value)) = [(from, &applied[from]), (from, &observed[from]), (to, &observed[to])]
                .into_iter()
                .find(|(_, value)| value.is_string() && *value != "")
            {
                self.found.values.push((at.key(key), value.clone()));
            } else {
                let message =
                    format!("{at} has neither `{from}` nor `{to}`, and the cluster has no record of them.");
                self.lose(
                    Severity::Error,
                    at.key(to),
                    message,
                    &format!("Set `{to}` to where the resource is."),
                );
            }
        }
    }

    fn lose(&mut self, severity: Severity, at: Location, message: String, fix: &str) {
        let finding = Finding::new(severity, NOT_RECOVERABLE, at, message, fix);
        self.found.lost.push(Finding { rides_along: true, ..finding });
    }
}
