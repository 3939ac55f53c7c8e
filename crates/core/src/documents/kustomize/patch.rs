//! Converts one Kustomize patch (strategic merge or JSON) and its `target`.
//! A part is "understood" if it is fully checked here, so that the text scanner can skip it.

use std::collections::HashMap;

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
    let mut by_patch: HashMap<_, Vec<_>> = HashMap::new();
    for application in &step.applications {
        by_patch.entry(application.patch).or_default().push(application);
    }
    for (index, patch) in draft.documents.iter_mut().enumerate() {
        let applications = by_patch.remove(&index).unwrap_or_default();
        let resources: Vec<_> = applications.iter().map(|application| &*application.before).collect();
        let mut target = step.written.get(TARGET).filter(|target| target.is_object()).cloned();
        // Without a `target`, the patch is its own selector. Resolve a copy, because `convert_body` edits the patch.
        let mut identity = if patch.is_object() { patch.clone() } else { Value::Null };
        let selector = target.as_mut().unwrap_or(&mut identity);
        let (selection, mut selector_remarks) =
            Selection::resolve(context, step.visibility, &resources, selector, &mut change);
        let mut remarks = convert_body(context, &selection, patch, &applications);
        if let Some(value) = target {
            if matches!(body, Body::Unreadable)
                && selection
                    .selected
                    .iter()
                    .any(|resource| resource.converted(context) != Some(&resource.value))
            {
                let message = "Its patch cannot be read, so it cannot be converted.";
                selector_remarks.push(KUSTOMIZE.finding(Location::default(), message, "Correct it.").into());
            }
            selection.block_unverifiable(context, &mut selector_remarks);
            let remarks =
                selector_remarks.into_iter().map(|remark| remark.about("In a Kustomize target")).collect();
            let is_understood = !selection.kinds.is_empty();
            change.edits.push(Edit { location: step.location.key(TARGET), value, remarks, is_understood });
        } else {
            remarks.extend(selector_remarks.into_iter().filter(Remark::blocks));
        }
        selection.block_unverifiable(context, &mut remarks);
        if !selection.kinds.is_empty() {
            draft.understood.push((index, Location::default()));
        }
        draft.remarks.push(remarks.into_iter().map(|remark| remark.about("In a Kustomize patch")).collect());
    }
    match body {
        Body::Inline(location, parsed) => change.edits.push(inline(context, location, parsed, &draft)),
        Body::File(file, _) => {
            for (index, (value, remarks)) in draft.documents.into_iter().zip(draft.remarks).enumerate() {
                let is_understood =
                    draft.understood.binary_search_by_key(&index, |(document, _)| *document).is_ok();
                change.edits.push(Edit {
                    location: FileLocation::root(file, index),
                    value,
                    remarks,
                    is_understood,
                });
            }
        }
        Body::Unreadable => {}
    }
    change
}

fn inline(context: &Context<'_>, location: &FileLocation, parsed: &ParsedYaml, draft: &Draft) -> Edit {
    let mut text = parsed.text.clone();
    let remarks = draft.edit_string(context, parsed, &mut text);
    Edit { location: location.clone(), value: text.into(), remarks, is_understood: true }
}

fn convert_body<'a>(
    context: &Context<'a>,
    selection: &Selection<'_, 'a>,
    patch: &mut Value,
    applications: &[&PatchApplication],
) -> Vec<Remark> {
    // A patch can add the annotation that accepts a decision, so read it from the patched resources.
    let patched_resources = applications.iter().filter_map(|application| application.after.as_ref());
    let context = &patched_resources.fold(context.clone(), |context, after| context.for_object(&after.value));
    let mut remarks = match patch {
        Value::Array(operations) => operations::convert(context, selection, operations),
        Value::Object(_) => convert_merge(context, selection, patch),
        _ => return Vec::new(),
    };
    if patch.is_object()
        && !remarks.iter().any(Remark::blocks)
        && let Some(first) = applications.iter().find(|application| application.after.is_some())
    {
        remarks.extend(add_inherited_values(context, first, patch));
    }
    remarks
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
        let (mut converted, found) = managed::probe(context, kind, &[], patch.clone());
        // `probe` sets the type fields. Restore the patch's own, or remove them if it has none.
        for key in ["apiVersion", "kind"] {
            Location::from_keys(&[key]).assign(&mut converted, patch.get(key).cloned());
        }
        *patch = converted;
        remarks.extend(found);
    }
    remarks
}

/// Adds the values that the converted patch no longer inherits: a map merged with the base's, but a list replaces it.
/// They are the differences between converting and then patching, and patching and then converting.
fn add_inherited_values(
    context: &Context<'_>,
    application: &PatchApplication,
    patch: &mut Value,
) -> Vec<Remark> {
    let results = application.after.as_ref().and_then(|after| {
        Some((patched(application.before.converted(context)?, patch)?, after.converted(context)?))
    });
    let Some((got, wanted)) = results else { return Vec::new() };
    let add = |at: Location| {
        let value = at.get(wanted).unwrap_or(&Value::Null);
        at.set(patch, value.clone());
        let message =
            format!("{at} has to be set whole to give {} the same result.", application.before.value.key());
        let fix = format!("Set it to `{}`.", inline_or_hidden(is_sensitive_at(&at), value));
        Remark::from(KUSTOMIZE.finding(at, message, fix).with_severity(Severity::Warning))
    };
    differences(&got, wanted, Lists::Whole).into_iter().map(add).collect()
}
