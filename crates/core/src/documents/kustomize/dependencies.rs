//! Decides which Kustomize edits are made. If a resource were converted and its patch were not, or the reverse, the
//! patch would stop matching or would write an old field. So they must change together or not at all.
//!
//! A `Part` is one value that would change: a resource, a patch, a patch's `target`, or a replacement. For example, a
//! patch selects the resources A and B, and A has an error. Then A is "held", which means left unchanged. That holds
//! the patch, which holds B, which holds any other changed patch of B, and so on.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;

use super::disk::ParsedFiles;
use super::file_location::FileLocation;
use super::parts::{Part, Parts, PlannedFile};
use super::resource::Resource;
use super::selector::Selector;
use super::step::StepEdits;
use crate::base::Location;
use crate::documents::{Context, Draft, Remark, nested};
use crate::findings::registry::HELD_BACK;
use crate::syntax::{Lines, ParsedYaml};

/// The indices of parts that must change together: those of one patch or replacement, and the resources that it
/// selects. Groups can share parts.
type Group = Vec<usize>;

/// A group that does not have its resources yet.
struct PendingGroup {
    members: Group,
    resources: Vec<FileLocation>,
    unmatched_selectors: Vec<Selector>,
}

/// The user reads "This is left unchanged: Kustomize ties it to {description}. {fix}".
#[derive(Clone)]
struct HoldReason {
    /// Such as `base/db.yaml:7, which needs a person`.
    description: String,
    fix: &'static str,
}

/// Returns the new content of each affected input file. `all_step_edits` has one entry for each patch, replacement or
/// other setting that selects resources.
pub fn plan(
    context: &Context<'_>,
    parsed_files: &ParsedFiles<'_>,
    all_step_edits: Vec<StepEdits>,
    files_with_old_forms: &[&Path],
) -> Vec<PlannedFile> {
    let mut parts = Parts::new(parsed_files);
    let pending_groups = group_edits_by_setting(&mut parts, all_step_edits);
    let groups = add_resources_to_groups(context, &mut parts, pending_groups, files_with_old_forms);
    plan_until_stable(&parts, &groups)
}

fn group_edits_by_setting(parts: &mut Parts<'_>, all_step_edits: Vec<StepEdits>) -> Vec<PendingGroup> {
    let mut pending_groups = Vec::new();
    for StepEdits { edits, resources, unmatched_selectors } in all_step_edits {
        let members = edits.into_iter().map(|edit| parts.add_edit(edit)).collect();
        pending_groups.push(PendingGroup { members, resources, unmatched_selectors });
    }
    pending_groups
}

fn add_resources_to_groups(
    context: &Context<'_>,
    parts: &mut Parts<'_>,
    pending_groups: Vec<PendingGroup>,
    files_with_old_forms: &[&Path],
) -> Vec<Group> {
    let mut groups = Vec::new();
    // Loaded on first use, since few selectors need them.
    let mut unconverted_resources = None;
    for PendingGroup { mut members, mut resources, unmatched_selectors } in pending_groups {
        // A patch or replacement that needs no change works whether or not its resources are converted.
        if !members.iter().any(|index| parts.by_location[*index].needs_change()) {
            continue;
        }
        // The selector matched nothing in its own build, which has resources that cannot be read. Those may be in this
        // repository after all, so add every unconverted resource that it matches.
        for selector in unmatched_selectors {
            let candidates = unconverted_resources.get_or_insert_with(|| {
                managed_resources_in(context, parts.parsed_files, files_with_old_forms)
            });
            let selected =
                candidates.iter().filter(|resource| selector.selects(&resource.value, &resource.names));
            resources.extend(selected.map(|resource| resource.origin.clone()));
        }
        for location in resources {
            members.extend(parts.add_resource(location));
        }
        groups.push(members);
    }
    groups
}

/// If a file's text cannot be edited to match its plan, its parts are held. That holds parts of other files, which may
/// then be impossible to edit too. So this plans again until no further file fails.
fn plan_until_stable(parts: &Parts<'_>, groups: &[Group]) -> Vec<PlannedFile> {
    let mut uneditable_files = HashSet::new();
    loop {
        let held = held_parts(parts, groups, &uneditable_files);
        let planned_files = plan_files(parts, &held);
        let earlier_count = uneditable_files.len();
        let failed_files = planned_files.iter().filter(|planned| !planned.is_editable());
        uneditable_files.extend(failed_files.map(|planned| planned.file.clone()));
        if uneditable_files.len() == earlier_count {
            return planned_files;
        }
    }
}

/// The managed resources in `files`. The origin of an embedded resource is the outermost object around it.
fn managed_resources_in(
    context: &Context<'_>,
    parsed_files: &ParsedFiles<'_>,
    files: &[&Path],
) -> Vec<Rc<Resource>> {
    let mut resources = Vec::new();
    for file in files {
        let Some(parsed) = parsed_files.get(file) else { continue };
        for (index, document) in parsed.documents.iter().enumerate() {
            for (at, _) in nested::managed_resources(context, document) {
                let outermost_object = nested::enclosing_resource(document, &at);
                let origin = FileLocation::root(file, index).inner(&outermost_object);
                resources.extend(at.get(document).map(|object| Resource::new(origin, object.clone())));
            }
        }
    }
    resources
}

