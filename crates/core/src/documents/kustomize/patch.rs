//! Converts one Kustomize patch entry: the patch (strategic merge or JSON) and its `target`. The patch can have several
//! YAML documents, each of which is a patch of its own.
//!
//! The `Step` is that entry. Its `candidates` are the resources that it may select, before and after the patch, from a
//! simulated build. A value is "understood" if it is fully checked here, so that the later text search skips it.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::file_location::FileLocation;
use super::operations;
use super::resource::patched;
use super::selection::Selection;
use super::selector::{Selector, rewrite_for_new_kinds};
use super::step::{Candidate, Edit, PatchBody, Step, StepEdits};
use crate::base::{Location, Object, inline_or_hidden, is_sensitive_at};
use crate::documents::proof::{Lists, differences};
use crate::documents::walk::convert_object;
use crate::documents::{Context, Draft, Remark, managed, nested};
use crate::findings::Severity;
use crate::findings::registry::KUSTOMIZE;
use crate::syntax::ParsedYaml;

const TARGET: &str = "target";

/// The selector of a patch: the entry's `target`, or else the type and name in the patch itself.
pub fn selector(entry: &Value, patch: &Value) -> Selector {
    Selector::of(entry.get(TARGET).filter(|target| target.is_object()).unwrap_or(patch))
}

/// Returns the edits of the entry's `target` and of its patch, `body`. For each document of the patch:
/// 1. Finds the selected resources and kinds, and rewrites the selector for the new kinds.
/// 2. Converts the document for those kinds.
/// 3. Turns its changes into errors if it may select resources that cannot be read here.
pub fn convert(context: &Context<'_>, step: &Step, body: &PatchBody) -> StepEdits {
    let mut step_edits = StepEdits::default();
    // Collects the converted documents, and one list of remarks for each.
    let mut draft = Draft { documents: body.patches().to_vec(), ..Draft::default() };
    let mut candidates_by_patch: HashMap<_, Vec<_>> = HashMap::new();
    for candidate in &step.candidates {
        candidates_by_patch.entry(candidate.patch_index).or_default().push(candidate);
    }
    for (index, patch) in draft.documents.iter_mut().enumerate() {
        let candidates = candidates_by_patch.remove(&index).unwrap_or_default();
        let resources: Vec<_> = candidates.iter().map(|candidate| &*candidate.before).collect();
        let mut target = step.old_value.get(TARGET).filter(|target| target.is_object()).cloned();
        // `resolve` rewrites the selector in place. Without a `target`, the patch is its own selector. Then pass a
        // copy, because `convert_document` below has to see the old patch, and rewrites its kind itself.
        let mut patch_copy = if patch.is_object() { patch.clone() } else { Value::Null };
        let selector = target.as_mut().unwrap_or(&mut patch_copy);
        let (selection, mut selector_remarks) =
            Selection::resolve(context, step.visibility, &resources, selector, &mut step_edits);
        let is_understood = !selection.kinds.is_empty();

        let mut patch_remarks = convert_document(context, &selection, patch, &candidates);
        if let Some(value) = target {
            if matches!(body, PatchBody::Unreadable) {
                selector_remarks.extend(unreadable_patch_error(context, &selection));
            }
            selection.block_if_unknown_may_match(context, &mut selector_remarks);
            let remarks = titled("In a Kustomize target", selector_remarks);
            step_edits.edits.push(Edit {
                location: step.location.key(TARGET),
                value,
                remarks,
                is_understood,
            });
        } else {
            // `convert_document` has reported the changes to the patch's own type, so add only the errors.
            patch_remarks.extend(selector_remarks.into_iter().filter(Remark::blocks_conversion));
        }
        selection.block_if_unknown_may_match(context, &mut patch_remarks);
        if is_understood {
            draft.understood.push((index, Location::default()));
        }
        draft.remarks.push(titled("In a Kustomize patch", patch_remarks));
    }
    match body {
        PatchBody::Inline(location, parsed) => {
            step_edits.edits.push(inline_edit(context, location, parsed, &draft));
        }
        PatchBody::File(file, _) => step_edits.edits.extend(file_edits(file, draft)),
        PatchBody::Unreadable => {}
    }
    step_edits
}

fn titled(title: &str, remarks: Vec<Remark>) -> Vec<Remark> {
    remarks.into_iter().map(|remark| remark.with_message_prefix(title)).collect()
}

/// The error for a patch that cannot be read. `None` if conversion leaves all its resources as they are.
fn unreadable_patch_error(context: &Context<'_>, selection: &Selection<'_, '_>) -> Option<Remark> {
    if selection.selected.iter().all(|resource| resource.converted(context) == Some(&resource.value)) {
        return None;
    }
    let message = "Its patch cannot be read, so it cannot be converted.";
    Some(KUSTOMIZE.finding(Location::default(), message, "Correct it.").into())
}

/// The edit of the string that holds an inline patch.
fn inline_edit(context: &Context<'_>, location: &FileLocation, parsed: &ParsedYaml, draft: &Draft) -> Edit {
    let mut text = parsed.text.clone();
    let remarks = draft.edit_string(context, parsed, &mut text);
    Edit { location: location.clone(), value: text.into(), remarks, is_understood: true }
}

/// An edit for each document of a patch file.
fn file_edits(file: &Path, draft: Draft) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (index, (value, remarks)) in draft.documents.into_iter().zip(draft.remarks).enumerate() {
        let is_understood = draft.understood.binary_search_by_key(&index, |(document, _)| *document).is_ok();
        edits.push(Edit { location: FileLocation::root(file, index), value, remarks, is_understood });
    }
    edits
}

/// Converts one document of a patch in place.
fn convert_document<'a>(
    context: &Context<'a>,
    selection: &Selection<'_, 'a>,
    patch: &mut Value,
    candidates: &[&Candidate],
) -> Vec<Remark> {
    // An annotation can accept a change that needs the user's consent. A patch may add it, so read patched resources.
    let mut context = context.clone();
    for patched_resource in candidates.iter().filter_map(|candidate| candidate.after.as_ref()) {
        context = context.for_object(&patched_resource.value);
    }
    match patch {
        Value::Array(operations) => operations::convert(&context, selection, operations),
        Value::Object(_) => {
            let mut remarks = convert_merge_patch(&context, selection, patch);
            if patch.is_object()
                && !remarks.iter().any(Remark::blocks_conversion)
                && let Some(first) = candidates.iter().find(|candidate| candidate.after.is_some())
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
    if selection.kinds.is_empty() {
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
    let Some(after) = &candidate.after else { return Vec::new() };
    // Converting and then patching has to give the same result as patching and then converting.
    let Some(converted_base) = candidate.before.converted(context) else { return Vec::new() };
    let Some(actual) = patched(converted_base, patch) else { return Vec::new() };
    let Some(expected) = after.converted(context) else { return Vec::new() };

    let mut remarks = Vec::new();
    for at in differences(&actual, expected, Lists::Whole) {
        let value = at.get(expected).unwrap_or(&Value::Null);
        at.set(patch, value.clone());
        let message =
            format!("{at} has to be set whole to give {} the same result.", candidate.before.value.key());
        let fix = format!("Set it to `{}`.", inline_or_hidden(is_sensitive_at(&at), value));
        remarks.push(Remark::from(KUSTOMIZE.finding(at, message, fix).with_severity(Severity::Warning)));
    }
    remarks
}
