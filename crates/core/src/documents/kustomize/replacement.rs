//! Converts Kustomize `replacements`, and other settings that name a kind and a field path (field specs and `vars`).
//! A `Step` is one such setting. An `Effect` says what the conversion rules do to one path.

use std::ptr;

use serde_json::Value;

use super::selection::Selection;
use super::step::{Change, Edit, Step};
use crate::base::{FieldPath, Location, text};
use crate::documents::effect::{self, Effect, Impact, without_transform};
use crate::documents::remark::under;
use crate::documents::{Context, Remark, paths};
use crate::findings::Severity;

/// A path in a step, and what conversion does to the field that it leads to.
struct Field<'a> {
    at: Location,
    effect: Option<Effect<'a>>,
    /// The path can be rewritten: the field moves in every selected resource, and its whole value is copied.
    can_rewrite: bool,
}

struct StepConversion<'s, 'a> {
    context: &'s Context<'a>,
    step: &'s Step,
    value: Value,
    remarks: Vec<Remark>,
    change: Change,
    selections: Vec<Selection<'s, 'a>>,
}

/// Converts one replacement. It copies a value unchanged, so its paths are rewritten only if the source and all
/// targets change in the same way. Target paths to removed fields are deleted where that is safe.
pub fn convert(context: &Context<'_>, step: &Step) -> Change {
    let mut conversion = StepConversion::new(context, step);
    let source = Location::from_keys(&["source"]);
    let mut fields = conversion.select(&source, vec![source.key("fieldPath")], &step.written["source"]);
    let mut to_delete = Vec::new();
    for (at, target) in paths::entries(&step.written, "targets") {
        for (place, _) in paths::entries(target, "reject") {
            conversion.select(&paths::joined(&at, &place), Vec::new(), &Value::Null);
        }
        let places = paths::entries(target, "fieldPaths").map(|(place, _)| paths::joined(&at, &place));
        let is_removed = |field: &Field<'_>| {
            field.effect.as_ref().is_some_and(|effect| matches!(effect.impact, Impact::Removed(_)))
        };
        let (removed, kept): (Vec<_>, Vec<_>) =
            conversion.select(&at.key("select"), places.collect(), target).into_iter().partition(is_removed);
        // Never delete a target's last path: Kustomize takes a target without paths to mean `metadata.name`.
        let can_delete = !kept.is_empty() && removed.iter().all(|field| field.can_rewrite);
        if can_delete {
            to_delete.extend(removed);
        } else {
            fields.extend(removed);
        }
        fields.extend(kept);
    }
    let all_agree = fields
        .iter()
        .all(|field| field.can_rewrite && changes_alike(fields[0].effect.as_ref(), field.effect.as_ref()));
    for field in fields {
        conversion.rewrite_path(field, all_agree);
    }
    for Field { at, effect, .. } in to_delete.into_iter().rev() {
        let path = at.get(&step.written);
        if let Some(Value::Array(list)) = at.parent().get_mut(&mut conversion.value) {
            list.retain(|entry| Some(entry) != path);
        }
        conversion
            .remarks
            .extend(effect.map(|effect| effect.finding(Severity::Warning, at, effect.advice()).into()));
    }
    conversion.finish("In a Kustomize replacement")
}

/// Converts the selector of a field spec or a variable. An affected field path is only reported, never rewritten.
pub fn convert_selector(context: &Context<'_>, step: &Step) -> Change {
    let mut conversion = StepConversion::new(context, step);
    let whole = if step.written["objref"].is_object() {
        Location::from_keys(&["objref"])
    } else {
        Location::default()
    };
    let places = [&["path"][..], &["fieldref", "fieldpath"], &["fieldref", "fieldPath"]];
    let places = places.iter().map(|keys| FieldPath::from_keys(keys).anchor());
    for field in conversion.select(&whole, places.collect(), &Value::Null) {
        conversion.rewrite_path(field, false);
    }
    conversion.finish("In a Kustomize setting")
}

