//! Decides which Kustomize edits are made. If a resource were converted and its patch were not, or the reverse, the
//! patch would stop matching or would write an old field. So they must change together or not at all.
//!
//! - A "part" is a value that converts as a unit: a resource, a patch, a patch's `target`, or a replacement.
//! - A "group" is the parts of one patch or replacement, and the resources that it selects. Groups can share parts.
//! - A part is "held" if it must stay unchanged. That holds every group that it is in, and so on through shared parts.
//! - A "draft" is a file's converted documents in memory, with their remarks (findings with their location).

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::file_location::FileLocation;
use super::resource::Resource;
use super::selector::Selector;
use super::step::{Edit, ParsedFiles, StepEdits};
use crate::base::Location;
use crate::documents::remark::prefix_paths;
use crate::documents::{Context, Draft, Remark, nested, silence};
use crate::findings::registry::{HELD_BACK, KUSTOMIZE};
use crate::syntax::{Lines, ParsedYaml};

pub struct PlannedFile {
    pub file: PathBuf,
    pub parsed: Rc<ParsedYaml>,
    pub draft: Draft,
}

impl PlannedFile {
    /// Whether the file's text is unchanged, or can be edited in place to give the draft.
    fn is_editable(&self) -> bool {
        self.draft.documents == self.parsed.documents
            || self.parsed.edited_text(&self.draft.documents).is_some()
    }
}

/// One value in a file that converts as a unit.
struct Part {
    new_value: Value,
    is_changed: bool,
    /// The first remark that blocks its conversion.
    blocker: Option<Remark>,
    /// None for a resource, whose new value is already in its file's draft.
    edit: Option<Edit>,
}

impl Part {
    /// Whether the part has an old form: one that is converted, or one that blocks the conversion.
    fn needs_change(&self) -> bool {
        self.is_changed || self.blocker.is_some()
    }
}

/// What holds a part back. The user reads "This is left unchanged: Kustomize ties it to {description}. {fix}".
#[derive(Clone)]
struct Obstacle {
    /// Such as `base/db.yaml:7, which needs a person`.
    description: String,
    fix: &'static str,
}

/// A group whose edits have been added as parts, and whose resources have not yet.
struct PendingGroup {
    /// Indices into `Parts::by_location`.
    members: Vec<usize>,
    resources: Vec<FileLocation>,
    unmatched_selectors: Vec<Selector>,
}

struct Parts<'p> {
    parsed_files: &'p ParsedFiles<'p>,
    by_location: IndexMap<FileLocation, Part>,
    /// The result of converting each file alone, without regard to Kustomize.
    drafts: IndexMap<PathBuf, PlannedFile>,
    /// The groups of parts that must change together, as indices into `by_location`.
    groups: Vec<Vec<usize>>,
}

/// Returns the final draft of each affected input file.
/// 1. Adds the edits in `all_step_edits` as parts.
/// 2. Groups them with the resources that they select.
/// 3. Applies the edits to the drafts, and reverts the held parts.
pub fn plan(
    context: &Context<'_>,
    parsed_files: &ParsedFiles<'_>,
    all_step_edits: Vec<StepEdits>,
    unconverted: &[&Path],
) -> Vec<PlannedFile> {
    let mut parts =
        Parts { parsed_files, by_location: IndexMap::new(), drafts: IndexMap::new(), groups: Vec::new() };
    let mut pending_groups = Vec::new();
    for StepEdits { edits, resources, unmatched_selectors } in all_step_edits {
        let members = edits.into_iter().map(|edit| parts.add_edit(edit)).collect();
        pending_groups.push(PendingGroup { members, resources, unmatched_selectors });
    }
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
            let candidates = unconverted_resources
                .get_or_insert_with(|| managed_resources_in(context, parsed_files, unconverted));
            let selected =
                candidates.iter().filter(|resource| selector.selects(&resource.value, &resource.names));
            resources.extend(selected.map(|resource| resource.origin.clone()));
        }
        for location in resources {
            members.extend(parts.add_resource(location));
        }
        parts.groups.push(members);
    }
    // If a file's text cannot be edited to match its draft, its parts are held. That reverts parts of other files,
    // whose drafts may then be impossible to write too. Repeat until no further file fails.
    let mut uneditable_files = HashSet::new();
    loop {
        let planned_files = parts.drafts_with_edits(&parts.held_parts(&uneditable_files));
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
                let origin = FileLocation::root(file, index).inner(&nested::object_around(document, &at));
                resources.extend(at.get(document).map(|object| Resource::new(origin, object.clone())));
            }
        }
    }
    resources
}

fn first_blocker(remarks: &[Remark]) -> Option<Remark> {
    remarks.iter().find(|remark| remark.blocks_conversion()).cloned()
}

