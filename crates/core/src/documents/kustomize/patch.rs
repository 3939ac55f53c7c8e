//! Converts one Kustomize patch entry: the patch (strategic merge or JSON) and its `target`. The patch can have several
//! YAML documents, each of which is a patch of its own.
//!
//! The `Step` is that entry. Its `candidates` are the resources that it may select, before and after the patch, from a
//! simulated build.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::file_location::FileLocation;
use super::operations;
use super::resource::{Resource, patched};
use super::selection::Selection;
use super::selector::{Selector, rewrite_for_new_kinds};
use super::step::{Candidate, Edit, PatchBody, Step, StepEdits, StepType};
use crate::base::{Location, Object, inline_or_hidden, is_sensitive_at};
use crate::documents::proof::{Lists, differences};
use crate::documents::remark::prefix_messages;
use crate::documents::walk::convert_object;
use crate::documents::{Context, Draft, Remark, managed, nested};
use crate::findings::Severity;
use crate::findings::registry::KUSTOMIZE;
use crate::syntax::ParsedYaml;

const TARGET: &str = "target";

struct ConvertedPatch {
    value: Value,
    remarks: Vec<Remark>,
    /// Whether the later text search for old kinds and fields can skip the patch.
    is_fully_checked: bool,
}

/// The selector of a patch: the entry's `target`, or else the type and name in the patch itself.
pub fn selector(entry: &Value, patch: &Value) -> Selector {
    Selector::of(target_of(entry).unwrap_or(patch))
}

fn target_of(entry: &Value) -> Option<&Value> {
    entry.get(TARGET).filter(|target| target.is_object())
}

/// Returns the edits of the entry's `target` and of its patches, which are the documents of `body`.
pub fn convert(context: &Context<'_>, step: &Step, body: &PatchBody) -> StepEdits {
    let mut candidates_by_patch: HashMap<_, Vec<_>> = HashMap::new();
    for candidate in &step.candidates {
        candidates_by_patch.entry(candidate.patch_index).or_default().push(candidate);
    }
    let mut step_edits = StepEdits::default();
    let mut patches = Vec::new();
    for (index, patch) in body.patches().iter().enumerate() {
        let candidates = candidates_by_patch.remove(&index).unwrap_or_default();
        patches.push(convert_patch(context, step, patch, &candidates, &mut step_edits));
    }
    match body {
        PatchBody::Inline(location, parsed) => {
            step_edits.edits.push(inline_edit(context, location, parsed, patches));
        }
        PatchBody::File(file, _) => step_edits.edits.extend(file_edits(file, patches)),
        PatchBody::Unreadable => {}
    }
    step_edits
}

/// Finds the resources that one patch selects, and converts the patch for their kinds. Adds those resources, and the
/// edit of the `target`, to `step_edits`.
fn convert_patch(
    context: &Context<'_>,
    step: &Step,
    old_patch: &Value,
    candidates: &[&Candidate],
    step_edits: &mut StepEdits,
) -> ConvertedPatch {
    let resources: Vec<_> = candidates.iter().map(|candidate| &*candidate.before_step).collect();
    let (selection, selector_errors) = match target_of(&step.unconverted_value) {
        Some(target) => (select_by_target(context, step, target.clone(), &resources, step_edits), Vec::new()),
        None => select_by_patch(context, step, old_patch, &resources, step_edits),
    };
    let mut value = old_patch.clone();
    let mut remarks = convert_content(context, &selection, &mut value, candidates);
    remarks.extend(selector_errors);
    selection.block_if_unreadable_may_match(context, &mut remarks);
    ConvertedPatch {
        value,
        remarks: prefix_messages("In a Kustomize patch", remarks),
        is_fully_checked: selection.has_pack_kinds(),
    }
}

