//! Converts Kustomize `replacements`, and other settings that name a kind and a field path (field specs and `vars`).
//!
//! A `Step` is one such setting, with the resources that it may select. An `Effect` says what the conversion rules do
//! to one field path.

use std::ptr;

use serde_json::Value;

use super::selection::{ManagedOnPath, Selection};
use super::step::{Edit, Step, StepEdits};
use crate::base::{Location, Part, text};
use crate::documents::effect::{self, Effect, Impact, finding_if_left_unconverted};
use crate::documents::remark::{prefix_messages, prefix_paths};
use crate::documents::{Context, Remark, paths};
use crate::findings::Severity;

/// A path in a step, and what conversion does to the field that it leads to.
struct StepPath<'a> {
    /// Where the step has the path.
    at: Location,
    effect: Option<Effect<'a>>,
    /// Whether the path can be rewritten safely: it is unaffected, or else its whole value is copied and the new path
    /// finds the field in every selected resource.
    can_rewrite: bool,
}

impl StepPath<'_> {
    fn is_removed(&self) -> bool {
        self.effect.as_ref().is_some_and(|effect| matches!(effect.impact, Impact::Removed(_)))
    }
}

/// How much of a field's value a step reads or writes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Copies {
    Whole,
    /// One piece between two delimiters.
    Piece,
}

impl Copies {
    fn of(source_or_target: &Value) -> Self {
        if source_or_target["options"]["delimiter"].is_null() { Self::Whole } else { Self::Piece }
    }
}

/// The state while one step is converted. `finish` turns it into the result.
struct StepConversion<'s, 'a> {
    context: &'s Context<'a>,
    step: &'s Step,
    /// The step's value, as far as it is converted.
    new_value: Value,
    remarks: Vec<Remark>,
    /// Collects the selected resources, which must be converted together with this step.
    step_edits: StepEdits,
    selections: Vec<Selection<'s, 'a>>,
}

/// Converts one replacement, which copies a value from its source to its targets and cannot transform it.
///
/// So its paths are rewritten only if the values at all of them change in the same way. A copy from one Bucket's
/// `cluster` to another's becomes a copy from `region` to `region`. But a copy from a `ConfigMap` is only reported,
/// since the `ConfigMap` would still hold a cluster name.
pub fn convert(context: &Context<'_>, step: &Step) -> StepEdits {
    let mut conversion = StepConversion::new(context, step);
    let mut kept_paths = conversion.resolve_source();
    let mut deleted_paths = Vec::new();
    for (target_at, target) in paths::entries(&step.unconverted_value, "targets") {
        let (deletable, kept) = split_off_deletable(conversion.resolve_target(&target_at, target));
        deleted_paths.extend(deletable);
        kept_paths.extend(kept);
    }
    let can_rewrite = can_rewrite_together(&kept_paths);
    for path in kept_paths {
        if can_rewrite {
            conversion.rewrite_path(path);
        } else {
            conversion.report_path(path);
        }
    }
    for path in deleted_paths.into_iter().rev() {
        conversion.delete_path(path);
    }
    conversion.finish("In a Kustomize replacement")
}

/// Splits one target's paths into those to delete, which lead to removed fields, and those to keep.
fn split_off_deletable(target_paths: Vec<StepPath<'_>>) -> (Vec<StepPath<'_>>, Vec<StepPath<'_>>) {
    let (to_removed_fields, others): (Vec<_>, Vec<_>) =
        target_paths.into_iter().partition(StepPath::is_removed);
    // Never delete a target's last path: Kustomize takes a target without paths to mean `metadata.name`.
    if !others.is_empty() && to_removed_fields.iter().all(|path| path.can_rewrite) {
        (to_removed_fields, others)
    } else {
        (Vec::new(), to_removed_fields.into_iter().chain(others).collect())
    }
}