impl Parts<'_> {
    /// The file's own draft, which is made on first use. `None` if the file cannot be parsed.
    fn load_draft(&mut self, file: &Path) -> Option<&PlannedFile> {
        let parsed = self.parsed_files.get(file)?;
        let plan =
            || PlannedFile { file: file.to_owned(), draft: self.parsed_files.disk.draft(&parsed), parsed };
        Some(self.drafts.entry(file.to_owned()).or_insert_with(plan))
    }

    /// Adds an edit as a part, and returns its index. Two different edits of the same location block that part.
    fn add_edit(&mut self, mut edit: Edit) -> usize {
        let FileLocation { file, document, at } = edit.location.clone();
        let mut is_changed = false;
        if let Some(PlannedFile { parsed, .. }) = self.load_draft(&file) {
            let old = at.get(&parsed.documents[document]).unwrap_or(&Value::Null);
            // From here on, the paths of the remarks start at the root of the document.
            let mut remarks = prefix_paths(&at, std::mem::take(&mut edit.remarks));
            let silenced = silence::take_silenced(&mut remarks, parsed, document);
            // An ignore comment silences an automatic change. Keep the old value, and make the other changes manual.
            if silenced.iter().any(|remark| !remark.is_report_only && !remark.blocks_conversion()) {
                edit.value = old.clone();
                remarks.iter_mut().for_each(silence::make_manual);
            }
            is_changed = edit.value != *old;
            edit.remarks = remarks;
        }
        let Some((index, _, earlier)) = self.by_location.get_full_mut(&edit.location) else {
            let location = edit.location.clone();
            let new_value = edit.value.clone();
            let blocker = first_blocker(&edit.remarks);
            let (index, _) = self
                .by_location
                .insert_full(location, Part { new_value, is_changed, blocker, edit: Some(edit) });
            return index;
        };
        // The location has a part already, as when two entries use one patch file. Merge this edit into that part.
        if earlier.new_value != edit.value {
            let message = "This patch serves several targets, which need different changes.";
            edit.remarks.push(KUSTOMIZE.finding(at, message, "Give each target a copy of its own.").into());
        }
        if earlier.blocker.is_none() {
            earlier.blocker = first_blocker(&edit.remarks);
        }
        if let Some(earlier_edit) = &mut earlier.edit {
            earlier_edit.remarks.extend(edit.remarks);
            earlier_edit.is_understood |= edit.is_understood;
        }
        index
    }

    /// Adds a resource as a part, and returns its index. `None` if it has nothing to convert, and so blocks nothing.
    fn add_resource(&mut self, location: FileLocation) -> Option<usize> {
        if let Some(index) = self.by_location.get_index_of(&location) {
            return Some(index);
        }
        let PlannedFile { parsed, draft, .. } = self.load_draft(&location.file)?;
        let new_value = location.at.get(&draft.documents[location.document])?.clone();
        let is_changed = location.at.get(&parsed.documents[location.document]) != Some(&new_value);
        let errors = draft.remarks[location.document].iter().filter(|remark| remark.blocks_conversion());
        // A change that an ignore comment silences keeps the resource unconverted, just as an error does.
        let silenced_changes = draft
            .silenced_changes
            .iter()
            .filter(|(document, _)| *document == location.document)
            .map(|(_, remark)| remark);
        let blocker = errors.chain(silenced_changes).find(|remark| remark.is_under(&location.at)).cloned();
        let part = Part { new_value, is_changed, blocker, edit: None };
        if !part.needs_change() {
            return None;
        }
        let (index, _) = self.by_location.insert_full(location, part);
        Some(index)
    }

    /// Why the part itself cannot change. `None` if it can, or need not.
    fn own_obstacle(
        &self,
        location: &FileLocation,
        part: &Part,
        uneditable_files: &HashSet<PathBuf>,
    ) -> Option<Obstacle> {
        if !part.needs_change() {
            return None;
        }
        let (why, fix) = if !self.parsed_files.disk.is_input(&location.file) {
            ("is not among the inputs", "Run the command on a directory that holds both.")
        } else if part.blocker.is_some() {
            ("needs a person", "Settle that, and run again.")
        } else if uneditable_files.contains(&location.file) {
            ("cannot be edited in place", "Make the listed changes by hand.")
        } else {
            return None;
        };
        Some(Obstacle { description: format!("{}, which {why}", self.file_and_line(location, part)), fix })
    }

    /// `FILE:LINE` for the part's blocker, or else for the part itself. Only `FILE` if the file cannot be parsed.
    fn file_and_line(&self, location: &FileLocation, part: &Part) -> String {
        let file_name = self.parsed_files.disk.name(&location.file);
        let Some(parsed) = self.parsed_files.get(&location.file) else { return file_name };
        let range = match &part.blocker {
            Some(blocker) => {
                parsed.highlight_range(location.document, &blocker.finding.path, blocker.byte_range.as_ref())
            }
            None => parsed.highlight_range(location.document, &location.at, None),
        };
        let line = Lines::of(&parsed.text).number_at(range.start);
        format!("{file_name}:{line}")
    }

    /// The index and obstacle of each held part. An obstacle spreads to every part that is connected through groups.
    fn held_parts(&self, uneditable_files: &HashSet<PathBuf>) -> HashMap<usize, Obstacle> {
        let mut groups_by_part: HashMap<usize, Vec<usize>> = HashMap::new();
        for (group, members) in self.groups.iter().enumerate() {
            for member in members {
                groups_by_part.entry(*member).or_default().push(group);
            }
        }
        let mut held = HashMap::new();
        // A stack of the held parts whose obstacle has yet to spread. It is filled in reverse, so that the first
        // part spreads first, and its obstacle is the one that the user sees.
        let mut to_spread = Vec::new();
        for (index, (location, part)) in self.by_location.iter().enumerate().rev() {
            if let Some(obstacle) = self.own_obstacle(location, part, uneditable_files) {
                held.insert(index, obstacle);
                to_spread.push(index);
            }
        }
        let mut visited_groups = HashSet::new();
        while let Some(index) = to_spread.pop() {
            let obstacle = held[&index].clone();
            for group in groups_by_part.get(&index).into_iter().flatten() {
                let is_first_visit = visited_groups.insert(*group);
                if !is_first_visit {
                    continue;
                }
                for member in &self.groups[*group] {
                    // A part that is held already keeps its obstacle.
                    held.entry(*member).or_insert_with(|| obstacle.clone());
                    to_spread.push(*member);
                }
            }
        }
        held
    }

    /// Applies the edits to copies of the drafts, and reverts the `held` parts. Returns only the input files.
    fn drafts_with_edits(&self, held: &HashMap<usize, Obstacle>) -> Vec<PlannedFile> {
        let mut drafts: IndexMap<_, _> =
            self.drafts.iter().map(|(file, planned)| (file, planned.draft.clone())).collect();
        for (index, (location, part)) in self.by_location.iter().enumerate() {
            let Some(draft) = drafts.get_mut(&location.file) else { continue };
            let Some(parsed) = self.parsed_files.get(&location.file) else { continue };
            apply_edit(draft, location, part);
            if let Some(obstacle) = held.get(&index) {
                revert(draft, location, &parsed);
                // A part with a blocker has an error of its own, which says why it is unchanged.
                if part.blocker.is_none() {
                    report_obstacle(&mut draft.remarks[location.document], &location.at, obstacle);
                }
            }
        }
        drafts
            .into_iter()
            .filter(|(file, _)| self.parsed_files.disk.is_input(file))
            .map(|(file, draft)| PlannedFile {
                file: file.clone(),
                parsed: self.drafts[file].parsed.clone(),
                draft,
            })
            .collect()
    }
}