/// Resolves the entry's `target`, and adds the edit that rewrites it for the new kinds.
fn select_by_target<'s, 'a>(
    context: &Context<'a>,
    step: &Step,
    mut target: Value,
    resources: &[&'s Resource],
    step_edits: &mut StepEdits,
) -> Selection<'s, 'a> {
    let (selection, mut remarks) =
        Selection::resolve(context, step.readable_resources, resources, &mut target, step_edits);
    if matches!(step.kind, StepType::Patch(PatchBody::Unreadable)) {
        remarks.extend(unreadable_patch_error(context, &selection));
    }
    selection.block_if_unreadable_may_match(context, &mut remarks);
    step_edits.edits.push(Edit {
        location: step.location.key(TARGET),
        value: target,
        remarks: prefix_messages("In a Kustomize target", remarks),
        is_fully_checked: selection.has_pack_kinds(),
    });
    selection
}

/// Resolves the type and name in the patch itself. The rewritten selector is discarded, and so are its remarks except
/// for errors, because `convert_content` rewrites the patch's type and reports that.
fn select_by_patch<'s, 'a>(
    context: &Context<'a>,
    step: &Step,
    patch: &Value,
    resources: &[&'s Resource],
    step_edits: &mut StepEdits,
) -> (Selection<'s, 'a>, Vec<Remark>) {
    let mut selector = if patch.is_object() { patch.clone() } else { Value::Null };
    let (selection, mut remarks) =
        Selection::resolve(context, step.readable_resources, resources, &mut selector, step_edits);
    remarks.retain(Remark::blocks_conversion);
    (selection, remarks)
}

/// The error for a patch that cannot be read. `None` if conversion leaves all its resources as they are.
fn unreadable_patch_error(context: &Context<'_>, selection: &Selection<'_, '_>) -> Option<Remark> {
    if selection.selected.iter().all(|resource| resource.converted(context) == Some(&resource.value)) {
        return None;
    }
    let message = "Its patch cannot be read, so it cannot be converted.";
    Some(KUSTOMIZE.finding(Location::default(), message, "Correct it.").into())
}

fn inline_edit(
    context: &Context<'_>,
    location: &FileLocation,
    parsed: &ParsedYaml,
    patches: Vec<ConvertedPatch>,
) -> Edit {
    let mut draft = Draft::default();
    for (index, patch) in patches.into_iter().enumerate() {
        draft.documents.push(patch.value);
        draft.remarks.push(patch.remarks);
        if patch.is_fully_checked {
            draft.places_to_skip.push((index, Location::default()));
        }
    }
    let mut text = parsed.text.clone();
    // This also runs the text search on the string, so nothing in it is left to check.
    let remarks = draft.rewrite_embedded_yaml(context, parsed, &mut text);
    Edit { location: location.clone(), value: text.into(), remarks, is_fully_checked: true }
}

fn file_edits(file: &Path, patches: Vec<ConvertedPatch>) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (index, ConvertedPatch { value, remarks, is_fully_checked }) in patches.into_iter().enumerate() {
        edits.push(Edit { location: FileLocation::root(file, index), value, remarks, is_fully_checked });
    }
    edits
}

/// Converts a JSON patch (an array) or a strategic merge patch (a map) in place.
fn convert_content<'a>(
    context: &Context<'a>,
    selection: &Selection<'_, 'a>,
    patch: &mut Value,
    candidates: &[&Candidate],
) -> Vec<Remark> {
    // An annotation can accept a change that needs the user's consent. A patch may add it, so read patched resources.
    let mut context = context.clone();
    for patched_resource in candidates.iter().filter_map(|candidate| candidate.after_step.as_ref()) {
        context = context.for_object(&patched_resource.value);
    }
    match patch {
        Value::Array(operations) => operations::convert(&context, selection, operations),
        Value::Object(_) => {
            let mut remarks = convert_merge_patch(&context, selection, patch);
            if patch.is_object()
                && !remarks.iter().any(Remark::blocks_conversion)
                && let Some(first) = candidates.iter().find(|candidate| candidate.after_step.is_some())
            {
                remarks.extend(add_inherited_values(&context, first, patch));
            }
            remarks
        }
        _ => Vec::new(),
    }
}

/// Converts a strategic merge patch as a partial object of each selected kind.
fn convert_merge_patch<'a>(
    context: &Context<'a>,
    selection: &Selection<'_, 'a>,
    patch: &mut Value,
) -> Vec<Remark> {
    if !selection.has_pack_kinds() {
        // A patch to a Composition or a Usage holds old forms just as the whole object would.
        return if nested::has_type(patch) {
            convert_object(context, patch)
        } else {
            nested::convert_inside(context, patch, convert_object)
        };
    }
    let mut remarks =
        if nested::has_type(patch) { rewrite_for_new_kinds(context, patch) } else { Vec::new() };
    for kind in &selection.kinds {
        let (mut converted, kind_remarks) =
            managed::convert_minimal_object(context, kind, &[], patch.clone());
        // That conversion set `apiVersion` and `kind`. Restore the patch's own, or remove them if it has none.
        for key in ["apiVersion", "kind"] {
            Location::from_keys(&[key]).assign(&mut converted, patch.get(key).cloned());
        }
        *patch = converted;
        remarks.extend(kind_remarks);
    }
    remarks
}

/// Adds to `patch` the values that it no longer inherits from the resource. Kustomize merges a map with the resource's,
/// but replaces a list. So once `updates` is a list, a patch that sets only `updates.duration` needs `dayOfWeek` too.
fn add_inherited_values(context: &Context<'_>, candidate: &Candidate, patch: &mut Value) -> Vec<Remark> {
    let Some(after) = &candidate.after_step else { return Vec::new() };
    // Converting and then patching has to give the same result as patching and then converting.
    let Some(converted_base) = candidate.before_step.converted(context) else { return Vec::new() };
    let Some(actual) = patched(converted_base, patch) else { return Vec::new() };
    let Some(expected) = after.converted(context) else { return Vec::new() };

    let mut remarks = Vec::new();
    for at in differences(&actual, expected, Lists::Whole) {
        let value = at.get(expected).unwrap_or(&Value::Null);
        at.set(patch, value.clone());
        let message = format!(
            "{at} has to be set whole to give {} the same result.",
            candidate.before_step.value.key()
        );
        let fix = format!("Set it to `{}`.", inline_or_hidden(is_sensitive_at(&at), value));
        remarks.push(Remark::from(KUSTOMIZE.finding(at, message, fix).with_severity(Severity::Warning)));
    }
    remarks
}