/// Whether each path can be rewritten, and its value changes as the first one's does. False if any field is removed.
fn can_rewrite_together(step_paths: &[StepPath<'_>]) -> bool {
    let Some(first) = step_paths.first() else { return true };
    step_paths
        .iter()
        .all(|path| path.can_rewrite && changes_alike(first.effect.as_ref(), path.effect.as_ref()))
}

/// Converts the selector of a field spec or a variable. An affected field path is only reported, never rewritten.
pub fn convert_field_spec_or_var(context: &Context<'_>, step: &Step) -> StepEdits {
    let mut conversion = StepConversion::new(context, step);
    let is_variable = step.unconverted_value["objref"].is_object();
    let selector_at = if is_variable { Location::from_keys(&["objref"]) } else { Location::default() };
    let path_locations = vec![
        Location::from_keys(&["path"]),
        Location::from_keys(&["fieldref", "fieldpath"]),
        Location::from_keys(&["fieldref", "fieldPath"]),
    ];
    for path in conversion.resolve_selector(&selector_at, path_locations, Copies::Whole) {
        conversion.report_path(path);
    }
    conversion.finish("In a Kustomize setting")
}

/// Whether both fields' values change in the same way, or not at all, so that copying between them still works.
fn changes_alike(left: Option<&Effect<'_>>, right: Option<&Effect<'_>>) -> bool {
    if keeps_value(left) && keeps_value(right) {
        return true;
    }
    let (Some(left), Some(right)) = (left, right) else { return false };
    let is_same_rule = ptr::eq(left.change.rule, right.change.rule);
    match (&left.impact, &right.impact) {
        // Both values are translated by the same table.
        (Impact::RenamedWithTable(left_table), Impact::RenamedWithTable(right_table)) => {
            left_table == right_table
        }
        // Both are the same key of a map or list that becomes a typed object, and had the same old form.
        (
            Impact::MemberChanged { member: left_member, was: left_shape, .. },
            Impact::MemberChanged { member: right_member, was: right_shape, .. },
        ) => ptr::eq(*left_member, *right_member) && left_shape == right_shape,
        (Impact::Rewritten(_), Impact::Rewritten(_)) => is_same_rule,
        // Both are whole maps or lists under the same key, in which the same rule changes something.
        (Impact::ContainsChange, Impact::ContainsChange) => {
            is_same_rule && left.old_path.last() == right.old_path.last()
        }
        _ => false,
    }
}

/// Whether the field's old value still works, though perhaps at another path.
fn keeps_value(effect: Option<&Effect<'_>>) -> bool {
    effect.is_none_or(|effect| effect.changes_only_spelling() || matches!(effect.impact, Impact::Moved))
}

/// The effect on `path`, in the first managed resource that the path leads into and changes in.
fn effect_on<'a>(context: &Context<'a>, selection: &Selection<'_, 'a>, path: &[Part]) -> Option<Effect<'a>> {
    for ManagedOnPath { kind, depth } in selection.managed_on_path(context, path) {
        if depth < path.len()
            && let Some(effect) = effect::on_path(context.pack, kind, &path[depth..])
        {
            return Some(effect.with_path_prefix(&path[..depth]));
        }
    }
    None
}

/// Whether the new path matches, in every selected resource, at least as many fields as the old path did. If not, the
/// rewritten replacement would miss a field. A resource that cannot be converted does not count.
fn new_path_matches_everywhere(
    context: &Context<'_>,
    selection: &Selection<'_, '_>,
    effect: &Effect<'_>,
) -> bool {
    if !effect.changes_path() || matches!(effect.impact, Impact::Removed(_)) {
        return true;
    }
    selection.selected.iter().all(|resource| {
        let Some(converted) = resource.converted(context) else { return true };
        paths::count_matches(&effect.old_path, &resource.value)
            <= paths::count_matches(&effect.new_path, converted)
    })
}

impl<'s, 'a> StepConversion<'s, 'a> {
    fn new(context: &'s Context<'a>, step: &'s Step) -> Self {
        Self {
            context,
            step,
            new_value: step.unconverted_value.clone(),
            remarks: Vec::new(),
            step_edits: StepEdits::default(),
            selections: Vec::new(),
        }
    }

