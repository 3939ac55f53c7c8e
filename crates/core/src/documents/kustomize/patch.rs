//! Converts one Kustomize patch (strategic merge or JSON) and its `target`.
//! A part is "understood" if it is fully checked here, so that the text scanner can skip it.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::file_location::FileLocation;
use super::operations;
use super::resource::patched;
use super::selection::Selection;
use super::selector::{Selector, retarget};
use super::step::{Body, Change, Edit, PatchApplication, Step};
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

/// Converts each document of the patch `body` for the resources that it selects, and converts the step's `target`.
pub fn convert(context: &Context<'_>, step: &Step, body: &Body) -> Change {
    let mut change = Change::default();
    let mut draft = Draft { documents: body.patches().to_vec(), ..Draft::default() };
    let mut applications_by_patch: HashMap<_, Vec<_>> = HashMap::new();
    for application in &step.applications {
        applications_by_patch.entry(application.patch_index).or_default().push(application);
    }
    for (index, patch) in draft.documents.iter_mut().enumerate() {
        let applications = applications_by_patch.remove(&index).unwrap_or_default();
        let resources: Vec<_> = applications.iter().map(|application| &*application.before).collect();
        let mut target = step.old_value.get(TARGET).filter(|target| target.is_object()).cloned();
        // Without a `target`, the patch is its own selector. Resolve a copy, because `convert_body` edits the patch.
        let mut patch_copy = if patch.is_object() { patch.clone() } else { Value::Null };
        let selector = target.as_mut().unwrap_or(&mut patch_copy);
        let (selection, mut selector_remarks) =
            Selection::resolve(context, step.visibility, &resources, selector, &mut change);
        let is_understood = !selection.kinds.is_empty();

        let mut patch_remarks = convert_body(context, &selection, patch, &applications);
        if let Some(value) = target {
            if matches!(body, Body::Unreadable) {
                selector_remarks.extend(unreadable_patch_error(context, &selection));
            }
            selection.block_unverifiable(context, &mut selector_remarks);
            let remarks = titled("In a Kustomize target", selector_remarks);
            change.edits.push(Edit { location: step.location.key(TARGET), value, remarks, is_understood });
        } else {
            // `convert_body` has reported the changes to the patch's own type, so add only the errors.
            patch_remarks.extend(selector_remarks.into_iter().filter(Remark::blocks));
        }
        selection.block_unverifiable(context, &mut patch_remarks);
        if is_understood {
            draft.understood.push((index, Location::default()));
        }
        draft.remarks.push(titled("In a Kustomize patch", patch_remarks));
    }
    match body {
        Body::Inline(location, parsed) => change.edits.push(inline_edit(context, location, parsed, &draft)),
        Body::File(file, _) => change.edits.extend(file_edits(file, draft)),
        Body::Unreadable => {}
    }
    change
}

fn titled(title: &str, remarks: Vec<Remark>) -> Vec<Remark> {
    remarks.into_iter().map(|remark| remark.about(title)).collect()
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
fn convert_body<'a>(
    context: &Context<'a>,
    selection: &Selection<'_, 'a>,
    patch: &mut Value,
    applications: &[&PatchApplication],
) -> Vec<Remark> {
    // A patch can add the annotation that accepts a decision, so read it from the patched resources.
    let mut context = context.clone();
    for patched_resource in applications.iter().filter_map(|application| application.after.as_ref()) {
        context = context.for_object(&patched_resource.value);
    }
    match patch {
        Value::Array(operations) => operations::convert(&context, selection, operations),
        Value::Object(_) => {
            let mut remarks = convert_merge(&context, selection, patch);
            if patch.is_object()
                && !remarks.iter().any(Remark::blocks)
                && let Some(first) = applications.iter().find(|application| application.after.is_some())
            {
                remarks.extend(add_inherited_values(&context, first, patch));
            }
            remarks
        }
        _ => Vec::new(),
    }
}

/// Converts a strategic merge patch as a partial object of each selected kind.
fn convert_merge<'a>(context: &Context<'a>, selection: &Selection<'_, 'a>, patch: &mut Value) -> Vec<Remark> {
    if selection.kinds.is_empty() {
        // A patch to a Composition or a Usage holds old forms just as the whole object would.
        return if nested::has_type(patch) {
            convert_object(context, patch)
        } else {
            nested::convert_inside(context, patch, convert_object)
        };
    }
    let mut remarks = if nested::has_type(patch) { retarget(context, patch) } else { Vec::new() };
    for kind in &selection.kinds {
        let (mut converted, probe_remarks) = managed::probe(context, kind, &[], patch.clone());
        // `probe` sets the type fields. Restore the patch's own, or remove them if it has none.
        for key in ["apiVersion", "kind"] {
            Location::from_keys(&[key]).assign(&mut converted, patch.get(key).cloned());
        }
        *patch = converted;
        remarks.extend(probe_remarks);
    }
    remarks
}

/// Adds the values that the converted patch no longer inherits: a map merged with the base's, but a list replaces it.
/// For example, a patch that sets only `updates.duration` gains the base's `dayOfWeek` once `updates` is a list.
fn add_inherited_values(
    context: &Context<'_>,
    application: &PatchApplication,
    patch: &mut Value,
) -> Vec<Remark> {
    let Some(after) = &application.after else { return Vec::new() };
    // Converting and then patching has to give the same result as patching and then converting.
    let Some(converted_base) = application.before.converted(context) else { return Vec::new() };
    let Some(actual) = patched(converted_base, patch) else { return Vec::new() };
    let Some(expected) = after.converted(context) else { return Vec::new() };

    let mut remarks = Vec::new();
    for at in differences(&actual, expected, Lists::Whole) {
        let value = at.get(expected).unwrap_or(&Value::Null);
        at.set(patch, value.clone());
        let message =
            format!("{at} has to be set whole to give {} the same result.", application.before.value.key());
        let fix = format!("Set it to `{}`.", inline_or_hidden(is_sensitive_at(&at), value));
        remarks.push(Remark::from(KUSTOMIZE.finding(at, message, fix).with_severity(Severity::Warning)));
    }
    remarks
}
