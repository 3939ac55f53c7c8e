//! Compares a kind's old and new CRD schema. Lists the changes that can break a valid object, and counts added fields.

use serde_json::Value;

use super::node::{properties, required_parameter, requirements, validations};
use super::{BY_CEL, Break, Diff, SchemaChange, field_at, is_required};
use crate::base::{FieldPath, inline, items, join, text};
use crate::change::Form;
use crate::change::Section;
use crate::change::values::Limits;
use crate::rules::Kind;

pub fn compare_schemas(kind: &Kind, old: &Value, new: &Value) -> Diff {
    let mut walk = Walk { kind, old_root: old, new_root: new, diff: Diff::default() };
    walk.node(old, new, &FieldPath::default());
    walk.diff
}

struct Walk<'a> {
    kind: &'a Kind,
    old_root: &'a Value,
    new_root: &'a Value,
    diff: Diff,
}

impl Walk<'_> {
    fn record(&mut self, path: &FieldPath, change: SchemaChange) {
        let found = Break { kind: self.kind.clone(), path: Some(path.clone()), change };
        if !self.diff.breaks.contains(&found) {
            self.diff.breaks.push(found);
        }
    }

    /// Compares the two schemas of the field at `path`, and recursively those of the fields inside it.
    fn node(&mut self, old: &Value, new: &Value, path: &FieldPath) {
        let (Some(from), Some(to)) = (Form::of(old), Form::of(new)) else { return };
        // A new type that accepts every value of the old type breaks nothing.
        let is_wider = match to {
            Form::Any if new["x-kubernetes-int-or-string"] == true => {
                [Form::Integer, Form::String].contains(&from)
            }
            _ => to == Form::Any || (from, to) == (Form::Integer, Form::Number),
        };
        if from != to && !is_wider {
            let scalar = from.is_scalar() && to.is_scalar();
            self.record(
                path,
                if scalar { SchemaChange::Retyped { from, to } } else { SchemaChange::Reshaped { from, to } },
            );
            // If a list became its single entry, or the reverse, compare the entries. Report them under the old paths.
            return match (from, to) {
                (Form::List, _) if Form::of(&old["items"]) == Some(to) => {
                    self.node(&old["items"], new, &path.each());
                }
                (_, Form::List) if Form::of(&new["items"]) == Some(from) => {
                    self.node(old, &new["items"], path);
                }
                _ if scalar => self.restrict(old, new, path),
                _ => {}
            };
        }
        for (key, field) in properties(old) {
            match new["properties"].get(key) {
                Some(kept) => self.node(field, kept, &path.key(key)),
                None => self.removed(field, &path.key(key)),
            }
        }
        let added = properties(new).filter(|(key, _)| old["properties"].get(key).is_none());
        self.diff.added.properties +=
            added.map(|(_, field)| 1 + descendants(field, path).len()).sum::<usize>();
        self.node(&old["items"], &new["items"], &path.each());
        self.node(&old["additionalProperties"], &new["additionalProperties"], &path.key("*"));

        let before = requirements(old, path);
        for field in requirements(new, path) {
            if !before.contains(&field) && !is_required(self.old_root, &field) {
                self.record(&field, SchemaChange::NewlyRequired);
            }
        }
        self.restrict(old, new, path);
    }

    fn restrict(&mut self, old: &Value, new: &Value, path: &FieldPath) {
        for by in restrictions(old, new) {
            self.record(path, SchemaChange::Restricted { by });
        }
    }

    /// Records a removed field and each field inside it, and whether `status.atProvider` still has that field.
    fn removed(&mut self, field: &Value, path: &FieldPath) {
        for path in std::iter::once(path.clone()).chain(descendants(field, path)) {
            let in_spec =
                [Section::Desired, Section::Initial].iter().find_map(|section| path.below(&section.path()));
            let observed = in_spec.map(|field| Section::Observed.path().join(&field));
            let moved_to_status = observed.is_some_and(|at| !field_at(self.new_root, &at).is_null());
            self.record(&path, SchemaChange::RemovedProperty { moved_to_status });
        }
    }
}

fn descendants(schema: &Value, path: &FieldPath) -> Vec<FieldPath> {
    let own =
        properties(schema).flat_map(|(key, field)| [vec![path.key(key)], descendants(field, &path.key(key))]);
    own.chain(schema.get("items").map(|entries| descendants(entries, &path.each()))).flatten().collect()
}

/// The keywords of `new` that may refuse a value which `old` took.
fn restrictions(old: &Value, new: &Value) -> Vec<String> {
    let tighter = |keyword: &&str| {
        let (was, now) = (&old[keyword], &new[keyword]);
        match (*keyword, was.as_f64().zip(now.as_f64())) {
            _ if now.is_null() || was == now => false,
            ("enum", _) => was.is_null() || items(was).iter().any(|value| !items(now).contains(value)),
            // A minimum that rose, or a maximum that fell.
            (_, Some((was, now))) => keyword.starts_with("min") == (now > was),
            _ => true,
        }
    };
    let mut restrictions: Vec<_> = Limits::KEYWORDS
        .into_iter()
        .filter(tighter)
        .map(|keyword| format!("`{keyword}: {}`", inline(&new[keyword])))
        .collect();
    let rule =
        |validation: &Value| text(&validation["rule"]).split_whitespace().collect::<Vec<_>>().join(" ");
    let is_new = |validation: &&Value| {
        // A transition rule, which reads `oldSelf`, restricts updates and not values.
        required_parameter(validation).is_none()
            && !rule(validation).contains("oldSelf")
            && !validations(old).iter().any(|known| rule(known) == rule(validation))
    };
    let rules = join(
        validations(new).iter().filter(is_new).map(|validation| format!("{BY_CEL} `{}`", rule(validation))),
    );
    if !rules.is_empty() {
        restrictions.push(rules);
    }
    restrictions
}
