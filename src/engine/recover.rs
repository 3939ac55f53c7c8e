//! Values that the API server pruned because the CRDs changed before the bridge was there.
//! They come back from the last applied manifest or from status, and are then converted like any other.

use serde_json::{Value, json};

use super::kept::Kept;
use super::{Finding, Severity, Side, Target};
use crate::base::{FieldPath, Location, Managed, Object, inline_unless, is_sensitive_at, owned_below};
use crate::rules::{Footprint, Form, OldShape, Pack, Rename, Rule, Section};

const NOT_RECOVERABLE: &str = "not-recoverable";

/// What to write back into an object, and what is gone for good.
#[derive(Default)]
pub struct Recovery {
    pub values: Vec<(Location, Value)>,
    pub lost: Vec<Finding>,
}

pub fn recover(pack: &Pack, object: &Value, kept: &Kept, target: &Target) -> Recovery {
    let mut search = Search { object, applied: object.last_applied(), kept, found: Recovery::default() };
    let Some(kind) = pack.kind_of(object) else { return search.found };
    for rule in pack.rules_for(kind) {
        // Inside a field that has gained or lost its list, the manifest's places are not the object's.
        let is_plain = |path: &FieldPath| !pack.rewrapped(kind).iter().any(|it| path.below(it).is_some());
        let in_spec = rule.paths.iter().filter(|(_, path)| !path.in_status() && is_plain(path));
        for (section, path) in in_spec.filter(|(_, path)| target.side(path) == Some(Side::After)) {
            match rule.action.footprint() {
                Footprint::Reshaped(it) if it.was == OldShape::Map => {
                    search.emptied_map(*section, path, &it.field);
                }
                Footprint::Removed | Footprint::Moved(Rename { table: None, .. }) => {
                    search.removed_field(rule, path);
                }
                Footprint::Moved(it) if *section == Section::Desired => search.renamed_field(path, it),
                Footprint::Relocated(it) => {
                    let is_chosen = |(_, value): &(_, &Value)| it.default_on(Side::After) != Some(*value);
                    if !it.destination(path).find(object).iter().any(is_chosen) {
                        search.removed_field(rule, path);
                    }
                }
                Footprint::Retyped(it) if it.rewraps() => search.emptied_block(path, it.from),
                Footprint::Retyped(_)
                | Footprint::Hidden(_)
                | Footprint::Required(_)
                | Footprint::Stopped(_)
                | Footprint::Reshaped(_)
                | Footprint::Moved(_)
                | Footprint::Values(_)
                | Footprint::Replaced(_)
                | Footprint::Rebuilt(_) => {}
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
    /// Pruning leaves a map with no members, and the next write may drop even that.
    fn emptied_map(&mut self, section: Section, path: &FieldPath, field: &FieldPath) {
        let (at, empty) = (path.anchor(), json!({}));
        let is_filled = |value: &&Value| !(value.is_null() || **value == empty || **value == json!([]));
        let applied = at.get(&self.applied);
        let observed = Section::Observed.path().join(field).anchor().get(self.object);
        let known = applied.or(observed.filter(|_| section == Section::Desired)).filter(is_filled);
        let change = self.kept.changes.iter().find(|change| change.path == *path);
        let was_emptied = change.is_some_and(|change| change.was.as_ref() == Some(&empty));
        let owns_members = |entry| owned_below(entry, path).is_some_and(|members| *members != empty);
        let is_declared = applied.is_some() || self.object.managers_of(path).any(owns_members);
        match (at.get(self.object), known) {
            // Its manifest asks for an empty one.
            (_, None) if applied.is_some() => return,
            (Some(stored), Some(known)) if *stored == empty => {
                return self.found.values.push((at, known.clone()));
            }
            (Some(stored), None) if *stored == empty => {}
            // By now it may have been left out on purpose, so it is not put back unasked.
            (None, _) if was_emptied || (change.is_none() && is_declared) => {}
            _ => return,
        }
        let message = format!(
            "{at} is empty. Any members that it had were pruned before the bridge was installed, or removed since."
        );
        let fix = match known {
            Some(known) => {
                let source =
                    if applied.is_some() { "Its last applied manifest has" } else { "The provider observes" };
                let known = inline_unless(is_sensitive_at(&at), known);
                format!("{source} `{}: {known}`. If that is wanted, apply it.", path.leaf())
            }
            None => "If it had any, apply its manifest again.".to_owned(),
        };
        self.lose(Severity::Warning, at, message, &fix);
    }

    /// Pruning leaves a block of the other type without its members.
    fn emptied_block(&mut self, path: &FieldPath, was: Form) {
        let hollow = if was == Form::List { json!([{}]) } else { json!({}) };
        for (at, _) in path.find(self.object).into_iter().filter(|(_, it)| **it == hollow) {
            let applied = at.get(&self.applied).filter(|it| was.takes(it) && **it != hollow);
            self.found.values.extend(applied.map(|it| (at, it.clone())));
        }
    }

    fn removed_field(&mut self, rule: &Rule, path: &FieldPath) {
        let is_kept = self.kept.changes.iter().any(|change| change.path == path.before_list());
        if is_kept || !path.find(self.object).is_empty() {
            return;
        }
        let applied =
            path.find(&self.applied).into_iter().filter(|(at, _)| at.parent().get(self.object).is_some());
        let applied: Vec<_> = applied.map(|(at, value)| (at, value.clone())).collect();
        if applied.is_empty() && self.object.managers_of(path).next().is_some() {
            let message = format!("{path} was set once, and the cluster no longer has its value.");
            let moved = rule.action.relocated().map(|it| it.destination(path));
            match moved.or_else(|| rule.action.moved().map(|it| path.sibling(&it.to))) {
                Some(to) if to.find(self.object).is_empty() => {
                    let fix = format!("Set `{}` to that value.", to.leaf());
                    self.lose(Severity::Error, path.anchor(), message, &fix);
                }
                Some(to) if rule.action.relocated().is_some_and(|it| it.default.is_some()) => {
                    self.lose(
                        Severity::Warning,
                        path.anchor(),
                        message,
                        &format!("Check {to}: it has its default."),
                    );
                }
                Some(_) => {}
                None => {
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