/// Puts the part's edit, if it has one, in place of the value and the remarks that the draft has at `location`.
fn apply_edit(draft: &mut Draft, location: &FileLocation, part: &Part) {
    let Some(edit) = &part.edit else { return };
    let remarks = &mut draft.remarks[location.document];
    remarks.retain(|remark| !remark.is_under(&location.at));
    remarks.extend(
        edit.remarks.iter().map(|remark| Remark { fixable: !remark.is_report_only, ..remark.clone() }),
    );
    if edit.is_understood {
        draft.understood.push((location.document, location.at.clone()));
    }
    location.at.set(&mut draft.documents[location.document], part.new_value.clone());
}

/// Restores the file's own value at `location`. The remarks about that value are then no longer fixable.
fn revert(draft: &mut Draft, location: &FileLocation, parsed: &ParsedYaml) {
    let old_value = location.at.get(&parsed.documents[location.document]).cloned().unwrap_or_default();
    location.at.set(&mut draft.documents[location.document], old_value);
    for remark in &mut draft.remarks[location.document] {
        if remark.is_under(&location.at) {
            remark.fixable = false;
        }
    }
}

/// Adds a remark that names the obstacle, in the place of the first change under `at`.
fn report_obstacle(remarks: &mut Vec<Remark>, at: &Location, obstacle: &Obstacle) {
    let Some(first_change) = remarks.iter().find(|remark| remark.is_under(at) && !remark.is_report_only)
    else {
        return;
    };
    let message = format!("This is left unchanged: Kustomize ties it to {}.", obstacle.description);
    let finding = HELD_BACK.finding(first_change.finding.path.clone(), message, obstacle.fix);
    let remark = Remark { finding, ..first_change.clone() };
    remarks.push(remark);
}