/// Whether both fields' values change in the same way, or not at all, so that copying between them still works.
fn changes_alike(left: Option<&Effect<'_>>, right: Option<&Effect<'_>>) -> bool {
    let keeps_value = |effect: Option<&Effect<'_>>| {
        effect.is_none_or(|effect| effect.is_cosmetic() || matches!(effect.impact, Impact::Moved))
    };
    let is_same = |(left, right): (&Effect<'_>, &Effect<'_>)| match (&left.impact, &right.impact) {
        (Impact::Renamed(left), Impact::Renamed(right)) => left == right,
        (Impact::Member { member, was, .. }, Impact::Member { member: right, was: right_was, .. }) => {
            ptr::eq(*member, *right) && was == right_was
        }
        (Impact::Rewritten(_), Impact::Rewritten(_)) => ptr::eq(left.change.rule, right.change.rule),
        (Impact::Holds, Impact::Holds) => {
            ptr::eq(left.change.rule, right.change.rule) && left.old_path.last() == right.old_path.last()
        }
        _ => false,
    };
    (keeps_value(left) && keeps_value(right)) || left.zip(right).is_some_and(is_same)
}

impl<'s, 'a> StepConversion<'s, 'a> {
    fn new(context: &'s Context<'a>, step: &'s Step) -> Self {
        let (value, change) = (step.written.clone(), Change::default());
        Self { context, step, value, remarks: Vec::new(), change, selections: Vec::new() }
    }

    /// Converts the selector at `at`, and looks up the effect on the path stored at each of `places`. `holder` is the
    /// source or target whose `options` apply to those paths.
    fn select(&mut self, at: &Location, places: Vec<Location>, holder: &Value) -> Vec<Field<'a>> {
        let (context, step) = (self.context, self.step);
        let resources: Vec<_> = step.applications.iter().map(|application| &*application.before).collect();
        let Some(selector) = at.get_mut(&mut self.value) else { return Vec::new() };
        let (selection, remarks) =
            Selection::resolve(context, step.visibility, &resources, selector, &mut self.change);
        self.remarks.extend(under(at, remarks));
        let field = |at: Location| {
            let path =
                paths::from_segments(at.get(&step.written).map_or("", text).split(['.', '/', '[', ']']));
            let mut owners =
                selection.owners(context, &path).into_iter().filter(|(depth, _)| *depth < path.len());
            let effect = owners.find_map(|(depth, kind)| {
                Some(effect::of(context.pack, kind, &path[depth..])?.inside(&path[..depth]))
            });
            // In every selected resource, the new path must match at least as many fields as the old path did.
            let moves_everywhere = effect.as_ref().filter(|effect| effect.moves()).is_none_or(|effect| {
                selection.selected.iter().all(|resource| {
                    let is_gone = matches!(effect.impact, Impact::Removed(_));
                    let follows = |new| {
                        is_gone || paths::count(&path, &resource.value) <= paths::count(&effect.new_path, new)
                    };
                    resource.converted(context).is_none_or(follows)
                })
            });
            let can_rewrite =
                effect.is_none() || (moves_everywhere && holder["options"]["delimiter"].is_null());
            Field { at, effect, can_rewrite }
        };
        let fields = places.into_iter().map(field).collect();
        self.selections.push(selection);
        fields
    }

    /// Writes the field's new path if `all_agree`. Otherwise reports the path for the user to handle.
    fn rewrite_path(&mut self, Field { at, effect, .. }: Field<'_>, all_agree: bool) {
        let Some(effect) = effect else { return };
        if !all_agree {
            self.remarks.extend(without_transform(self.context, &effect, at).map(Remark::from));
        } else if effect.moves() {
            let written = at.get(&self.value).map_or("", text);
            let path = paths::respell(written, '.', &effect.old_path, &effect.new_path);
            self.remarks.push(effect.finding(Severity::Note, at.clone(), format!("Write `{path}`.")).into());
            at.set(&mut self.value, path.into());
        }
    }

    fn finish(mut self, title: &str) -> Change {
        for selection in &self.selections {
            selection.block_unverifiable(self.context, &mut self.remarks);
        }
        let remarks = self.remarks.into_iter().map(|remark| remark.about(title)).collect();
        let is_understood = self.selections.iter().any(|selection| !selection.kinds.is_empty());
        self.change.edits.push(Edit {
            location: self.step.location.clone(),
            value: self.value,
            remarks,
            is_understood,
        });
        self.change
    }
}
