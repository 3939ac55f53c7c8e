//! Decides which Kustomize edits are made. A patch or replacement and the resources that it selects form a group, whose
//! parts all change or all stay unchanged. A part is "held" if it must stay unchanged. A draft is a file's converted
//! documents with their remarks (located findings).

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::file_location::FileLocation;
use super::resource::Resource;
use super::step::{Change, Edit, ParsedFiles};
use crate::documents::remark::under;
use crate::documents::{Context, Draft, Remark, nested, silence};
use crate::findings::registry::{HELD_BACK, KUSTOMIZE};
use crate::syntax::{Lines, ParsedYaml};

pub struct PlannedFile {
    pub file: PathBuf,
    pub parsed: Rc<ParsedYaml>,
    pub draft: Draft,
}

/// One value in a file that converts as a unit: a resource, a target, a patch or a replacement.
struct Part {
    new: Value,
    is_changed: bool,
    /// The first remark that blocks its conversion.
    blocker: Option<Remark>,
    /// None for a resource, which its file's own draft converts.
    edit: Option<Edit>,
}

struct Parts<'p> {
    parsed_files: &'p ParsedFiles<'p>,
    all: IndexMap<FileLocation, Part>,
    /// The result of converting each file alone, without regard to Kustomize.
    drafts: IndexMap<PathBuf, PlannedFile>,
    /// The groups of parts that must change together, as indices into `all`.
    groups: Vec<Vec<usize>>,
}

/// Groups the edits in `changes` with their resources, and returns the input files' drafts with held parts reverted.
pub fn plan(
    context: &Context<'_>,
    parsed_files: &ParsedFiles<'_>,
    changes: Vec<Change>,
    unconverted: &[&Path],
) -> Vec<PlannedFile> {
    let mut parts = Parts { parsed_files, all: IndexMap::new(), drafts: IndexMap::new(), groups: Vec::new() };
    let mut pending_groups = Vec::new();
    for Change { edits, resources, unresolved } in changes {
        pending_groups.push((
            edits.into_iter().map(|edit| parts.add_edit(edit)).collect::<Vec<_>>(),
            resources,
            unresolved,
        ));
    }
    let mut unconverted_resources = None;
    for (mut members, mut resources, unresolved) in pending_groups {
        if !members.iter().any(|at| parts.all[*at].is_changed || parts.all[*at].blocker.is_some()) {
            continue;
        }
        // A selector with no match in its own tree may select any matching resource in the unconverted files.
        for selector in unresolved {
            let all = unconverted_resources
                .get_or_insert_with(|| managed_in(context, parsed_files, unconverted))
                .iter();
            resources.extend(
                all.filter(|resource| selector.selects(&resource.value, &resource.names))
                    .map(|resource| resource.origin.clone()),
            );
        }
        members.extend(resources.into_iter().filter_map(|location| parts.add_resource(location)));
        parts.groups.push(members);
    }
    // Holding a part back changes its file's edit, which may then fail. Repeat until no further file fails.
    let mut uneditable = HashSet::new();
    loop {
        let planned = parts.plan(&parts.held(&uneditable));
        let fails = |PlannedFile { parsed, draft, .. }: &&PlannedFile| {
            draft.documents != parsed.documents && parsed.edited(&draft.documents).is_none()
        };
        let known = uneditable.len();
        uneditable.extend(planned.iter().filter(fails).map(|failed| failed.file.clone()));
        if uneditable.len() == known {
            return planned;
        }
    }
}

/// The managed resources in `files`. The origin of an embedded resource is the outermost object around it.
fn managed_in(context: &Context<'_>, parsed_files: &ParsedFiles<'_>, files: &[&Path]) -> Vec<Rc<Resource>> {
    let mut resources = Vec::new();
    for (file, parsed) in files.iter().filter_map(|file| Some((file, parsed_files.get(file)?))) {
        for (index, document) in parsed.documents.iter().enumerate() {
            for (at, _) in nested::managed(context, document) {
                let origin = FileLocation::root(file, index).inner(&nested::object_around(document, &at));
                resources.extend(at.get(document).map(|object| Resource::new(origin, object.clone())));
            }
        }
    }
    resources
}

