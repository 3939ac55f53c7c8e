//! Converts a patch, and tests it: patching the converted resource must equal converting the patched resource.

use serde_json::{Value, json};

use super::file_location::FileLocation;
use super::operations;
use super::resource::patched;
use super::selection::Selection;
use super::selector::{Selector, retarget};
use super::step::{Body, Change, Edit, PatchApplication, Step};
use crate::base::{Location, Object, inline_or_hidden, is_sensitive_at};
use crate::documents::walk::convert_object;
use crate::documents::{Context, Draft, Remark, managed, nested};
use crate::findings::registry::KUSTOMIZE;
use crate::findings::{Finding, Severity};
use crate::syntax::ParsedYaml;

const TARGET: &str = "target";

pub fn selector(entry: &Value, patch: &Value) -> Selector {
    Selector::of(entry.get(TARGET).filter(|target| target.is_object()).unwrap_or(patch))
}

pub fn convert(context: &Context<'_>, step: &Step, body: &Body) -> Change {
    let mut change = Change::default();
    let mut draft = Draft { documents: body.patches().to_vec(), ..Draft::default() };
    for (index, patch) in draft.documents.iter_mut().enumerate() {
        let applications: Vec<_> =
            step.applications.iter().filter(|application| application.patch == index).collect();
        let resources: Vec<_> = applications.iter().map(|application| &*application.before).collect();
        let mut target = step.written.get(TARGET).filter(|target| target.is_object()).cloned();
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
                    .any(|resource| resource.converted(context) != Ok(&resource.value))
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
                let is_understood = draft.understood.iter().any(|(document, _)| *document == index);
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
    let written = patch.clone();
    // An overlay can take a decision by annotating its resources.
    let patched_resources = applications.iter().filter_map(|application| application.after.as_ref());
    let context = &patched_resources.fold(context.clone(), |context, after| context.for_object(&after.value));
    let mut remarks = match patch {
        Value::Array(operations) => operations::convert(context, selection, operations),
        Value::Object(_) => convert_merge(context, selection, patch),
        _ => return Vec::new(),
    };
    let is_selected = |application: &&&PatchApplication| {
        selection.selected.iter().any(|selected| std::ptr::eq(*selected, &raw const *application.before))
    };
    let applications: Vec<_> = applications.iter().filter(is_selected).collect();
    if remarks.iter().any(Remark::blocks) {
        return remarks;
    }
    if patch.is_object()
        && let Some(first) = applications.first()
    {
        remarks.extend(add_inherited_values(context, first, patch));
    }
    let failure =
        applications.iter().find_map(|application| verify(context, application, patch, *patch != written));
    remarks.extend(failure.map(Remark::from));
    remarks
}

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
        for key in ["apiVersion", "kind"] {
            Location::from_keys(&[key]).assign(&mut converted, patch.get(key).cloned());
        }
        *patch = converted;
        remarks.extend(found);
    }
    remarks
}

/// Adds the values that the patch no longer inherits. A map was merged into the base's, but a list replaces it.
fn add_inherited_values(
    context: &Context<'_>,
    application: &PatchApplication,
    patch: &mut Value,
) -> Vec<Remark> {
    let sides = application.after.as_ref().and_then(|after| {
        Some((patched(application.before.converted(context).ok()?, patch)?, after.converted(context).ok()?))
    });
    let Some((got, wanted)) = sides else { return Vec::new() };
    let add = |(at, value): (Location, &Value)| {
        at.set(patch, value.clone());
        let message =
            format!("{at} has to be set whole to give {} the same result.", application.before.value.key());
        let fix = format!("Set it to `{}`.", inline_or_hidden(is_sensitive_at(&at), value));
        Remark::from(KUSTOMIZE.finding(at, message, fix).with_severity(Severity::Warning))
    };
    differences(&got, wanted, &Location::default()).into_iter().map(add).collect()
}

/// Each place at which two values differ, with what `wanted` has there. Lists count as one value.
fn differences<'v>(got: &Value, wanted: &'v Value, at: &Location) -> Vec<(Location, &'v Value)> {
    match (got, wanted) {
        _ if got == wanted => Vec::new(),
        (Value::Object(got_members), Value::Object(wanted_members)) => {
            let keys = wanted_members
                .keys()
                .chain(got_members.keys().filter(|key| !wanted_members.contains_key(*key)));
            keys.flat_map(|key| differences(&got[key], &wanted[key], &at.key(key))).collect()
        }
        _ => vec![(at.clone(), wanted)],
    }
}

/// Applies the converted patch to the converted resource, and reports a wrong result.
fn verify(
    context: &Context<'_>,
    application: &PatchApplication,
    patch: &Value,
    is_changed: bool,
) -> Option<Finding> {
    // If the resource cannot be converted before this patch, that is reported where the cause is.
    let (before, object) = (application.before.converted(context).ok()?, application.before.value.key());
    let failure = |message| {
        Some(KUSTOMIZE.finding(Location::default(), message, "Convert the patch and its resources by hand."))
    };
    let wanted = match application.after.as_ref().map(|after| after.converted(context)) {
        Some(Ok(wanted)) => wanted,
        Some(Err(error)) => {
            let message = format!("With this patch, {object} cannot be converted. {}", error.message);
            return Some(Finding { message, path: Location::default(), ..error.clone() });
        }
        None if is_changed => {
            return failure(format!("It does not apply to {object} as it is, so no new form can be tried."));
        }
        None => return None,
    };
    let got = patched(before, patch).unwrap_or_else(|| json!("no result"));
    let (at, _) = differences(&got, wanted, &Location::default()).into_iter().next()?;
    let outcome = if at.parts().is_empty() { "fail on".to_owned() } else { format!("give another {at} for") };
    failure(format!("After conversion it would {outcome} {object}."))
}