/// The held parts by index: those that cannot change themselves, and all that groups connect to them.
fn held_parts(
    parts: &Parts<'_>,
    groups: &[Group],
    uneditable_files: &HashSet<PathBuf>,
) -> HashMap<usize, HoldReason> {
    let mut held = HashMap::new();
    // A stack, filled in reverse so that the first part spreads first, and its reason is the one that the user sees.
    let mut to_spread = Vec::new();
    for (index, (location, part)) in parts.by_location.iter().enumerate().rev() {
        if let Some(reason) = own_hold_reason(parts.parsed_files, location, part, uneditable_files) {
            held.insert(index, reason);
            to_spread.push(index);
        }
    }
    spread_through_groups(groups, to_spread, &mut held);
    held
}

/// Holds each part that is connected to one in `to_spread`, for the same reason. A held part keeps its first reason.
fn spread_through_groups(groups: &[Group], mut to_spread: Vec<usize>, held: &mut HashMap<usize, HoldReason>) {
    let mut groups_by_part: HashMap<usize, Vec<usize>> = HashMap::new();
    for (group, members) in groups.iter().enumerate() {
        for member in members {
            groups_by_part.entry(*member).or_default().push(group);
        }
    }
    let mut visited_groups = HashSet::new();
    while let Some(index) = to_spread.pop() {
        let reason = held[&index].clone();
        for group in groups_by_part.get(&index).into_iter().flatten() {
            let is_first_visit = visited_groups.insert(*group);
            if is_first_visit {
                for member in &groups[*group] {
                    held.entry(*member).or_insert_with(|| reason.clone());
                    to_spread.push(*member);
                }
            }
        }
    }
}

/// Why the part itself cannot change. `None` if it can, or need not.
fn own_hold_reason(
    parsed_files: &ParsedFiles<'_>,
    location: &FileLocation,
    part: &Part,
    uneditable_files: &HashSet<PathBuf>,
) -> Option<HoldReason> {
    if !part.needs_change() {
        return None;
    }
    let (why, fix) = if !parsed_files.disk.may_edit(&location.file) {
        ("is not among the inputs", "Run the command on a directory that holds both.")
    } else if part.own_error.is_some() {
        ("needs a person", "Settle that, and run again.")
    } else if uneditable_files.contains(&location.file) {
        ("cannot be edited in place", "Make the listed changes by hand.")
    } else {
        return None;
    };
    let place = file_and_line(parsed_files, location, part);
    Some(HoldReason { description: format!("{place}, which {why}"), fix })
}

/// `FILE:LINE` for the part's error, or else for the part itself. Only `FILE` if the file cannot be parsed.
fn file_and_line(parsed_files: &ParsedFiles<'_>, location: &FileLocation, part: &Part) -> String {
    let file_name = parsed_files.disk.name(&location.file);
    let Some(parsed) = parsed_files.get(&location.file) else { return file_name };
    let range = match &part.own_error {
        Some(error) => {
            parsed.highlight_range(location.document, &error.finding.path, error.byte_range.as_ref())
        }
        None => parsed.highlight_range(location.document, &location.at, None),
    };
    let line = Lines::of(&parsed.text).number_at(range.start);
    format!("{file_name}:{line}")
}

/// Starts from each file as it converts alone, adds the edits, and undoes the `held` parts. Returns only input files.
fn plan_files(parts: &Parts<'_>, held: &HashMap<usize, HoldReason>) -> Vec<PlannedFile> {
    let mut files: IndexMap<PathBuf, PlannedFile> = parts.converted_alone.clone();
    for (index, (location, part)) in parts.by_location.iter().enumerate() {
        let Some(PlannedFile { parsed, draft, .. }) = files.get_mut(&location.file) else { continue };
        // A held edit is applied too: only its value is undone, and its remarks still tell the user what to change.
        apply_edit(draft, location, part);
        if let Some(reason) = held.get(&index) {
            restore_old_value(draft, location, parsed);
            if part.own_error.is_none() {
                report_hold(&mut draft.remarks[location.document], &location.at, reason);
            }
        }
    }
    files.into_values().filter(|planned| parts.parsed_files.disk.may_edit(&planned.file)).collect()
}

/// Overwrites the draft's value and remarks at `location` with those of the part's edit. A resource has no edit.
fn apply_edit(draft: &mut Draft, location: &FileLocation, part: &Part) {
    let Some(edit) = &part.edit else { return };
    let remarks = &mut draft.remarks[location.document];
    remarks.retain(|remark| !remark.is_under(&location.at));
    // They count as fixable unless the part turns out to be held.
    remarks.extend(
        edit.remarks.iter().map(|remark| Remark { fixable: !remark.is_report_only, ..remark.clone() }),
    );
    if edit.is_fully_checked {
        draft.places_to_skip.push((location.document, location.at.clone()));
    }
    location.at.set(&mut draft.documents[location.document], part.new_value.clone());
}

/// Restores the file's own value at `location`. The remarks about that value are then no longer fixable.
fn restore_old_value(draft: &mut Draft, location: &FileLocation, parsed: &ParsedYaml) {
    let old_value = location.value_in(&parsed.documents).clone();
    location.at.set(&mut draft.documents[location.document], old_value);
    for remark in &mut draft.remarks[location.document] {
        if remark.is_under(&location.at) {
            remark.fixable = false;
        }
    }
}

/// Adds a remark that gives the reason. It points at the first change under `at`.
fn report_hold(remarks: &mut Vec<Remark>, at: &Location, reason: &HoldReason) {
    let Some(first_change) = remarks.iter().find(|remark| remark.is_under(at) && !remark.is_report_only)
    else {
        return;
    };
    let message = format!("This is left unchanged: Kustomize ties it to {}.", reason.description);
    let finding = HELD_BACK.finding(first_change.finding.path.clone(), message, reason.fix);
    let remark = Remark { finding, ..first_change.clone() };
    remarks.push(remark);
}