impl Parts<'_> {
    fn file(&mut self, file: &Path) -> Option<&PlannedFile> {
        let parsed = self.parsed_files.get(file)?;
        let plan =
            || PlannedFile { file: file.to_owned(), draft: self.parsed_files.disk.draft(&parsed), parsed };
        Some(self.drafts.entry(file.to_owned()).or_insert_with(plan))
    }

    /// Adds an edit as a part, and returns its index. Two different edits of the same location block that part.
    fn add_edit(&mut self, mut edit: Edit) -> usize {
        let FileLocation { file, document, at } = edit.location.clone();
        let mut is_changed = false;
        if let Some(PlannedFile { parsed, .. }) = self.file(&file) {
            let old = at.get(&parsed.documents[document]).unwrap_or(&Value::Null);
            let mut remarks = under(&at, std::mem::take(&mut edit.remarks));
            let silenced = silence::take(&mut remarks, parsed, document);
            // An ignore comment silences an automatic change. Keep the old value, and make the other changes manual.
            if silenced.iter().any(|remark| !remark.is_aside && !remark.blocks()) {
                edit.value = old.clone();
                remarks.iter_mut().for_each(silence::make_manual);
            }
            is_changed = edit.value != *old;
            edit.remarks = remarks;
        }
        let blocker = edit.remarks.iter().find(|remark| remark.blocks()).cloned();
        let Some((index, _, earlier)) = self.all.get_full_mut(&edit.location) else {
            let part = Part { new: edit.value.clone(), is_changed, blocker, edit: None };
            return self.all.insert_full(edit.location.clone(), Part { edit: Some(edit), ..part }).0;
        };
        if earlier.new != edit.value {
            let message = "This patch serves several targets, which need different changes.";
            edit.remarks.push(KUSTOMIZE.finding(at, message, "Give each target a copy of its own.").into());
        }
        earlier.blocker =
            earlier.blocker.take().or_else(|| edit.remarks.iter().find(|remark| remark.blocks()).cloned());
        if let Some(first) = &mut earlier.edit {
            first.remarks.extend(edit.remarks);
            first.is_understood |= edit.is_understood;
        }
        index
    }

    /// Adds a resource as a part, and returns its index. `None` if it has nothing to convert, and so blocks nothing.
    fn add_resource(&mut self, location: FileLocation) -> Option<usize> {
        if let Some(index) = self.all.get_index_of(&location) {
            return Some(index);
        }
        let PlannedFile { parsed, draft, .. } = self.file(&location.file)?;
        let new = location.at.get(&draft.documents[location.document])?.clone();
        let is_changed = location.at.get(&parsed.documents[location.document]) != Some(&new);
        let silenced = draft
            .silenced_changes
            .iter()
            .filter(|(document, _)| *document == location.document)
            .map(|(_, remark)| remark);
        let blocker = draft.remarks[location.document]
            .iter()
            .filter(|remark| remark.blocks())
            .chain(silenced)
            .find(|remark| remark.is_under(&location.at));
        let blocker = blocker.cloned();
        if !is_changed && blocker.is_none() {
            return None;
        }
        Some(self.all.insert_full(location, Part { new, is_changed, blocker, edit: None }).0)
    }

    /// Why a part cannot change, as the end of a sentence, and what to do about it.
    fn obstacle(&self, index: usize, uneditable: &HashSet<PathBuf>) -> Option<(String, &'static str)> {
        let (disk, (location, part)) = (self.parsed_files.disk, self.all.get_index(index)?);
        let (why, fix) = match &part.blocker {
            _ if part.blocker.is_none() && !part.is_changed => return None,
            _ if !disk.is_input(&location.file) => {
                ("is not among the inputs", "Run the command on a directory that holds both.")
            }
            Some(_) => ("needs a person", "Settle that, and run again."),
            None if uneditable.contains(&location.file) => {
                ("cannot be edited in place", "Make the listed changes by hand.")
            }
            None => return None,
        };
        let line = self.parsed_files.get(&location.file).map(|parsed| {
            let (at, within) = part
                .blocker
                .as_ref()
                .map_or((&location.at, None), |remark| (&remark.finding.path, remark.within.as_ref()));
            format!(
                ":{}",
                Lines::of(&parsed.text).number_at(parsed.place(location.document, at, within).start)
            )
        });
        Some((format!("{}{}, which {why}", disk.name(&location.file), line.unwrap_or_default()), fix))
    }

    /// The index and obstacle of each held part. An obstacle spreads to every part that is connected through groups.
    fn held(&self, uneditable: &HashSet<PathBuf>) -> HashMap<usize, (String, &'static str)> {
        let mut groups_of: HashMap<usize, Vec<usize>> = HashMap::new();
        for (group, members) in self.groups.iter().enumerate() {
            for member in members {
                groups_of.entry(*member).or_default().push(group);
            }
        }
        let obstacles =
            (0..self.all.len()).filter_map(|index| Some((index, self.obstacle(index, uneditable)?)));
        let mut waiting: Vec<_> = obstacles.rev().collect();
        let (mut held, mut visited) = (waiting.iter().cloned().collect::<HashMap<_, _>>(), HashSet::new());
        while let Some((index, obstacle)) = waiting.pop() {
            let groups = groups_of.get(&index).into_iter().flatten().filter(|group| visited.insert(**group));
            for member in groups.flat_map(|group| &self.groups[*group]) {
                waiting.push((*member, held.entry(*member).or_insert_with(|| obstacle.clone()).clone()));
            }
        }
        held
    }

    /// Applies the edits to copies of the drafts, and reverts the `held` parts. Returns only the input files.
    fn plan(&self, held: &HashMap<usize, (String, &'static str)>) -> Vec<PlannedFile> {
        let mut drafts: IndexMap<_, _> =
            self.drafts.iter().map(|(file, planned)| (file, planned.draft.clone())).collect();
        for (index, (FileLocation { file, document, at }, part)) in self.all.iter().enumerate() {
            let (Some(draft), Some(parsed)) = (drafts.get_mut(file), self.parsed_files.get(file)) else {
                continue;
            };
            let (value, remarks) = (&mut draft.documents[*document], &mut draft.remarks[*document]);
            if let Some(edit) = &part.edit {
                remarks.retain(|remark| !remark.is_under(at));
                remarks.extend(
                    edit.remarks.iter().map(|remark| Remark { fixable: !remark.is_aside, ..remark.clone() }),
                );
                if edit.is_understood {
                    draft.understood.push((*document, at.clone()));
                }
                at.set(value, part.new.clone());
            }
            let Some((obstacle, fix)) = held.get(&index) else { continue };
            at.set(value, at.get(&parsed.documents[*document]).cloned().unwrap_or_default());
            for remark in remarks.iter_mut().filter(|remark| remark.is_under(at)) {
                remark.fixable = false;
            }
            let first = remarks.iter().find(|remark| remark.is_under(at) && !remark.is_aside);
            if part.blocker.is_none()
                && let Some(first) = first
            {
                let message = format!("This is left unchanged: Kustomize ties it to {obstacle}.");
                let finding = HELD_BACK.finding(first.finding.path.clone(), message, *fix);
                remarks.push(Remark { finding, ..first.clone() });
            }
        }
        let planned = drafts.into_iter().filter(|(file, _)| self.parsed_files.disk.is_input(file));
        planned
            .map(|(file, draft)| PlannedFile {
                file: file.clone(),
                parsed: self.drafts[file].parsed.clone(),
                draft,
            })
            .collect()
    }
}
