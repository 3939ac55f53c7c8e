//! Finding the changes between two schemas.

use serde_json::Value;

use super::node::{Form, properties, required_parameter, requirements, validations};
use super::{Break, Change, Diff, schema_at};
use crate::base::{FieldPath, inline, items, join, text};
use crate::rules::{Kind, Section};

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
    fn found(&mut self, path: &FieldPath, change: Change) {
        let found = Break { kind: self.kind.clone(), path: Some(path.clone()), change };
        if !self.diff.breaks.contains(&found) {
            self.diff.breaks.push(found);
        }
    }

    fn node(&mut self, old: &Value, new: &Value, path: &FieldPath) {
        let (Some(from), Some(to)) = (Form::of(old), Form::of(new)) else { return };
        if from != to && to != Form::Any && (from, to) != (Form::Integer, Form::Number) {
            let scalar = from.is_scalar() && to.is_scalar();
            return self.found(
                path,
                if scalar { Change::Retyped { from, to } } else { Change::Reshaped { from, to } },
            );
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

        // A requirement may move between a CEL rule further up and the parent's own list.
        let was_required = |field: &FieldPath| {
            let above = std::iter::successors(Some(field.parent()), |at| {
                (!at.segments().is_empty()).then(|| at.parent())
            });
            above.flat_map(|at| requirements(schema_at(self.old_root, &at), &at)).any(|it| it == *field)
        };
        let (before, mut required) = (requirements(old, path), requirements(new, path));
        required.retain(|field| !before.contains(field) && !was_required(field));
        for field in required {
            self.found(&field, Change::NewlyRequired);
        }
        for by in restrictions(old, new) {
            self.found(path, Change::Restricted { by });
        }
    }

    fn removed(&mut self, field: &Value, path: &FieldPath) {
        for path in std::iter::once(path.clone()).chain(descendants(field, path)) {
            let in_spec = [Section::Desired, Section::Initial].iter().find_map(|it| path.below(&it.path()));
            let observed = in_spec.map(|field| Section::Observed.path().join(&field));
            let moved_to_status = observed.is_some_and(|at| !schema_at(self.new_root, &at).is_null());
            self.found(&path, Change::RemovedProperty { moved_to_status });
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
            (_, Some((was, now))) => keyword.starts_with("min") == (now > was),
            _ => true,
        }
    };
    let keywords =
        ["enum", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];
    let limits =
        keywords.into_iter().filter(tighter).map(|keyword| format!("`{keyword}: {}`", inline(&new[keyword])));
    let rule =
        |validation: &Value| text(&validation["rule"]).split_whitespace().collect::<Vec<_>>().join(" ");
    let is_new = |it: &&Value| {
        required_parameter(it).is_none() && !validations(old).iter().any(|known| rule(known) == rule(it))
    };
    let rules = join(validations(new).iter().filter(is_new).map(|it| format!("the CEL rule `{}`", rule(it))));
    limits.chain((!rules.is_empty()).then_some(rules)).collect()
}