    fn resolve_source(&mut self) -> Vec<StepPath<'a>> {
        let source_at = Location::from_keys(&["source"]);
        let copies = Copies::of(&self.step.unconverted_value["source"]);
        self.resolve_selector(&source_at, vec![source_at.key("fieldPath")], copies)
    }

    fn resolve_target(&mut self, target_at: &Location, target: &Value) -> Vec<StepPath<'a>> {
        for (reject_at, _) in paths::entries(target, "reject") {
            // A `reject` has no paths, but its selector needs the new kinds too.
            self.resolve_selector(&paths::joined(target_at, &reject_at), Vec::new(), Copies::Whole);
        }
        let path_locations =
            paths::entries(target, "fieldPaths").map(|(at, _)| paths::joined(target_at, &at)).collect();
        self.resolve_selector(&target_at.key("select"), path_locations, Copies::of(target))
    }

    /// Rewrites the selector at `selector_at` in `new_value`, and records what it selects. Returns the field path
    /// at each of `path_locations`.
    fn resolve_selector(
        &mut self,
        selector_at: &Location,
        path_locations: Vec<Location>,
        copies: Copies,
    ) -> Vec<StepPath<'a>> {
        let context = self.context;
        let step = self.step;
        let resources: Vec<_> = step.candidates.iter().map(|candidate| &*candidate.before_step).collect();
        let Some(selector) = selector_at.get_mut(&mut self.new_value) else { return Vec::new() };
        let (selection, remarks) =
            Selection::resolve(context, step.readable_resources, &resources, selector, &mut self.step_edits);
        self.remarks.extend(prefix_paths(selector_at, remarks));

        let mut step_paths = Vec::new();
        for at in path_locations {
            let path_text = at.get(&step.unconverted_value).map_or("", text);
            let path = paths::from_segments(path_text.split(['.', '/', '[', ']']));
            let effect = effect_on(context, &selection, &path);
            let can_rewrite = match &effect {
                Some(effect) => {
                    new_path_matches_everywhere(context, &selection, effect) && copies == Copies::Whole
                }
                None => true,
            };
            step_paths.push(StepPath { at, effect, can_rewrite });
        }
        self.selections.push(selection);
        step_paths
    }

    fn rewrite_path(&mut self, StepPath { at, effect, .. }: StepPath<'_>) {
        if let Some(effect) = effect
            && effect.changes_path()
        {
            let old_text = at.get(&self.new_value).map_or("", text);
            let new_text = paths::respell(old_text, '.', &effect.old_path, &effect.new_path);
            self.remarks
                .push(effect.finding(Severity::Note, at.clone(), format!("Write `{new_text}`.")).into());
            at.set(&mut self.new_value, new_text.into());
        }
    }

    fn report_path(&mut self, StepPath { at, effect, .. }: StepPath<'_>) {
        if let Some(effect) = effect {
            self.remarks.extend(finding_if_left_unconverted(self.context, &effect, at).map(Remark::from));
        }
    }

    fn delete_path(&mut self, StepPath { at, effect, .. }: StepPath<'_>) {
        let old_path = at.get(&self.step.unconverted_value);
        if let Some(Value::Array(field_paths)) = at.parent().get_mut(&mut self.new_value) {
            field_paths.retain(|entry| Some(entry) != old_path);
        }
        if let Some(effect) = effect {
            self.remarks.push(effect.finding(Severity::Warning, at, effect.advice()).into());
        }
    }

    /// Makes the step's edit. `title` goes before each message. If a selector may match resources that cannot be read
    /// here, the edit gets an error.
    fn finish(mut self, title: &str) -> StepEdits {
        for selection in &self.selections {
            selection.block_if_unreadable_may_match(self.context, &mut self.remarks);
        }
        let remarks = prefix_messages(title, self.remarks);
        // A step that selects a kind with conversion rules is checked here, so the later text search can skip it.
        let is_fully_checked = self.selections.iter().any(Selection::has_pack_kinds);
        self.step_edits.edits.push(Edit {
            location: self.step.location.clone(),
            value: self.new_value,
            remarks,
            is_fully_checked,
        });
        self.step_edits
    }
}
